tandem_test(engine LINK tandem_engine)
