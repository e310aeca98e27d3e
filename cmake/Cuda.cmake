# Sets TANDEM_NVCC if the CUDA library can be built. Without it, Tandem runs on the CPU alone.

option(TANDEM_CUDA "Build the CUDA library, if there is a toolkit" ON)
if(NOT TANDEM_CUDA OR TANDEM_SANITIZE)
  return()
endif()

find_program(TANDEM_CUDA_COMPILER nvcc PATHS /usr/local/cuda/bin ENV CUDA_HOME PATH_SUFFIXES bin)
if(NOT TANDEM_CUDA_COMPILER)
  return()
endif()

# Before 12.3, a graph cannot let its kernels overlap.
execute_process(COMMAND ${TANDEM_CUDA_COMPILER} --version OUTPUT_VARIABLE text)
string(REGEX MATCH "release ([0-9.]+)" _ "${text}")
if(NOT CMAKE_MATCH_1 OR CMAKE_MATCH_1 VERSION_LESS 12.3)
  message(WARNING "${TANDEM_CUDA_COMPILER} is older than CUDA 12.3, so this build cannot use a GPU")
  return()
endif()

file(REAL_PATH ${TANDEM_CUDA_COMPILER} nvcc)
cmake_path(GET nvcc PARENT_PATH bin)
find_path(TANDEM_CUDA_INCLUDE cuda_runtime_api.h HINTS ${bin}/../include REQUIRED)
find_library(TANDEM_CUDART cudart_static HINTS ${bin}/../lib64 ${bin}/../lib REQUIRED)
set(TANDEM_NVCC ${TANDEM_CUDA_COMPILER})
