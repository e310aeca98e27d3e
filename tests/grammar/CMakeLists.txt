tandem_test(grammar LINK tandem_grammar)
add_executable(grammar_probe probe.cc)
target_link_libraries(grammar_probe PRIVATE tandem_grammar)
