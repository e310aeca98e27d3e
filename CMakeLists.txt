cmake_minimum_required(VERSION 3.22)
include(cmake/Compiler.cmake)
project(tandem VERSION 0.2.0 LANGUAGES CXX)

option(TANDEM_TESTS "Build the tests" OFF)
option(TANDEM_WERROR "Treat warnings as errors" OFF)
set(TANDEM_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Cuda.cmake)
include(cmake/Rooms.cmake)

# Includes point down this list, never up.
foreach(room IN ITEMS cli api service http cluster quantize assembly draft engine sampling
                       grammar model cache text checkpoint backends/cuda backends/cpu ops base)
  add_subdirectory(src/${room})
endforeach()

# These spend their time in system calls and libraries, and take a third longer to compile at -O2.
foreach(target IN ITEMS tandem tandem-launch tandem-rank tandem_cli tandem_api tandem_http
                        tandem_front tandem-grpc tandem_rpc tandem_checkpoint)
  if(TARGET ${target})
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()
endforeach()

include(cmake/Package.cmake)

if(TANDEM_TESTS)
  if(NOT TANDEM_HAS_CLUSTER)
    message(FATAL_ERROR "The tests need Open MPI and gRPC")
  endif()
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
