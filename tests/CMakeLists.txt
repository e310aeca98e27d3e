find_package(GTest REQUIRED CONFIG)
add_custom_target(unit_tests)

foreach(room IN ITEMS base kernels cuda text model quantize grammar sampling draft engine exactness cluster http service api fuzz)
  add_subdirectory(${room})
endforeach()

# The exactness tests run every request on the scalar kernels too. As shipped, those call libm for
# each FMA. These programs get the same source with the instruction, and the others check the shipped.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND NOT TANDEM_SANITIZE)
  add_library(fused_scalar_kernels OBJECT ${PROJECT_SOURCE_DIR}/src/ops/scalar/kernels.cc)
  target_link_libraries(fused_scalar_kernels PRIVATE tandem_ops)
  tandem_numeric_settings(fused_scalar_kernels)
  target_compile_options(fused_scalar_kernels PRIVATE -mavx2 -mfma)
  target_compile_definitions(fused_scalar_kernels PRIVATE kScalarKernels=kFusedKernels)
  set(shipped _ZN6tandem14kScalarKernelsE)
  target_link_options(fused_scalar_kernels INTERFACE
                      LINKER:--wrap=${shipped},--defsym=__wrap_${shipped}=_ZN6tandem13kFusedKernelsE)
  target_link_libraries(exactness_test PRIVATE fused_scalar_kernels)
  target_link_libraries(layouts_test PRIVATE fused_scalar_kernels)
endif()
