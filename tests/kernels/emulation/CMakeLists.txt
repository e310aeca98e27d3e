# The kernels' tests once more, with every x86 instruction set. The files here compile the shipped
# sources against a model of the instructions, and the linker takes them before the library's.
add_executable(emulated_kernels_test avx_vnni.cc avx512_plain.cc avx512_extensions.cc
                                     processor_features.cc $<TARGET_OBJECTS:kernels_test>)
tandem_test_settings(emulated_kernels_test tandem_cpu GTest::gmock_main)
target_include_directories(emulated_kernels_test BEFORE PRIVATE .)
target_compile_options(emulated_kernels_test PRIVATE -mavx2 -mfma -mf16c -Wno-psabi
                                                     -Wno-ignored-attributes)
# The linter has seen those sources already.
set_target_properties(emulated_kernels_test PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
add_test(NAME emulated_kernels COMMAND emulated_kernels_test --gtest_filter=-ManyThreads.*)
