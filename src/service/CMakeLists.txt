tandem_room(service PUBLIC tandem_grammar tandem_sampling tandem_text PRIVATE PkgConfig::prometheus)
