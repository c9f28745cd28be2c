#include "cpu/split.h"

#include "cpu/tensor.h"

/* Waking spinning OpenMP threads and joining them takes about 1 us on Zen 5, and a task's own
 * setup a few hundred cycles. */
static const double WORTH_WAKING = 16000, SMALLEST_TASK = 2000;
static const double SHARING_CYCLES = 150; /* from a sweep on Zen 3 */

double cvy_sharing_cycles(const cvy_problem_t *p)
{
    const cvy_tensor_t dst = cvy_dst_tensor(p, &p->dst, (cvy_place_t){});

    return is_channels_first(&dst) ? 0 : SHARING_CYCLES;
}

cvy_split_t cvy_split(const cvy_pd_t *pd, int64_t rows, int64_t columns, cvy_cost_t cost)
{
    const double work = cost.cell * (double)rows * (double)columns;
    const int threads =
        work < WORTH_WAKING ? 1 : (int)fmin(cvy_max_threads(pd->engine), work / SMALLEST_TASK);
    cvy_split_t best = {};

    for (int across = 1; across == 1 || across <= min64(threads, columns); across++) {
        const int down = (int)max64(1, min64(threads / across, rows));
        const double height = (double)div_up(rows, down), width = (double)div_up(columns, across);
        const double cycles = height * width * cost.cell +
                              height * (cost.row + (across > 1 ? cost.shared_row : 0)) +
                              width * cost.column;

        if (across == 1 || cycles < best.cycles)
            best = (cvy_split_t){rows, columns, down, across, cycles};
    }
    return best;
}

static cvy_range_t part(int64_t count, int parts, int64_t i)
{
    const int64_t size = count / parts, larger = count % parts;

    return (cvy_range_t){i * size + min64(i, larger), size + (i < larger)};
}

cvy_range_t cvy_split_rows(const cvy_split_t *split, int64_t task)
{
    return part(split->rows, split->row_parts, task / split->column_parts);
}

cvy_range_t cvy_split_columns(const cvy_split_t *split, int64_t task)
{
    return part(split->columns, split->column_parts, task % split->column_parts);
}
