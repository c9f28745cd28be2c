/* Depthwise and small groups, forward or upsampling, with whole groups in each vector. int8 loses
 * its zero points as it is loaded, so it needs no correction. */
#include "cpu/lanewise.h"

#include "cpu/epilogue.h"
#include "cpu/split.h"

/* From sweeps on Zen 5. Prefetches pay beyond L3, or beyond L2 if many products hide them. */
enum {
    BOX_PIXELS = 1024,
    STAGED_CHANNELS = 64,
    TRANSPOSED_VALUES = 8192, /* of a chunk: transposing goes best along few and long channels */
    FEW_PIXELS = 256,         /* below which a box copies more halo than a smaller window saves */
    WINDOW_BYTES = 320 * 1024,
    MAX_WINDOW_BYTES = 1024 * 1024,
};

/* From a sweep on Zen 3: the lines in one set of L1 from which a copy pays, and the most taps for
 * which a wide copy is the better one. */
enum { L1_WAY_BYTES = 4096, CROWDED_SET = 10, FEW_TAPS = 9 };

typedef struct {
    cvy_lanewise_plan_t plan;
    cvy_split_t split; /* pixels by blocks */
    cvy_scratch_t scratch;
    size_t sums, taps;
} config_t;

typedef struct {
    const cvy_pd_t *pd;
    const cvy_exec_t *exec;
    cvy_tensor_t src;
    cvy_epilogue_t epilogue;
} job_t;

/* A transposed convolution's window is a plain box of inputs: that of a kernel of one tap. */
static void pointwise_axes(const cvy_problem_t *p, cvy_axis_t axis[3])
{
    for (int i = 0; i < 3; i++)
        axis[i] = (cvy_axis_t){
            .in = p->axis[i].in, .out = p->axis[i].in, .kernel = 1, .stride = 1, .spacing = 1};
}

static cvy_window_t plan_window(const cvy_problem_t *p, const cvy_tensor_t *src,
                                cvy_window_needs_t needs)
{
    cvy_axis_t axis[3];

    if (p->flow != CVY_FLOW_TRANSPOSED)
        return cvy_window_plan(src, p->axis, &needs);
    pointwise_axes(p, axis);
    for (int i = 0; i < 3; i++) {
        needs.outputs.axis[i + 1] =
            min64(axis[i].in,
                  div_up(needs.outputs.axis[i + 1] + p->axis[i].kernel - 1, p->axis[i].stride));
        needs.taps.axis[i + 1] = 1;
    }
    return cvy_window_plan(src, axis, &needs);
}

/* Returns what cvy_lanewise_t wants as src. */
static const char *open_window(const cvy_problem_t *p, const cvy_window_t *window, cvy_view_t view)
{
    static const cvy_box_t one_tap = {{{0, 1}, {0, 1}, {0, 1}, {0, 1}}};
    cvy_box_t inputs = *view.outputs;
    cvy_axis_t axis[3];
    int64_t corner = 0;

    if (p->flow != CVY_FLOW_TRANSPOSED)
        return cvy_window_open(window, &view);
    pointwise_axes(p, axis);
    for (int i = 1; i < CVY_BOX_AXES; i++) {
        const cvy_range_t reaching = inputs_reaching(&p->axis[i - 1], inputs.axis[i]);

        inputs.axis[i] = reaching.count ? reaching : (cvy_range_t){0, 1};
        corner += inputs.axis[i].first * window->steps.output[i];
    }
    view.axis = axis;
    view.outputs = &inputs;
    view.taps = &one_tap;
    return cvy_window_open(window, &view) - corner;
}

static bool is_depthwise_forward(const cvy_problem_t *p)
{
    return p->flow == CVY_FLOW_FORWARD && p->ic == 1 && p->oc == 1;
}

