find_package(GTest REQUIRED CONFIG)

foreach(room IN ITEMS base kernels checkpoint text cache model sampling engine http api)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${room}/CMakeLists.txt)
    add_subdirectory(${room})
  endif()
endforeach()
