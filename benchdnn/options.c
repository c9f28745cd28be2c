#include "options.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "template.h"
#include "values.h"

static void *field_of(const option_t *option, case_t *c)
{
    return (char *)c + option->field;
}

/* The form lists the names, in the order of the field's enumeration. */
static bool choice(const option_t *option, case_t *c, char *value)
{
    return parse_choice(value, option->flags & OPTION_SWITCH ? "false|true" : option->form,
                        field_of(option, c));
}

static bool extent(const option_t *option, case_t *c, char *value)
{
    return parse_integer(value, 0, MAX_EXTENT, field_of(option, c));
}

static bool count(const option_t *option, case_t *c, char *value)
{
    return parse_integer(value, 0, INT32_MAX, field_of(option, c));
}

static bool positive(const option_t *option, case_t *c, char *value)
{
    double *number = field_of(option, c);
    return parse_real(value, number) && ((*number > 0 && isfinite(*number)) ||
                                         COMPLAIN("'%s' is not above 0 and finite", value));
}

static bool text(const option_t *option, case_t *c, char *value)
{
    return snprintf(field_of(option, c), MAX_SETTING_CHARS, "%s", value) < MAX_SETTING_CHARS ||
           COMPLAIN("the value must have fewer than %d characters", MAX_SETTING_CHARS);
}

static bool tag(const option_t *option, case_t *c, char *value)
{
    return tag_parse(field_of(option, c), value, &c->unsupported);
}

static bool perf_template(const option_t *option, case_t *c, char *value)
{
    return name_index("def|csv", value) >= 0 || (template_check(value) && text(option, c, value));
}

static bool algorithm(const option_t *option, case_t *c, char *value)
{
    int index = name_index("convolution_direct|convolution_auto|convolution_wino|"
                           "deconvolution_direct|deconvolution_auto|deconvolution_wino",
                           value);
    c->algorithm = index % 3;
    return index >= 0 || choice(option, c, value);
}

#define FIELD(parser, member) parser, offsetof(case_t, member), nullptr
#define OWN(parser) nullptr, 0, parser
#define NO_PARSER nullptr, 0, nullptr

enum {
    CASE = OPTION_LIST | OPTION_REPRO,
    KEPT = OPTION_KEPT,
    REPRO = OPTION_REPRO,
    SWITCH = OPTION_SWITCH,
};

