tandem_test(api LINK tandem_api SOURCES ../http/test_client.cc)
