/* Convoy on the host's own HIP stream. An engine's index is HIP's device number, and device
 * pointers are handles as they are. This header needs none of HIP's; a hipStream_t is this pointer.
 */
#ifndef CONVOY_HIP_H
#define CONVOY_HIP_H

#include "convoy.h"

#ifdef __cplusplus
extern "C" {
#endif

struct ihipStream_t;

/* `native` stays the host's, belongs to the engine's device, and may be NULL, the default stream.
 */
CVY_API cvy_status_t cvy_hip_stream_create(cvy_stream_t **stream, cvy_engine_t *engine,
                                           struct ihipStream_t *native);
CVY_API cvy_status_t cvy_hip_stream_native(const cvy_stream_t *stream,
                                           struct ihipStream_t **native);

#ifdef __cplusplus
}
#endif

#endif