static bool multiplies_bf16_pairs(const cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;

    return pd_isa(pd)->bf16 && p->src.dtype == CVY_BF16 && p->flow == CVY_FLOW_FORWARD &&
           p->ic % 2 == 0 &&
           (p->weights.layout != CVY_PACKED ||
            cvy_form_of(pd, p, &p->weights.packing).unit == CVY_UNIT_BF16);
}

static cvy_unit_t src_unit(const cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    const cvy_axis_t *w = &p->axis[2];

    if ((is_depthwise_forward(p) && p->src.dtype == CVY_BF16) || multiplies_bf16_pairs(pd))
        return CVY_UNIT_BF16;
    if (is_depthwise_forward(p) && is_int8(p->src.dtype) && reads_bytes(w->kernel, w->stride) &&
        (w->spacing == 1 || w->stride == 1 || w->kernel == 1))
        return CVY_UNIT_INT8;
    return widened_unit(p->src.dtype);
}

/* Where several vectors share a cache line, a strip's inputs must stay in L1 from one to the next.
 * Pixels that lie a large power of two apart evict each other first. */
static bool crowds_cache(const cvy_pd_t *pd, const cvy_tensor_t *src)
{
    const cvy_axis_t *a = pd->problem.axis;

    if (pd->problem.flow == CVY_FLOW_TRANSPOSED || src->step[3] <= 0 ||
        pd_isa(pd)->kernels->lanes * cvy_dtype_size(src->dtype) >= CVY_CACHE_LINE)
        return false;

    const double rows =
        (double)(a[0].kernel * a[1].kernel) * share_inside(&a[0]) * share_inside(&a[1]);
    const int64_t columns = min64((CVY_STRIP - 1) * a[2].stride + a[2].kernel, a[2].in);
    const int64_t sets = L1_WAY_BYTES / gcd64(src->step[3], L1_WAY_BYTES);

    return rows * (double)columns >= (double)(CROWDED_SET * sets);
}

/* Of a chunk. */
static int64_t staged_channels(const cvy_problem_t *p, const cvy_tensor_t *src, bool crowded)
{
    const int64_t pixels = p->axis[0].out * p->axis[1].out * p->axis[2].out;

    if (is_channels_first(src))
        return max64(CVY_MAX_LANES, min64(STAGED_CHANNELS, TRANSPOSED_VALUES / (pixels + 1)));
    return crowded && tap_count(p) > FEW_TAPS ? STAGED_CHANNELS / 2 : STAGED_CHANNELS;
}

static int64_t groups_in_vector(const cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;

    return min64(pd_isa(pd)->kernels->lanes / max64(p->ic, p->oc), p->groups);
}

bool cvy_lanewise_takes(const cvy_pd_t *pd)
{
    return groups_in_vector(pd) > 1;
}

cvy_form_t cvy_lanewise_form(const cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;

    return cvy_form(
        pd, p,
        (cvy_form_t){.family = CVY_FORM_LANEWISE,
                     .unit = multiplies_bf16_pairs(pd) ? CVY_UNIT_BF16 : widened_unit(p->src.dtype),
                     .block_groups = (int32_t)groups_in_vector(pd)});
}

