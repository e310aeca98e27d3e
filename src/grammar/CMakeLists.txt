tandem_room(grammar PUBLIC tandem_text PRIVATE xgrammar PkgConfig::pcre2)
