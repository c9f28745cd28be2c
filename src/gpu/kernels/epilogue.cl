/* From an accumulator to the value that is stored: bias, scales, post-ops and dst's zero point.
 *
 * A kernel ends its parameters with EPILOGUE_PARAMS and starts with OPEN_EPILOGUE(e). For each
 * channel it calls load_channel, for each element finish, and it stores the result as STORE_TYPE.
 * gpu/epilogue.c sets the macros, and fills the structs that end in Args. */

#if IS_INTEGER(SRC_TYPE)
typedef int acc_t;
#define acc_to_bits(acc) ((u32)(acc))
#define bits_to_acc(bits) ((int)(bits))
#define add_acc(a, b) ((int)((u32)(a) + (u32)(b)))
#define ACC "+r" /* its constraint in inline PTX */
#else
typedef float acc_t;
#define acc_to_bits(acc) __float_as_uint(acc)
#define bits_to_acc(bits) __uint_as_float(bits)
#define add_acc(a, b) ((a) + (b))
#define ACC "+f"
#endif

/* An s32 accumulator that goes to dst as it is passes through finish as a float's bits. */
#define STORE_TYPE (STORES_ACCUMULATOR ? F32 : DST_TYPE)

enum {
    BIAS,
    SRC_SCALE,
    WEIGHTS_SCALE,
    DST_SCALE,
    SRC_ZERO_POINT,
    WEIGHTS_ZERO_POINT,
    DST_ZERO_POINT,
    VALUE_COUNT
};

typedef struct {
    s64 offset[VALUE_COUNT]; /* a host scalar's bits instead */
    s64 oc;                  /* in one group */
} ValueArgs;

/* Alpha and beta, or an operand's scale and zero point. */
typedef struct {
    float number[STEP_COUNT ? STEP_COUNT : 1][2];
} StepArgs;

typedef struct {
    s64 offset, batch, group, channel, axis[3];
} OperandArg;

typedef struct {
    OperandArg at[OPERAND_COUNT ? OPERAND_COUNT : 1];
} OperandArgs;

typedef struct {
    GLOBAL const char *handle[VALUE_COUNT + OPERAND_COUNT];
    ValueArgs values;
    StepArgs steps;
    OperandArgs operands;
} Epilogue;

#define HANDLE_PARAM(i) GLOBAL const char *handle##i,
#define EPILOGUE_PARAMS                                                                            \
    EACH_HANDLE(HANDLE_PARAM)                                                                      \
    const ValueArgs value_args, const StepArgs step_args, const OperandArgs operand_args

#define KEEP_HANDLE(i) opened.handle[i] = handle##i;
#define OPEN_EPILOGUE(e)                                                                           \
    Epilogue opened;                                                                               \
    EACH_HANDLE(KEEP_HANDLE)                                                                       \
    opened.values = value_args;                                                                    \
    opened.steps = step_args;                                                                      \
    opened.operands = operand_args;                                                                \
    const Epilogue *const e = &opened

/* An element of dst. Here and below, a channel counts over all groups. */
typedef struct {
    s64 batch, channel, axis[3];
} Site;

DEVICE u32 load_value(const Epilogue *e, int which, int type, s64 channel)
{
    if (type == UNDEF)
        return 0u;
    if (HOST_SCALARS >> which & 1)
        return (u32)e->values.offset[which];
    return load_bits(type, e->handle[which] + e->values.offset[which],
                     PER_CHANNEL >> which & 1 ? channel : 0);
}

DEVICE int load_zero_point(const Epilogue *e, int which, int type, s64 channel)
{
    return bits_to_int(type, load_value(e, which, type, channel));
}

DEVICE int src_zero_point(const Epilogue *e, s64 src_channel)
{
    return load_zero_point(e, SRC_ZERO_POINT, SRC_ZERO_POINT_TYPE, src_channel);
}

DEVICE int weights_zero_point(const Epilogue *e, s64 channel)
{
    return load_zero_point(e, WEIGHTS_ZERO_POINT, WEIGHTS_ZERO_POINT_TYPE, channel);
}

/* A channel's values as they are loaded. Nothing waits for them until they are decoded. */
typedef struct {
    u32 bias, src_scale, weights_scale, dst_scale, dst_zero_point;
} ChannelBits;

DEVICE ChannelBits fetch_channel(const Epilogue *e, s64 channel)
{
    const ChannelBits bits = {load_value(e, BIAS, BIAS_TYPE, channel),
                              load_value(e, SRC_SCALE, SRC_SCALE_TYPE, 0),
                              load_value(e, WEIGHTS_SCALE, WEIGHTS_SCALE_TYPE, channel),
                              load_value(e, DST_SCALE, DST_SCALE_TYPE, 0),
                              load_value(e, DST_ZERO_POINT, DST_ZERO_POINT_TYPE, channel)};
    return bits;
}

#define HAS_INTEGER_BIAS (BIAS_TYPE == S32 && IS_INTEGER(SRC_TYPE))

/* Where only ReLU stands between them, dst's zero point joins the bias, and costs nothing. */
#define JOINS_ZERO_POINT                                                                           \
    (DST_ZERO_POINT_TYPE != UNDEF && DST_SCALE_TYPE == UNDEF && SIZE_OF(DST_TYPE) == 1 &&          \
     ONLY_RECTIFIES)

