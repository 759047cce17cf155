/* A plan is what a backend runs: steps in order, over numbered buffers (slots).
 *
 * A plan holds no data. Buffers and the values of scalars are bound when it is launched, so one
 * plan can serve many requests. It is constant once built, and any thread may read it. */
#ifndef TD_PROGRAM_PLAN_H
#define TD_PROGRAM_PLAN_H

#include "kernels/base/text.h"
#include "kernels/program/routine.h"
#include "kernels/program/validate.h"

/* Hard limits of one group, so that backends can use fixed arrays. */
enum {
  TD_GROUP_MAX_INSTRS = 64, /* A scalar of two words counts twice. */
  TD_GROUP_MAX_LOADS = 8,
  TD_GROUP_MAX_STORES = 4,
  TD_MAX_ARITY = 3,
};

typedef enum {
  TD_INSTR_LOAD,   /* The element of loads[index], as stored. */
  TD_INSTR_SCALAR, /* The launch's scalars[index]. */
  TD_INSTR_CAST,   /* args[0] as dtype; see numeric.h. From bool to bool it gives 0 or 1. */
  TD_INSTR_APPLY,  /* op, an expression or a math row, on op->arity args of one working dtype. */
  TD_INSTR_REDUCE, /* op, a reduction row, on args[0], in that one's dtype; see td_group. */
} td_instr_code;

/* Instruction i makes value i from earlier values. */
typedef struct {
  td_instr_code code;
  td_dtype dtype; /* Of the result. */
  uint8_t args[TD_MAX_ARITY];
  uint32_t index;
  const td_op *op;
  uint32_t node; /* The node that it came from, which a fault is reported against. */
} td_instr;

/* In place of a view's slot. It lies nowhere, and its element i is i, as a u64. */
#define TD_POSITIONS (UINT32_MAX - 1)

/* Element (i, j, ...) of the group's shape is at offset + i * strides[0] + j * strides[1] + ...,
 * counted in elements. A stride is 0 along a broadcast axis, and may be negative. */
typedef struct {
  uint32_t slot;
  td_dtype dtype;
  int64_t offset;
  int64_t strides[TD_MAX_RANK];
} td_view;

/* Writes a value to the whole of a slot, row-major. No load of the group reads that slot. */
typedef struct {
  uint32_t slot;
  uint8_t value;
} td_store;

/* Instructions that run once for each element of shape, crossing memory once.
 *
 * With reduced_axes, exactly one instruction is a TD_INSTR_REDUCE. Those after it run once for
 * each element of the result, and use only values from the reduction on. The one store takes the
 * last value, in the row-major order of the axes that are kept. Sums and products come in i64, u64,
 * f32, f64, c64 or c128, and the others in any working dtype. An index is an i64 that counts
 * row-major over the reduced axes.
 *
 * Every extent is at least 2, so a single element has rank 0, and there are no empty groups.
 * Neighbouring axes are already merged wherever the strides allow. So rank depends on the layout,
 * while the order of a float reduction must not: take that from td_group_split() alone. */
typedef struct {
  td_shape shape;
  uint32_t reduced_axes; /* Bit i is axis i. */
  const td_instr *instrs;
  const td_view *loads;
  td_store stores[TD_GROUP_MAX_STORES];
  int instr_count, load_count, store_count;
  int reduce_at; /* The TD_INSTR_REDUCE, or -1. */
} td_group;

/* A group seen as [outer, reduced, inner]: inner counts the kept elements after the last reduced
 * axis, and outer the other kept ones. These do not depend on strides or on what was fused. */
typedef struct {
  int64_t outer, reduced, inner;
} td_split;

td_split td_group_split(const td_group *group);

typedef struct {
  enum { TD_STEP_GROUP, TD_STEP_ROUTINE } kind;
  union {
    td_group group;
    const td_routine *routine;
  };
} td_step;

/* Where one of a launch's scalars comes from. */
typedef struct {
  enum { TD_SCALAR_CONSTANT, TD_SCALAR_INPUT, TD_SCALAR_ATTR } from;
  uint32_t node, index; /* Of a weak input or a number attribute. */
  td_element constant;  /* What the shapes alone decide, such as the count in a mean. */
} td_scalar_source;

typedef struct td_plan {
  const td_step *steps;
  size_t step_count;
  /* Slots come in this order: the program's inputs, its outputs, then temporaries, which the
   * backend allocates and several values may use in turn. An input that no step reads, such as a
   * weak scalar, has 0 bytes. */
  size_t input_count, output_count, slot_count;
  const size_t *slot_bytes;
  const td_type *output_types;
  /* By output: the axis whose extent the elements decide, or -1. NULL if there is none. The type
   * has its bound. See td_extent_offset() for the slot, which has no bytes if the bound is 0. */
  const int8_t *unknown_axes;
  const td_scalar_source *scalar_sources;
  size_t scalar_count;
  const char *const *node_names; /* The registry's names, by node. */
  size_t node_count;
  /* Some step checks elements and then relies on them, as division does. So nobody may be able to
   * write its inputs or outputs while it runs. */
  bool trusts_elements;
  /* NULL, or a plan that a backend may run in place of this one, with the same buffers and scalars.
   * Where a depthwise convolution finds each channel in a plane of its own, it leaves them so. */
  const struct td_plan *in_planes;
} td_plan;

/* The plan lives in arena, and does not point into the graph or the program. So does out_scalars,
 * which holds this request's values of the plan's scalars. Pass NULL for a plan that is cached. */
TD_MUST_USE td_status td_plan_build(const td_graph *graph, td_arena *arena, td_plan *out_plan,
                                    const td_element **out_scalars, td_error *err);

/* Gives a request's values of the scalars of a plan that was built from a graph with the same key.
 */
TD_MUST_USE td_status td_plan_scalars(const td_plan *plan, const td_graph *graph, td_arena *arena,
                                      const td_element **out_scalars, td_error *err);

/* Bytes, in arena, that are equal for two graphs only if one plan serves both. They hold no element
 * and no scalar's value. */
typedef struct {
  const void *bytes;
  size_t length;
  uint64_t hash;
} td_plan_key;

TD_MUST_USE td_status td_plan_key_make(const td_graph *graph, td_arena *arena, td_plan_key *out_key,
                                       td_error *err);

static inline int td_plan_unknown_axis(const td_plan *plan, size_t output) {
  return plan->unknown_axes ? plan->unknown_axes[output] : -1;
}

/* The type that an output turned out to have, given its slot in host memory. */
td_type td_plan_output_type(const td_plan *plan, size_t output, const void *slot);

/* The bytes of slots first to end - 1. Sticks at SIZE_MAX. */
size_t td_plan_bytes(const td_plan *plan, size_t first, size_t end);

/* Reports that instr, which applies a row with a fault text, raised its fault. */
TD_MUST_USE td_status td_plan_fault(const td_plan *plan, const td_instr *instr, td_error *err);

/* Reports an index that a gather or a scatter found outside its axis. */
TD_MUST_USE td_status td_plan_index_fault(const td_plan *plan, const td_routine *routine,
                                          int64_t index, td_error *err);

/* For people: a dry run shows it. */
void td_plan_print(const td_plan *plan, td_text *out_text);

#endif
