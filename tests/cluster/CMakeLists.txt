tandem_test(cluster LINK tandem_front)
