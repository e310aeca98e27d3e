tandem_room(text PUBLIC tandem_base PRIVATE PkgConfig::pcre2 PkgConfig::utf8proc)
