#include "cpu/split.h"

/* Waking a spinning OpenMP thread and joining it takes about 1 us on Zen 5. */
static const double WAKE_CYCLES = 4000;

cvy_split_t cvy_split(const cvy_pd_t *pd, int64_t rows, int64_t columns, cvy_cost_t cost)
{
    const double worth_waking = cost.cell * (double)rows * (double)columns / (2 * WAKE_CYCLES);
    int threads = cvy_max_threads(pd->engine);
    cvy_split_t best = {0};

    if (worth_waking < threads)
        threads = worth_waking < 1 ? 1 : (int)worth_waking;
    for (int across = 1; across == 1 || across <= min64(threads, columns); across++) {
        const int down = (int)max64(1, min64(threads / across, rows));
        const double height = (double)div_up(rows, down), width = (double)div_up(columns, across);
        const double cycles = height * width * cost.cell + height * cost.row + width * cost.column;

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
