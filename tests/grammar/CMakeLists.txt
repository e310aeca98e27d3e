tandem_test(grammar LINK tandem_grammar)
