# The host's side needs nothing of CUDA, and is in every build.
tandem_room(cuda PUBLIC tandem_cpu PRIVATE ${CMAKE_DL_LIBS} EXCLUDE library/cuda_driver.cc)
if(TANDEM_NVCC)
  add_subdirectory(library)
endif()
