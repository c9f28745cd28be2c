#include "template.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* [-0+][KMGT]NAME: the sign picks the time, and the letter is a unit. */
static bool expand_figure(const char *token, const result_t *r, text_t *out)
{
    static const char units[] = "KMGT";
    double ms = *token == '0' ? r->time.mean : *token == '+' ? r->time.max : r->time.min;
    token += *token && strchr("-0+", *token);
    const char *unit = *token && name_index("time", token) < 0 ? strchr(units, *token) : nullptr;
    const double figures[] = {
        ms,
        r->create_ms,
        r->operations,
        r->bytes,
        giga_per_second(r->operations, ms) * 1e9,
        giga_per_second(r->bytes, ms) * 1e9,
        roofline_share(r),
    };
    int index = name_index("time|ctime|ops|iobytes|flops|bw|roofline", token + (unit != nullptr));
    if (index >= 0)
        text_add(out, "%g", figures[index] / (unit ? pow(1e3, (double)(unit - units + 1)) : 1));
    return index >= 0;
}

static bool expand_token(const char *token, const result_t *r, text_t *out)
{
    const char *strings[] = {"%", r->c->shape.name, r->impl, r->repro, r->c->shape.text, r->engine};
    int index = name_index("|name|impl|prb|desc|engine", token);
    if (index >= 0)
        text_add(out, "%s", strings[index]);
    else if (name_index("idx", token) == 0)
        text_add(out, "%" PRId64, r->c->index);
    else
        return expand_figure(token, r, out);
    return true;
}

bool template_expand(const char *template, const result_t *result, text_t *out)
{
    for (const char *c = template; *c; c++) {
        const char *end = *c == '%' ? strchr(c + 1, '%') : nullptr;
        if (!end) {
            text_add_char(out, *c);
            continue;
        }
        char token[32] = "";
        strncat(token, c + 1, MIN((size_t)(end - c - 1), sizeof token - 1));
        if (!expand_token(token, result, out))
            return COMPLAIN("unknown field %%%s%%; %%%% is a percent sign", token);
        c = end;
    }
    return true;
}

bool template_check(const char *template)
{
    static const case_t no_case;
    text_t out = {};
    result_t result = {.c = &no_case, .engine = "", .impl = "", .repro = ""};
    bool valid = template_expand(template, &result, &out);
    text_free(&out);
    return valid;
}
