tandem_test(kernels LINK tandem_cpu)

add_test(NAME isa_symbols
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_isa_symbols.sh $<TARGET_OBJECTS:tandem_cpu>
         COMMAND_EXPAND_LISTS)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND NOT TANDEM_SANITIZE)
  add_subdirectory(emulation)
endif()
