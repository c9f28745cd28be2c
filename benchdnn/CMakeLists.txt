# All but main, so that the tests can link it too.
add_library(benchdnn_core STATIC
  # From words to cases.
  ck.c filter.c help.c options.c script.c shape.c support.c tag.c values.c words.c
  # Running them.
  device.c footprint.c job.c layer.c roofline.c runner.c timing.c
  # Verifying.
  data.c expect.c number.c range.c reference.c tensor.c verify.c
  # Reporting.
  csv.c html.c report.c template.c)
target_include_directories(benchdnn_core PUBLIC .)
target_link_libraries(benchdnn_core PUBLIC convoy_static OpenMP::OpenMP_C m)
# Vectorising a selection computes both of its sides, which is safe since no exception traps.
set_source_files_properties(data.c expect.c number.c reference.c PROPERTIES
  COMPILE_OPTIONS "$<$<NOT:$<CONFIG:Debug>>:-O3>;-fno-trapping-math")

add_executable(benchdnn main.c)
target_link_libraries(benchdnn PRIVATE benchdnn_core)
add_subdirectory(serving)

# compare.py's peer on the CPU, built only on request.
set(CONVOY_ONEDNN "" CACHE PATH "Where oneDNN 3 is installed, to build onednn_peer against")
if(CONVOY_ONEDNN)
  find_library(ONEDNN_LIBRARY dnnl PATHS ${CONVOY_ONEDNN}/lib NO_DEFAULT_PATH REQUIRED)
  add_executable(onednn_peer compare/onednn_peer.c shape.c support.c words.c)
  target_include_directories(onednn_peer SYSTEM PRIVATE ${CONVOY_ONEDNN}/include)
  target_include_directories(onednn_peer PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(onednn_peer PRIVATE ${ONEDNN_LIBRARY} m)
endif()
