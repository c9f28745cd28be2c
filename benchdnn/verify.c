#include "verify.h"

#include <stdlib.h>

#include "reference.h"

/* Each tensor lies between two of these. They, the gaps between elements and unwritten outputs all
 * hold poison. */
enum { GUARD_BYTES = 4096 };

/* Large enough that uploads run at full speed. */
enum { POISON_BYTES = 16 << 20 };

/* NaN in every floating type. An integer output could be its poison by chance, but hardly on both
 * data sets. */
static int poison_of(const verifier_t *v, cvy_dtype_t dtype)
{
    return !is_integer(dtype) ? 0xff : v->data.set == INTEGERS ? 0xa5 : 0x5a;
}

static size_t image_bytes(const cvy_memory_t *memory)
{
    return memory->offset + cvy_md_size(&memory->md) + GUARD_BYTES;
}

static bool has_gaps(const cvy_md_t *md)
{
    return md->layout == CVY_STRIDED &&
           (double)cvy_md_size(md) != md_elements(md) * (double)cvy_dtype_size(md->dtype);
}

static view_t view_of_arg(const verifier_t *v, const cvy_md_t *md, int arg)
{
    return view_of(md, arg == CVY_ARG_WEIGHTS || arg == ARG_PLAIN_WEIGHTS, v->job->c.shape.axes);
}

static void fill_bytes(char *memory, int byte, size_t bytes)
{
    enum { PIECE = 1 << 20 };
#pragma omp parallel for if (bytes > PIECE)
    for (size_t first = 0; first < bytes; first += PIECE)
        memset(memory + first, byte, MIN(bytes - first, PIECE));
}

/* On the first data set a tensor is aligned no better than its descriptor promises. */
static size_t offset_of(const verifier_t *v, const cvy_md_t *md, int arg)
{
    if (v->data.set != INTEGERS || arg == CVY_ARG_SCRATCHPAD)
        return GUARD_BYTES;
    size_t usual = v->device->info->kind == CVY_GPU ? 16 : cvy_dtype_size(md->dtype);
    return GUARD_BYTES + (md->alignment ? (size_t)md->alignment : usual);
}

/* `tensor` may be null, which leaves the elements poisoned too. */
static cvy_status_t upload(verifier_t *v, int arg, const cvy_md_t *md, const tensor_t *tensor)
{
    cvy_memory_t memory = {.md = *md, .offset = offset_of(v, md, arg)};
    buffer_t *buffer = &v->device->for_verifying[arg];
    size_t bytes = image_bytes(&memory);
    v->memory[arg] = (cvy_memory_t){};
    TRY(buffer_reserve(v->device, buffer, bytes));
    memory.handle = buffer->handle;

    /* Poison alone goes up piece by piece. */
    size_t piece = tensor ? bytes : MIN(bytes, POISON_BYTES);
    char *image = allocate(piece);
    fill_bytes(image, poison_of(v, md->dtype), piece);
    if (tensor) {
        view_t view = view_of_arg(v, md, arg);
        tensor_store(tensor, &view, image + memory.offset);
    }
    cvy_status_t status = CVY_SUCCESS;
    for (size_t at = 0; at < bytes && status == CVY_SUCCESS; at += piece)
        status =
            cvy_buffer_write(v->device->stream, memory.handle, at, image, MIN(piece, bytes - at));
    free(image);
    if (status == CVY_SUCCESS)
        v->memory[arg] = memory;
    return status;
}

static bool is_host_scalar(const verifier_t *v, int arg)
{
    return arg_is_quant(arg) && case_quant(&v->job->c, arg)->host_scalar;
}

/* Puts one argument in place, and notes whether packed weights have to be made anew. */
static cvy_status_t bind(verifier_t *v, const layer_t *layer, int arg, const cvy_md_t *md,
                         bool *needs_packing)
{
    const tensor_t *tensor = &v->data.tensors[arg == ARG_PLAIN_WEIGHTS ? CVY_ARG_WEIGHTS : arg];
    if (is_host_scalar(v, arg)) {
        store_number(tensor->dtype, &v->host_scalars[arg], 0, tensor->numbers[0]);
        v->memory[arg] = (cvy_memory_t){.md = *md, .handle = &v->host_scalars[arg]};
        return CVY_SUCCESS;
    }
    bool written = layer_writes(layer, arg) || arg == CVY_ARG_SCRATCHPAD;
    if (!written && md_equal(md, &v->memory[arg].md))
        return CVY_SUCCESS;
    *needs_packing |= md->layout == CVY_PACKED;
    bool has_values =
        written ? arg == (int)layer->output && layer_sum_dtype(layer) : md->layout != CVY_PACKED;
    return upload(v, arg, md, has_values ? tensor : nullptr);
}

/* Runs the candidate, and leaves what it was given in `memory`. */
static cvy_status_t execute(verifier_t *v, const layer_t *layer, const candidate_t *candidate,
                            cvy_memory_t *memory)
{
    bool needs_packing = false;
    for (int arg = 0; arg < ARG_COUNT; arg++) {
        cvy_md_t md = candidate_md(candidate, layer, arg);
        if (md.dtype)
            TRY(bind(v, layer, arg, &md, &needs_packing));
        memory[arg] = md.dtype ? v->memory[arg] : (cvy_memory_t){};
    }
    if (needs_packing)
        TRY(candidate_pack(candidate, v->device->stream, memory));
    cvy_args_t args = args_of(memory);
    TRY(cvy_primitive_execute(candidate->conv.primitive, v->device->stream, &args));
    return cvy_stream_wait(v->device->stream);
}

/* Checks that `bytes` of an image, which begin `first` bytes from the tensor's start, are poison.
 */
