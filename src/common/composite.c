#include "common/composite.h"

#include <math.h>
#include <string.h>

#include "common/activation.h"
#include "common/phases.h"

enum { FORM_VERSION = 1, PART_ALIGNMENT = 64, MAX_CHANNELS = 1 << 24 };

/* All that decides the parts' forms, besides the weights' type and dimensions. */
typedef struct {
    int32_t strides[3];
    uint32_t spacings[3];
    unsigned src_dtype : 3, dst_dtype : 3, algorithm : 2, fpmath : 3;
    unsigned src_channels_first : 1, dst_channels_first : 1, src_group_major : 1;
    unsigned src_zero_point : 1, weights_zero_point : 1, is_gradient : 1;
    unsigned size : 11, log2_batch : 4; /* a hint; a size of 0 is none */
    uint32_t hash;
} recipe_t;

static_assert(sizeof(recipe_t) == sizeof((cvy_packing_t){}.blocks), "a recipe is the blocks");

static recipe_t recipe_for(const cvy_problem_t *p)
{
    recipe_t recipe = {.src_dtype = p->src.dtype,
                       .dst_dtype = p->dst.dtype,
                       .is_gradient = p->is_gradient,
                       .algorithm = p->algorithm,
                       .fpmath = p->fpmath,
                       .src_channels_first = p->src.stride.channel != 1,
                       .dst_channels_first = p->dst.stride.channel != 1,
                       .src_group_major = p->src.stride.group != p->ic * p->src.stride.channel,
                       .src_zero_point = p->src_zero_point.dtype != CVY_UNDEF,
                       .weights_zero_point = p->weights_zero_point.dtype != CVY_UNDEF};

    for (int axis = 0; axis < 3; axis++) {
        recipe.strides[axis] = (int32_t)p->axis[axis].stride;
        recipe.spacings[axis] = (uint32_t)p->axis[axis].spacing;
    }
    return recipe;
}

static recipe_t with_hint(recipe_t recipe, const cvy_problem_t *p)
{
    /* No choice of form changes beyond these sizes. */
    const int64_t pixels = min64(p->axis[0].in * p->axis[1].in * p->axis[2].in, 1 << 16);

    recipe.size = (unsigned)min64(lround(pow((double)pixels, 1.0 / p->axes)), (1 << 11) - 1);
    recipe.log2_batch = (unsigned)ilogb((double)min64(p->batch, 128));
    return recipe;
}

static cvy_problem_t stand_in(const cvy_problem_t *real, const recipe_t *recipe)
{
    cvy_problem_t p = {.flow = CVY_FLOW_TRANSPOSED,
                       .is_gradient = recipe->is_gradient,
                       .algorithm = (cvy_algorithm_t)recipe->algorithm,
                       .fpmath = (cvy_fpmath_t)recipe->fpmath,
                       .axes = real->axes,
                       .batch = INT64_C(1) << recipe->log2_batch,
                       .groups = real->groups,
                       .ic = real->ic,
                       .oc = real->oc,
                       .weights = real->weights,
                       .src_zero_point.dtype = recipe->src_zero_point ? CVY_S32 : CVY_UNDEF,
                       .weights_zero_point.dtype =
                           recipe->weights_zero_point ? CVY_S32 : CVY_UNDEF};
    const int64_t size = recipe->size ? recipe->size : cvy_typical_size(p.axes);
    const cvy_layout_t src_layout =
        recipe->src_channels_first ? CVY_CHANNELS_FIRST : CVY_CHANNELS_LAST;

    for (int axis = 0; axis < 3; axis++) {
        cvy_axis_t *a = &p.axis[axis];

        a->kernel = real->axis[axis].kernel;
        a->stride = recipe->strides[axis];
        a->spacing = recipe->spacings[axis];
        a->in = axis < 3 - p.axes ? 1 : size;
        a->out = a->in * a->stride;
        a->pad = max64((a->kernel - 1) * a->spacing + 1 - a->stride, 0) / 2;
    }
    p.src = cvy_dense_activation(&p, false, (cvy_dtype_t)recipe->src_dtype, src_layout);
    if (recipe->src_group_major) {
        cvy_problem_t group = p;

        group.groups = 1;
        p.src = cvy_dense_activation(&group, false, p.src.dtype, src_layout);
        p.src.stride.group = max64(p.batch, 2) * p.ic * p.axis[0].in * p.axis[1].in * p.axis[2].in;
    }
    p.dst =
        cvy_dense_activation(&p, true, (cvy_dtype_t)recipe->dst_dtype,
                             recipe->dst_channels_first ? CVY_CHANNELS_FIRST : CVY_CHANNELS_LAST);
    return p;
}

static cvy_md_t part_md(const cvy_part_t *part, const cvy_part_forms_t *forms)
{
    cvy_problem_t p = part->problem;

    p.weights = forms->weights[part->shape];
    return cvy_weights_md(&p, true);
}

