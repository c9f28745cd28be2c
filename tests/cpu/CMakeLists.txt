# The CPU engine's own suites, on the library tests' harness.
file(GLOB cpu_suite_files CONFIGURE_DEPENDS *_test.c)
list(TRANSFORM cpu_suite_files REPLACE ".*/(.*)_test.c" "\\1" OUTPUT_VARIABLE cpu_suites)
list(JOIN cpu_suites ") X(" cpu_suite_list)
file(CONFIGURE OUTPUT generated/suites.h CONTENT "#define SUITES(X) X(${cpu_suite_list})\n")
add_library(cpu_suites OBJECT ${cpu_suite_files} shapes.c ${support_files})
target_include_directories(cpu_suites PRIVATE
  .. ${CMAKE_CURRENT_BINARY_DIR}/generated ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(cpu_suites PUBLIC convoy_static convoy_check)
add_executable(cpu_tests)
target_link_libraries(cpu_tests PRIVATE cpu_suites)

set(inputs ${PROJECT_SOURCE_DIR}/benchdnn/inputs)
set(tuned --impl=all --global-skip-impl=ref)
set(blocking --batch=${CMAKE_CURRENT_SOURCE_DIR}/blocking)
set(sample --batch=${CMAKE_CURRENT_SOURCE_DIR}/sample)
set(edges --reset --batch=${inputs}/all_edges)
set(sampled sh -c "exec \"$@\" --sample=$((\${CONVOY_TEST_FULL:-0} ? 0 : 600))" sh)

# Three threads split the work unevenly on any machine.
function(add_cpu_test name level)
  add_test(NAME cpu.${name} COMMAND ${ARGN})
  set_tests_properties(cpu.${name} PROPERTIES
    ENVIRONMENT "CONVOY_MAX_CPU_ISA=${level};OMP_NUM_THREADS=3;OMP_WAIT_POLICY=passive")
endfunction()

# Each level that this processor has, known by its last feature.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(levels generic neon neon_dot)
  set(features fp asimd asimddp)
else()
  set(levels generic avx2 avx2_vnni avx512 avx512_vnni avx512_bf16)
  set(features sse2 avx2 avx_vnni avx512bw avx512_vnni avx512_bf16)
endif()
file(READ /proc/cpuinfo processor)
set(lacking)
foreach(level feature IN ZIP_LISTS levels features)
  if(processor MATCHES " ${feature}[ \n]")
    add_cpu_test(${level}.suites ${level} cpu_tests)
    add_cpu_test(${level}.cases ${level} benchdnn ${tuned} ${sample} ${blocking} ${edges})
  else()
    list(APPEND lacking ${level})
  endif()
endforeach()

# With AVX2, the others run with their intrinsics emulated. These objects take the place of the
# static library's.
if(lacking AND processor MATCHES " avx2[ \n]")
  add_subdirectory(emulated)
  add_executable(cpu_tests-emulated)
  target_link_libraries(cpu_tests-emulated PRIVATE emulated_levels cpu_suites)
  add_executable(benchdnn-emulated ${PROJECT_SOURCE_DIR}/benchdnn/main.c)
  target_link_libraries(benchdnn-emulated PRIVATE emulated_levels benchdnn_core)
  foreach(level IN LISTS lacking)
    add_cpu_test(${level}.suites ${level} cpu_tests-emulated)
    add_cpu_test(${level}.cases ${level} ${sampled} $<TARGET_FILE:benchdnn-emulated> ${tuned}
      ${sample} ${blocking} ${edges})
  endforeach()
endif()

find_program(QEMU_X86_64 qemu-x86_64)
find_program(QEMU_AARCH64 qemu-aarch64)
# Clang, since Debian's cross GCC predates C23. That package supplies the linker and the libraries.
find_program(AARCH64_CLANG clang-22)
find_program(AARCH64_LINKER aarch64-linux-gnu-ld)
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()
if(NOT QEMU_X86_64 OR NOT QEMU_AARCH64 OR NOT AARCH64_CLANG OR NOT AARCH64_LINKER)
  message(NOTICE "No qemu-user, clang-22 or gcc-aarch64-linux-gnu: emulated processors are left out")
  return()
endif()

# The same binary on a processor with nothing beyond SSE3.
add_cpu_test(oldest_x86_64 all ${QEMU_X86_64} -cpu qemu64 $<TARGET_FILE:benchdnn> ${tuned} ${sample})

set(cross ${CMAKE_CURRENT_BINARY_DIR}/aarch64)
add_test(NAME cpu.aarch64_build COMMAND ${CMAKE_CTEST_COMMAND}
  --build-and-test ${PROJECT_SOURCE_DIR} ${cross} --build-generator ${CMAKE_GENERATOR}
  --build-noclean --build-target benchdnn --build-options -DCMAKE_SYSTEM_NAME=Linux
  -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_C_COMPILER=${AARCH64_CLANG}
  -DCMAKE_C_COMPILER_TARGET=aarch64-linux-gnu -DOpenMP_C_FLAGS=-fopenmp=libgomp
  -DOpenMP_C_LIB_NAMES=gomp -DOpenMP_gomp_LIBRARY=-lgomp -DCONVOY_WERROR=${CONVOY_WERROR})
set_tests_properties(cpu.aarch64_build PROPERTIES FIXTURES_SETUP aarch64)

# Each processor's best level: the Cortex-A53 has no dot product.
set(emulator ${QEMU_AARCH64} -L /usr/aarch64-linux-gnu)
set(cases ${cross}/benchdnn/benchdnn ${tuned} ${sample} ${edges})
add_cpu_test(neon all ${sampled} ${emulator} -cpu cortex-a53 ${cases})
add_cpu_test(neon_dot all ${sampled} ${emulator} -cpu neoverse-n1 ${cases})
set_tests_properties(cpu.neon cpu.neon_dot PROPERTIES FIXTURES_REQUIRED aarch64)
