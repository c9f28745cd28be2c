# faults_test.c stands between the driver and these calls, to play a faulty library.
add_executable(benchdnn_tests driver.c faults_test.c parser_test.c report_test.c)
target_link_libraries(benchdnn_tests PRIVATE benchdnn_core convoy_check)
target_link_options(benchdnn_tests PRIVATE
  LINKER:--wrap=cvy_pd_iterator_create,--wrap=cvy_primitive_execute)
target_compile_definitions(benchdnn_tests PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_test(NAME benchdnn.driver COMMAND benchdnn_tests)

add_test(NAME benchdnn.compare COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/compare_test.py
  $<TARGET_FILE:benchdnn>)

add_test(NAME benchdnn.memory_limit COMMAND sh -c "ulimit -v 2000000 && exec \"$@\"" sh
  $<TARGET_FILE:benchdnn> mb1ic1oc1iw200000000kw1)
set_tests_properties(benchdnn.memory_limit PROPERTIES
  PASS_REGULAR_EXPRESSION "SKIPPED .not enough memory: needs [0-9.]+ GB on the host, of 1.843 GB")

# Verifies the hard cases on every implementation: `sample` of them, or `full` under
# CONVOY_TEST_FULL=1, where 0 is all. An engine that the machine lacks is skipped.
function(add_edges_test name sample full)
  add_test(NAME benchdnn.edges.${name} COMMAND sh -c
    "exec \"$@\" --sample=$((\${CONVOY_TEST_FULL:-0} ? ${full} : ${sample}))" sh
    $<TARGET_FILE:benchdnn> ${ARGN} --impl=all --batch=${PROJECT_SOURCE_DIR}/benchdnn/inputs/all_edges)
  set_tests_properties(benchdnn.edges.${name} PROPERTIES FAIL_REGULAR_EXPRESSION ":SKIPPED")
endfunction()

add_edges_test(cpu 0 0)
add_edges_test(ocl-cpu 16 48 --engine=gpu --gpu-runtime=ocl-cpu)
foreach(runtime cuda hip ocl)
  add_edges_test(${runtime} 200 0 --engine=gpu --gpu-runtime=${runtime})
  set_tests_properties(benchdnn.edges.${runtime} PROPERTIES SKIP_REGULAR_EXPRESSION "no engine")
endforeach()

# Built here so that it keeps compiling; docs/benchdnn.md tells how to run it under libFuzzer.
add_library(benchdnn_fuzz_target OBJECT fuzz_parser.c)
target_link_libraries(benchdnn_fuzz_target PRIVATE benchdnn_core)
