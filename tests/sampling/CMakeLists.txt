tandem_test(sampling LINK tandem_sampling tandem_cpu)