cvy_status_t cvy_lanewise_plan(cvy_pd_t *pd, cvy_lanewise_plan_t *plan)
{
    const cvy_problem_t *p = &pd->problem;
    const int64_t lanes = pd_isa(pd)->kernels->lanes;

    REQUIRE(pd, cvy_lanewise_takes(pd), "two groups do not fit in a vector");
    REQUIRE(pd, tap_count(p) <= CVY_MAX_LANEWISE_TAPS, "more than %d taps", CVY_MAX_LANEWISE_TAPS);
    plan->form = cvy_lanewise_form(pd);
    plan->taps = whole_box(&plan->form.slices);

    const cvy_tensor_t src = cvy_src_tensor(p, (cvy_place_t){});
    const cvy_shape_t outputs = output_shape(p);
    const cvy_tensor_t dst = cvy_dst_tensor(p, &p->dst, (cvy_place_t){});
    const bool crowded = crowds_cache(pd, &src);
    cvy_window_needs_t needs = {.unit = src_unit(pd),
                                .taps = plan->form.slices,
                                .copies = crowded || src.group_channels != INT64_MAX};
    int64_t pixels = BOX_PIXELS;

    needs.parts_of_units = unit_channels(needs.unit) > 1;
    needs.padded_axes = needs.unit == CVY_UNIT_S32 && is_depthwise_forward(p);
    plan->dst_in_place =
        p->flow == CVY_FLOW_WEIGHTS
            ? cvy_tensor_holds(&dst, CVY_UNIT_F32, p->groups * p->oc)
            : cvy_epilogue_fuses(p, p->groups * p->oc,
                                 CVY_STORES_BYTES |
                                     (needs.unit == CVY_UNIT_BF16 ? CVY_STORES_BF16 : 0));

    const bool in_place =
        plan->dst_in_place && !crowded &&
        cvy_tensor_holds(&src, needs.unit, round_up(p->groups * p->ic, unit_channels(needs.unit)));

    plan->chunk =
        even_part(plan->form.blocks,
                  (in_place ? CVY_LANEWISE_CHANNELS : staged_channels(p, &src, crowded)) / lanes);
    plan->prefetches =
        in_place && tensor_bytes(&src, p->groups * p->ic) + tensor_bytes(&dst, p->groups * p->oc) >
                        (tap_count(p) * p->ic > 32 ? CVY_L2_BYTES : CVY_L3_BYTES);
    needs.channels = min64(plan->chunk * plan->form.block_groups, p->groups) * p->ic;
    do {
        needs.outputs = plan->box = cvy_shape_limit(&outputs, pixels);
        plan->window = plan_window(p, &src, needs);
        pixels /= 2;
    } while (plan->window.bytes > (pixels >= FEW_PIXELS ? WINDOW_BYTES : MAX_WINDOW_BYTES) &&
             pixels > 0);
    return CVY_SUCCESS;
}

/* The largest size of a byte less one of some zero points. */
static double largest_difference(cvy_dtype_t dtype, const int32_t *zero_points, int64_t count)
{
    int32_t lowest = zero_points ? INT32_MAX : 0, highest = zero_points ? INT32_MIN : 0;

    for (int64_t i = 0; zero_points && i < count; i++) {
        lowest = zero_points[i] < lowest ? zero_points[i] : lowest;
        highest = zero_points[i] > highest ? zero_points[i] : highest;
    }
    return dtype == CVY_U8 ? fmax(UINT8_MAX - (double)lowest, highest)
                           : fmax(INT8_MAX - (double)lowest, (double)highest - INT8_MIN);
}

static bool has_small_integers(const cvy_pd_t *pd, const cvy_zero_points_t *zero_points,
                               int64_t groups)
{
    const cvy_problem_t *p = &pd->problem;

    if (!is_int8(p->src.dtype))
        return false;

    const double input = largest_difference(p->src.dtype, zero_points->src, groups * p->ic);
    const double tap = largest_difference(p->weights.dtype, zero_points->weights, groups * p->oc);

    return src_unit(pd) == CVY_UNIT_INT8 ? input * tap * (double)tap_count(p) <= 0x1p24
                                         : fmax(input, tap) <= INT16_MAX;
}

