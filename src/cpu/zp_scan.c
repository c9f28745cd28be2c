/* The steps around the precompute convolution, as common/zero_points.h defines them. */
#include "common/zero_points.h"
#include "cpu/element.h"

static cvy_status_t write_pixel(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const cvy_problem_t *p = &primitive->pd->problem;
    const cvy_zp_config_t *config = (const cvy_zp_config_t *)primitive->pd->config;
    const void *zero_points = place_address(exec->src_zero_point);
    const int64_t channels = p->groups * p->ic;
    uint8_t *pixel = place_address(exec->dst);

    for (int64_t c = 0; c < channels; c++) {
        const uint32_t value =
            p->batch == 1 ? 1 : (uint32_t)load_integer(config->zero_point, zero_points, c);

        for (int64_t n = 0; n < p->batch; n++)
            pixel[n * channels + c] = (uint8_t)(value >> 8 * n);
    }
    return CVY_SUCCESS;
}

static cvy_status_t scan(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const cvy_problem_t *p = &primitive->pd->problem;
    const cvy_zp_config_t *config = (const cvy_zp_config_t *)primitive->pd->config;
    const int64_t channels = p->groups * p->oc;
    const int64_t taps = tap_count(p);
    const uint32_t *sums = place_address(exec->src);
    uint32_t *table = place_address(cvy_place_after(exec->dst, config->gap));

    memset(place_address(exec->dst), 0, (size_t)(config->gap + cvy_zp_table_bytes(p)));
    for (int64_t n = 0; n < p->batch; n++) {
        for (int64_t tap = 0; tap < taps; tap++) {
            for (int64_t c = 0; c < channels; c++)
                table[tap * channels + c] += sums[((n + 1) * taps - 1 - tap) * channels + c]
                                             << 8 * n;
        }
    }

    int64_t stride = channels;

    for (int axis = 2; axis >= 0; axis--) {
        const int64_t slab = stride * p->axis[axis].kernel;
        const int64_t step = stride * min64(config->steps[axis], p->axis[axis].kernel);

        for (int64_t first = 0; first < taps * channels; first += slab) {
            for (int64_t i = first + slab - step - 1; i >= first; i--)
                table[i] += table[i + step];
        }
        stride = slab;
    }
    return CVY_SUCCESS;
}

const cvy_impl_t cvy_cpu_zp_pixel = {.name = "zp_pixel", .execute = write_pixel};
const cvy_impl_t cvy_cpu_zp_scan = {.name = "zp_scan", .execute = scan};
