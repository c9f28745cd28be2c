#include "script.h"

#include <errno.h>
#include <inttypes.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ck.h"
#include "filter.h"
#include "options.h"
#include "words.h"

enum { MAX_NESTING = 64 };

/* A batch file that is being read. */
typedef struct {
    char *path;
    struct stat identity;
    word_reader_t reader;
} source_t;

typedef struct {
    char *values[MAX_OPTIONS]; /* null: the default */
    int64_t value_counts[MAX_OPTIONS];
    bool deconv, has_match, stopped;
    regex_t match;
    source_t sources[MAX_NESTING];
    int depth;
    int64_t index, taken;

    const plan_t *plan; /* null while planning */
    bool (*take)(void *context, const case_t *c);
    void *context;
} script_t;

static size_t value_length(int option, const char *value)
{
    return options[option].flags & OPTION_LIST ? strcspn(value, ",") : strlen(value);
}

static void clear_value(script_t *script, int option)
{
    free(script->values[option]);
    script->values[option] = nullptr;
}

static bool set_value(script_t *script, int option, const char *values)
{
    clear_value(script, option);
    script->values[option] = duplicate(values);
    script->value_counts[option] = 0;
    for (const char *value = values;; value++) {
        case_t scratch;
        case_set_defaults(&scratch);
        size_t length = value_length(option, value);
        if (!option_apply(option, &scratch, value, length))
            return false;
        script->value_counts[option]++;
        value += length;
        if (!*value)
            return true;
    }
}

static bool set_match(script_t *script, const char *pattern)
{
    if (script->has_match)
        regfree(&script->match);
    int error = *pattern ? regcomp(&script->match, pattern, REG_EXTENDED | REG_NOSUB) : 0;
    script->has_match = *pattern && !error;
    if (!error)
        return true;
    char message[128];
    regerror(error, &script->match, message, sizeof message);
    return COMPLAIN("%s", message);
}

static void reset(script_t *script)
{
    set_match(script, "");
    for (int i = 0; i < option_count; i++) {
        bool takes_all = script->values[i] && strcmp(options[i].name, "impl") == 0 &&
                         filter_takes_all(script->values[i]);
        if (!(options[i].flags & OPTION_KEPT) && !takes_all)
            clear_value(script, i);
    }
}

/* Makes the combination with this number; the last option varies fastest. */
static void make_case(const script_t *script, int64_t combinations, int64_t number, case_t *c,
                      text_t *repro)
{
    case_set_defaults(c);
    text_add(repro, script->deconv ? "--deconv " : "--conv ");
    for (int i = 0; i < option_count; i++) {
        const char *value = script->values[i];
        if (!value)
            continue;
        combinations = MAX(1, combinations / script->value_counts[i]);
        for (int64_t n = number / combinations % script->value_counts[i]; n > 0; n--)
            value += value_length(i, value) + 1;
        size_t length = value_length(i, value);
        option_apply(i, c, value, length);
        if (length && options[i].flags & OPTION_REPRO) {
            text_t word = {};
            text_add(&word, "--%s=%.*s", options[i].name, (int)length, value);
            text_add_quoted(repro, word.chars);
            text_add_char(repro, ' ');
            text_free(&word);
        }
    }
}

/* Selection sampling: each case is taken with probability (still wanted) / (still to come). */
static bool is_chosen(const script_t *script)
{
    const plan_t *plan = script->plan;
    int64_t left = plan->cases - script->index;
    if (script->index < plan->last.start || left <= 0)
        return false;
    uint64_t draw = random_bits((uint64_t)plan->last.seed, (uint64_t)script->index);
    return (int64_t)(draw % (uint64_t)left) < plan->chosen - script->taken;
}

static bool read_problem(script_t *script, const char *word)
{
    shape_t shape;
    if (!shape_parse(&shape, word, script->deconv))
        return false;
    if (script->has_match && regexec(&script->match, word, 0, nullptr, 0) != 0)
        return true;
    int64_t combinations = 1;
    for (int i = 0; i < option_count; i++) {
        combinations *= script->values[i] ? script->value_counts[i] : 1;
        if (script->index + combinations > MAX_EXTENT)
            return COMPLAIN("more than %" PRId64 " cases", MAX_EXTENT);
    }
    if (!script->plan) {
        script->index += combinations;
        return true;
    }
    for (int64_t number = 0; number < combinations && !script->stopped; number++, script->index++) {
        if (!is_chosen(script))
            continue;
        case_t c;
        text_t repro = {};
        make_case(script, combinations, number, &c, &repro);
        c.shape = shape;
        c.shape.batch = c.batch ? c.batch : shape.batch;
        c.index = script->index;
        c.options = repro.chars;
        c.file = script->depth ? script->sources[script->depth - 1].path : "";
        script->taken++;
        script->stopped = !script->take(script->context, &c);
        text_free(&repro);
    }
    return true;
}

static char *locate(const script_t *script, const char *name)
{
    const char *parent = script->depth ? script->sources[script->depth - 1].path : "";
    const char *slash = strrchr(parent, '/');
    if (slash && *name != '/') {
        text_t beside = {};
        text_add(&beside, "%.*s/%s", (int)(slash - parent), parent, name);
        if (access(beside.chars, F_OK) == 0)
            return beside.chars;
        text_free(&beside);
    }
    return duplicate(name);
}

