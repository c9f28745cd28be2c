#include "shape.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MISSING INT64_MIN

static const char axis_letters[] = "dhw";

/* The field that the key at `*cursor` names, moving past the key; or null. */
static int64_t *take_key(shape_t *shape, const char **cursor)
{
    const char *key = *cursor;
    int first = tolower((unsigned char)key[0]), second = tolower((unsigned char)key[1]);
    *cursor += first == 'g' || !second ? 1 : 2;
    if (first == 'g')
        return &shape->groups;
    if (first == 'm' && second == 'b')
        return &shape->batch;
    if (second == 'c')
        return first == 'i' ? &shape->ic : first == 'o' ? &shape->oc : nullptr;
    const char *letter = second ? strchr(axis_letters, second) : nullptr;
    if (!letter)
        return nullptr;
    axis_t *axis = &shape->axis[letter - axis_letters];
    switch (first) {
    case 'i': return &axis->in;
    case 'o': return &axis->out;
    case 'k': return &axis->kernel;
    case 's': return &axis->stride;
    case 'd': return &axis->dilation;
    case 'p': return &axis->pad_begin;
    default: return nullptr;
    }
}

/* Reads keys and numbers up to the name or the end, and leaves `*cursor` there. */
static bool take_sizes(shape_t *shape, const char **cursor)
{
    while (**cursor && tolower((unsigned char)**cursor) != 'n') {
        const char *key = *cursor;
        if (*key == '_') {
            ++*cursor;
            continue;
        }
        int64_t *field = take_key(shape, cursor);
        if (!field)
            return COMPLAIN("unknown key at '%s'", key);
        int length = (int)(*cursor - key);
        if (!isdigit((unsigned char)(*cursor)[**cursor == '-']))
            return COMPLAIN("no number after '%.*s'", length, key);
        char *end;
        int64_t value = strtoll(*cursor, &end, 10);
        int64_t lowest = tolower((unsigned char)*key) == 'p' ? -MAX_EXTENT : 0;
        if (value < lowest || value > MAX_EXTENT)
            return COMPLAIN("'%.*s' is out of range", (int)(end - key), key);
        *field = value;
        *cursor = end;
    }
    return true;
}

/* The * of a trailing *N; or null. */
static const char *find_count(const char *name, size_t length)
{
    size_t digits = length;
    while (digits && isdigit((unsigned char)name[digits - 1]))
        digits--;
    return digits && digits < length && name[digits - 1] == '*' ? name + digits - 1 : nullptr;
}

/* `rest` follows the n: NAME, "NAME" or "NAME"*N. */
static bool take_name(shape_t *shape, const char *rest)
{
    size_t length = strlen(rest);
    const char *after = "";
    if (*rest == '"') {
        after = find_count(rest, length) ? find_count(rest, length) : rest + length;
        if (after - rest < 2 || after[-1] != '"')
            return COMPLAIN("the name does not end with its closing quote");
        length = (size_t)(after - ++rest - 1);
    }
    snprintf(shape->name, sizeof shape->name, "%.*s%s", (int)length, rest, after);
    const char *count = *after ? after : find_count(rest, length);
    shape->count = count ? strtoll(count + 1, nullptr, 10) : 1;
    return shape->count <= INT32_MAX || COMPLAIN("the count is above %d", INT32_MAX);
}

static bool take_text(shape_t *shape, const char *word, const char *rest)
{
    if (rest - word >= MAX_PROBLEM_CHARS)
        return COMPLAIN("the sizes must have fewer than %d characters", MAX_PROBLEM_CHARS);
    int used = snprintf(shape->text, sizeof shape->text, "%.*s", (int)(rest - word), word);
    if (!*rest)
        return true;
    if (!take_name(shape, rest + 1))
        return false;
    snprintf(shape->text + used, sizeof shape->text - (size_t)used, "n\"%s\"", shape->name);
    for (char *c = shape->text + used + 2; c[1]; c++)
        if (strchr("\"$`\\!", *c) || iscntrl((unsigned char)*c))
            *c = '_';
    return true;
}

static int64_t or_default(int64_t value, int64_t fallback)
{
    return value == MISSING ? fallback : value;
}

