# The files that include CLI11 are compiled together, since its templates cost more than they do.
file(GLOB parsers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} main.cc *_flags.cc)
tandem_room(cli PUBLIC tandem_api tandem_front tandem_quantize PRIVATE CURL::libcurl PkgConfig::edit
            EXCLUDE ${parsers})

add_executable(tandem ${parsers})
target_link_libraries(tandem PRIVATE tandem_cli CLI11::CLI11)
foreach(folder IN ITEMS trainer verifier)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${folder} ${PROJECT_BINARY_DIR}/${folder} SYMBOLIC)
endforeach()
set_target_properties(tandem PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
