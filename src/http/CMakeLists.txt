tandem_room(http PUBLIC tandem_base PRIVATE Boost::headers OpenSSL::SSL)
