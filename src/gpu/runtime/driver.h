/* The state of a CUDA or HIP device. */
#ifndef CVY_GPU_RUNTIME_DRIVER_H
#define CVY_GPU_RUNTIME_DRIVER_H

#include "gpu/runtime/driver_api.h"
#include "gpu/runtime/rtc.h"
#include "gpu/runtime/runtime.h"

typedef struct {
    cvy_driver_api_t api;
    cvy_rtc_t rtc;
    bool is_cuda;
    int version; /* CUDA: 1000 * major + 10 * minor */
    int device;
    void *context; /* CUDA: the host's, or the device's primary context */
} cvy_driver_t;

/* What a thread had before it entered. */
typedef struct {
    int device, capture_mode;
} cvy_driver_scope_t;

/* Every call of the driver lies between these two. They make our device current, and let the thread
 * allocate and load code without breaking a graph capture that some thread has under way. */
cvy_status_t cvy_driver_enter(const cvy_driver_t *driver, cvy_driver_scope_t *scope);
/* Restores the thread's state, and yields `status`. */
cvy_status_t cvy_driver_leave(const cvy_driver_t *driver, cvy_driver_scope_t *scope,
                              cvy_status_t status);

#endif