/* Asks the iterator for the form of a part's shape. */
static cvy_status_t choose_form(cvy_pd_t *pd, const cvy_part_t *part, cvy_part_forms_t *forms)
{
    cvy_problem_t p = part->problem;
    cvy_pd_t *chooser = nullptr;

    p.weights =
        (cvy_weights_t){.dtype = p.weights.dtype, .alignment = PART_ALIGNMENT, .layout = CVY_ANY};
    TRY(cvy_pd_find_convolution(&chooser, pd, "form_of_a_phase", &p, false));
    forms->weights[part->shape] = chooser->problem.weights;
    cvy_pd_destroy(chooser);

    const cvy_md_t md = part_md(part, forms);

    forms->bytes[part->shape] = round_up(cvy_md_span(&md), PART_ALIGNMENT);
    return CVY_SUCCESS;
}

/* Follows `recipe` for the weights of `real`, and sets its hash. */
static cvy_status_t choose_forms(cvy_pd_t *pd, const cvy_composite_t *composite,
                                 const cvy_problem_t *real, recipe_t *recipe,
                                 cvy_part_forms_t *forms, int64_t *size)
{
    const cvy_problem_t p = stand_in(real, recipe);
    uint64_t hash = 0;
    cvy_part_t part;

    *forms = (cvy_part_forms_t){};
    *size = 0;
    for (int64_t i = 0; composite->part(&part, &p, i); i++) {
        if (forms->bytes[part.shape] == 0)
            TRY(choose_form(pd, &part, forms));

        const int64_t words[] = {(int64_t)forms->weights[part.shape].packing.check,
                                 forms->bytes[part.shape]};

        hash = cvy_hash_words(hash, words, COUNT_OF(words));
        *size += forms->bytes[part.shape];
    }
    recipe->hash = (uint32_t)(hash ^ hash >> 32);
    return CVY_SUCCESS;
}

/* Keeps the hint only if it matters, so that the descriptors for all sizes are equal if it doesn't.
 */
static cvy_status_t write_recipe(cvy_pd_t *pd, const cvy_composite_t *composite, recipe_t *recipe,
                                 cvy_part_forms_t *forms, int64_t *size)
{
    recipe_t hinted = with_hint(*recipe, &pd->problem);
    const cvy_status_t unhinted = choose_forms(pd, composite, &pd->problem, recipe, forms, size);

    if (unhinted != CVY_UNIMPLEMENTED)
        TRY(unhinted);
    TRY(choose_forms(pd, composite, &pd->problem, &hinted, forms, size));
    if (unhinted != CVY_SUCCESS || hinted.hash != recipe->hash)
        *recipe = hinted;
    return CVY_SUCCESS;
}

static cvy_status_t read_recipe(cvy_pd_t *pd, const cvy_composite_t *composite,
                                const cvy_problem_t *p, const cvy_packing_t *given,
                                cvy_part_forms_t *forms)
{
    recipe_t recipe;
    int64_t size = 0;

    REQUIRE(pd, given->version == FORM_VERSION,
            "the weights are packed in version %d of the form, not %d", given->version,
            FORM_VERSION);
    memcpy(&recipe, given->blocks, sizeof recipe);

    const uint32_t hash = recipe.hash;

    TRY(choose_forms(pd, composite, p, &recipe, forms, &size));
    REQUIRE(pd, recipe.hash == hash && size == given->size, "the form is another device's");
    return CVY_SUCCESS;
}

cvy_status_t cvy_pd_use_composite_weights(cvy_pd_t *pd, const cvy_composite_t *composite,
                                          cvy_part_forms_t *forms)
{
    const cvy_problem_t *p = &pd->problem;
    cvy_packing_t form = {.family = composite->family, .version = FORM_VERSION};
    recipe_t recipe = recipe_for(p);
    int64_t phases = 1;

    for (int axis = 0; axis < 3; axis++) {
        phases *= p->axis[axis].stride;
        REQUIRE(pd, phases <= CVY_MAX_PHASES, "more than %d phases", CVY_MAX_PHASES);
    }
    REQUIRE(pd, p->groups * max64(p->ic, p->oc) <= MAX_CHANNELS, "more than %d channels",
            MAX_CHANNELS);
    if (p->weights.layout == CVY_PACKED) {
        form = p->weights.packing;
        REQUIRE(pd, form.family == composite->family, "the weights are packed in another form");
        REQUIRE(pd,
                memcmp(form.blocks, &recipe, sizeof recipe.strides + sizeof recipe.spacings) == 0,
                "the weights are packed for other strides or dilations");
        TRY(read_recipe(pd, composite, p, &form, forms));
    } else {
        TRY(write_recipe(pd, composite, &recipe, forms, &form.size));
        memcpy(form.blocks, &recipe, sizeof recipe);
    }
    TRY(cvy_pd_use_packed_weights(pd, form));
    for (int shape = 0; shape < CVY_PART_SHAPES; shape++)
        forms->weights[shape].alignment = (int)min64(p->weights.alignment, PART_ALIGNMENT);
    return CVY_SUCCESS;
}

