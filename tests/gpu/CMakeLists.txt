function(add_gpu_suite name)
  add_executable(gpu_${name}_test ${name}_test.c)
  target_include_directories(gpu_${name}_test PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(gpu_${name}_test PRIVATE convoy_static convoy_check ${ARGN})
  add_test(NAME gpu.${name} COMMAND gpu_${name}_test)
endfunction()

foreach(suite kernel_cache disk_cache sizes)
  add_gpu_suite(${suite})
  target_sources(gpu_${suite}_test PRIVATE fake_device.c)
endforeach()
target_link_options(gpu_disk_cache_test PRIVATE LINKER:--wrap=writev)

find_package(OpenCL REQUIRED)
add_gpu_suite(opencl)
add_gpu_suite(opencl_faults)
target_link_options(gpu_opencl_faults_test PRIVATE LINKER:--wrap=cvy_library_load)
add_gpu_suite(tuning)
add_gpu_suite(opencl_interop OpenCL::OpenCL)

if(NOT TARGET benchdnn)
  return()
endif()

# benchdnn on a GPU that only compiles; see offline_device.c.
add_executable(benchdnn-offline ${PROJECT_SOURCE_DIR}/benchdnn/main.c offline_device.c)
target_include_directories(benchdnn-offline PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(benchdnn-offline PRIVATE benchdnn_core)

# Compiles every kernel that the iterator offers for a list of problems, with no device.
function(add_compile_test target)
  add_test(NAME gpu.compile.${target} COMMAND benchdnn-offline --engine=gpu --mode=I --impl=all
    --batch=${CMAKE_CURRENT_SOURCE_DIR}/families)
  set_tests_properties(gpu.compile.${target} PROPERTIES
    ENVIRONMENT "CONVOY_OFFLINE_TARGET=${target};${ARGN}" FAIL_REGULAR_EXPRESSION "SKIPPED")
endfunction()

add_test(NAME gpu.winograd COMMAND benchdnn --engine=gpu --gpu-runtime=ocl-cpu --impl=all
  --attr-candidates=2 --batch=${CMAKE_CURRENT_SOURCE_DIR}/winograd)
set_tests_properties(gpu.winograd PROPERTIES FAIL_REGULAR_EXPRESSION "SKIPPED")

add_test(NAME gpu.patches COMMAND benchdnn --engine=gpu --gpu-runtime=ocl-cpu
  --batch=${CMAKE_CURRENT_SOURCE_DIR}/patches)
set_tests_properties(gpu.patches PROPERTIES FAIL_REGULAR_EXPRESSION "SKIPPED")

# Oclgrind reports races, stray accesses and divergent barriers, each with the kernel's name. It
# cannot interpret what LLVM leaves of an inlined function that returns a struct.
find_library(CONVOY_OCLGRIND oclgrind-rt-icd PATH_SUFFIXES oclgrind)
if(CONVOY_OCLGRIND)
  add_test(NAME gpu.oclgrind COMMAND benchdnn --engine=gpu --gpu-runtime=ocl-cpu --impl=all
    --batch=${CMAKE_CURRENT_SOURCE_DIR}/oclgrind)
  set(settings OCL_ICD_VENDORS=${CONVOY_OCLGRIND} OCLGRIND_DATA_RACES=1 OCLGRIND_MAX_ERRORS=10
    OCLGRIND_BUILD_OPTIONS=-Dalways_inline=noinline OCLGRIND_NUM_THREADS=1 OMP_NUM_THREADS=1)
  set_tests_properties(gpu.oclgrind PROPERTIES
    ENVIRONMENT "${settings}" FAIL_REGULAR_EXPRESSION "Kernel: ;SKIPPED")
else()
  message(NOTICE "No Oclgrind: its test is left out")
endif()

find_path(CONVOY_CUDA_INCLUDE cuda.h PATHS /usr/local/cuda/include)
find_library(CONVOY_NVRTC NAMES libnvrtc.so.13 libnvrtc.so.12 PATHS /usr/local/cuda/lib64)
if(CONVOY_CUDA_INCLUDE AND CONVOY_NVRTC)
  cmake_path(GET CONVOY_NVRTC PARENT_PATH nvrtc_folder)
  add_library(mock_cuda SHARED mock_cuda.c)
  set_target_properties(mock_cuda PROPERTIES
    OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY mock)
  target_include_directories(mock_cuda SYSTEM PUBLIC ${CONVOY_CUDA_INCLUDE})
  add_gpu_suite(cuda mock_cuda)
  set(libraries LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/mock:${nvrtc_folder})
  set_tests_properties(gpu.cuda PROPERTIES ENVIRONMENT ${libraries})
  if(CONVOY_PYTHON)
    add_test(NAME python.mock_cuda
      COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tests/python/on_mock_cuda.py)
    set_tests_properties(python.mock_cuda PROPERTIES
      ENVIRONMENT "${libraries};PYTHONPATH=${PROJECT_BINARY_DIR}/python")
  endif()
  add_compile_test(sm_90a ${libraries})
else()
  message(NOTICE "No cuda.h or no NVRTC: the CUDA tests are left out")
endif()

find_path(CONVOY_HIP_INCLUDE hip/hiprtc.h PATHS /opt/rocm/include)
find_library(CONVOY_HIP amdhip64 PATHS /opt/rocm/lib)
find_library(CONVOY_HIPRTC NAMES hiprtc amdhip64 PATHS /opt/rocm/lib)
if(CONVOY_HIP_INCLUDE AND CONVOY_HIP)
  add_gpu_suite(hip ${CONVOY_HIP} ${CONVOY_HIPRTC})
  target_include_directories(gpu_hip_test SYSTEM PRIVATE ${CONVOY_HIP_INCLUDE})
  target_compile_definitions(gpu_hip_test PRIVATE __HIP_PLATFORM_AMD__)
  add_compile_test(gfx90a)
else()
  message(NOTICE "No HIP: its tests are left out")
endif()
