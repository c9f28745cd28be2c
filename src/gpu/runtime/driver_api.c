#include "gpu/runtime/driver_api.h"

#include "gpu/runtime/library.h"

#define SYMBOL(field, symbol, ...) {#symbol, offsetof(cvy_driver_api_t, field)},
#define HIP_SYMBOL(field, cuda, hip, ...) {#hip, offsetof(cvy_driver_api_t, field)},

cvy_status_t cvy_driver_api_load(cvy_driver_api_t *api, cvy_dialect_t dialect)
{
    static const char *const cuda_files[] = {"libcuda.so.1", nullptr};
    static const char *const hip_files[] = {"libamdhip64.so.7", "libamdhip64.so.6",
                                            "libamdhip64.so.5", "/opt/rocm/lib/libamdhip64.so",
                                            nullptr};
    static const cvy_symbol_t cuda[] = {CVY_SHARED_FUNCTIONS(SYMBOL) CVY_CUDA_FUNCTIONS(SYMBOL)};
    static const cvy_symbol_t hip[] = {
        {"hipGetErrorName", offsetof(cvy_driver_api_t, hip_error_name)},
        CVY_SHARED_FUNCTIONS(HIP_SYMBOL) CVY_HIP_FUNCTIONS(SYMBOL)};

    if (dialect == CVY_DIALECT_CUDA)
        return cvy_library_load(cuda_files, cuda, COUNT_OF(cuda), api);
    return cvy_library_load(hip_files, hip, COUNT_OF(hip), api);
}

cvy_status_t cvy_driver_check(const cvy_driver_api_t *api, int error, const char *field)
{
    const char *name = nullptr;

    if (error == 0)
        return CVY_SUCCESS;
    if (api->hip_error_name)
        name = api->hip_error_name(error);
    else if (api->error_name(error, &name) != 0)
        name = nullptr;
    return FAIL(error == DRIVER_OUT_OF_MEMORY ? CVY_OUT_OF_MEMORY : CVY_RUNTIME_ERROR,
                "the driver's %s failed with %s (%d)", field, name ? name : "an unknown error",
                error);
}
