/* One packing of a layer's weights, and a primitive for each of many input sizes. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "serving.h"

enum { SIZES = 1000, MEMORY_SIZES = 100000, MEMORY_READINGS = 5 };

/* Point `index` of a grid of at least `count` distinct sizes. Each axis runs from a quarter of the
 * problem's own size to about four times it, or further if it must, by an odd step. */
static layer_t at_size(const case_t *c, const cvy_md_t *form, int64_t index, int64_t count)
{
    int64_t side = (int64_t)ceil(pow((double)count, 1.0 / c->shape.axes));
    case_t resized = *c;
    for (int a = 3 - c->shape.axes; a < 3; a++, index /= side) {
        axis_t *axis = &resized.shape.axis[a];
        int64_t overhang =
            (axis->kernel - 1) * (axis->dilation + 1) + 1 - axis->pad_begin - axis->pad_end;
        int64_t step = (axis->in * 15 / 4 / side) | 1;
        axis->in = MAX(axis->in / 4, llabs(overhang) + 1) + index % side * step;
        axis->out = c->shape.deconv ? (axis->in - 1) * axis->stride + overhang
                                    : (axis->in - overhang) / axis->stride + 1;
    }
    layer_t layer = describe(&resized);
    layer.conv.weights = *form;
    return layer;
}

static void create_and_destroy(const device_t *device, const layer_t *layer, double *pd_us,
                               double *total_us)
{
    cvy_primitive_t *primitive = nullptr;
    double start = now_ms();
    cvy_pd_t *pd = create_pd(device, layer);
    *pd_us = 1e3 * (now_ms() - start);
    check(cvy_primitive_create(&primitive, pd));
    *total_us = 1e3 * (now_ms() - start);
    cvy_primitive_destroy(primitive);
    cvy_pd_destroy(pd);
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median(double *values)
{
    qsort(values, SIZES, sizeof *values, ascending);
    return values[SIZES / 2];
}

void measure_sizes(const network_t *network)
{
    for (const case_t *c = network->cases; c < network->cases + network->count; c++) {
        double pd_us[SIZES], total_us[SIZES];
        device_t device; /* of its own, which has no kernel yet */
        open_device(&device, network);
        layer_t layer = describe(c);
        cvy_md_t form = form_without_hint(&device, &layer);
        for (int i = 0; i < SIZES; i++) {
            layer = at_size(c, &form, i, SIZES);
            create_and_destroy(&device, &layer, &pd_us[i], &total_us[i]);
        }
        cvy_cache_stats_t stats = cvy_engine_cache_stats(device.engine);
        printf("%" PRId64 " kernels for %d sizes, median creation %.1f us (descriptor %.1f): %s\n",
               stats.compiled + stats.disk_hits, SIZES, median(total_us), median(pd_us),
               c->shape.text);
        device_close(&device);
    }
}

void measure_memory(const network_t *network)
{
    device_t device;
    open_device(&device, network);
    for (const case_t *c = network->cases; c < network->cases + network->count; c++) {
        layer_t layer = describe(c);
        cvy_md_t form = form_without_hint(&device, &layer);
        printf("peak resident KiB after each %d sizes:", MEMORY_SIZES / MEMORY_READINGS);
        for (int i = 1; i <= MEMORY_SIZES; i++) {
            double pd_us, total_us;
            struct rusage usage;
            layer = at_size(c, &form, i - 1, MEMORY_SIZES);
            create_and_destroy(&device, &layer, &pd_us, &total_us);
            if (i % (MEMORY_SIZES / MEMORY_READINGS) == 0 && getrusage(RUSAGE_SELF, &usage) == 0)
                printf(" %ld", usage.ru_maxrss);
        }
        printf(": %s\n", c->shape.text);
    }
    device_close(&device);
}
