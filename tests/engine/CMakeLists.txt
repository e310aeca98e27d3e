tandem_test(engine LINK tandem_assembly)
