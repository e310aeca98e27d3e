# Makes the current folder of src/ the library tandem_NAME.
function(tandem_room name)
  cmake_parse_arguments(ARG "" "" "PUBLIC;PRIVATE;EXCLUDE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
  list(REMOVE_ITEM sources "" ${ARG_EXCLUDE})
  add_library(tandem_${name} STATIC ${sources})
  target_include_directories(tandem_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(tandem_${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
endfunction()

# For a library with kernels in it.
function(tandem_numeric_settings target)
  if(TANDEM_SANITIZE)
    target_compile_options(${target} PRIVATE -O1)
  else()
    target_compile_options(${target} PRIVATE -O3)
  endif()
  # Neither flag changes a value; they let plain loops with comparisons and square roots vectorize.
  target_compile_options(${target} PRIVATE -fno-math-errno -fno-trapping-math)
endfunction()

# Makes the current folder of src/ the program tandem-NAME, which `tandem` starts from beside itself.
function(tandem_helper name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_executable(tandem-${name} ${sources})
  target_link_libraries(tandem-${name} PRIVATE ${ARGN})
  set_target_properties(tandem-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_dependencies(tandem tandem-${name})
endfunction()

# For a target with tests in it, which links the further arguments.
function(tandem_test_settings target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${target} PRIVATE ${ARGN})
  target_compile_definitions(${target} PRIVATE TANDEM_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
  # Test bodies take longer to optimize than to run.
  target_compile_options(${target} PRIVATE -O0)
  add_dependencies(unit_tests ${target})
endfunction()

# Makes the *_test.cc files in the current folder of tests/ the GoogleTest program NAME_test.
function(tandem_test name)
  cmake_parse_arguments(ARG "" "" "LINK;SOURCES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
  add_executable(${name}_test ${sources} ${ARG_SOURCES})
  tandem_test_settings(${name}_test ${ARG_LINK} GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()
