/* Convoy on the host's own CUDA context and stream. Device pointers need no wrapping: they are
 * handles as they are. This header needs none of CUDA's; a CUcontext, a CUstream and a cudaStream_t
 * are these pointers. */
#ifndef CONVOY_CUDA_H
#define CONVOY_CUDA_H

#include "convoy.h"

#ifdef __cplusplus
extern "C" {
#endif

struct CUctx_st;
struct CUstream_st;

/* `context` must outlive the engine. A host on the CUDA runtime API needs only cvy_engine_create,
 * which takes the device's primary context. */
CVY_API cvy_status_t cvy_cuda_engine_create(cvy_engine_t **engine, struct CUctx_st *context);
CVY_API cvy_status_t cvy_cuda_engine_context(const cvy_engine_t *engine, struct CUctx_st **context);

/* `native` stays the host's, belongs to the engine's context, and may be NULL, the default stream.
 */
CVY_API cvy_status_t cvy_cuda_stream_create(cvy_stream_t **stream, cvy_engine_t *engine,
                                            struct CUstream_st *native);
CVY_API cvy_status_t cvy_cuda_stream_native(const cvy_stream_t *stream,
                                            struct CUstream_st **native);

#ifdef __cplusplus
}
#endif

#endif
