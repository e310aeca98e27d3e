tandem_room(checkpoint PUBLIC tandem_base PRIVATE CURL::libcurl OpenSSL::Crypto PkgConfig::pcre2)
