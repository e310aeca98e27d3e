# The front's end of the call to rank 0, which `tandem` loads from beside itself if there are ranks.
add_library(tandem-grpc MODULE grpc_call.cc)
target_include_directories(tandem-grpc PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tandem-grpc PRIVATE tandem_rpc)
set_target_properties(tandem-grpc PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(tandem tandem-grpc)
