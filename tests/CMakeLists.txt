# Check is linked statically, so that the tests run on machines that lack it.
find_library(CHECK_LIBRARY NAMES libcheck_pic.a libcheck.a check REQUIRED)
find_library(SUBUNIT_LIBRARY NAMES libsubunit.a subunit)
find_path(CHECK_INCLUDE check.h REQUIRED)
add_library(convoy_check INTERFACE)
target_include_directories(convoy_check SYSTEM INTERFACE ${CHECK_INCLUDE})
target_link_libraries(convoy_check INTERFACE
  ${CHECK_LIBRARY} $<$<BOOL:${SUBUNIT_LIBRARY}>:${SUBUNIT_LIBRARY}> Threads::Threads m)

# One program holds a suite for each NAME_test.c. support/harness.h lists its environment.
file(GLOB suite_files CONFIGURE_DEPENDS *_test.c)
file(GLOB support_files CONFIGURE_DEPENDS support/*.c)
list(TRANSFORM suite_files REPLACE ".*/(.*)_test.c" "\\1" OUTPUT_VARIABLE suites)
list(JOIN suites ") X(" suite_list)
file(CONFIGURE OUTPUT generated/suites.h CONTENT "#define SUITES(X) X(${suite_list})\n")
add_executable(convoy_tests ${suite_files} ${support_files})
target_include_directories(convoy_tests PRIVATE
  . ${CMAKE_CURRENT_BINARY_DIR}/generated ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(convoy_tests PRIVATE convoy_static convoy_check)

# An engine that the machine lacks is skipped.
foreach(engine cpu ocl-cpu cuda hip ocl)
  add_test(NAME library.${engine} COMMAND convoy_tests)
  set_tests_properties(library.${engine} PROPERTIES SKIP_RETURN_CODE 77
    ENVIRONMENT "CONVOY_TEST_ENGINE=${engine};OMP_WAIT_POLICY=passive")
endforeach()

add_test(NAME library.exports COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM}
  -DLIBRARY=$<TARGET_FILE:convoy> -DINCLUDE=${PROJECT_SOURCE_DIR}/include
  -P ${CMAKE_CURRENT_SOURCE_DIR}/exports.cmake)

add_executable(dlopen_host dlopen_host.c)
target_include_directories(dlopen_host PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(dlopen_host PRIVATE LIBRARY="$<TARGET_FILE:convoy>")
target_link_libraries(dlopen_host PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(dlopen_host convoy)
foreach(scenario dlclose fork)
  add_test(NAME library.${scenario} COMMAND dlopen_host ${scenario})
endforeach()

# Built always, so that it keeps compiling. docs/embedding.md tells how to run it.
add_library(descriptor_fuzz_target OBJECT fuzz_descriptors.c fuzz_device.c)
target_include_directories(descriptor_fuzz_target PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(descriptor_fuzz_target PRIVATE convoy_static)
if(CONVOY_SANITIZE MATCHES "fuzzer-no-link")
  add_executable(descriptor_fuzzer $<TARGET_OBJECTS:descriptor_fuzz_target>)
  target_link_libraries(descriptor_fuzzer PRIVATE convoy_static -fsanitize=fuzzer)
endif()

function(add_example_test example output)
  add_test(NAME example.${example} COMMAND example_${example})
  set_tests_properties(example.${example} PROPERTIES PASS_REGULAR_EXPRESSION "${output}")
endfunction()
add_example_test(convolution "\n0 27 27 0\n0 36 36 0\n0 36 36 0\n0 27 27 0\n$")
add_example_test(quantized "^13 17 24 22\n2 3 6 -4\n$")
add_example_test(mini_engine "^12 of 12 requests are right\n$")

add_subdirectory(gpu)
foreach(part benchdnn cpu)
  if(TARGET benchdnn AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${part}/CMakeLists.txt)
    add_subdirectory(${part})
  endif()
endforeach()