void cvy_pd_describe_children(cvy_pd_t *pd)
{
    const cvy_pd_t *shown = nullptr;

    /* Winograd, if any child uses it, since that bears on the error. */
    for (int i = 0; i < pd->child_count; i++) {
        const cvy_pd_t *child = pd->children[i];

        if (!child->is_reorder &&
            (!shown || (child->impl->is_winograd && !shown->impl->is_winograd)))
            shown = child;
    }
    cvy_pd_describe(pd, "%s", cvy_pd_name(shown));
}

/* ---- Packing ---- */

/* The children: where the kernel is padded, two that pad it in the scratchpad; then the parts'. */
typedef struct {
    int child_count; /* the library may add others */
    bool pads;
    size_t padded;
} config_t;

/* Zeros are any byte of the weights times a scale of 0. */
static cvy_status_t nest_zeros(cvy_pd_t *pd, int64_t offset, int64_t bytes)
{
    cvy_reorder_problem_t reorder = {.src_scale = {.dtype = CVY_F32, .host_scalar = true}};

    reorder.src = reorder.dst = cvy_md_vector(CVY_U8, bytes);
    reorder.src.strides[0] = 0;
    TRY(cvy_pd_nest_reorder(pd, "zeros", &reorder));
    cvy_pd_last_child(pd)->shift.dst = offset;
    return CVY_SUCCESS;
}

/* Has `p` describe a copy of its weights with the longer kernel, if there is one. */
static cvy_status_t nest_padding(cvy_pd_t *pd, const cvy_composite_t *composite, cvy_problem_t *p)
{
    config_t *config = (config_t *)pd->config;
    cvy_reorder_problem_t copy = {.src = cvy_weights_md(p, true)};
    const int64_t taps = tap_count(p);

    if (composite->pad_kernel)
        composite->pad_kernel(p);
    if (tap_count(p) == taps)
        return CVY_SUCCESS;
    cvy_make_weights_dense(p);
    p->weights.alignment = CVY_SCRATCHPAD_ALIGNMENT;
    copy.dst = cvy_weights_md(p, true);
    config->pads = true;
    config->padded = cvy_pd_reserve(pd, (size_t)cvy_md_span(&copy.dst));
    TRY(nest_zeros(pd, 0, cvy_md_span(&copy.dst)));
    memcpy(copy.dst.dims, copy.src.dims, sizeof copy.dst.dims);
    return cvy_pd_nest_reorder(pd, "pad_the_kernel", &copy);
}

static cvy_status_t nest_part(cvy_pd_t *pd, const cvy_part_t *part, const cvy_part_forms_t *forms,
                              int64_t offset)
{
    const int64_t first_byte = part->first_weight * (int64_t)cvy_dtype_size(part->view.dtype);
    cvy_reorder_problem_t reorder = {.src = part->view, .dst = part_md(part, forms)};
    const int64_t span = cvy_md_span(&reorder.dst);

    reorder.src.alignment = cvy_alignment_after(reorder.src.alignment, first_byte);
    reorder.dst.alignment = (int)min64(pd->reorder.dst.alignment, PART_ALIGNMENT);
    TRY(cvy_pd_nest_reorder(pd, "pack_a_phase", &reorder));
    cvy_pd_last_child(pd)->shift = (cvy_shift_t){.src = first_byte, .dst = offset};
    if (span == forms->bytes[part->shape])
        return CVY_SUCCESS;
    return nest_zeros(pd, offset + span, forms->bytes[part->shape] - span);
}

static cvy_status_t init_packing(cvy_pd_t *pd)
{
    const cvy_packing_t *form = &pd->reorder.dst.packing;
    const cvy_composite_t *composite =
        form->family == cvy_phases_form.family ? &cvy_phases_form : &cvy_merged_phases_form;
    cvy_part_forms_t forms;
    cvy_part_t part;
    recipe_t recipe;
    int64_t offset = 0;

    REQUIRE(pd, form->family == composite->family, "dst is not packed by phases");
    memcpy(&recipe, form->blocks, sizeof recipe);

    const cvy_problem_t weights = cvy_pd_weights_to_pack(pd);

    TRY(read_recipe(pd, composite, &weights, form, &forms));

    cvy_problem_t p = stand_in(&weights, &recipe);

    TRY(nest_padding(pd, composite, &p));
    for (int64_t i = 0; composite->part(&part, &p, i); i++) {
        TRY(nest_part(pd, &part, &forms, offset));
        offset += forms.bytes[part.shape];
    }
    ((config_t *)pd->config)->child_count = pd->child_count;
    return CVY_SUCCESS;
}

static cvy_status_t pack(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const config_t *config = (const config_t *)primitive->pd->config;
    const cvy_place_t padded = cvy_place_after(exec->scratchpad, (int64_t)config->padded);
    float zero = 0;

    for (int i = 0; i < config->child_count; i++) {
        const bool is_padding = config->pads && i < 2;
        cvy_exec_t args = {.src = config->pads && !is_padding ? padded : exec->src,
                           .dst = is_padding ? padded : exec->dst,
                           .src_scale.handle = &zero};

        TRY(cvy_run_child(primitive, i, exec, &args));
    }
    return CVY_SUCCESS;
}

const cvy_impl_t cvy_pack_phases = {.name = "pack_phases", .init = init_packing, .execute = pack};
