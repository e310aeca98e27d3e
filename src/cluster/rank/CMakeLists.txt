tandem_helper(rank tandem_ring tandem_rpc OpenSSL::Crypto)
