/* Chooses a tiling. tiles.c transforms by it. */
#include "cpu/tiling.h"

#include "cpu/split.h"

enum {
    MAX_INTERLEAVE = 48, /* tiles in a cell, and inputs between a tile's points, along W */
    STRIP_INPUTS = 192,  /* along W */
    MAX_GROWTH = 9,      /* of weights that end up larger than LARGE_BYTES */
    LARGE_BYTES = 16 << 20,
};

/* Cycles for one vector, fitted to timings on Zen 5. */
static const double TRANSFORM_CYCLES = 6; /* a point, into or out of its tile */
static const double STREAM_CYCLES = 10;   /* weights from memory, where a network has them */
static const double TILE_OVERHEAD = 12;   /* of a GEMM's tile, in steps of its depth */
static const double SLICE_OVERHEAD = 3;   /* and of each of its slices */
static const double EXPOSED = 0.25;       /* of streaming or multiplying, whichever is shorter */
static const double WORTHWHILE = 0.9;     /* of the direct algorithm's time */

static void tile(cvy_tiling_t *t, const cvy_problem_t *p)
{
    t->cells = output_shape(p);
    for (int i = 0; i < 3; i++) {
        const cvy_axis_t *a = &p->axis[i];
        const int taps = t->form.slicing[i].taps;
        const int outputs = taps > 1 && taps < CVY_POINTS ? CVY_POINTS + 1 - taps : 1;
        const int64_t step = taps > 1 ? max64(a->spacing / gcd64(a->stride, a->spacing), 1) : 1;
        const int64_t cell = outputs * step;

        t->axis[i].outputs = outputs;
        t->axis[i].step = step;
        t->cells.axis[i + 1] =
            i == 2 ? div_up(a->out, cell) : a->out / cell * step + min64(step, a->out % cell);
    }
}

/* The share of the products that are not at idle points; see cvy_idle_points. */
static double busy_share(const cvy_problem_t *p, const cvy_form_t *form)
{
    double share = 1;

    for (int i = 1; i < 3; i++) {
        const cvy_slicing_t s = form->slicing[i];
        const int64_t kernel = p->axis[i].kernel, longer = kernel % s.step, taps = kernel / s.step;
        const int64_t full = longer * ((taps + 1) / s.taps) + (s.step - longer) * (taps / s.taps);

        share *= 1 - (1 - (double)full / (double)form->slices.axis[i + 1]) / CVY_POINTS;
    }
    return share;
}

static double overlapped(double a, double b)
{
    return fmax(a, b) + EXPOSED * fmin(a, b);
}

/* For one group, by the direct algorithm if the form has one point. */
static double predicted_cycles(const cvy_pd_t *pd, const cvy_tiling_t *t, const double inside[3])
{
    const cvy_problem_t *p = &pd->problem;
    const int64_t lanes = pd_isa(pd)->kernels->lanes, cell = t->axis[2].outputs * t->axis[2].step;
    const int64_t across =
        p->axis[2].out / cell * t->axis[2].step + min64(t->axis[2].step, p->axis[2].out % cell);
    const double tiles = (double)(t->cells.axis[0] * t->cells.axis[1] * t->cells.axis[2] * across);
    const bool bytes = t->form.points == 1 && t->form.unit == CVY_UNIT_S16;
    const int64_t units =
        div_up(p->ic, unit_channels(bytes ? pd_isa(pd)->int8->unit : t->form.unit));
    const double inputs = (double)div_up(units, lanes), outputs = (double)div_up(p->oc, lanes);
    const double points = (double)t->form.points, all_slices = (double)shape_size(&t->form.slices);
    const double weights = points * all_slices * (double)units * outputs;
    const bool gradient = p->flow == CVY_FLOW_WEIGHTS;
    const double depth =
        (double)units * busy_share(p, &t->form) + (points > 1 ? SLICE_OVERHEAD : 0);
    double slices = all_slices;

    for (int i = 0; i < 3; i++)
        slices *= t->axis[i].outputs > 1 || (gradient && (i == 2 || points > 1)) ? 1 : inside[i];

    double cycles =
        tiles * points * outputs * (slices * depth + TILE_OVERHEAD) * CVY_MULTIPLY_CYCLES;

    if (points == 1 && cvy_takes_dots(pd))
        cycles *= (double)p->oc / (double)lanes;
    else if (points == 1 && !gradient && p->src.dtype == CVY_BF16 && pd_isa(pd)->bf16)
        cycles /= 2;
    else if (points > 1 && t->form.unit == CVY_UNIT_S16)
        cycles *= pd_isa(pd)->int8->s16_cost;
    if (gradient || p->weights.layout == CVY_STRIDED)
        cycles += weights * STREAM_CYCLES;
    else
        cycles = overlapped(cycles, weights * STREAM_CYCLES * (double)lanes / CVY_MAX_LANES);
    if (points > 1)
        cycles += tiles * points * (slices * inputs + (gradient ? slices : 1) * outputs) *
                  TRANSFORM_CYCLES;
    return cycles;
}

