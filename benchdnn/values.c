#include "values.h"

#include <ctype.h>
#include <strings.h>

#include "number.h"

/* In the order of cvy_dtype_t and cvy_post_op_kind_t. */
#define DTYPES "undef|f32|f16|bf16|s32|s8|u8"
#define ELTWISE                                                                                    \
    "relu|abs|clip|clip_v2|elu|exp|gelu_erf|gelu_tanh|hardsigmoid|hardswish|linear|log|logistic|"  \
    "mish|pow|round|soft_relu|sqrt|square|swish|tanh"
#define BINARY "add|sub|mul|div|min|max|eq|ne|lt|le|gt|ge"

#define FOREIGN_DTYPES "f64|f8_e5m2|f8_e4m3|f4_e2m1|f4_e3m0|e8m0|s4|u4|s16|u16|s64"

/* The next `:`-separated field, or null after the last. */
static char *next_field(char **rest)
{
    return strsep(rest, ":");
}

static bool expect_end(const char *rest)
{
    return !rest || COMPLAIN("'%s' is one field too many", rest);
}

/* The next `+`-separated entry. The plus in 1e+3 separates nothing. */
static char *next_entry(char **rest)
{
    char *entry = *rest, *plus = entry ? strchr(entry, '+') : nullptr;
    while (plus && isdigit((unsigned char)plus[1]))
        plus = strchr(plus + 1, '+');
    *rest = plus ? plus + 1 : nullptr;
    if (plus)
        *plus = '\0';
    return entry;
}

static bool is_dtype(const char *word)
{
    return name_index(DTYPES "|" FOREIGN_DTYPES, word) >= 0;
}

static bool parse_dtype(case_t *c, const char *word, bool may_be_undef, cvy_dtype_t *dtype)
{
    int index = name_index(DTYPES, word);
    if (!is_dtype(word) || (index == CVY_UNDEF && !may_be_undef))
        return COMPLAIN("'%s' is not a data type, such as f32, f16, bf16, s32, s8 or u8", word);
    if (index < 0)
        c->unsupported = "data type";
    *dtype = index < 0 ? CVY_F32 : (cvy_dtype_t)index;
    return true;
}

bool parse_engine(case_t *c, char *value)
{
    int kind;
    if (!parse_choice(next_field(&value), "cpu|gpu|auto", &kind))
        return false;
    c->auto_engine = kind > CVY_GPU;
    c->engine_kind = MIN(kind, CVY_GPU);
    return !value || parse_integer(value, 0, kind == CVY_GPU ? INT32_MAX : 0, &c->device_index);
}

bool parse_dtypes(case_t *c, char *value)
{
    int count = 0;
    for (; value && count < 3; count++)
        if (!parse_dtype(c, next_field(&value), false, &c->dtype[count]))
            return false;
    if (count == 1)
        c->dtype[WEI] = c->dtype[DST] = c->dtype[SRC];
    return (count != 2 && !value) || COMPLAIN("give one type, or three as SRC:WEI:DST");
}

bool parse_bias_dtype(case_t *c, char *value)
{
    return parse_dtype(c, value, true, &c->bias_dtype);
}

bool parse_strides(case_t *c, char *value)
{
    for (strides_t *strides = c->strides; strides < c->strides + 3; strides++) {
        char *list = next_field(&value);
        if (!list)
            return COMPLAIN("give SRC:WEI:DST, each like 3200x1x160x16 or empty");
        for (list = *list ? list : nullptr; list; strides->count++) {
            if (strides->count == CVY_MAX_DIMS)
                return COMPLAIN("a tensor has at most %d strides", CVY_MAX_DIMS);
            if (!parse_integer(strsep(&list, "xX"), 0, INT64_MAX, &strides->values[strides->count]))
                return false;
        }
    }
    return expect_end(value);
}

