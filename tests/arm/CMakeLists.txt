# The kernels and their tests alone, for `make test-arm`. They need no library built for Arm.
cmake_minimum_required(VERSION 3.22)
project(tandem_arm LANGUAGES CXX)
# The files included below name their paths from the repository's root.
file(REAL_PATH ../.. PROJECT_SOURCE_DIR)

option(TANDEM_WERROR "Treat warnings as errors" OFF)
set(TANDEM_GOOGLETEST /usr/src/googletest CACHE PATH "GoogleTest's sources")

include(${PROJECT_SOURCE_DIR}/cmake/Toolchain.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/Rooms.cmake)
find_package(Threads REQUIRED)

set(gtest ${TANDEM_GOOGLETEST}/googletest)
set(gmock ${TANDEM_GOOGLETEST}/googlemock)
add_library(googletest STATIC ${gtest}/src/gtest-all.cc ${gmock}/src/gmock-all.cc
                              ${gmock}/src/gmock_main.cc)
target_include_directories(googletest SYSTEM PUBLIC ${gtest}/include ${gmock}/include
                                             PRIVATE ${gtest} ${gmock})
target_compile_options(googletest PRIVATE -O0 -w)
add_library(GTest::gmock_main ALIAS googletest)

set(base ${PROJECT_SOURCE_DIR}/src/base)
add_library(tandem_base STATIC ${base}/address_space.cc ${base}/arena.cc ${base}/file.cc
                               ${base}/task_dealer.cc ${base}/thread_pool.cc)
target_include_directories(tandem_base PUBLIC ${PROJECT_SOURCE_DIR}/src)
# Debian's cross compiler looks in /usr/include last, and finds fmt there.
target_compile_definitions(tandem_base PUBLIC FMT_HEADER_ONLY)
target_link_libraries(tandem_base PUBLIC Threads::Threads)

enable_testing()
add_custom_target(unit_tests)
add_subdirectory(${PROJECT_SOURCE_DIR}/src/ops src/ops)
add_subdirectory(${PROJECT_SOURCE_DIR}/src/backends/cpu src/backends/cpu)
add_subdirectory(${PROJECT_SOURCE_DIR}/tests/kernels tests/kernels)

# In the same program as the comparisons, which would pass with the scalar kernels alone.
target_sources(kernels_test PRIVATE neon_test.cc)

# A processor without the dot product.
add_test(NAME fallback
         COMMAND qemu-aarch64 -cpu cortex-a53 $<TARGET_FILE:kernels_test>
                 --gtest_filter=InstructionSet.*:RecordedBits.*)
# One with i8mm, for the kernels that it changes.
add_test(NAME i8mm
         COMMAND qemu-aarch64 -cpu max,sve=off,pauth=off $<TARGET_FILE:kernels_test>
                 --gtest_filter=I8mm.*:InstructionSet.*:Levels.Every*:Levels.Tall*:Linear.Extreme*:RecordedBits.*Linear*:RecordedBits.*Int8*
                 --gtest_also_run_disabled_tests)
set_tests_properties(fallback i8mm PROPERTIES FAIL_REGULAR_EXPRESSION "Running 0 tests")
