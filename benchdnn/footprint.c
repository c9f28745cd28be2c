#include "footprint.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* The rest is the system's and the runtime's. */
static const double usable_share = 0.9;

/* Cases that need less are not worth asking the system about. */
static const double small_bytes = 0x1p26;

/* The number after `key` at the start of a line; infinite if there is none. */
static double limit_in_file(const char *path, const char *key)
{
    double limit = 0;
    FILE *file = fopen(path, "r");
    for (char line[128]; file && limit == 0 && fgets(line, sizeof line, file);)
        if (strncmp(line, key, strlen(key)) == 0)
            limit = strtod(line + strlen(key), nullptr);
    if (file)
        fclose(file);
    return limit > 0 ? limit : INFINITY;
}

/* The least of what other programs leave, a container's limit and `ulimit -v`. */
static double host_bytes(void)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &limit);
    return fmin(
        fmin(1024 * limit_in_file("/proc/meminfo", "MemAvailable:"), (double)limit.rlim_cur),
        fmin(limit_in_file("/sys/fs/cgroup/memory.max", ""),
             limit_in_file("/sys/fs/cgroup/memory/memory.limit_in_bytes", "")));
}

static double span_bytes(const cvy_md_t *md)
{
    double elements = md_elements(md);
    if (elements == 0)
        return 0;
    if (md->layout == CVY_STRIDED && md->groups <= 1) {
        elements = 1;
        for (int d = 0; d < md->ndims; d++)
            elements += (double)(md->dims[d] - 1) * (double)md->strides[d];
    }
    return elements * (double)cvy_dtype_size(md->dtype);
}

static bool fits(double bytes, double room, const char *where)
{
    return room <= 0 || bytes <= room ||
           COMPLAIN("not enough memory: needs %.4g GB %s, of %.4g GB", bytes * 1e-9, where,
                    room * 1e-9);
}

bool fits_in_memory(const case_t *c, const layer_t *layer, double packed_weights, double scratchpad,
                    const cvy_engine_info_t *info)
{
    if (c->mode == MODE_I)
        return true;
    /* Verifying holds 4 bytes on the host for each element, for the output both ends of a range
     * and the result too, and an image of the tensor that is on its way. */
    double device = packed_weights + scratchpad, largest = 0;
    double elements = 3 * md_elements(layer_md(layer, layer->output));
    for (int i = 0; i <= CVY_ARG_DST + layer->attr.post_op_count; i++) {
        const cvy_md_t *md =
            i <= CVY_ARG_DST ? layer_md(layer, i) : &layer->post_ops[i - CVY_ARG_DST - 1].operand;
        device += span_bytes(md);
        largest = MAX(largest, span_bytes(md));
        elements += md_elements(md);
    }
    device *= c->mode == MODE_CP ? 2 : 1;
    double host = case_verifies(c) ? 4 * elements + largest : 0;
    if (info->kind == CVY_CPU || info->runtime == CVY_RUNTIME_OCL_CPU)
        host += device;
    return (host < small_bytes || fits(host, usable_share * host_bytes(), "on the host")) &&
           fits(device, usable_share * (double)info->memory_bytes, "on the device") &&
           fits(MAX(largest, MAX(packed_weights, scratchpad)), (double)info->max_buffer_bytes,
                "in one buffer");
}
