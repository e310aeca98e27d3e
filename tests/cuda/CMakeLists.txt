find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS context)

# Stands in for libtandem-cuda.so, where TANDEM_CUDA_LIBRARY names it.
add_library(emulated-cuda MODULE emulation/driver.cc emulation/grid.cc emulation/kernels.cc)
target_include_directories(emulated-cuda PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(emulated-cuda PRIVATE Boost::context)
# Kernels read shared memory as whatever type suits them. Fibers would confuse the sanitizers.
target_compile_options(emulated-cuda PRIVATE -O2 -fno-strict-aliasing -fno-math-errno -fno-sanitize=all)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(emulated-cuda PRIVATE -mavx2 -mfma)
endif()
set_source_files_properties(emulation/kernels.cc PROPERTIES COMPILE_OPTIONS -O1)
set_source_files_properties(emulation/grid.cc PROPERTIES COMPILE_OPTIONS -O3)
set_target_properties(emulated-cuda PROPERTIES CXX_VISIBILITY_PRESET hidden UNITY_BUILD OFF
                                               LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

tandem_test(cuda LINK tandem_cuda)
add_dependencies(cuda_test emulated-cuda)
set_tests_properties(cuda PROPERTIES ENVIRONMENT TANDEM_CUDA_LIBRARY=$<TARGET_FILE:emulated-cuda>)
