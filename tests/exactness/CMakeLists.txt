add_library(exactness_trials STATIC checker.cc rank_trial.cc trial.cc)
tandem_test_settings(exactness_trials tandem_ring GTest::gtest)
tandem_test(exactness LINK exactness_trials tandem_ring tandem_quantize)
# The longest goes first.
# Sanitizers have time for one precision here. The other rooms' tests take them through the rest.
if(TANDEM_SANITIZE)
  set(left_out :*/f32:*/bf16:*/int8)
endif()
set_tests_properties(exactness PROPERTIES COST 100 ENVIRONMENT GTEST_FILTER=-*.OnTheGpu*${left_out})
if(NOT TANDEM_SANITIZE)
  add_dependencies(exactness_test emulated-cuda)
  # In halves, so that two cores share the longest test.
  foreach(half IN ITEMS 0 1)
    add_test(NAME exactness_on_emulated_gpu_${half} COMMAND exactness_test --gtest_filter=*.OnTheGpu*)
    set_tests_properties(exactness_on_emulated_gpu_${half} PROPERTIES COST 99 ENVIRONMENT
                         "TANDEM_CUDA_LIBRARY=$<TARGET_FILE:emulated-cuda>;GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=${half}")
  endforeach()
endif()

add_executable(layouts_test layouts.cc resized_model.cc)
tandem_test_settings(layouts_test exactness_trials tandem_ring tandem_quantize GTest::gtest)
# Stages, by context-parallel ranks, by tensor-parallel ones. The first takes every path, and is all
# that sanitizers have time for.
set(layouts 2x2x2)
if(NOT TANDEM_SANITIZE)
  list(APPEND layouts 2x1x1 3x1x1 5x1x1 1x2x1 1x3x1 1x1x2 1x1x3)
endif()
foreach(layout IN LISTS layouts)
  string(REGEX MATCH "(.)x(.)x(.)" _ ${layout})
  math(EXPR ranks "${CMAKE_MATCH_1} * ${CMAKE_MATCH_2} * ${CMAKE_MATCH_3}")
  add_test(NAME layout_${layout}
           COMMAND mpirun --allow-run-as-root --oversubscribe --bind-to none
                   --mca pml ob1 --mca btl self,vader --mca btl_vader_single_copy_mechanism none
                   -n ${ranks} $<TARGET_FILE:layouts_test> ${CMAKE_MATCH_2} ${CMAKE_MATCH_3})
  # Open MPI leaks.
  set_tests_properties(layout_${layout} PROPERTIES ENVIRONMENT ASAN_OPTIONS=detect_leaks=0 TIMEOUT 900)
  # Ranks that meet in every layer yield as they wait, so beside a busy test they get nowhere.
  if(NOT layout MATCHES "x1x1")
    set_tests_properties(layout_${layout} PROPERTIES RUN_SERIAL ON)
  endif()
endforeach()

# Under sanitizers the first takes every second of its tests, and the second every fourth.
if(TANDEM_SANITIZE AND NOT "${TANDEM_TURN}" STREQUAL "")
  foreach(test IN ITEMS exactness:2 layout_2x2x2:4)
    string(REGEX MATCH "(.*):(.)" _ ${test})
    math(EXPR turn "0x${TANDEM_TURN} % ${CMAKE_MATCH_2}")
    set_property(TEST ${CMAKE_MATCH_1} APPEND PROPERTY ENVIRONMENT GTEST_TOTAL_SHARDS=${CMAKE_MATCH_2}
                 GTEST_SHARD_INDEX=${turn})
  endforeach()
endif()

if(NOT TANDEM_SANITIZE)
  # A third rank changes how models are split, and nothing about drafters or grammars.
  set_property(TEST layout_1x1x3 APPEND PROPERTY ENVIRONMENT GTEST_FILTER=-*Draft*:*Grammars*)
  add_dependencies(layouts_test emulated-cuda)
  add_test(NAME ranks_on_emulated_gpu
           COMMAND mpirun --allow-run-as-root --oversubscribe --bind-to none
                   -n 2 $<TARGET_FILE:layouts_test> --gtest_filter=GpuRanks.*)
  set_tests_properties(ranks_on_emulated_gpu PROPERTIES RUN_SERIAL ON TIMEOUT 900 ENVIRONMENT
                       "TANDEM_CUDA_LIBRARY=$<TARGET_FILE:emulated-cuda>;OMPI_MCA_pml=ob1;OMPI_MCA_btl=self,vader;OMPI_MCA_btl_vader_single_copy_mechanism=none")
endif()
