/* Convoy: convolutions for inference engines, on the CPU and on GPUs.
 *
 * Describe a convolution (cvy_conv_desc_t, cvy_attr_t), pick an implementation (cvy_pd_create or
 * the iterator), compile it (cvy_primitive_create) and run it (cvy_primitive_execute).
 *
 * Zero is the default in every field of every struct here; leave `reserved` fields zero. Structs
 * are copied, so nothing passed by pointer has to outlive the call. Objects keep alive what they
 * depend on and may be destroyed in any order; destroying NULL does nothing. */
#ifndef CONVOY_H
#define CONVOY_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CVY_API __attribute__((visibility("default")))

/* ---- Status ---- */

typedef enum {
    CVY_SUCCESS = 0,
    CVY_INVALID_ARGUMENT, /* the call is wrong */
    CVY_UNIMPLEMENTED,    /* the call is right, but no implementation takes it */
    CVY_OUT_OF_MEMORY,
    CVY_NO_DEVICE,     /* no driver, or no such device */
    CVY_COMPILE_ERROR, /* the message holds the device compiler's log */
    CVY_RUNTIME_ERROR, /* the device's runtime failed */
    CVY_ITERATOR_END,
    CVY_NOT_CACHED, /* cvy_primitive_create_cached would have to compile */
} cvy_status_t;

/* The cause of the calling thread's latest failure. Valid until its next failure. */
CVY_API const char *cvy_last_error(void);
CVY_API const char *cvy_status_name(cvy_status_t status);
CVY_API const char *cvy_version(void);

/* What the library reports on stderr. The environment's CONVOY_VERBOSE gives the first value. */
enum {
    CVY_VERBOSE_DISPATCH = 1, /* each implementation that accepts or declines, and why */
    CVY_VERBOSE_PROFILE = 2,  /* each execution, with its time, as a benchdnn line */
};
CVY_API void cvy_set_verbose(unsigned flags);

/* The next two hold for the process. Call them while no other thread is in the library; NULL
 * restores the default. Their callbacks may be called from several threads at once. */

/* Sends each reported line, without its end, to `log` in place of stderr. */
CVY_API void cvy_set_log(void (*log)(void *context, const char *line), void *context);

typedef struct {
    void *(*allocate)(void *context, size_t bytes, size_t alignment); /* NULL if it cannot */
    void (*release)(void *context, void *memory);
    void *context;
} cvy_allocator_t;

/* Takes the library's host memory, CPU buffers and scratchpads included, from `allocator`. A block
 * always goes back to the allocator that gave it. */
CVY_API cvy_status_t cvy_set_allocator(const cvy_allocator_t *allocator);

/* ---- Memory descriptors ---- */

typedef enum { CVY_UNDEF = 0, CVY_F32, CVY_F16, CVY_BF16, CVY_S32, CVY_S8, CVY_U8 } cvy_dtype_t;

CVY_API size_t cvy_dtype_size(cvy_dtype_t dtype);
CVY_API const char *cvy_dtype_name(cvy_dtype_t dtype);

typedef enum {
    CVY_CHANNELS_FIRST = 0, /* dense, in logical order: NCHW, OIHW */
    CVY_CHANNELS_LAST,      /* dense, with dimension 1 innermost: NHWC, OHWI */
    CVY_STRIDED,            /* as `strides` and `group_stride` say */
    CVY_ANY,                /* the primitive descriptor chooses */
    CVY_PACKED,             /* weights in the form that a primitive descriptor chose */
} cvy_layout_t;

#define CVY_MAX_DIMS 6

/* Names a packed form of weights. The library fills it in; a reorder produces the bytes. */
typedef struct {
    int32_t family, version;
    int32_t axes;      /* spatial axes, which tells whether there is a G dimension */
    int32_t swapped;   /* O is the reduced dimension, as in backward-data */
    int32_t blocks[8]; /* the family's own parameters */
    int64_t size;      /* bytes in all */
    int64_t table;     /* int8: byte offset of the zero-point table */
    int32_t table_gap; /* int8: bytes of padding before the table */
    int32_t table_steps[3];
    uint64_t check; /* ties the form to the type and dimensions that it was made for */
} cvy_packing_t;

/* A tensor. Logical dimensions are N, C, spatial for activations and [G,] O, I, spatial for
 * weights, whatever the layout. */
