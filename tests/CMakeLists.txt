find_package(GTest REQUIRED CONFIG)
add_custom_target(unit_tests)

foreach(room IN ITEMS base kernels cuda text model quantize grammar sampling draft engine exactness cluster http service api fuzz)
  add_subdirectory(${room})
endforeach()
