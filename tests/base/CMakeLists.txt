tandem_test(base LINK tandem_base)
