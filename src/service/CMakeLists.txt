tandem_room(service PUBLIC tandem_sampling tandem_text PRIVATE PkgConfig::prometheus)
