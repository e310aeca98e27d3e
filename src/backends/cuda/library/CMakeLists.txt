# The kernels and CUDA's runtime, which `tandem` loads from beside itself if there is a GPU.

# Machine code for Ampere and Hopper, and PTX that the driver compiles for newer GPUs.
set(TANDEM_CUDA_CODE "arch=compute_80,code=sm_80;arch=compute_90,code=[sm_90,compute_90]"
    CACHE STRING "The values of nvcc's -gencode")
list(TRANSFORM TANDEM_CUDA_CODE PREPEND -gencode= OUTPUT_VARIABLE code)

# These four define the bits.
set(flags -fmad=false -ftz=true -prec-div=true -prec-sqrt=true)
list(APPEND flags -std=c++20 -O3 -lineinfo --expt-relaxed-constexpr -I${PROJECT_SOURCE_DIR}/src ${code}
     -ccbin ${CMAKE_CXX_COMPILER} -Xcompiler=-fPIC,-fvisibility=hidden)
if(TANDEM_WERROR)
  list(APPEND flags -Werror=all-warnings)
  set(bounded ${PROJECT_SOURCE_DIR}/cmake/bound_spills.sh)
endif()

# CMake before 3.25.2 cannot ask nvcc for C++20, so the commands are our own.
file(GLOB kernels CONFIGURE_DEPENDS ../kernels/*.cu)
foreach(source IN LISTS kernels)
  cmake_path(GET source STEM name)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  add_custom_command(
    OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d
    COMMAND ${bounded} ${CMAKE_CXX_COMPILER_LAUNCHER} ${TANDEM_NVCC} ${flags}
            -MD -MF ${object}.d -c ${source} -o ${object}
    COMMENT "Building CUDA object ${name}.o" VERBATIM)
  list(APPEND objects ${object})
endforeach()

add_library(tandem-cuda MODULE cuda_driver.cc ${objects})
target_include_directories(tandem-cuda PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(tandem-cuda SYSTEM PRIVATE ${TANDEM_CUDA_INCLUDE})
target_link_libraries(tandem-cuda PRIVATE ${TANDEM_CUDART} Threads::Threads ${CMAKE_DL_LIBS} rt)
set_target_properties(tandem-cuda PROPERTIES CXX_VISIBILITY_PRESET hidden
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(tandem tandem-cuda)
