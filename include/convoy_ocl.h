/* Convoy on the host's own OpenCL context and queue. A cl_mem of that context is a handle as it is.
 * Engines and streams retain what they wrap; the calls that hand an object out do not. */
#ifndef CONVOY_OCL_H
#define CONVOY_OCL_H

#include <CL/cl.h>

#include "convoy.h"

#ifdef __cplusplus
extern "C" {
#endif

CVY_API cvy_status_t cvy_ocl_engine_create(cvy_engine_t **engine, cl_context context,
                                           cl_device_id device);
CVY_API cvy_status_t cvy_ocl_engine_context(const cvy_engine_t *engine, cl_context *context,
                                            cl_device_id *device);

/* `queue` is in-order, and on the engine's context and device. */
CVY_API cvy_status_t cvy_ocl_stream_create(cvy_stream_t **stream, cvy_engine_t *engine,
                                           cl_command_queue queue);
CVY_API cvy_status_t cvy_ocl_stream_native(const cvy_stream_t *stream, cl_command_queue *queue);

/* cvy_primitive_execute, once the `count` events in `after` are complete. Unless `done` is NULL, it
 * gets an event that completes with the execution, for the caller to release. */
CVY_API cvy_status_t cvy_ocl_primitive_execute(const cvy_primitive_t *primitive,
                                               cvy_stream_t *stream, const cvy_args_t *args,
                                               cl_uint count, const cl_event *after,
                                               cl_event *done);

#ifdef __cplusplus
}
#endif

#endif
