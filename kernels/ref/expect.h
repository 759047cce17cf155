/* What a device may answer for one use of an op: ref's result, and as much room around it as the
 * op's contract gives. Any thread may call, and many may read one expectation. */
#ifndef TD_REF_EXPECT_H
#define TD_REF_EXPECT_H

#include "kernels/ops/resolve.h"

/* An op with its inputs at hand. A tensor's row-major elements are at its operand's constant,
 * whatever their number, and are aligned to their dtype. */
typedef struct {
  const char *op;
  const td_operand *inputs;
  size_t input_count;
  const td_attr *attrs;
  size_t attr_count;
  unsigned absent; /* Bit i is an optional input that is left out. */
} td_ref_call;

/* The values that one element of a float sum, product or routine may have, in any order of working.
 */
typedef struct {
  double low, high; /* low is above high if no number will do. */
  bool may_be_nan;
} td_range;

typedef struct {
  const td_op *op;
  td_signature signature; /* With the true extent, in place of a bound. */
  void *values;           /* ref's result, which is always right. */
  double ulps;            /* How far a float may be from it, or a part in ULP of the modulus. */
  td_range *ranges;       /* Or NULL. By element, in place of ulps. */
  double *slack;          /* Or NULL. The same for complex numbers: how far each part may be. */
  td_operand input;       /* The first. Its elements must last as long as the expectation. */
} td_expectation;

/* Fails as the daemon would, with reason ARITHMETIC for an integer division by zero. Free the
 * expectation whether or not this succeeds. */
TD_MUST_USE td_status td_expect(const td_ref_call *call, td_expectation *out_expected,
                                td_error *err);
void td_expectation_free(td_expectation *expected);

/* Fails with TD_INTERNAL and the first difference: "element 3 is 1, and the reference gives 2". */
TD_MUST_USE td_status td_expectation_check(const td_expectation *expected, const td_type *type,
                                           const void *elements, td_error *err);

/* Whether op's result depends on the sign of a NaN in its last input, whose elements are at hand.
 * If an op computed that NaN, its sign may change with fusion. */
bool td_shows_sign_of_nan(const td_op *op, const td_operand *last);

/* The absolute error that op may have where its input is x and its true result y, for ops whose
 * bound in ULP does not hold everywhere. Elsewhere 0. */
double td_tail_allowance(const td_op *op, td_dtype dtype, double x, double y);

/* The spacing of a float dtype's values at a finite number. */
double td_ulp(td_dtype dtype, double value);

/* Bit for bit, except that any NaN equals any other, in either part. */
bool td_same_element(td_dtype dtype, const void *a, const void *b);

/* The index of the first elements that are not the same, or -1. */
int64_t td_first_difference(const td_type *type, const void *a, const void *b);

#endif
