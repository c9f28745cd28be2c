cmake_minimum_required(VERSION 3.22)
project(convoy VERSION 0.1.0 LANGUAGES C
  DESCRIPTION "Convolutions for inference engines, on the CPU and on GPUs")

option(CONVOY_BUILD_TOOLS "Build benchdnn and the examples" ${PROJECT_IS_TOP_LEVEL})
option(CONVOY_BUILD_TESTS "Build the tests, which need the tools and Check" OFF)
option(CONVOY_OPENMP "Run the CPU's work on OpenMP where the host passes no pool" ON)
option(CONVOY_PYTHON "Build the Python package's extension module" OFF)
option(CONVOY_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Also inside a project that names no build type.
add_compile_options($<$<CONFIG:>:-O2>)
add_compile_options(-Wall -Wextra $<$<BOOL:${CONVOY_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE)

find_package(Threads REQUIRED)
find_path(CONVOY_OPENCL_INCLUDE CL/cl.h REQUIRED DOC "OpenCL's headers (Debian: ocl-icd-opencl-dev)")
# By name, so that the installed package has nothing to find.
set(system_libraries pthread m ${CMAKE_DL_LIBS})
if(CONVOY_OPENMP)
  find_package(OpenMP REQUIRED COMPONENTS C)
  set(openmp OpenMP::OpenMP_C)
  list(PREPEND system_libraries ${OpenMP_C_LIB_NAMES})
endif()

# Both libraries are made of these objects. Each folder of src/ adds its own sources.
add_library(convoy_objects OBJECT)
set_target_properties(convoy_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(convoy_objects PUBLIC include PRIVATE src)
target_include_directories(convoy_objects SYSTEM PRIVATE ${CONVOY_OPENCL_INCLUDE})
target_compile_definitions(convoy_objects PRIVATE CVY_VERSION="${PROJECT_VERSION}")
target_link_libraries(convoy_objects PRIVATE ${openmp})
foreach(part common cpu gpu)
  include(src/${part}/sources.cmake)
endforeach()

add_library(convoy SHARED $<TARGET_OBJECTS:convoy_objects>)
add_library(convoy_static STATIC $<TARGET_OBJECTS:convoy_objects>)
set_target_properties(convoy PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
# OpenMP's idle threads would outlive their code if dlclose unmapped it.
target_link_options(convoy PRIVATE LINKER:-z,nodelete)
set_target_properties(convoy_static PROPERTIES OUTPUT_NAME convoy)
foreach(library convoy convoy_static)
  add_library(convoy::${library} ALIAS ${library})
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE $<BUILD_INTERFACE:${openmp}> ${system_libraries})
endforeach()

if(CONVOY_BUILD_TOOLS)
  if(CONVOY_OPENMP) # benchdnn needs it for itself
    add_subdirectory(benchdnn)
  endif()
  add_subdirectory(examples)
endif()
if(CONVOY_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  add_subdirectory(python)
endif()
include(cmake/install.cmake)
if(CONVOY_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  if(TARGET benchdnn)
    add_test(NAME package COMMAND ${PROJECT_SOURCE_DIR}/tests/package/check ${PROJECT_BINARY_DIR}
      --quick)
  endif()
  if(CONVOY_PYTHON)
    add_test(NAME python COMMAND ${Python_EXECUTABLE} -m pytest --quiet
      WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(python PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
  endif()
endif()
