tandem_test(draft LINK tandem_engine)