typedef struct {
    u32 integer_bias;
    float scale, bias, inverse_dst_scale, dst_zero_point;
} Channel;

DEVICE float decode_scale(int type, u32 bits)
{
    return type == UNDEF ? 1.0f : bits_to_float(type, bits);
}

DEVICE Channel decode_channel(ChannelBits bits)
{
    Channel c;
    c.integer_bias = HAS_INTEGER_BIAS ? bits.bias : 0u;
    c.scale = decode_scale(SRC_SCALE_TYPE, bits.src_scale) *
              decode_scale(WEIGHTS_SCALE_TYPE, bits.weights_scale);
    c.bias = HAS_INTEGER_BIAS || BIAS_TYPE == UNDEF ? 0.0f : bits_to_float(BIAS_TYPE, bits.bias);
    c.inverse_dst_scale = 1.0f / decode_scale(DST_SCALE_TYPE, bits.dst_scale);
    c.dst_zero_point = (float)bits_to_int(DST_ZERO_POINT_TYPE, bits.dst_zero_point);
    if (JOINS_ZERO_POINT)
        c.bias += c.dst_zero_point;
    return c;
}

DEVICE Channel load_channel(const Epilogue *e, s64 channel)
{
    return decode_channel(fetch_channel(e, channel));
}

DEVICE GLOBAL const char *operand_address(const Epilogue *e, int operand, int type, Site at)
{
    const OperandArg s = e->operands.at[operand];
    const bool split = SPLIT_OPERANDS >> operand & 1;
    const s64 group = split ? at.channel / e->values.oc : 0;
    s64 index = group * s.group + (at.channel - group * e->values.oc) * s.channel;
    if (PIXEL_OPERANDS >> operand & 1)
        index += at.batch * s.batch + at.axis[0] * s.axis[0] + at.axis[1] * s.axis[1] +
                 at.axis[2] * s.axis[2];
    return e->handle[VALUE_COUNT + operand] + s.offset + index * SIZE_OF(type);
}

/* The operands' elements at a site. Loading them ahead of finish keeps many loads in flight. */
typedef struct {
    u32 bits[OPERAND_COUNT ? OPERAND_COUNT : 1];
} Operands;

/* For `count` sites that follow `at` in the channels. An operand that the generator has found fit
 * for vectors of that count takes one load. */
DEVICE void load_operands(const Epilogue *e, Site at, int count, Operands *to)
{
#define LOAD_OPERAND(operand, type, vector)                                                        \
    if (count <= vector) {                                                                         \
        const Vector v =                                                                           \
            load_vector(count * SIZE_OF(type), operand_address(e, operand, type, at));             \
        UNROLL                                                                                     \
        for (int i = 0; i < count; i++)                                                            \
            to[i].bits[operand] = vector_bits(type, v, i);                                         \
    } else {                                                                                       \
        UNROLL                                                                                     \
        for (int i = 0; i < count; i++) {                                                          \
            Site next = at;                                                                        \
            next.channel += i;                                                                     \
            to[i].bits[operand] = load_bits(type, operand_address(e, operand, type, next), 0);     \
        }                                                                                          \
    }
    EACH_OPERAND(LOAD_OPERAND)
}

DEVICE float finish_float(const Epilogue *e, Channel c, float x, const Operands *operands)
{
    if ((BIAS_TYPE == UNDEF || HAS_INTEGER_BIAS) && !JOINS_ZERO_POINT)
        x *= c.scale;
    else
        x = fmaf(x, c.scale, c.bias);
    if (JOINS_ZERO_POINT)
        return STEP_COUNT ? vf_max(c.dst_zero_point, x) : x;

#define APPLY_STEP(step, operand, type, formula)                                                   \
    {                                                                                              \
        const float a = e->steps.number[step][0], b = e->steps.number[step][1];                    \
        const float y =                                                                            \
            type == UNDEF ? 0.0f : a * (bits_to_float(type, operands->bits[operand]) - b);         \
        x = formula;                                                                               \
    }
    EACH_STEP(APPLY_STEP)

    if (DST_ZERO_POINT_TYPE != UNDEF)
        return fmaf(x, c.inverse_dst_scale, c.dst_zero_point);
    return x * c.inverse_dst_scale;
}

DEVICE float finish(const Epilogue *e, Channel c, acc_t acc, const Operands *operands)
{
    if (STORES_ACCUMULATOR)
        return __uint_as_float(acc_to_bits(acc));
    return finish_float(
        e, c, HAS_INTEGER_BIAS ? (float)(int)(acc_to_bits(acc) + c.integer_bias) : (float)acc,
        operands);
}

/* For a kernel that accumulates int8, too, in a float, exactly. */
DEVICE float finish_whole(const Epilogue *e, Channel c, float acc, const Operands *operands)
{
    if (STORES_ACCUMULATOR || HAS_INTEGER_BIAS)
        return finish(e, c, (acc_t)acc, operands);
    return finish_float(e, c, acc, operands);
}

/* The whole epilogue of one element. */
DEVICE float finish_site(const Epilogue *e, acc_t acc, Site at)
{
    Operands operands;
    load_operands(e, at, 1, &operands);
    return finish(e, load_channel(e, at.channel), acc, &operands);
}
