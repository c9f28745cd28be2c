file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
target_sources(convoy_objects PRIVATE ${sources})

# Kernels are compiled on the user's machine, so the library carries their text.
file(GLOB kernels CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/kernels/*.cl)
list(APPEND kernels
  ${PROJECT_SOURCE_DIR}/src/common/formulas.h ${PROJECT_SOURCE_DIR}/src/common/formulas_scalar.h)
set(generated ${PROJECT_BINARY_DIR}/generated)
set(declarations "")
foreach(file IN LISTS kernels)
  get_filename_component(name ${file} NAME_WE)
  string(APPEND declarations "extern const char cvy_kernel_${name}[];\n")
endforeach()
file(CONFIGURE OUTPUT ${generated}/kernel_files.h CONTENT "${declarations}")
add_custom_command(OUTPUT ${generated}/kernel_files.c
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${generated}/kernel_files.c "-DFILES=${kernels}"
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_kernels.cmake
  DEPENDS ${kernels} ${PROJECT_SOURCE_DIR}/cmake/embed_kernels.cmake
  VERBATIM)
target_sources(convoy_objects PRIVATE ${generated}/kernel_files.c)
target_include_directories(convoy_objects PRIVATE ${generated})
