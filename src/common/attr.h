/* Checks attributes, and writes them into a request. */
#ifndef CVY_COMMON_ATTR_H
#define CVY_COMMON_ATTR_H

#include "common/pd.h"

/* Checks what needs no tensor. null becomes the defaults. */
cvy_status_t cvy_attr_check(const cvy_attr_t **attr);
/* The field for a scale's or a zero point's argument. */
const cvy_quant_t *cvy_attr_quant(const cvy_attr_t *attr, cvy_arg_t arg);
/* Puts the scales and zero points, and the options, into a signature that has its tensors. */
cvy_status_t cvy_attr_sign(cvy_signature_t *signature, const cvy_attr_t *attr);
/* Fills in the scales, zero points and post-ops of a convolution's signed request. */
cvy_status_t cvy_attr_apply(cvy_pd_t *request, const cvy_attr_t *attr);

#endif
