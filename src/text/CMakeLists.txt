tandem_room(text PUBLIC tandem_checkpoint PRIVATE PkgConfig::pcre2 PkgConfig::utf8proc)
