/* Turns the sums of a product into its results. Private to kernels/cpu. */
#ifndef TD_CPU_ROUTINES_PRODUCT_FINISH_H
#define TD_CPU_ROUTINES_PRODUCT_FINISH_H

#include "kernels/cpu/routines.h"

enum { TD_PIECE_BYTES = 4096 }; /* Of sums that are finished together. */

/* Whether the loops alone can finish the sums, with no cast and no activation but relu. */
static inline bool td_finishes_plainly(const td_routine *routine, td_dtype working) {
  return td_dtype_size(working) == td_dtype_size(routine->result.type.dtype) &&
         routine->product.activation <= TD_ACTIVATION_RELU;
}

/* Adds the bias and the residual, activates and stores. The sums are in the working dtype, may be
 * overwritten, and have a pitch of at most TD_PIECE_BYTES. The rest is in the result's dtype. */
void td_finish_sums(const td_chunk *chunk, td_dtype working, const td_finish *finish);

/* Applies an activation other than relu in place, to at most TD_PIECE_BYTES of f32 or f64. */
void td_activate_piece(const td_loops *loops, td_activation activation, td_dtype dtype, void *x,
                       int64_t count);

#endif
