/* Plans of one group that between them reach every kernel template and every way of reading, with
 * longer chains than a single op makes. */
#ifndef TD_TESTS_GPU_SAMPLES_H
#define TD_TESTS_GPU_SAMPLES_H

#include "kernels/cuda/cuda.h"
#include "kernels/ops/registry.h"
#include "kernels/program/group.h"

/* A view. With no strides it is row-major, unless it is a broadcast of one element. */
typedef struct {
  const char *name;
  td_shape shape;
  uint32_t reduced_axes;
  int64_t strides[TD_MAX_RANK];
  int64_t offset; /* Of the lowest element that the view reaches. */
  bool broadcast;
} sample_layout;

extern const sample_layout elementwise_layouts[], reduction_layouts[];
extern const size_t elementwise_layout_count, reduction_layout_count;

enum { SAMPLE_SLOTS = TD_GROUP_MAX_LOADS + TD_GROUP_MAX_STORES };

/* Points into itself, so it must stay where it is. Load i reads slot i. */
typedef struct {
  td_group_builder builder;
  td_scalar_source sources[TD_GROUP_MAX_INSTRS];
  td_element scalars[TD_GROUP_MAX_INSTRS];
  size_t slot_bytes[SAMPLE_SLOTS];
  td_step step;
  td_plan plan;
  td_arena arena;
  _Alignas(16) char memory[8192];
} sample;

/* Build a sample with these, in this order, and with td_group_cast() and its like on builder. */
void sample_begin(sample *out, const sample_layout *layout);
uint8_t sample_load(sample *to, const sample_layout *layout, td_dtype dtype);
uint8_t sample_apply(sample *to, td_op_id op, uint8_t a, uint8_t b);
void sample_store(sample *to, uint8_t value);
void sample_finish(sample *to);

/* op(a, b), where a has the layout and b is row-major. */
void sample_binary(sample *out, const sample_layout *layout, td_op_id op, td_dtype dtype);

/* A reduction of elements that are stored as one dtype and folded in another. */
void sample_reduction(sample *out, const sample_layout *layout, td_op_id op, td_dtype stored,
                      td_dtype folded);

/* Random bits plus an i64 that has the layout, and with reduced_axes their sum. Between them these
 * layouts take each template. */
extern const sample_layout position_layouts[TD_CUDA_COLUMNS + 1];
void sample_random(sample *out, const sample_layout *layout);

/* a / b / c in i32, as nodes 1 and 2, where b is one row of odd length and every side has a tail.
 * With reduced_axes it ends in a minimum. */
void sample_quotient(sample *out, uint32_t reduced_axes);

/* As many instructions, loads and stores as a group may have, of mixed dtypes and layouts. With
 * reduced_axes it ends in a maximum and some more arithmetic, and has one store. */
void sample_chain(sample *out, uint32_t reduced_axes);

/* Thresholds at which even small data takes the kernels meant for large. */
td_cuda_thresholds sample_thresholds(bool wide);

/* Notes the variants that plans reach. */
typedef struct {
  bool seen[TD_CUDA_COLUMNS + 1][TD_READ_NOTHING + 1], tiled, long_rows;
} sample_coverage;

void sample_cover(sample_coverage *coverage, const sample *by, td_cuda_thresholds thresholds);
bool sample_covers_all(const sample_coverage *coverage);

#endif