const option_t options[] = {
    {"conv", "", KEPT | SWITCH, NO_PARSER, "Problems are convolutions. This is the default."},
    {"deconv", "", KEPT | SWITCH, NO_PARSER, "Problems are deconvolutions."},
    {"batch", "FILE", 0, NO_PARSER,
     "Reads more words, looking first beside the file that names it."},
    {"reset", "", SWITCH, NO_PARSER, "Restores the defaults of the options not marked as kept."},
    {"match", "REGEX", 0, NO_PARSER,
     "Leaves out the problems whose text this extended regular expression is not found in."},
    {"engine", "cpu|gpu|gpu:N|auto", KEPT | REPRO, OWN(parse_engine),
     "The device. auto is the first GPU, or the CPU if there is none."},
    {"gpu-runtime", "auto|cuda|hip|ocl|ocl-cpu", KEPT | REPRO, FIELD(choice, runtime),
     "How to reach the GPU. ocl-cpu is an OpenCL CPU device, such as PoCL's."},
    {"mode", "C|P|CP|I|L|R", KEPT | REPRO, FIELD(choice, mode),
     "Verify, time, both, only create, only list, or run once."},
    {"dir", "FWD_B|FWD_D|FWD_I|BWD_D|BWD_W|BWD_WB", CASE, FIELD(choice, direction),
     "The direction. FWD_B and BWD_WB have a bias, f32 unless --bia-dt says otherwise."},
    {"dt", "TYPE|SRC:WEI:DST", CASE, OWN(parse_dtypes),
     "Data types: f32 (the default), f16, bf16, s32, s8, u8."},
    {"bia-dt", "undef|TYPE", CASE, OWN(parse_bias_dtype),
     "The bias's type. Backward, only BWD_WB has a bias."},
    {"stag", "TAG", CASE, FIELD(tag, tag[SRC]),
     "The source's layout: any (the default), abx, axb, letters such as acdb, a name such as "
     "nhwc, or the group-major gnxc and gncx."},
    {"wtag", "TAG", CASE, FIELD(tag, tag[WEI]),
     "The weights' layout, likewise; also xba, xcba and names such as oihw and hwio. Under any "
     "they are packed beforehand."},
    {"dtag", "TAG", CASE, FIELD(tag, tag[DST]), "The destination's layout, likewise."},
    {"strides", "SRC:WEI:DST", CASE, OWN(parse_strides),
     "Strides in elements, each like 3200x1x160x16 or empty. They replace the tag."},
    {"alg", "direct|auto|wino", CASE, FIELD(algorithm, algorithm), "The algorithm."},
    {"mb", "N", CASE, FIELD(extent, batch), "Overrides the problem's batch, unless 0."},
    {"attr-scales", "ARG:POLICY[:VALUE][:TYPE]+...", CASE, OWN(parse_scales),
     "Scales. ARG is src, wei or dst. POLICY is common, host_scalar, per_oc, per_dim_0, "
     "per_dim_1, per_dim_01 or a mask. Values not given are made up."},
    {"attr-zero-points", "ARG:POLICY[:VALUE][:TYPE]+...", CASE, OWN(parse_zero_points),
     "Zero points, likewise. TYPE is s32 (the default), s8 or u8."},
    {"attr-post-ops", "POST_OP+...", CASE, OWN(parse_post_ops),
     "Each is sum[:SCALE[:ZERO_POINT[:TYPE]]], ELTWISE[:ALPHA[:BETA[:SCALE]]], "
     "BINARY:TYPE[:POLICY[:TAG]] or prelu[:POLICY]. POLICY may also be per_tensor."},
    {"attr-fpmath", "strict|tf32|bf16|f16|any", CASE, OWN(parse_fpmath),
     "The narrowest arithmetic allowed on f32 data."},
    {"attr-scratchpad", "library|user", CASE, FIELD(choice, user_scratchpad),
     "Who owns the scratchpad."},
    {"attr-candidates", "N", KEPT | REPRO, FIELD(count, candidates),
     "How many configurations of each implementation the iterator yields."},
    {"attr-tune", "", KEPT | REPRO | SWITCH, FIELD(choice, tune),
     "The GPU times the best few configurations at creation, and takes the fastest."},
    {"attr-rounding-mode", "ARG:MODE", CASE, OWN(parse_rounding_mode), "Its cases are SKIPPED."},
    {"attr-acc-mode", "strict|relaxed|any|f32|s32|f16", CASE, OWN(parse_accumulation_mode),
     "A case that demands another accumulator than f32, or s32 for int8, is SKIPPED."},
    {"impl", "[all,]NAME,...", 0, FIELD(text, impl),
     "Takes the first implementation whose name holds one of these; a final $ ties one to the "
     "name's end. With all, takes every one that fits, and is kept."},
    {"skip-impl", "NAME,...", 0, FIELD(text, skip_impl),
     "Passes over implementations whose name holds one of these."},
    {"global-impl", "[all,]NAME,...", KEPT, FIELD(text, global_impl), "Overrides --impl."},
    {"global-skip-impl", "NAME,...", KEPT, FIELD(text, global_skip_impl), "Overrides --skip-impl."},
    {"verify-with", "cpu|gpu-ref", REPRO, FIELD(choice, gpu_ref),
     "Who sums the products: the driver, or for large problems the implementation named ref."},
    {"data", "integers|decimals|both", KEPT | REPRO, FIELD(choice, data_set),
     "The data sets to verify on; both by default."},
    {"start", "N", KEPT, FIELD(extent, start), "Leaves out the cases before index N."},
    {"sample", "N", KEPT, FIELD(extent, sample), "Runs N of the cases, drawn at random."},
    {"seed", "N", KEPT, FIELD(count, seed), "Draws another sample."},
    {"max-ms-per-prb", "MS", KEPT, FIELD(positive, max_ms),
     "How long to time each implementation; 200 by default."},
    {"fix-times-per-prb", "N", KEPT, FIELD(count, fixed_times),
     "Times this many executions instead, unless 0."},
    {"cold-cache", "none|wei|all", KEPT | REPRO, FIELD(choice, cold_cache),
     "Times on many copies of the weights, or of every tensor, so that none is in a cache."},
    {"perf-template", "TEXT", KEPT, FIELD(perf_template, perf_template),
     "The line for a timed case, with %name% %impl% %prb% %desc% %engine% %idx% %Gops% %ctime% "
     "%time% %Gflops% %Gbw% %roofline%. %-time% is the minimum in ms, %0time% the mean and "
     "%+time% the maximum, and the rates take the same signs."},
    {"table", "", KEPT | SWITCH, FIELD(choice, table),
     "Prints a table of layer, implementation, time and GFLOP/s in place of those lines."},
    {"csv", "FILE", KEPT, FIELD(text, csv_path), "Writes a row for every result."},
    {"report", "FILE.html", KEPT, FIELD(text, report_path),
     "Writes one page with a roofline plot and a sortable table of the timed cases."},
    {"roofline", "", KEPT | SWITCH, FIELD(choice, roofline),
     "Measures the device's roofline, and gives each time's share of it. --report and %roofline% "
     "imply it."},
    {"peak-gflops", "N", KEPT, FIELD(positive, peak_gflops),
     "The roofline's arithmetic rate, in place of the measured one."},
    {"peak-gbps", "N", KEPT, FIELD(positive, peak_gbps), "Its bandwidth in GB/s, likewise."},
    {"verbose", "N", KEPT, FIELD(count, verbosity),
     "Also -vN. 1 names the device and the implementations, with the reason for each that "
     "declined. 2 also names each case before it runs."},
    {"allow-enum-tags-only", "ANY", KEPT, NO_PARSER, "No effect."},
    {"attr-same-pd-check", "ANY", KEPT, NO_PARSER, "No effect."},
    {"canonical", "ANY", KEPT, NO_PARSER, "No effect."},
    {"check-ref-impl", "ANY", KEPT, NO_PARSER, "No effect."},
    {"cpu-isa-hints", "ANY", KEPT, NO_PARSER, "No effect."},
    {"fast-ref", "ANY", KEPT, NO_PARSER, "No effect."},
    {"mode-modifier", "ANY", KEPT, NO_PARSER, "No effect."},
    {"attr-deterministic", "ANY", KEPT, NO_PARSER, "No effect: every run gives the same bits."},
};
const int option_count = COUNT(options);
static_assert(COUNT(options) <= MAX_OPTIONS, "MAX_OPTIONS is too small");

int option_find(const char *name, size_t length)
{
    for (int i = 0; i < option_count; i++)
        if (strlen(options[i].name) == length && strncasecmp(options[i].name, name, length) == 0)
            return i;
    return -1;
}

void case_set_defaults(case_t *c)
{
    *c = (case_t){
        .dtype = {CVY_F32, CVY_F32, CVY_F32},
        .data_set = BOTH_DATA_SETS,
        .max_ms = 200,
        .perf_template = "perf,%engine%,%impl%,%name%,%prb%,%Gops%,%ctime%,%-time%,%-Gflops%,"
                         "%0time%,%0Gflops%",
        .options = "",
        .file = "",
    };
}

bool option_apply(int index, case_t *c, const char *value, size_t length)
{
    const option_t *option = &options[index];
    if (!length || (!option->parse_field && !option->parse))
        return true;
    char *copy = memcpy(allocate(length + 1), value, length);
    copy[length] = '\0';
    bool parsed = option->parse ? option->parse(c, copy) : option->parse_field(option, c, copy);
    free(copy);
    return parsed;
}
