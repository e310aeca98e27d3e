tandem_room(api PUBLIC tandem_base tandem_http tandem_text PRIVATE PkgConfig::prometheus)
