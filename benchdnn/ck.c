#include "ck.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { VERIFY, INIT, TIME, NDIM, GROUPS, BATCH, OC, IC, LISTS, MAX_NUMBERS = LISTS + 6 * 3 };
enum { FILTER, INPUT, STRIDE, DILATION, PAD_BEGIN, PAD_END, LIST_COUNT };

static const int64_t default_shape[MAX_NUMBERS - NDIM] = {3, 2, 16, 128, 8, 3, 3, 3, 17, 17, 17, 2,
                                                          2, 2, 1,  1,   1, 1, 1, 1, 1,  1,  1};

static bool write_problem(const int64_t *numbers, text_t *out)
{
    text_add(out, "g%" PRId64 "mb%" PRId64 "_ic%" PRId64 "oc%" PRId64, numbers[GROUPS],
             numbers[BATCH], numbers[GROUPS] * numbers[IC], numbers[GROUPS] * numbers[OC]);
    int64_t axes = numbers[NDIM];
    for (int64_t a = 0; a < axes; a++) {
        int64_t v[LIST_COUNT];
        for (int list = 0; list < LIST_COUNT; list++)
            v[list] = numbers[LISTS + list * axes + a];
        if (!v[FILTER] || !v[INPUT] || !v[STRIDE] || !v[DILATION])
            return COMPLAIN("filter and input sizes, strides and dilations must be 1 or more");
        int64_t room = v[INPUT] + v[PAD_BEGIN] + v[PAD_END] - (v[FILTER] - 1) * v[DILATION] - 1;
        if (room < 0)
            return COMPLAIN("the filter is larger than the padded input");
        int64_t sizes[] = {v[INPUT],  room / v[STRIDE] + 1, v[FILTER],
                           v[STRIDE], v[DILATION] - 1,      v[PAD_BEGIN]};
        text_add_char(out, '_');
        for (int key = 0; key < COUNT(sizes); key++)
            text_add(out, "%c%c%" PRId64, "ioksdp"[key], "dhw"[3 - axes + a], sizes[key]);
    }
    return true;
}

static bool read_numbers(int64_t *numbers, int count, char *const *words)
{
    static const int64_t highest[] = {[VERIFY] = 2, [INIT] = 2, [TIME] = 1, [NDIM] = 3};
    if (count < NDIM)
        return COMPLAIN("give VERIFY INIT TIME, then a shape or nothing");
    memcpy(numbers + NDIM, default_shape, sizeof default_shape);
    for (int i = 0; i < MIN(count, MAX_NUMBERS); i++)
        if (!parse_integer(words[i], i == NDIM, i <= NDIM ? highest[i] : INT32_MAX, &numbers[i]))
            return COMPLAIN("number %d: %s", i + 1, complaint());
    int wanted = LISTS + LIST_COUNT * (int)numbers[NDIM];
    return count == NDIM || count == wanted ||
           COMPLAIN("a %dD shape makes %d numbers in all, not %d", (int)numbers[NDIM], wanted,
                    count);
}

bool ck_translate(ck_form_t *form, int count, char *const *words)
{
    int64_t numbers[MAX_NUMBERS] = {};
    if (!read_numbers(numbers, count, words))
        return false;
    static const char *const modes[2][2] = {{"R", "P"}, {"C", "CP"}};
    static const char *const data_sets[] = {"", "integers", "decimals"};
    *form = (ck_form_t){
        .settings = {
            {"mode", modes[numbers[VERIFY] != 0][numbers[TIME]], true},
            {"verify-with", numbers[VERIFY] == 2 ? "gpu-ref" : "", true},
            {"data", data_sets[numbers[INIT]], true},
            {"dir", "FWD_D", false},
            {"stag", "gnxc", false},
            {"wtag", "gnxc", false},
            {"dtag", "gnxc", false},
            {"perf-template", "Perf: %0time% ms, %0Tflops% TFLOP/s, %0Gbw% GB/s, %impl%", false},
        }};
    text_t problem = {};
    bool valid = write_problem(numbers, &problem);
    snprintf(form->problem, sizeof form->problem, "%s", text_string(&problem));
    text_free(&problem);
    return valid;
}
