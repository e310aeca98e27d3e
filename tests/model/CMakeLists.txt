tandem_test(model LINK tandem_model tandem_cpu)