static bool is_given(const axis_t *axis)
{
    return or_default(axis->in, 0) || or_default(axis->out, 0) || or_default(axis->kernel, 0) ||
           or_default(axis->stride, 1) != 1 || or_default(axis->dilation, 0) ||
           or_default(axis->pad_begin, 0);
}

static bool complete_axis(axis_t *axis, char letter, bool deconv)
{
    axis->stride = or_default(axis->stride, 1);
    axis->dilation = or_default(axis->dilation, 0);
    if (axis->in < 1 || axis->kernel < 1 || axis->stride < 1)
        return COMPLAIN("i%c, k%c and s%c must be 1 or more", letter, letter, letter);
    if ((double)axis->kernel * (double)(axis->dilation + 1) > 0x1p60 ||
        (double)(deconv ? axis->in : axis->out) * (double)axis->stride > 0x1p60)
        return COMPLAIN("the sizes along %c overflow", letter);

    int64_t extent = (axis->kernel - 1) * (axis->dilation + 1) + 1;
    if (!or_default(axis->out, 0)) {
        axis->pad_begin = or_default(axis->pad_begin, 0);
        int64_t padding = 2 * axis->pad_begin;
        axis->out = deconv ? (axis->in - 1) * axis->stride + extent - padding
                           : (axis->in - extent + padding) / axis->stride + 1;
    }
    if (axis->out < 1)
        return COMPLAIN("o%c is %" PRId64 ", and must be 1 or more", letter, axis->out);
    if (axis->out > MAX_EXTENT)
        return COMPLAIN("the sizes along %c overflow", letter);
    int64_t small = deconv ? axis->in : axis->out, large = deconv ? axis->out : axis->in;
    int64_t padding = (small - 1) * axis->stride + extent - large;
    axis->pad_begin = or_default(axis->pad_begin, padding / 2);
    axis->pad_end = padding - axis->pad_begin;
    return true;
}

static bool complete_axes(shape_t *shape)
{
    axis_t *axis = shape->axis;
    bool depth = is_given(&axis[0]), height = is_given(&axis[1]), width = is_given(&axis[2]);
    if (!depth && !height && !width)
        return COMPLAIN("no spatial sizes, such as ih56kh3");
    if (depth && height != width)
        return COMPLAIN("with d keys, give both h and w keys or neither");
    shape->axes = depth ? 3 : height ? 2 : 1;
    for (int a = 0; a < 3; a++) {
        if (a < 3 - shape->axes)
            axis[a] = (axis_t){.in = 1, .out = 1, .kernel = 1, .stride = 1};
        else if (a > 0 && !is_given(&axis[a]))
            axis[a] = axis[a - 1];
        else if (!complete_axis(&axis[a], axis_letters[a], shape->deconv))
            return false;
    }
    return true;
}

bool shape_parse(shape_t *shape, const char *word, bool deconv)
{
    *shape = (shape_t){.deconv = deconv, .count = 1};
    shape->groups = shape->batch = shape->ic = shape->oc = MISSING;
    for (int a = 0; a < 3; a++)
        shape->axis[a] = (axis_t){MISSING, MISSING, MISSING, MISSING, MISSING, MISSING, MISSING};

    const char *rest = word;
    if (!take_sizes(shape, &rest) || !take_text(shape, word, rest))
        return false;
    shape->grouped = shape->groups != MISSING;
    shape->groups = or_default(shape->groups, 1);
    shape->batch = or_default(shape->batch, 2);
    if (shape->groups < 1 || shape->ic < 1 || shape->oc < 1)
        return COMPLAIN("g, ic and oc must be 1 or more");
    if (shape->ic % shape->groups || shape->oc % shape->groups)
        return COMPLAIN("ic and oc must be multiples of g");
    return complete_axes(shape);
}

double shape_operations(const shape_t *shape)
{
    double count = 2 * (double)shape->batch * (double)shape->oc * (double)shape->ic;
    for (const axis_t *axis = shape->axis; axis < shape->axis + 3; axis++)
        count *= (double)axis->kernel * (double)(shape->deconv ? axis->in : axis->out);
    return count / (double)shape->groups;
}
