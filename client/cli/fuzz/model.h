/* A second opinion, written from docs/semantics.md. ref shares the registry's rules and rows with
 * the daemon, so a fault in those shows in both. This shares only the reading of elements. It
 * passes an op or a type rule that it does not know, and the values of complex numbers. Any thread
 * may call. */
#ifndef TD_CLI_FUZZ_MODEL_H
#define TD_CLI_FUZZ_MODEL_H

#include "kernels/ref/expect.h"

/* Both fail with TD_INTERNAL, and say what differs. The call must be valid. */

TD_MUST_USE td_status td_model_check_dtype(const td_op *op, const td_ref_call *call, td_dtype got,
                                           td_error *err);

/* got must have the expected type. */
TD_MUST_USE td_status td_model_check_values(const td_expectation *expected, const td_ref_call *call,
                                            const td_operand *got, td_error *err);

/* The rest is for the model's own files. */

TD_MUST_USE td_status td_model_check_view(const td_op *op, const td_ref_call *call,
                                          const td_operand *got, td_error *err);

/* How far apart the checked elements of a result are. ref has checked them all. */
static inline int64_t td_model_stride(int64_t count) { return count / 256 | 1; }

/* NULL if it was not given. */
const td_attr *td_model_attr(const td_ref_call *call, const char *name);

/* The dtype that the call's operands are converted to, or TD_DTYPE_COUNT if that is not known. */
td_dtype td_model_operand_dtype(const td_op *op, const td_ref_call *call);

#endif
