tandem_test(api LINK tandem_api SOURCES ../http/test_client.cc)

# tests/e2e gives it replies that transformers has rendered.
add_executable(reply_probe reply_probe.cc)
target_include_directories(reply_probe PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(reply_probe PRIVATE -O0)
target_link_libraries(reply_probe PRIVATE tandem_api)