static bool parse_policy(const char *word, int *mask)
{
    static const int masks[] = {0, 0, MASK_PER_OC, MASK_ALL, 1, 2, 3, 4, 8, 7};
    int index = 0;
    int64_t number = 0;
    bool parsed = isdigit((unsigned char)*word)
                      ? parse_integer(word, 0, 4095, &number)
                      : parse_choice(word,
                                     "common|host_scalar|per_oc|per_tensor|per_dim_0|per_dim_1|"
                                     "per_dim_01|per_dim_2|per_dim_3|per_ocic",
                                     &index);
    *mask = masks[index] + (int)number;
    return parsed;
}

/* POLICY[:VALUE][:TYPE] */
static bool parse_quant(case_t *c, char *rest, cvy_dtype_t usual, quant_t *quant)
{
    *quant = (quant_t){.dtype = usual};
    const char *policy = next_field(&rest);
    if (!policy)
        return COMPLAIN("give ARG:POLICY[:VALUE][:TYPE]");
    if (name_index("mx|dynamic_fp", policy) >= 0) {
        c->unsupported = "scale or zero-point mask";
        return true;
    }
    quant->host_scalar = name_index("host_scalar", policy) == 0;
    if (!parse_policy(policy, &quant->mask))
        return false;
    char *field = next_field(&rest);
    if (field && !is_dtype(field)) {
        /* oneDNN marks a run-time value with a final *, and here every value is one. */
        if (*field && field[strlen(field) - 1] == '*')
            field[strlen(field) - 1] = '\0';
        quant->has_value = true;
        if (!parse_real(field, &quant->value))
            return false;
        field = next_field(&rest);
    }
    if (field && !parse_dtype(c, field, false, &quant->dtype))
        return false;
    if (usual == CVY_F32 ? quant->dtype != CVY_F32 : !is_integer(quant->dtype))
        c->unsupported = "data type";
    else if (usual != CVY_F32 && nearest_number(quant->dtype, quant->value).integer != quant->value)
        return COMPLAIN("the zero point %.10g is not an element of %s", quant->value,
                        cvy_dtype_name(quant->dtype));
    if (rest && *rest && !rest[strspn(rest, "0123456789x")]) {
        c->unsupported = "scale or zero-point mask"; /* groups, such as 32x1 */
        return true;
    }
    return expect_end(rest);
}

static bool parse_quants(case_t *c, char *value, cvy_dtype_t usual, quant_t *quants)
{
    for (char *entry; (entry = next_entry(&value));) {
        const char *arg = next_field(&entry);
        quant_t fused, *quant = &fused;
        int tensor = SRC;
        if (name_index("attr_post_op_dw_wei|attr_post_op_dw_dst|attr_post_op_dw_src", arg) >= 0)
            c->unsupported = "post-op";
        else if (parse_choice(arg, "src|wei|dst|src0", &tensor))
            quant = &quants[tensor % 3];
        else
            return false;
        if (!parse_quant(c, entry, usual, quant))
            return false;
    }
    return true;
}

bool parse_scales(case_t *c, char *value)
{
    return parse_quants(c, value, CVY_F32, c->scales);
}

bool parse_zero_points(case_t *c, char *value)
{
    return parse_quants(c, value, CVY_S32, c->zero_points);
}

/* Leaves `*number` alone if no field is left. */
static bool take_float(char **rest, float *number)
{
    double value = *number;
    bool parsed = !*rest || parse_real(next_field(rest), &value);
    *number = (float)value;
    return parsed;
}

static void append_post_op(case_t *c, post_op_t op)
{
    if (c->post_op_count < CVY_MAX_POST_OPS)
        c->post_ops[c->post_op_count++] = op;
    else
        c->unsupported = "post-op";
}