cvy_lanewise_t cvy_lanewise_open(const cvy_pd_t *pd, const cvy_lanewise_plan_t *plan,
                                 const cvy_tensor_t *src, const cvy_box_t *box, cvy_range_t blocks,
                                 cvy_zero_points_t zero_points, char *scratch)
{
    const cvy_problem_t *p = &pd->problem;
    const cvy_range_t groups = lanewise_groups(plan, p, blocks);
    const bool small_integers = has_small_integers(pd, &zero_points, groups.count);
    const int64_t neighbour = is_depthwise_forward(p) ? plan->window.steps.tap[2] : CVY_UNIT_BYTES;
    const cvy_view_t view = {
        .kernels = pd_isa(pd)->kernels,
        .tensor = src,
        .axis = p->axis,
        .outputs = box,
        .taps = &plan->taps,
        .channels = {groups.first * p->ic, groups.count * p->ic},
        .zero_points = zero_points.src,
        .pair_step = small_integers && plan->window.unit == CVY_UNIT_S32 ? neighbour : 0,
        .scratch = scratch};

    return (cvy_lanewise_t){.box = box,
                            .axis = p->axis,
                            .src = open_window(p, &plan->window, view),
                            .src_steps = &plan->window.steps,
                            .groups = groups.count,
                            .unit = plan->window.unit,
                            .small_integers = small_integers,
                            .signed_bytes = p->src.dtype == CVY_S8,
                            .zero_points = zero_points,
                            .gradient = p->flow == CVY_FLOW_WEIGHTS,
                            .transposed = p->flow == CVY_FLOW_TRANSPOSED,
                            .prefetches = plan->prefetches,
                            .bf16_pairs = plan->form.unit == CVY_UNIT_BF16,
                            .ic = (int)plan->form.depth,
                            .oc = (int)p->oc,
                            .block_groups = plan->form.block_groups};
}

static const int32_t *zero_points(const job_t *job, const cvy_quant_arg_t *type, cvy_place_t place,
                                  cvy_range_t groups, int64_t channels, int32_t *values)
{
    if (!type->dtype)
        return nullptr;
    cvy_vector_load(job->epilogue.kernels, type, place, groups.first * channels,
                    groups.count * channels, values);
    return values;
}

static void run_chunk(const job_t *job, const cvy_box_t *box, int64_t pixel, cvy_range_t blocks,
                      char *scratch)
{
    const cvy_problem_t *p = &job->pd->problem;
    const config_t *c = PD_CONFIG(config_t, job->pd);
    const cvy_exec_t *exec = job->exec;
    const cvy_tensor_t *dst = &job->epilogue.dst;
    const cvy_range_t groups = lanewise_groups(&c->plan, p, blocks);
    const int64_t channel = groups.first * p->oc;
    const cvy_tile_t sums = {scratch + c->sums, blocks.count * c->plan.form.width * CVY_UNIT_BYTES,
                             box_size(box), groups.count * p->oc};
    const bool writes_dst = job->epilogue.writes_dst;
    int32_t values[2][CVY_LANEWISE_CHANNELS];
    int64_t steps[CVY_BOX_AXES];
    const cvy_zero_points_t both = {
        zero_points(job, &p->src_zero_point, exec->src_zero_point, groups, p->ic, values[0]),
        zero_points(job, &p->weights_zero_point, exec->weights_zero_point, groups, p->oc,
                    values[1])};
    cvy_lanewise_t work =
        cvy_lanewise_open(job->pd, &c->plan, &job->src, box, blocks, both, scratch);

    dense_steps(box, sums.pitch, steps);
    work.taps = is_int8(p->src.dtype) ? scratch + c->taps : nullptr;
    work.weights = (char *)place_address(exec->weights) + blocks.first * c->plan.form.panel_bytes;
    work.dst = writes_dst ? channel_address(dst, channel) + corner_offset(dst, box) : sums.data;
    work.dst_steps = writes_dst ? dst->step : steps;
    work.fused = epilogue_fused(&job->epilogue, channel);
    if (work.unit == CVY_UNIT_BF16 && pd_isa(job->pd)->bf16)
        pd_isa(job->pd)->bf16->lanewise(&work);
    else
        job->epilogue.kernels->lanewise(&work);
    if (!writes_dst)
        cvy_epilogue_store(&job->epilogue, &sums, pixel, channel);
}

