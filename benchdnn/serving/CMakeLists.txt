add_executable(serving main.c candidate.c in_order.c sizes.c startup.c unhinted.c)
set_target_properties(serving PROPERTIES OUTPUT_NAME benchdnn-serving RUNTIME_OUTPUT_DIRECTORY ..)
target_link_libraries(serving PRIVATE benchdnn_core)
