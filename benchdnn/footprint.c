#include "footprint.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* The rest is the system's and the runtime's. */
static const double usable_share = 0.9;

/* Infinite if there is no such file, or no number in it. */
static double limit_in_file(const char *path)
{
    char line[32] = "";
    FILE *file = fopen(path, "r");
    double limit = file && fgets(line, sizeof line, file) ? strtod(line, NULL) : 0;
    if (file)
        fclose(file);
    return limit > 0 ? limit : INFINITY;
}

/* The least of the machine's memory, a container's limit and `ulimit -v`. */
static double host_bytes(void)
{
    static double installed;
    if (installed == 0)
        installed = fmin((double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE),
                         fmin(limit_in_file("/sys/fs/cgroup/memory.max"),
                              limit_in_file("/sys/fs/cgroup/memory/memory.limit_in_bytes")));
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &limit);
    return fmin(installed, (double)limit.rlim_cur);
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
     * and the result too, and an image of the buffer that is on its way. */
    double device = packed_weights + scratchpad, largest = MAX(packed_weights, scratchpad);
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
    return fits(host, usable_share * host_bytes(), "on the host") &&
           fits(device, usable_share * (double)info->memory_bytes, "on the device") &&
           fits(largest, (double)info->max_buffer_bytes, "in one buffer");
}
