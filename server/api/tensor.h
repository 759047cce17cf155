/* Translates Tensor messages, in and out. */
#ifndef TD_API_TENSOR_H
#define TD_API_TENSOR_H

#include "kernels/base/arena.h"
#include "kernels/ops/resolve.h"
#include "tensord/v1/compute.pb-c.h"

/* The most elements that travel as numbers, either way. */
enum { TD_MAX_VALUES = 65536 };

/* Checks a tensor from td_wire_decode(). Few elements, and all that came as numbers, go to the
 * arena as the operand's constant. With may_be_bare the tensor may leave out its elements. Shared
 * memory is left for the caller to find. */
TD_MUST_USE td_status td_tensor_read(const Tensord__V1__Tensor *tensor, bool may_be_bare,
                                     td_arena *arena, td_operand *out_operand, td_error *err);

/* Copies bytes, from offset on, of a tensor that was read as operand and is not bare. */
void td_tensor_copy(const Tensord__V1__Tensor *tensor, const td_operand *operand, size_t offset,
                    size_t bytes, void *out);

/* A tensor with no elements. It points into type. */
void td_tensor_describe(const td_type *type, Tensord__V1__Tensor *out_tensor);

/* Gives a described tensor a list of numbers, all 0, and the largest that each can be on the wire
 * is added to *reply_bytes. */
TD_MUST_USE td_status td_tensor_add_values(Tensord__V1__Tensor *tensor, const td_type *type,
                                           td_arena *arena, size_t *reply_bytes, td_error *err);

/* Fills that list. */
void td_tensor_set_values(Tensord__V1__Tensor *tensor, const td_type *type, const void *elements);

#endif
