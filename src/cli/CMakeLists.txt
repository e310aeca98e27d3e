tandem_room(cli PUBLIC tandem_api tandem_front PRIVATE CLI11::CLI11 EXCLUDE main.cc)

add_executable(tandem main.cc)
target_link_libraries(tandem PRIVATE tandem_cli CLI11::CLI11)
set_target_properties(tandem PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
