/* Applies an expression or a math row to one element. Private to kernels/ref. */
#ifndef TD_REF_ELEMENT_H
#define TD_REF_ELEMENT_H

#include "kernels/ops/op.h"

/* args has three elements, of which op->arity count. Returns whether the row raised its fault. */
bool td_ref_apply(const td_op *op, td_dtype dtype, const td_element *args, td_element *out_result);

/* The value of an f32 or f64 element, and the nearest such element. */
long double td_ref_read(td_dtype dtype, td_element element);
td_element td_ref_round(td_dtype dtype, long double value);

#endif
