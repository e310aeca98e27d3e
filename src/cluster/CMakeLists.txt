set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_target(
  tandem_release BYPRODUCTS ${generated}/release.cc
  COMMAND ${CMAKE_COMMAND} -DVERSION=${PROJECT_VERSION} -DSOURCES=${PROJECT_SOURCE_DIR}/src
          -DOUTPUT=${generated}/release.cc -P ${PROJECT_SOURCE_DIR}/cmake/Release.cmake)

set_source_files_properties(${generated}/release.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_library(tandem_cluster STATIC digests.cc messages.cc rank_arguments.cc ${generated}/release.cc)
target_link_libraries(tandem_cluster PUBLIC tandem_assembly PRIVATE Boost::headers)

# The front needs nothing of Open MPI or gRPC, and is in every build.
add_subdirectory(front)
if(NOT TANDEM_HAS_CLUSTER)
  return()
endif()

set(stubs ${generated}/engine.pb.cc ${generated}/engine.grpc.pb.cc)
add_custom_command(
  OUTPUT ${stubs} ${generated}/engine.pb.h ${generated}/engine.grpc.pb.h DEPENDS engine.proto
  COMMAND ${PROTOC} -I${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${generated} --grpc_out=${generated}
          --plugin=protoc-gen-grpc=${GRPC_PLUGIN} engine.proto)
add_custom_target(tandem_generated DEPENDS ${stubs})
add_library(tandem_rpc STATIC ${stubs})
set_target_properties(tandem_rpc PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(tandem_rpc SYSTEM PUBLIC ${generated})
target_link_libraries(tandem_rpc PUBLIC PkgConfig::grpc)

foreach(part IN ITEMS grpc ring rank launch)
  add_subdirectory(${part})
endforeach()
