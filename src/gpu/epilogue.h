/* The host's side of kernels/epilogue.cl. */
#ifndef CVY_GPU_EPILOGUE_H
#define CVY_GPU_EPILOGUE_H

#include "gpu/source.h"

/* Appends the epilogue, and defines SRC_TYPE, WEIGHTS_TYPE, DST_TYPE, BIAS_TYPE and the types of
 * the scales and zero points. The text depends on the post-ops' kinds, not on their numbers. */
void cvy_gpu_include_epilogue(cvy_text_t *source, const cvy_problem_t *p);

enum { CVY_GPU_VALUE_COUNT = 7 };

/* The storage of EPILOGUE_PARAMS. */
typedef struct {
    struct {
        int64_t offset[CVY_GPU_VALUE_COUNT], oc;
    } values;
    float steps[CVY_MAX_POST_OPS][2];
    struct {
        int64_t offset;
        cvy_strides_t stride;
    } operands[CVY_MAX_POST_OPS];
} cvy_gpu_epilogue_args_t;

/* Fills `args` and adds EPILOGUE_PARAMS. Both `args` and `exec` stay in place until the launch. */
void cvy_gpu_add_epilogue(cvy_gpu_launch_t *launch, cvy_gpu_epilogue_args_t *args,
                          const cvy_problem_t *p, const cvy_exec_t *exec);

/* Whether a post-op reads memory. */
bool cvy_gpu_has_operands(const cvy_problem_t *p);

/* Whether just one does, and reads aligned elements of dst's size in dst's layout. */
bool cvy_gpu_has_only_a_residual(const cvy_problem_t *p);

#endif
