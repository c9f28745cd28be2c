/* Which runtime and device a GPU engine gets. */
#include "gpu/runtime/runtime.h"

/* In the order that CVY_RUNTIME_AUTO tries them. */
static const struct {
    cvy_runtime_t kind;
    const char *name;
    const cvy_gpu_runtime_t *runtime;
    bool automatic;
} choices[] = {
    {CVY_RUNTIME_CUDA, "CUDA", &cvy_gpu_driver, true},
    {CVY_RUNTIME_HIP, "HIP", &cvy_gpu_driver, true},
    {CVY_RUNTIME_OCL, "OpenCL", &cvy_gpu_opencl, true},
    {CVY_RUNTIME_OCL_CPU, "OpenCL", &cvy_gpu_opencl, false},
};

cvy_status_t cvy_gpu_select_device(cvy_gpu_device_t *device, const cvy_engine_desc_t *desc)
{
    const bool automatic = desc->runtime == CVY_RUNTIME_AUTO;
    cvy_text_t *why = &device->selection;

    for (int i = 0; i < COUNT_OF(choices); i++) {
        if (automatic ? !choices[i].automatic : choices[i].kind != desc->runtime)
            continue;
        device->runtime = choices[i].runtime;
        device->kind = choices[i].kind;
        const cvy_status_t status = device->runtime->open(device, desc->index);

        cvy_text_append(why, "%s%s: ", why->length ? "; " : "", choices[i].name);
        if (status == CVY_SUCCESS) {
            cvy_text_append(why, "%s", automatic ? "the first that is usable" : "asked for");
            return why->status;
        }
        cvy_text_append(why, "%s", cvy_last_error());
        if (device->state)
            device->runtime->close(device);
        device->state = nullptr;
        cvy_text_release(&device->identity);
        if (status != CVY_NO_DEVICE)
            return status;
    }
    TRY(why->status);
    return FAIL(CVY_NO_DEVICE, "no GPU engine. %s", why->data);
}
