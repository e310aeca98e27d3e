tandem_test(text LINK tandem_text)

# tests/e2e compares its answers with those of tokenizers and transformers.
add_executable(text_probe text_probe.cc)
target_link_libraries(text_probe PRIVATE tandem_text)
