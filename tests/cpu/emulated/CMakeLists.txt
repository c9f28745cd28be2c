# The levels beyond AVX2, compiled for AVX2 against this folder's headers.
set(cpu ${PROJECT_SOURCE_DIR}/src/cpu)
file(GLOB targets ${cpu}/targets/avx512*.c)
add_library(emulated_levels OBJECT ${cpu}/isa.c ${cpu}/targets/avx2_vnni.c ${targets})
set_target_properties(emulated_levels PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(emulated_levels PRIVATE
  . ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_compile_options(emulated_levels PRIVATE -mavx2 -mfma -mf16c -Wno-psabi)
target_compile_definitions(emulated_levels PRIVATE CONVOY_ROLLED)
