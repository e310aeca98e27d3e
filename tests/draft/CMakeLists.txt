tandem_test(draft LINK tandem_assembly)