static bool open_source(const script_t *script, source_t *source)
{
    if (stat(source->path, &source->identity) != 0)
        return COMPLAIN("%s", strerror(errno));
    if (!S_ISREG(source->identity.st_mode))
        return COMPLAIN("not a regular file; a batch is read twice, first to check it");
    for (const source_t *open = script->sources; open < script->sources + script->depth; open++)
        if (open->identity.st_dev == source->identity.st_dev &&
            open->identity.st_ino == source->identity.st_ino)
            return COMPLAIN("the file includes itself");
    FILE *file = fopen(source->path, "r");
    if (!file)
        return COMPLAIN("%s", strerror(errno));
    source->reader = word_reader(file);
    return true;
}

static bool push_source(script_t *script, const char *name)
{
    if (script->depth == MAX_NESTING)
        return COMPLAIN("batch files nest at most %d deep", MAX_NESTING);
    source_t source = {.path = locate(script, name)};
    if (!open_source(script, &source)) {
        free(source.path);
        return false;
    }
    script->sources[script->depth++] = source;
    return true;
}

static void pop_source(script_t *script)
{
    source_t *source = &script->sources[--script->depth];
    fclose(source->reader.file);
    text_free(&source->reader.word);
    free(source->path);
}

static bool steer(script_t *script, int option, const char *value)
{
    const char *name = options[option].name;
    if (strcmp(name, "batch") == 0)
        return push_source(script, value);
    if (strcmp(name, "match") == 0)
        return set_match(script, value);
    if (!(options[option].flags & OPTION_SWITCH))
        return true;
    if (strcmp(value, "true") != 0)
        return COMPLAIN("this option takes no value");
    if (strcmp(name, "reset") == 0)
        reset(script);
    else
        script->deconv = strcmp(name, "deconv") == 0;
    return true;
}

static bool read_option(script_t *script, const char *word)
{
    if (word[1] == 'v')
        return set_value(script, option_find("verbose", strlen("verbose")), word + 2);
    size_t length = strcspn(word, "=");
    int option = word[1] == '-' ? option_find(word + 2, length - 2) : -1;
    if (option < 0)
        return COMPLAIN("unknown option; --help lists them");
    if (!word[length] && !(options[option].flags & OPTION_SWITCH))
        return COMPLAIN("give a value, as in --%s=%s", options[option].name, options[option].form);

    /* In a batch file, no shell has taken the quotes off. */
    const char *given = word[length] ? word + length + 1 : "true";
    size_t end = strlen(given);
    bool quoted = end >= 2 && strchr("\"'", *given) && given[end - 1] == *given;
    char *value = duplicate(given + quoted);
    value[quoted ? end - 2 : end] = '\0';
    bool parsed = options[option].parse || options[option].parse_field
                      ? set_value(script, option, value)
                      : steer(script, option, value);
    free(value);
    return parsed;
}

static bool read_one_word(script_t *script, const char *word)
{
    return (*word == '-' ? read_option(script, word) : read_problem(script, word)) ||
           COMPLAIN("%.200s: %s", word, complaint());
}

/* Reads a word of the command line, and every batch file that it opens. */
static bool read_argument(script_t *script, const char *word)
{
    if (!read_one_word(script, word))
        return false;
    while (script->depth && !script->stopped) {
        source_t *source = &script->sources[script->depth - 1];
        word_status_t status = read_word(&source->reader);
        if (status == WORD_END)
            pop_source(script);
        else if (status == WORD_ERROR || !read_one_word(script, source->reader.word.chars))
            return COMPLAIN("%s:%" PRId64 ": %s", source->path, source->reader.word_line,
                            complaint());
    }
    return true;
}

static bool read_ck_form(script_t *script, int count, char *const *numbers)
{
    ck_form_t form;
    if (!ck_translate(&form, count, numbers))
        return COMPLAIN("--ck: %s", complaint());
    for (const ck_setting_t *setting = form.settings; setting->name; setting++) {
        int option = option_find(setting->name, strlen(setting->name));
        if (setting->overrides || !script->values[option])
            set_value(script, option, setting->value);
    }
    return !script->deconv ? read_one_word(script, form.problem)
                           : COMPLAIN("--ck: this form describes a convolution, not --deconv");
}

static bool read_arguments(script_t *script, int count, char *const *words)
{
    for (int i = 0; i < count && !script->stopped; i++) {
        if (strcmp(words[i], "--ck") == 0)
            return read_ck_form(script, count - i - 1, words + i + 1);
        if (!read_argument(script, words[i]))
            return false;
    }
    return true;
}

static void script_free(script_t *script)
{
    while (script->depth)
        pop_source(script);
    set_match(script, "");
    for (int i = 0; i < option_count; i++)
        clear_value(script, i);
}

bool script_plan(plan_t *plan, int count, char *const *words)
{
    script_t script = {};
    bool valid = read_arguments(&script, count, words);
    if (valid) {
        text_t repro = {};
        make_case(&script, 1, 0, &plan->last, &repro);
        text_free(&repro);
        plan->cases = script.index;
        plan->chosen = MAX(0, plan->cases - plan->last.start);
        if (plan->last.sample)
            plan->chosen = MIN(plan->chosen, plan->last.sample);
    }
    script_free(&script);
    return valid;
}

bool script_run(const plan_t *plan, int count, char *const *words,
                bool (*take)(void *context, const case_t *c), void *context)
{
    script_t script = {.plan = plan, .take = take, .context = context};
    bool valid = read_arguments(&script, count, words);
    script_free(&script);
    return valid;
}
