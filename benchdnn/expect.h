/* What a correct output holds: for each element, a range of the output's type. docs/benchdnn.md
 * derives the bounds. */
#ifndef BENCHDNN_EXPECT_H
#define BENCHDNN_EXPECT_H

#include "data.h"

typedef struct {
    tensor_t low, high; /* ends as in range_t */
} expectation_t;

/* Takes over `sums`, from which it goes on through the epilogue. */
expectation_t expect_output(const case_t *c, const layer_t *layer, const data_t *data, int arg,
                            tensor_t sums);
void expectation_free(expectation_t *expectation);
/* If `got` does not meet it, adds the count and the first wrong elements to `details`. */
void expectation_check(const expectation_t *expectation, const tensor_t *got, int arg,
                       const shape_t *shape, text_t *details);

const char *arg_name(int arg);

#endif