static void check_poison(const verifier_t *v, int arg, const unsigned char *image, int64_t first,
                         size_t bytes, text_t *details)
{
    int poison = poison_of(v, v->memory[arg].md.dtype);
    if (!bytes || (image[0] == poison && memcmp(image, image + 1, bytes - 1) == 0))
        return;
    while (*image == poison)
        image++, first++;
    text_add(details, "  a write outside the elements of %s, at byte %lld of its %zu\n",
             arg_name(arg), (long long)first, cvy_md_size(&v->memory[arg].md));
}

static cvy_status_t check_guards(const verifier_t *v, int arg, text_t *details)
{
    const cvy_memory_t *memory = &v->memory[arg];
    const int64_t starts[] = {-GUARD_BYTES, (int64_t)cvy_md_size(&memory->md)};
    for (int i = 0; i < COUNT(starts); i++) {
        unsigned char guard[GUARD_BYTES];
        TRY(cvy_buffer_read(v->device->stream, memory->handle, memory->offset + (size_t)starts[i],
                            guard, sizeof guard));
        check_poison(v, arg, guard, starts[i], sizeof guard, details);
    }
    return CVY_SUCCESS;
}

/* The caller frees `got` whatever this returns. */
static cvy_status_t download(const verifier_t *v, int arg, tensor_t *got, text_t *details)
{
    const cvy_memory_t *memory = &v->memory[arg];
    view_t view = view_of_arg(v, &memory->md, arg);
    *got = tensor_create(memory->md.dtype, view);
    size_t bytes = cvy_md_size(&memory->md);
    if (!bytes)
        return CVY_SUCCESS;
    unsigned char *image = allocate(bytes);
    cvy_status_t status =
        cvy_buffer_read(v->device->stream, memory->handle, memory->offset, image, bytes);
    if (status == CVY_SUCCESS)
        tensor_load(got, &view, image);
    if (status == CVY_SUCCESS && details && has_gaps(&memory->md)) {
        view_fill(&view, cvy_dtype_size(got->dtype), poison_of(v, got->dtype), image);
        check_poison(v, arg, image, 0, bytes, details);
    }
    free(image);
    return status;
}

static cvy_status_t check_output(const verifier_t *v, int arg, text_t *details)
{
    tensor_t got;
    cvy_status_t status = download(v, arg, &got, details);
    if (status == CVY_SUCCESS)
        expectation_check(&v->expected[arg], &got, arg, &v->job->c.shape, details);
    tensor_free(&got);
    return status;
}

static cvy_status_t run_and_check(verifier_t *v, const candidate_t *candidate, text_t *details)
{
    const layer_t *layer = &v->job->layer;
    cvy_memory_t memory[ARG_COUNT];
    TRY(execute(v, layer, candidate, memory));
    for (int arg = 0; arg < ARG_COUNT; arg++) {
        if (!memory[arg].md.dtype || is_host_scalar(v, arg))
            continue;
        TRY(check_guards(v, arg, details));
        if (layer_writes(layer, arg))
            TRY(check_output(v, arg, details));
    }
    return CVY_SUCCESS;
}

cvy_status_t verifier_check(verifier_t *verifier, candidate_t *candidate)
{
    text_t details = {};
    if (verifier->reference_is_faulty)
        text_add(&details, "  ref left NaN among its sums; try --verify-with=cpu\n");
    cvy_status_t status = run_and_check(verifier, candidate, &details);
    if (details.length) {
        candidate->failed = true;
        text_add(&candidate->details, "  on the %s data set:\n%s",
                 verifier->data.set == INTEGERS ? "integers" : "decimals", details.chars);
    }
    /* Whatever a faulty implementation has damaged must not count against the next one. */
    if (details.length || status != CVY_SUCCESS)
        memset(verifier->memory, 0, sizeof verifier->memory);
    text_free(&details);
    return status;
}

static bool holds_nan(const tensor_t *sums)
{
    int64_t size = sums->dtype == CVY_F32 ? tensor_size(sums) : 0;
    bool found = false;
#pragma omp parallel for reduction(|| : found) if (size > PARALLEL_ELEMENTS)
    for (int64_t i = 0; i < size; i++)
        found = found || isnan(sums->numbers[i].real);
    return found;
}

cvy_status_t verifier_create(verifier_t *verifier, device_t *device, const job_t *job,
                             data_set_t set)
{
    *verifier = (verifier_t){.device = device, .job = job};
    const layer_t *layer = &job->layer;
    data_t *data = &verifier->data;
    data_create(data, &job->c, layer, set);
    tensor_t sums;
    if (job->c.gpu_ref) {
        cvy_memory_t memory[ARG_COUNT];
        TRY(execute(verifier, &job->bare_layer, &job->reference, memory));
        cvy_status_t status = download(verifier, layer->output, &sums, nullptr);
        verifier->reference_is_faulty = status == CVY_SUCCESS && holds_nan(&sums);
        if (status != CVY_SUCCESS) {
            tensor_free(&sums);
            return status;
        }
    } else {
        sums = reference_sums(&job->c.shape, layer, data);
    }
    verifier->expected[layer->output] = expect_output(&job->c, layer, data, layer->output, sums);
    if (layer->conv.bias.dtype && layer_writes(layer, CVY_ARG_BIAS))
        verifier->expected[CVY_ARG_BIAS] =
            expect_output(&job->c, layer, data, CVY_ARG_BIAS, reference_bias_gradient(layer, data));
    return CVY_SUCCESS;
}

void verifier_free(verifier_t *verifier)
{
    data_free(&verifier->data);
    for (int arg = 0; arg < COUNT(verifier->expected); arg++)
        expectation_free(&verifier->expected[arg]);
}