static bool parse_sum(case_t *c, char *rest)
{
    post_op_t op = {.kind = CVY_SUM, .scale = 1};
    int64_t zero_point = 0;
    if (!take_float(&rest, &op.scale) ||
        (rest && !parse_integer(next_field(&rest), INT32_MIN, INT32_MAX, &zero_point)) ||
        (rest && !parse_dtype(c, next_field(&rest), true, &op.dtype)))
        return false;
    op.zero_point = (int32_t)zero_point;
    /* A sum scaled by 0 adds nothing, and the library would read that scale as 1. */
    if (op.scale != 0)
        append_post_op(c, op);
    return expect_end(rest);
}

static bool parse_eltwise(case_t *c, cvy_post_op_kind_t kind, char *rest)
{
    post_op_t op = {.kind = kind, .scale = 1};
    float scale = 1;
    if (!take_float(&rest, &op.alpha) || !take_float(&rest, &op.beta) || !take_float(&rest, &scale))
        return false;
    append_post_op(c, op);
    if (scale != 1)
        append_post_op(c, (post_op_t){.kind = CVY_LINEAR, .alpha = scale, .scale = 1});
    return expect_end(rest);
}

static bool parse_binary(case_t *c, cvy_post_op_kind_t kind, char *rest)
{
    post_op_t op = {.kind = kind, .scale = 1, .dtype = CVY_F32};
    if (kind != CVY_PRELU && !rest)
        return COMPLAIN("a binary post-op needs its operand's type, as in add:f32");
    if ((kind != CVY_PRELU && !parse_dtype(c, next_field(&rest), false, &op.dtype)) ||
        (rest && !parse_policy(next_field(&rest), &op.mask)) ||
        (rest && !tag_parse(&op.tag, next_field(&rest), &c->unsupported)))
        return false;
    append_post_op(c, op);
    return expect_end(rest);
}

static char *after_prefix(char *name, const char *prefix)
{
    return strncasecmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : name;
}

static bool parse_post_op(case_t *c, char *rest)
{
    char *name = next_field(&rest);
    if (name_index("dw|dw_k3s1p1|dw_k3s2p1|select|binary_select", name) >= 0) {
        c->unsupported = "post-op";
        return true;
    }
    if (name_index("sum", name) == 0)
        return parse_sum(c, rest);
    int index = name_index(BINARY "|prelu", after_prefix(name, "binary_"));
    if (index >= 0)
        return parse_binary(c, (cvy_post_op_kind_t)(CVY_ADD + index), rest);

    size_t length = strlen(name);
    if (length > 4 && strcasecmp(name + length - 4, "_dst") == 0)
        name[length - 4] = '\0';
    index = name_index(ELTWISE, after_prefix(name, "eltwise_"));
    if (index < 0)
        return COMPLAIN("'%s' is not one of sum|prelu|" ELTWISE "|" BINARY, name);
    return parse_eltwise(c, (cvy_post_op_kind_t)(CVY_RELU + index), rest);
}

bool parse_post_ops(case_t *c, char *value)
{
    for (char *entry; (entry = next_entry(&value));)
        if (!parse_post_op(c, entry))
            return false;
    return true;
}

bool parse_fpmath(case_t *c, char *value)
{
    int on_integers = 0;
    if (!parse_choice(next_field(&value), "strict|tf32|bf16|f16|any", &c->fpmath) ||
        (value && !parse_choice(value, "false|true", &on_integers)))
        return false;
    if (on_integers)
        c->unsupported = "attribute";
    return true;
}

bool parse_rounding_mode(case_t *c, char *value)
{
    c->unsupported = "attribute";
    for (char *entry; (entry = next_entry(&value));) {
        int mode;
        next_field(&entry);
        if (!parse_choice(entry ? next_field(&entry) : "", "environment|stochastic", &mode))
            return false;
    }
    return true;
}

bool parse_accumulation_mode(case_t *c, char *value)
{
    /* The first three only permit, and Convoy's accumulators are within each. */
    int mode = 0;
    bool parsed = parse_choice(value, "strict|relaxed|any|f32|s32|f16", &mode);
    c->accumulator = mode >= 3 ? (cvy_dtype_t)name_index(DTYPES, value) : CVY_UNDEF;
    return parsed;
}
