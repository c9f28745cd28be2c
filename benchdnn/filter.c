#include "filter.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

typedef struct {
    bool all, has_patterns, matched;
} verdict_t;

static bool holds(const char *name, const char *pattern)
{
    size_t length = strlen(pattern) - 1;
    if (pattern[length] != '$')
        return strcasestr(name, pattern);
    return length <= strlen(name) &&
           strncasecmp(name + strlen(name) - length, pattern, length) == 0;
}

static verdict_t judge(const char *list, const char *name)
{
    setting_t copy;
    snprintf(copy, sizeof copy, "%s", list);
    verdict_t verdict = {};
    for (char *rest = copy, *pattern; (pattern = strsep(&rest, ",\"'"));) {
        if (strcasecmp(pattern, "all") == 0) {
            verdict.all = true;
        } else if (*pattern) {
            verdict.has_patterns = true;
            verdict.matched |= holds(name, pattern);
        }
    }
    return verdict;
}

static const char *wanted(const case_t *c)
{
    return *c->global_impl ? c->global_impl : c->impl;
}

static const char *unwanted(const case_t *c)
{
    return *c->global_skip_impl ? c->global_skip_impl : c->skip_impl;
}

bool filter_takes_all(const char *list)
{
    return judge(list, "").all;
}

bool case_takes_all(const case_t *c)
{
    return filter_takes_all(c->impl) || filter_takes_all(c->global_impl);
}

bool case_accepts(const case_t *c, const char *name)
{
    verdict_t verdict = judge(wanted(c), name);
    return (verdict.matched || !verdict.has_patterns) && !judge(unwanted(c), name).matched;
}

static void describe_filter(const char *option, const char *list, text_t *out)
{
    if (!*list)
        return;
    text_add(out, "--%s=", option);
    text_add_quoted(out, list);
    text_add_char(out, ' ');
}

void describe_filters(const case_t *c, text_t *out)
{
    describe_filter("impl", wanted(c), out);
    describe_filter("skip-impl", unwanted(c), out);
}
