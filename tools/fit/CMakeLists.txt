# fit.py's library. Its own definitions take the place of the static library's.
add_library(predictions MODULE predictions.c ${PROJECT_SOURCE_DIR}/tests/gpu/offline_device.c)
target_include_directories(predictions PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(predictions PRIVATE benchdnn_core)
set_target_properties(benchdnn_core PROPERTIES POSITION_INDEPENDENT_CODE ON)