static void run_task(int64_t task, void *context)
{
    const job_t *job = context;
    const config_t *c = PD_CONFIG(config_t, job->pd);
    const cvy_range_t blocks = cvy_split_columns(&c->split, task);
    const int64_t chunk = even_part(blocks.count, c->plan.chunk);
    cvy_range_t pixels = cvy_split_rows(&c->split, task);
    cvy_box_t box;

    for (int64_t pixel = pixels.first;
         cvy_next_box(&box, &pixels, &job->epilogue.dst.shape, &c->plan.box); pixel = pixels.first)
        for (int64_t b = blocks.first; b < range_end(blocks); b += chunk)
            run_chunk(job, &box, pixel, range_from(blocks, b, chunk),
                      scratch_slot(&c->scratch, job->exec, task));
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    job_t job; /* not zeroed: the epilogue is large */

    job.pd = primitive->pd;
    job.exec = exec;
    job.src = cvy_src_tensor(&job.pd->problem, exec->src);

    cvy_epilogue_init(&job.epilogue, primitive, exec,
                      PD_CONFIG(config_t, job.pd)->plan.dst_in_place);
    cvy_parallel_for(exec, split_tasks(&PD_CONFIG(config_t, job.pd)->split), run_task, &job);
    return CVY_SUCCESS;
}

/* As stride phases, these would read src and sweep dst four times for a tap or two each. */
static bool upsamples(const cvy_problem_t *p)
{
    const cvy_axis_t *w = &p->axis[2];

    return p->flow == CVY_FLOW_TRANSPOSED && p->ic == 1 && p->oc == 1 && !is_int8(p->src.dtype) &&
           w->stride == 2 && w->kernel > 2 && w->kernel <= CVY_MAX_UPSAMPLING_TAPS &&
           p->axis[0].spacing == 1 && p->axis[1].spacing == 1 && w->spacing == 1;
}

static cvy_status_t init(cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    config_t *c = PD_CONFIG(config_t, pd);
    const cvy_form_t *form = &c->plan.form;

    REQUIRE(pd, p->flow == CVY_FLOW_FORWARD || upsamples(p),
            "neither a forward convolution nor a depthwise upsampling by 2");
    REQUIRE(pd, !is_int8(p->src.dtype) || p->ic < 4 || pd_isa(pd)->int8->unit == CVY_UNIT_S16,
            "int8 dot products are faster");
    TRY(cvy_lanewise_plan(pd, &c->plan));
    TRY(cvy_pd_use_form(pd, form));

    /* Tasks that share a row of pixels share cache lines or pages; those that share a block copy
     * the same halo. */
    const double taps = (double)(tap_count(p) * form->depth);
    const double halo = (double)((p->axis[1].kernel - 1) * p->axis[2].in);

    c->split = cvy_split(pd, pixel_count(p), form->blocks,
                         (cvy_cost_t){.cell = taps * CVY_MULTIPLY_CYCLES + CVY_FETCH_CYCLES,
                                      .row = 2 * CVY_FETCH_CYCLES,
                                      .shared_row = cvy_sharing_cycles(p),
                                      .column = (taps + halo) * CVY_FETCH_CYCLES});
    scratch_add(&c->scratch, c->plan.window.bytes);
    c->taps =
        scratch_add(&c->scratch, is_int8(p->src.dtype) ? c->plan.chunk * form->panel_bytes : 0);
    c->sums = scratch_add(&c->scratch, !needs_sums_scratch(p, c->plan.dst_in_place)
                                           ? 0
                                           : shape_size(&c->plan.box) * c->plan.chunk *
                                                 form->width * CVY_UNIT_BYTES);
    scratch_reserve(&c->scratch, pd, &c->split);
    cvy_pd_describe(pd, "%s", pd_isa(pd)->name);
    return CVY_SUCCESS;
}

const cvy_impl_t cvy_cpu_lanewise = {.name = "cpu:lanewise", .init = init, .execute = execute};
