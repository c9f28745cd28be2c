file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
target_sources(convoy_objects PRIVATE ${sources})

# Kernels are compiled on the user's machine, so the library carries their text.
file(GLOB kernels CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/kernels/*.cl)
list(APPEND kernels
  ${PROJECT_SOURCE_DIR}/src/common/formulas.h ${PROJECT_SOURCE_DIR}/src/common/formulas_scalar.h)
set(generated ${PROJECT_BINARY_DIR}/generated)
set(declarations "")
set(definitions "#include \"kernel_files.h\"\n")
foreach(file IN LISTS kernels)
  cmake_path(GET file STEM name)
  string(APPEND declarations "extern const char cvy_kernel_${name}[];\n")
  string(APPEND definitions "const char cvy_kernel_${name}[] = {\n#embed \"${file}\"\n, 0};\n")
endforeach()
file(GENERATE OUTPUT ${generated}/kernel_files.h CONTENT "${declarations}")
file(GENERATE OUTPUT ${generated}/kernel_files.c CONTENT "${definitions}")
target_sources(convoy_objects PRIVATE ${generated}/kernel_files.c)
target_include_directories(convoy_objects PRIVATE ${generated})
