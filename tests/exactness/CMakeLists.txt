tandem_test(exactness LINK tandem_engine SOURCES trial.cc)
