tandem_test(http LINK tandem_http SOURCES test_client.cc)
