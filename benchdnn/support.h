/* What every part of the driver needs: messages, text, memory, a clock and random bits. */
#ifndef BENCHDNN_SUPPORT_H
#define BENCHDNN_SUPPORT_H

#include <stddef.h>
#include <stdint.h>

#include "convoy.h"

#define PRINTF(index) __attribute__((format(printf, index, (index) + 1)))
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(x, low, high) MIN(MAX(x, low), high)

/* For the loops that verifying spends its time in. What they call must be INLINE to be vectorised
 * with them. */
#ifdef __x86_64__
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORISED
#endif
#define INLINE static inline __attribute__((always_inline))

#define TRY(call)                                                                                  \
    do {                                                                                           \
        cvy_status_t try_status = (call);                                                          \
        if (try_status != CVY_SUCCESS)                                                             \
            return try_status;                                                                     \
    } while (0)

enum { EXIT_FAILED = 1, EXIT_WRONG_CALL = 2 };

/* Loops over fewer elements than this stay on one thread. */
enum { PARALLEL_ELEMENTS = 1 << 15 };

/* Records why a word or a case is refused. The arguments may include the latest complaint. */
void record_complaint(const char *format, ...) PRINTF(1);
const char *complaint(void);
#define COMPLAIN(...) (record_complaint(__VA_ARGS__), false)

/* These end the program when memory runs out. */
void *allocate(size_t bytes);
void *reallocate(void *memory, size_t bytes);
char *duplicate(const char *string);

/* A growing string; all zero is the empty one. */
typedef struct {
    char *chars;
    size_t length, capacity;
} text_t;

void text_add(text_t *text, const char *format, ...) PRINTF(2);
void text_add_char(text_t *text, char c);
/* Adds `word` so that a shell reads it back as one word. */
void text_add_quoted(text_t *text, const char *word);
void text_clear(text_t *text);
void text_free(text_t *text);

static inline const char *text_string(const text_t *text)
{
    return text->length ? text->chars : "";
}

/* The position of `word` among the `|`-separated `names`, in either case; or -1. */
int name_index(const char *names, const char *word);
bool parse_choice(const char *word, const char *names, int *index);
bool parse_integer(const char *word, int64_t low, int64_t high, int64_t *value);
bool parse_real(const char *word, double *value);

double now_ms(void);

/* SplitMix64's finaliser: element `index` of the sequence `seed`, so any thread can make any. */
INLINE uint64_t random_bits(uint64_t seed, uint64_t index)
{
    uint64_t z = (seed << 40) + (index + 1) * 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

static inline int64_t ceil_div(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

#endif
