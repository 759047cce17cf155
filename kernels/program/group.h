/* Builds one group, an instruction at a time. Private to kernels/program. */
#ifndef TD_PROGRAM_GROUP_H
#define TD_PROGRAM_GROUP_H

#include "kernels/program/plan.h"

/* Where a tensor's elements are. */
typedef struct {
  uint32_t slot;
  const td_type *type;
  const int64_t *strides; /* NULL for row-major. */
  int64_t offset;
  bool from_window;   /* It comes from a convolution or a pool. */
  bool channels_last; /* So it is computed with its axis 1 last, as the next of those reads it. */
  bool suits_planes;  /* It comes from a convolution that a plan's in_planes would not transpose. */
} td_place;

typedef struct {
  td_group group;
  td_instr instrs[TD_GROUP_MAX_INSTRS];
  td_view loads[TD_GROUP_MAX_LOADS];
  uint32_t node;             /* Marks the instructions that are added. */
  td_scalar_source *scalars; /* The whole plan's, with room for those that are added. */
  size_t scalar_count;
} td_group_builder;

/* Starts a new group. The scalars carry on. */
void td_group_begin(td_group_builder *builder, const td_shape *shape, uint32_t reduced_axes);

/* Each adds an instruction, and returns its value. The caller keeps to the group's limits. */
uint8_t td_group_load(td_group_builder *builder, const td_place *place); /* Broadcast to fit. */
uint8_t td_group_position(
    td_group_builder *builder); /* Row-major. A group needs one load at most. */
uint8_t td_group_constant(td_group_builder *builder, td_dtype dtype, td_scalar value);
uint8_t td_group_scalar(td_group_builder *builder, td_dtype dtype, td_scalar_source source);
uint8_t td_group_cast(td_group_builder *builder, uint8_t value, td_dtype dtype); /* If needed. */
uint8_t td_group_apply(td_group_builder *builder, const td_op *op, const uint8_t *args);
uint8_t td_group_reduce(td_group_builder *builder, const td_op *op, uint8_t value);

/* C leaves open the order of the arguments, so only one of them may add instructions. */
#define TD_GROUP_APPLY(builder, op, ...) \
  td_group_apply(builder, &td_ops[TD_OP_##op], (const uint8_t[TD_MAX_ARITY]){__VA_ARGS__})

void td_group_store(td_group_builder *builder, uint8_t value, uint32_t slot);

/* Makes a group without a reduction run, and so store, with its axis 1 last. */
void td_group_put_channels_last(td_group_builder *builder);

/* Merges axes, and copies the group into arena. */
TD_MUST_USE td_status td_group_finish(td_group_builder *builder, td_arena *arena,
                                      td_group *out_group, td_error *err);

#endif