static bool can_slice(const cvy_problem_t *p, int i, cvy_slicing_t s)
{
    const cvy_axis_t *a = &p->axis[i];
    const int64_t g = gcd64(a->stride, a->spacing);

    return s.taps == 1 || (s.step == a->stride / g && s.taps <= div_up(a->kernel, s.step) &&
                           (i < 2 || a->spacing / g <= MAX_INTERLEAVE / a->stride));
}

/* Transformed taps must fit in s16, and any sum in s32 less a bit for each transformed axis. */
static bool is_exact(const cvy_problem_t *p, const cvy_form_t *form)
{
    const int h = form->slicing[1].taps, w = form->slicing[2].taps;
    const double largest_sum = (double)tap_count(p) * (double)p->ic * UINT8_MAX * -INT8_MIN;

    return form->unit != CVY_UNIT_S16 ||
           (cvy_tap_growth(h) * cvy_tap_growth(w) * -INT8_MIN <= INT16_MAX &&
            largest_sum < (h > 1 && w > 1 ? 0x1p29 : 0x1p30));
}

/* Such weights save little at best, and cost much if the input is smaller than its hint. */
static bool is_bloated(const cvy_problem_t *p, const cvy_form_t *form)
{
    return p->algorithm == CVY_AUTO && p->flow == CVY_FLOW_FORWARD &&
           form->points * shape_size(&form->slices) > MAX_GROWTH * tap_count(p) &&
           form->blocks * form->panels * form->panel_bytes > LARGE_BYTES;
}

static cvy_status_t choose_fastest(cvy_pd_t *pd, cvy_tiling_t *best)
{
    const cvy_problem_t *p = &pd->problem;
    const double inside[] = {share_inside(&p->axis[0]), share_inside(&p->axis[1]),
                             share_inside(&p->axis[2])};
    cvy_form_t form = {.family = CVY_FORM_WINOGRAD,
                       .unit = is_int8(p->src.dtype) ? CVY_UNIT_S16 : CVY_UNIT_F32,
                       .block_groups = 1};
    cvy_slicing_t *h = &form.slicing[1], *w = &form.slicing[2];

    double direct = 0, fastest = INFINITY;

    for (int i = 1; i < 3; i++)
        form.slicing[i].step = (int32_t)min64(
            p->axis[i].stride / gcd64(p->axis[i].stride, p->axis[i].spacing), INT32_MAX);
    for (h->taps = 1; h->taps < CVY_POINTS && can_slice(p, 1, *h); h->taps++) {
        for (w->taps = 1; w->taps < CVY_POINTS && can_slice(p, 2, *w); w->taps++) {
            cvy_tiling_t t = {.form = cvy_form(pd, p, form)};

            tile(&t, p);

            const double cycles = predicted_cycles(pd, &t, inside);

            if (t.form.points == 1) {
                direct = cycles;
            } else if (cycles < fastest && is_exact(p, &t.form) && !is_bloated(p, &t.form)) {
                fastest = cycles;
                *best = t;
            }
        }
    }
    REQUIRE(pd, fastest < INFINITY, "no two taps along H or W can share a transform%s",
            is_int8(p->src.dtype) ? " that is exact" : "");
    REQUIRE(pd, p->algorithm == CVY_WINOGRAD || fastest < direct * WORTHWHILE,
            "it would take %.2f of the direct algorithm's time", fastest / direct);
    return CVY_SUCCESS;
}

cvy_status_t cvy_choose_tiling(cvy_pd_t *pd, cvy_tiling_t *t)
{
    const cvy_problem_t *p = &pd->problem;

    if (is_int8(p->src.dtype)) {
        REQUIRE(pd, p->weights.dtype == CVY_S8 && !p->weights_zero_point.dtype,
                "the weights are not symmetric s8");
        REQUIRE(pd, !p->src_zero_point.per_channel, "src has a zero point for each channel");
    }
    if (p->weights.layout == CVY_PACKED) {
        t->form = cvy_form_of(pd, p, &p->weights.packing);
        REQUIRE(pd,
                t->form.family == CVY_FORM_WINOGRAD && can_slice(p, 1, t->form.slicing[1]) &&
                    can_slice(p, 2, t->form.slicing[2]) && is_exact(p, &t->form),
                "the weights are packed in another form");
        tile(t, p);
    } else {
        TRY(choose_fastest(pd, t));
    }

    const int64_t spread = t->axis[2].step * p->axis[2].stride; /* inputs between two points */
    const int64_t cell = t->axis[2].outputs * spread;
    const int64_t cells = min64(t->cells.axis[3], max64(1, STRIP_INPUTS / cell));
    const int64_t pixels = (cells - 1) * cell + (t->axis[2].outputs > 1 ? CVY_POINTS * spread : 1);

    t->strip = (cvy_shape_t){{1, 1, 1, cells}};
    t->strip_bytes =
        pixels * (t->axis[1].outputs > 1 ? CVY_POINTS : 1) * CVY_MAX_PANEL * CVY_UNIT_BYTES;
    cvy_pd_describe(pd, "%s:F%dx%d", pd_isa(pd)->name, t->axis[1].outputs, t->axis[2].outputs);
    return CVY_SUCCESS;
}
