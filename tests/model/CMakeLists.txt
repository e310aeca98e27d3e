tandem_test(model LINK tandem_model)