typedef struct {
    cvy_dtype_t dtype; /* CVY_UNDEF: the tensor is absent */
    cvy_layout_t layout;
    int32_t ndims;
    /* Bytes that the first element's address is a multiple of. The default is the element's size
     * on the CPU and 16 on the GPU. */
    int32_t alignment;
    int64_t dims[CVY_MAX_DIMS];
    int64_t strides[CVY_MAX_DIMS]; /* CVY_STRIDED: in elements, not negative */
    /* A CVY_STRIDED activation may split C into `groups` runs that lie `group_stride` elements
     * apart, as GNHWC does. strides[1] then steps within a run. */
    int64_t groups, group_stride;
    cvy_packing_t packing; /* CVY_PACKED */
    int64_t reserved[4];
} cvy_md_t;

typedef struct {
    int32_t ndims;
    int64_t dims[CVY_MAX_DIMS];
} cvy_dims_t;

#define CVY_COUNT_(a, b, c, d, e, f, count, ...) count
#define CVY_DIMS_(...)                                                                             \
    {                                                                                              \
        CVY_COUNT_(__VA_ARGS__, 6, 5, 4, 3, 2, 1, 0),                                              \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#ifdef __cplusplus
#define CVY_DIMS(...) (cvy_dims_t CVY_DIMS_(__VA_ARGS__))
#else
#define CVY_DIMS(...) ((cvy_dims_t)CVY_DIMS_(__VA_ARGS__))
#endif

/* These only fill in a struct. The call that takes it reports what is wrong with it. */
CVY_API cvy_md_t cvy_md(cvy_dtype_t dtype, cvy_layout_t layout, cvy_dims_t dims);
CVY_API cvy_md_t cvy_md_strided(cvy_dtype_t dtype, cvy_dims_t dims, cvy_dims_t strides);
/* Dense, with the groups outermost and each in `layout`: GNHWC or GNCHW. */
CVY_API cvy_md_t cvy_md_group_major(cvy_dtype_t dtype, cvy_layout_t layout, cvy_dims_t dims,
                                    int64_t groups);

/* Bytes from the first element to the end of the last. 0 if absent, empty, CVY_ANY or invalid. */
CVY_API size_t cvy_md_size(const cvy_md_t *md);

/* ---- Engines, streams and memory ---- */

typedef struct cvy_engine cvy_engine_t;
typedef struct cvy_stream cvy_stream_t;

typedef enum { CVY_CPU = 0, CVY_GPU } cvy_engine_kind_t;

typedef enum {
    CVY_RUNTIME_AUTO = 0, /* CUDA or HIP where their compiler is installed, else OpenCL */
    CVY_RUNTIME_CUDA,
    CVY_RUNTIME_HIP,
    CVY_RUNTIME_OCL,
    CVY_RUNTIME_OCL_CPU, /* an OpenCL CPU device, such as PoCL's; never chosen by AUTO */
} cvy_runtime_t;

typedef struct {
    cvy_engine_kind_t kind;
    cvy_runtime_t runtime; /* GPU */
    int32_t index;         /* GPU: which of the runtime's devices */
    int32_t threads;       /* CPU: the most tasks that run at once; by default OpenMP's count */
    int64_t reserved[8];
} cvy_engine_desc_t;

typedef struct {
    cvy_engine_kind_t kind;
    cvy_runtime_t runtime;
    const char *device;    /* the processor's or the card's name */
    const char *selection; /* why this runtime or ISA, and not those before it */
    int32_t compute_units; /* threads, or multiprocessors */
    uint64_t memory_bytes, max_buffer_bytes;
} cvy_engine_info_t;

/* Caps the instruction set of CPU engines created from now on, in place of the environment's
 * CONVOY_MAX_CPU_ISA. From the lowest: "generic"; on x86-64 "avx2", "avx2_vnni", "avx512",
 * "avx512_vnni" and "avx512_bf16"; on AArch64 "neon" and "neon_dot"; and "all" or NULL. */
CVY_API cvy_status_t cvy_set_max_cpu_isa(const char *name);

CVY_API cvy_status_t cvy_engine_create(cvy_engine_t **engine, const cvy_engine_desc_t *desc);
CVY_API void cvy_engine_destroy(cvy_engine_t *engine);
/* Valid as long as the engine. */
CVY_API const cvy_engine_info_t *cvy_engine_info(const cvy_engine_t *engine);

/* Where GPU engines that are created from now on keep compiled kernels. NULL is the default:
 * CONVOY_CACHE_DIR, or else `convoy` in the user's cache folder. "" is nowhere. The least recently
 * used are deleted beyond `max_bytes`, which is 256 MiB if 0. */
CVY_API cvy_status_t cvy_set_cache_dir(const char *folder, uint64_t max_bytes);

/* Where an engine's kernels have come from. The CPU engine has none. */
typedef struct {
    int64_t compiled, disk_hits, memory_hits;
    int64_t kernels; /* in memory now */
    int64_t reserved[4];
} cvy_cache_stats_t;

CVY_API cvy_cache_stats_t cvy_engine_cache_stats(const cvy_engine_t *engine);

/* A stream runs its work in order, and serves one thread at a time. A GPU stream returns before
 * the work is done. */
CVY_API cvy_status_t cvy_stream_create(cvy_stream_t **stream, cvy_engine_t *engine);
CVY_API void cvy_stream_destroy(cvy_stream_t *stream);
CVY_API cvy_status_t cvy_stream_wait(cvy_stream_t *stream);
/* Grows the stream's own scratchpad now, so that no later execution has to. */
CVY_API cvy_status_t cvy_stream_reserve_scratchpad(cvy_stream_t *stream, size_t bytes);

/* Times the executions that `work` puts on the stream, `rounds` times over, into ms[0..rounds).
 * Where the runtime has graphs, `work` is called once and captured, and the graph is replayed
 * between two events; run each primitive once before, so that the scratchpad is in place. */
CVY_API cvy_status_t cvy_stream_time(cvy_stream_t *stream, cvy_status_t (*work)(void *context),
                                     void *context, int rounds, double *ms);

/* A handle is a pointer on the CPU, a device pointer under CUDA and HIP, and a cl_mem under OpenCL.
 * Buffers from cvy_buffer_create are aligned to 64 bytes or more. */
CVY_API cvy_status_t cvy_buffer_create(void **handle, cvy_engine_t *engine, size_t bytes);
CVY_API void cvy_buffer_destroy(cvy_engine_t *engine, void *handle);
/* Copies follow the stream's earlier work, and are complete on return. */
CVY_API cvy_status_t cvy_buffer_write(cvy_stream_t *stream, void *handle, size_t offset,
                                      const void *host, size_t bytes);
CVY_API cvy_status_t cvy_buffer_read(cvy_stream_t *stream, void *handle, size_t offset, void *host,
                                     size_t bytes);

/* ---- Convolutions ---- */

/* In every direction the tensors keep their forward names. Backward-data reads the gradient `dst`
 * and writes the gradient `src`; backward-weights reads `src` and the gradient `dst`, and writes
 * the gradients `weights` and, if present, `bias`. */
typedef enum { CVY_FORWARD = 0, CVY_BACKWARD_DATA, CVY_BACKWARD_WEIGHTS } cvy_prop_t;
typedef enum { CVY_CONVOLUTION = 0, CVY_DECONVOLUTION } cvy_conv_kind_t;
typedef enum { CVY_DIRECT = 0, CVY_AUTO, CVY_WINOGRAD } cvy_algorithm_t;

/* With E = (K - 1) * (dilation + 1) + 1 on each spatial axis:
 *   convolution    dst = (src + pad_begin + pad_end - E) / stride + 1
 *   deconvolution  dst = (src - 1) * stride + E - pad_begin - pad_end
 * so a deconvolution's output padding is subtracted from pad_end. O counts dst's channels in a
 * group and I counts src's, in both. Arrays have one entry per spatial axis, outermost first. */
typedef struct {
    cvy_prop_t prop;
    cvy_conv_kind_t kind;
    cvy_algorithm_t algorithm;
    cvy_md_t src, weights, bias, dst; /* bias has one dimension: dst's channels */
    int64_t strides[3];               /* 0 means 1 */
    int64_t dilations[3];             /* 0 is dense */
    int64_t pad_begin[3];             /* not negative */
    int64_t pad_end[3];
    int64_t reserved[8];
} cvy_conv_desc_t;

/* With a for alpha, b for beta, and y for the operand's element. */
typedef enum {
    CVY_RELU = 1, /* x > 0 ? x : a * x */
    CVY_ABS,
    CVY_CLIP,    /* clamp(x, a, b) */
    CVY_CLIP_V2, /* the same, going forward */
    CVY_ELU,     /* x > 0 ? x : a * (e^x - 1) */
    CVY_EXP,
    CVY_GELU_ERF,
    CVY_GELU_TANH,
    CVY_HARDSIGMOID, /* clamp(a * x + b, 0, 1) */
    CVY_HARDSWISH,   /* x * hardsigmoid(x) */
    CVY_LINEAR,      /* a * x + b */
    CVY_LOG,
    CVY_LOGISTIC,
    CVY_MISH,
    CVY_POW,       /* a * x^b */
    CVY_ROUND,     /* half to even */
    CVY_SOFT_RELU, /* ln(1 + e^(a * x)) / a */
    CVY_SQRT,
    CVY_SQUARE,
    CVY_SWISH, /* x * logistic(a * x) */
    CVY_TANH,

    CVY_SUM = 64, /* x + y, where y is what dst held */

    CVY_ADD = 128,
    CVY_SUB,
    CVY_MUL,
    CVY_DIV,
    CVY_MIN,
    CVY_MAX,
    CVY_EQ, /* the comparisons give 1 or 0 */
    CVY_NE,
    CVY_LT,
    CVY_LE,
    CVY_GT,
    CVY_GE,
    CVY_PRELU, /* x > 0 ? x : y * x */
} cvy_post_op_kind_t;

#define CVY_MAX_POST_OPS 32

typedef struct {
    cvy_post_op_kind_t kind;
    float alpha, beta;
    /* A stored operand v stands for y = scale * (v - zero_point). A scale of 0 means 1. */
    float scale;
    int32_t zero_point;
    /* From CVY_ADD on: as many dimensions as dst, each dst's size or 1. CVY_SUM: only `dtype`,
     * the type that dst is read as, which is dst's own by default and has its size. */
    cvy_md_t operand;
    int64_t reserved[2];
} cvy_post_op_t;

/* Announces scales or zero points, whose values come with each execution. */
typedef struct {
    cvy_dtype_t dtype;   /* CVY_UNDEF: none. Scales are f32; zero points are s32, s8 or u8 */
    int32_t mask;        /* bit i: the value varies along logical dimension i */
    int32_t host_scalar; /* the argument's handle is a host pointer to one value */
    int32_t reserved;
} cvy_quant_t;

/* The narrowest arithmetic allowed on f32 data. */
typedef enum {
    CVY_FPMATH_STRICT = 0,
    CVY_FPMATH_TF32,
    CVY_FPMATH_BF16,
    CVY_FPMATH_F16,
    CVY_FPMATH_ANY,
} cvy_fpmath_t;

typedef struct {
    const cvy_post_op_t *post_ops;
    int32_t post_op_count;
    cvy_fpmath_t fpmath;
    cvy_quant_t src_scale, weights_scale, dst_scale;
    cvy_quant_t src_zero_point, weights_zero_point, dst_zero_point;
    int32_t user_scratchpad; /* each execution brings its scratchpad */
    /* How many configurations of each implementation the iterator yields, in the order of their
     * predicted time. 0 means 1. */
    int32_t candidates;
    /* GPU: the iterator compiles and times the first implementation's best few configurations, on
     * buffers and a stream of its own, and yields the fastest first. The disk cache keeps the
     * result. */
    int32_t tune;
    int64_t reserved[8];
} cvy_attr_t;

/* ---- Primitive descriptors ---- */

/* An implementation that has accepted a problem. Nothing is compiled yet. */
typedef struct cvy_pd cvy_pd_t;
typedef struct cvy_pd_iterator cvy_pd_iterator_t;

/* `attr` may be NULL here and below. */
CVY_API cvy_status_t cvy_pd_iterator_create(cvy_pd_iterator_t **iterator, cvy_engine_t *engine,
                                            const cvy_conv_desc_t *conv, const cvy_attr_t *attr);
/* The next implementation that fits, best first, for the caller to destroy; or CVY_ITERATOR_END. */
CVY_API cvy_status_t cvy_pd_iterator_next(cvy_pd_iterator_t *iterator, cvy_pd_t **pd);
/* The index-th implementation that has declined so far; or CVY_ITERATOR_END. The strings are valid
 * as long as the iterator. */
CVY_API cvy_status_t cvy_pd_iterator_declined(const cvy_pd_iterator_t *iterator, int index,
                                              const char **name, const char **reason);
CVY_API void cvy_pd_iterator_destroy(cvy_pd_iterator_t *iterator);

/* The iterator's first. */
CVY_API cvy_status_t cvy_pd_create(cvy_pd_t **pd, cvy_engine_t *engine, const cvy_conv_desc_t *conv,
                                   const cvy_attr_t *attr);
/* Copies `src` to `dst`, of the same dimensions, changing layout and type. It also packs weights.
 * With scales and zero points:
 *   dst = src_scale * (src - src_zero_point) / dst_scale + dst_zero_point */
CVY_API cvy_status_t cvy_reorder_pd_create(cvy_pd_t **pd, cvy_engine_t *engine, const cvy_md_t *src,
                                           const cvy_md_t *dst, const cvy_attr_t *attr);
CVY_API void cvy_pd_destroy(cvy_pd_t *pd);

typedef enum {
    CVY_ARG_SRC = 0,
    CVY_ARG_WEIGHTS,
    CVY_ARG_BIAS,
    CVY_ARG_DST,
    CVY_ARG_SRC_SCALE,
    CVY_ARG_WEIGHTS_SCALE,
    CVY_ARG_DST_SCALE,
    CVY_ARG_SRC_ZERO_POINT,
    CVY_ARG_WEIGHTS_ZERO_POINT,
    CVY_ARG_DST_ZERO_POINT,
    CVY_ARG_SCRATCHPAD,
} cvy_arg_t;

CVY_API const char *cvy_pd_name(const cvy_pd_t *pd);
/* What an execution must pass for `arg`: CVY_STRIDED or CVY_PACKED, or all zero if nothing. Scales
 * and zero points have one dimension, and the scratchpad is one dimension of CVY_U8. */
CVY_API cvy_md_t cvy_pd_md(const cvy_pd_t *pd, cvy_arg_t arg);

/* The form to pack `conv`'s weights in, for use at every batch, input size and padding. The batch
 * and spatial sizes of src and dst are a hint, and may be 0 when they are not known yet. */
CVY_API cvy_status_t cvy_conv_weights_md(cvy_md_t *weights, cvy_engine_t *engine,
                                         const cvy_conv_desc_t *conv, const cvy_attr_t *attr);

/* ---- Primitives ---- */

/* Compiled and immutable: any number of threads may execute one at once, each on its stream. */
typedef struct cvy_primitive cvy_primitive_t;

typedef struct {
    cvy_md_t md;
    void *handle;
    size_t offset; /* bytes from the handle to the first element */
} cvy_memory_t;

/* The host's threads. parallel_for calls task(i, task_context) once for each i in [0, count), in
 * any order, with at most the engine's `threads` at once, and returns when all have returned. */
typedef struct {
    void (*parallel_for)(void *context, int64_t count, void (*task)(int64_t i, void *task_context),
                         void *task_context);
    void *context;
} cvy_thread_pool_t;

typedef struct {
    cvy_memory_t src, weights, bias, dst;
    cvy_memory_t src_scale, weights_scale, dst_scale;
    cvy_memory_t src_zero_point, weights_zero_point, dst_zero_point;
    cvy_memory_t scratchpad;      /* with `user_scratchpad`; may hold garbage, and be larger */
    const cvy_memory_t *operands; /* one per post-op, read for those from CVY_ADD on */
    cvy_thread_pool_t pool;       /* CPU; OpenMP by default */
    int64_t reserved[8];
} cvy_args_t;

CVY_API cvy_status_t cvy_primitive_create(cvy_primitive_t **primitive, cvy_pd_t *pd);
/* The same, but gives CVY_NOT_CACHED rather than compile or wait for a thread that does. */
CVY_API cvy_status_t cvy_primitive_create_cached(cvy_primitive_t **primitive, cvy_pd_t *pd);
/* Checks each argument's descriptor and alignment against the primitive's, then runs it. What it
 * writes may share no element with what it reads, except that dst may itself be an operand. */
CVY_API cvy_status_t cvy_primitive_execute(const cvy_primitive_t *primitive, cvy_stream_t *stream,
                                           const cvy_args_t *args);
CVY_API void cvy_primitive_destroy(cvy_primitive_t *primitive);

#ifdef __cplusplus
}
#endif

#endif
