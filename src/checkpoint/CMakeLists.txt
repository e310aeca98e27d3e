tandem_room(checkpoint PUBLIC tandem_ops PRIVATE CURL::libcurl OpenSSL::Crypto PkgConfig::pcre2)
