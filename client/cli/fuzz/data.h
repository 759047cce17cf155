/* The elements of drawn tensors, and drawn numbers. */
#ifndef TD_CLI_FUZZ_DATA_H
#define TD_CLI_FUZZ_DATA_H

#include "client/cli/fuzz/random.h"
#include "kernels/ops/op.h"

/* What keeps an integer op from its fault. It binds the op's last operand. */
typedef enum { TD_ANY_VALUE, TD_NOT_ZERO, TD_NOT_NEGATIVE } td_domain;

td_domain td_domain_of(const td_op *op, td_dtype promoted);

void td_draw_elements(td_dice *dice, td_dtype dtype, td_domain domain, void *elements,
                      int64_t count);

/* An untyped number of this kind, for an op whose operands are converted to promoted. Most integers
 * fit that dtype. An integer is unsigned only if i64 cannot hold it. */
td_scalar td_draw_number(td_dice *dice, td_kind kind, td_dtype promoted, td_domain domain);

#endif
