# The extension module, on Python 3.11's stable ABI and with the library inside it.
Python_add_library(convoy_python MODULE USE_SABI 3.11 WITH_SOABI
  src/descriptors.c src/dlpack.c src/engine.c src/module.c src/primitive.c)
target_link_libraries(convoy_python PRIVATE convoy_static)
target_link_options(convoy_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(convoy_python PROPERTIES OUTPUT_NAME _core C_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY convoy)
install(TARGETS convoy_python DESTINATION convoy COMPONENT python EXCLUDE_FROM_ALL)

# With the sources beside the module, this folder of the build can go on PYTHONPATH.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} convoy/*.py convoy/torch)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/convoy)
foreach(source ${sources})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${CMAKE_CURRENT_BINARY_DIR}/${source}
    SYMBOLIC)
endforeach()
