/* A problem's text, such as mb1_ic64oc64_ih56kh3ph1_n"name*3", and the sizes that it stands for. */
#ifndef BENCHDNN_SHAPE_H
#define BENCHDNN_SHAPE_H

#include "support.h"

enum { MAX_PROBLEM_CHARS = 512 };
#define MAX_EXTENT ((int64_t)1 << 40)

typedef struct {
    int64_t in, out, kernel, stride, dilation, pad_begin, pad_end;
} axis_t;

typedef struct {
    bool deconv;
    bool grouped; /* the weights have a group dimension */
    int axes;
    int64_t groups, batch, ic, oc; /* channels over all groups */
    axis_t axis[3];                /* D, H, W; missing ones lead and have size 1 */
    int64_t count;                 /* how often the network runs it */
    char name[MAX_PROBLEM_CHARS];  /* a longer one is cut short */
    /* The problem again, safe to paste into a shell or a batch file. */
    char text[2 * MAX_PROBLEM_CHARS + 8];
} shape_t;

bool shape_parse(shape_t *shape, const char *word, bool deconv);
/* Multiplications plus additions, counting those with padding. */
double shape_operations(const shape_t *shape);

#endif
