tandem_test(quantize LINK tandem_quantize)
