tandem_test(service LINK tandem_service)
