# tools/setup.sh installs all of these on Debian 12.
find_package(Threads REQUIRED)
find_package(Boost 1.81 REQUIRED CONFIG)
find_package(CLI11 REQUIRED)
find_package(CURL REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(spdlog REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(grpc REQUIRED IMPORTED_TARGET grpc++ protobuf-lite)
pkg_check_modules(mpi REQUIRED IMPORTED_TARGET ompi-c)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
find_program(PROTOC protoc REQUIRED)
find_program(GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

# All build folders share one.
set(TANDEM_XGRAMMAR ${PROJECT_SOURCE_DIR}/build/xgrammar CACHE PATH "Where XGrammar is built")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tools/build_xgrammar.sh)
execute_process(COMMAND ${PROJECT_SOURCE_DIR}/tools/build_xgrammar.sh ${TANDEM_XGRAMMAR}
                COMMAND_ERROR_IS_FATAL ANY)
add_library(xgrammar STATIC IMPORTED)
set_target_properties(xgrammar PROPERTIES IMPORTED_LOCATION ${TANDEM_XGRAMMAR}/libxgrammar.a
                                          INTERFACE_INCLUDE_DIRECTORIES ${TANDEM_XGRAMMAR}/include)
