#include "tests/gpu/samples.h"

#include <stdlib.h>
#include <string.h>

const sample_layout elementwise_layouts[] = {
    {"one", {0, {0}}, .offset = 3},
    {"under a pack", {1, {3}}, .offset = 0},
    {"whole blocks", {1, {16384}}, .offset = 0},
    {"tail", {1, {9001}}, .offset = 16},
    {"offset by 1", {1, {9001}}, .offset = 1},
    {"offset by 6", {1, {8192}}, .offset = 6},
    {"offset by 15", {1, {33}}, .offset = 15},
    {"row", {2, {67, 144}}, .strides = {0, 1}},
    {"odd row", {2, {67, 131}}, .strides = {0, 1}},
    {"column", {2, {67, 144}}, .strides = {1, 0}},
    {"odd pitch", {2, {67, 48}}, .strides = {51, 1}},
    {"reversed", {1, {4099}}, .strides = {-1}},
    {"rows reversed", {2, {9, 64}}, .strides = {-64, 1}},
    {"transposed", {3, {7, 5, 48}}, .strides = {1, 7, 35}},
    {"tiles", {2, {131, 272}}, .strides = {1, 131}},
    {"tiles of odd rows", {3, {3, 21, 35}}, .strides = {735, -1, 21}},
    {"rank 16",
     {16, {2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 3}},
     .strides = {1, -3, 5, 0, 7, 11, -13, 17, 0, 19, 23, 29, -31, 37, 41, 43}},
};

const sample_layout reduction_layouts[] = {
    {"two", {1, {2}}, .reduced_axes = 1},
    {"whole blocks", {1, {32768}}, .reduced_axes = 1},
    {"one past a block", {1, {16385}}, .reduced_axes = 1},
    {"offset", {1, {20011}}, .reduced_axes = 1, .offset = 5},
    {"reversed", {1, {5003}}, .reduced_axes = 1, .strides = {-1}},
    {"triples", {2, {1031, 3}}, .reduced_axes = 2},
    {"short rows", {2, {301, 17}}, .reduced_axes = 2},
    {"rows", {2, {21, 768}}, .reduced_axes = 2},
    {"odd long rows", {2, {3, 17001}}, .reduced_axes = 2},
    {"repeated along rows", {2, {37, 96}}, .reduced_axes = 2, .broadcast = true},
    {"both ends", {3, {23, 7, 53}}, .reduced_axes = 5},
    {"flat transposed", {2, {96, 77}}, .reduced_axes = 3, .strides = {1, 96}},
    {"columns", {2, {300, 272}}, .reduced_axes = 1},
    {"odd columns", {2, {259, 131}}, .reduced_axes = 1},
    {"narrow columns", {2, {9001, 3}}, .reduced_axes = 1},
    {"two rows", {2, {2, 4112}}, .reduced_axes = 1},
    {"middle", {3, {5, 41, 48}}, .reduced_axes = 2},
    {"rows transposed", {2, {80, 517}}, .reduced_axes = 2, .strides = {1, 80}},
    {"every other column", {2, {70, 80}}, .reduced_axes = 1, .strides = {-160, 2}},
    {"repeated columns", {3, {33, 5, 64}}, .reduced_axes = 1, .strides = {5, 1, 0}},
    {"alternate", {5, {3, 5, 7, 4, 6}}, .reduced_axes = 10},
};

const size_t elementwise_layout_count = TD_COUNTOF(elementwise_layouts);
const size_t reduction_layout_count = TD_COUNTOF(reduction_layouts);

void sample_begin(sample *out, const sample_layout *layout) {
  static const char *const node_names[] = {"first", "second", "third"};
  memset(out, 0, sizeof *out);
  out->builder.scalars = out->sources;
  out->plan = (td_plan){&out->step, 1, .slot_bytes = out->slot_bytes, .node_names = node_names,
                        .node_count = TD_COUNTOF(node_names)};
  td_arena_init(&out->arena, out->memory, sizeof out->memory, 0);
  td_group_begin(&out->builder, &layout->shape, layout->reduced_axes);
}

uint8_t sample_load(sample *to, const sample_layout *layout, td_dtype dtype) {
  td_type type = {dtype, layout->shape};
  int64_t strides[TD_MAX_RANK] = {0}, first = layout->offset, end = first + 1;
  if (layout->broadcast || memcmp(layout->strides, strides, sizeof strides) != 0)
    memcpy(strides, layout->strides, sizeof strides);
  else
    td_dense_strides(&type.shape, strides);
  for (int axis = 0; axis < type.shape.rank; axis++) {
    int64_t reach = llabs(strides[axis]) * (type.shape.extents[axis] - 1);
    end += reach;
    if (strides[axis] < 0) first += reach;
  }
  size_t slot = to->plan.input_count++;
  to->slot_bytes[slot] = (size_t)end * td_dtype_size(dtype);
  return td_group_load(&to->builder, &(td_place){(uint32_t)slot, &type, strides, .offset = first});
}

uint8_t sample_apply(sample *to, td_op_id op, uint8_t a, uint8_t b) {
  return td_group_apply(&to->builder, &td_ops[op], (uint8_t[TD_MAX_ARITY]){a, b, a});
}

void sample_store(sample *to, uint8_t value) {
  td_split split = td_group_split(&to->builder.group);
  size_t slot = to->plan.input_count + to->plan.output_count++;
  to->slot_bytes[slot] =
      (size_t)(split.outer * split.inner) * td_dtype_size(to->builder.instrs[value].dtype);
  td_group_store(&to->builder, value, (uint32_t)slot);
}

void sample_finish(sample *to) {
  td_error err;
  TD_ASSERT(td_group_finish(&to->builder, &to->arena, &to->step.group, &err) == TD_OK);
  to->plan.slot_count = to->plan.input_count + to->plan.output_count;
  to->plan.scalar_count = to->builder.scalar_count;
}

void sample_binary(sample *out, const sample_layout *layout, td_op_id op, td_dtype dtype) {
  td_group_builder *builder = &out->builder;
  td_dtype working = td_working_dtype(dtype);
  sample_begin(out, layout);
  uint8_t a = td_group_cast(builder, sample_load(out, layout, dtype), working);
  uint8_t b = sample_load(out, &(sample_layout){.shape = layout->shape}, dtype);
  uint8_t result = sample_apply(out, op, a, td_group_cast(builder, b, working));
  sample_store(out, td_group_cast(builder, result, dtype));
  sample_finish(out);
}

void sample_reduction(sample *out, const sample_layout *layout, td_op_id op, td_dtype stored,
                      td_dtype folded) {
  sample_begin(out, layout);
  uint8_t value = td_group_cast(&out->builder, sample_load(out, layout, stored), folded);
  sample_store(out, td_group_reduce(&out->builder, &td_ops[op], value));
  sample_finish(out);
}

const sample_layout position_layouts[] = {
    {"random tiles", {2, {37, 70}}, .strides = {1, 37}},
    {"random rows", {3, {5, 7, 53}}, .reduced_axes = 5},
    {"random columns", {3, {3, 41, 37}}, .reduced_axes = 2},
};

void sample_random(sample *out, const sample_layout *layout) {
  td_group_builder *builder = &out->builder;
  sample_begin(out, layout);
  uint8_t x = td_group_cast(builder, sample_load(out, layout, TD_I64), TD_U64);
  out->scalars[0] = td_scalar_cast(td_scalar_uint(0x123456789abcdef), TD_U64);
  uint8_t seed = td_group_scalar(builder, TD_U64, (td_scalar_source){0});
  uint8_t bits = TD_GROUP_APPLY(builder, philox_low, seed, seed, td_group_position(builder));
  uint8_t value = TD_GROUP_APPLY(builder, add, x, bits);
  if (layout->reduced_axes) value = td_group_reduce(builder, &td_ops[TD_OP_sum], value);
  sample_store(out, value);
  sample_finish(out);
}

static uint8_t constant(sample *to, double value) {
  td_element element = td_scalar_cast(td_scalar_float(value), TD_F32);
  to->scalars[to->builder.scalar_count] = element;
  return td_group_scalar(&to->builder, TD_F32, (td_scalar_source){.constant = element});
}

void sample_quotient(sample *out, uint32_t reduced_axes) {
  sample_layout layout = {"quotient", {3, {67, 3, 43}}, .reduced_axes = reduced_axes};
  sample_begin(out, &layout);
  uint8_t a = sample_load(out, &layout, TD_I32);
  uint8_t b = sample_load(out, &(sample_layout){.shape = {1, {43}}}, TD_I32);
  uint8_t c = sample_load(out, &layout, TD_I32);
  out->builder.node = 1;
  uint8_t value = sample_apply(out, TD_OP_div, a, b);
  out->builder.node = 2;
  value = sample_apply(out, TD_OP_div, value, c);
  sample_store(out,
               reduced_axes ? td_group_reduce(&out->builder, &td_ops[TD_OP_min], value) : value);
  sample_finish(out);
}

void sample_chain(sample *out, uint32_t reduced_axes) {
  static const struct {
    td_dtype dtype;
    int64_t strides[3], offset;
  } loads[TD_GROUP_MAX_LOADS] = {
      {TD_F32, {1008, 48, 1}, 0},  {TD_F16, {0, 0, 1}, 0},   {TD_U8, {1, 5, 105}, 0},
      {TD_F32, {1008, 48, 1}, 3},  {TD_BF16, {21, 1, 0}, 0}, {TD_I16, {-1008, 48, -1}, 0},
      {TD_BOOL, {1029, 49, 1}, 0}, {TD_F32, {0, 0, 0}, 2},
  };
  static const td_op_id ops[] = {TD_OP_mul, TD_OP_add, TD_OP_maximum, TD_OP_div, TD_OP_sub};
  td_group_builder *builder = &out->builder;
  sample_layout layout = {"chain", {3, {5, 21, 48}}, reduced_axes, .broadcast = true};
  sample_begin(out, &layout);
  uint8_t operands[TD_GROUP_MAX_LOADS];
  for (int i = 0; i < TD_GROUP_MAX_LOADS; i++) {
    memcpy(layout.strides, loads[i].strides, sizeof loads[i].strides);
    layout.offset = loads[i].offset;
    operands[i] = td_group_cast(builder, sample_load(out, &layout, loads[i].dtype), TD_F32);
  }
  uint8_t value = operands[0], early = 0;
  for (int i = 1; builder->group.instr_count < TD_GROUP_MAX_INSTRS - 4; i++) {
    td_op_id op = ops[i % TD_COUNTOF(ops)];
    bool scales = op == TD_OP_div && builder->group.instr_count < TD_GROUP_MAX_INSTRS - 5;
    value = sample_apply(out, op, value,
                         scales ? constant(out, 1.5 + i) : operands[i % TD_GROUP_MAX_LOADS]);
    if (i == 8) early = value;
  }
  if (reduced_axes) {
    value = td_group_reduce(builder, &td_ops[TD_OP_max], value);
    value = sample_apply(out, TD_OP_mul, value, constant(out, 0.3));
    sample_store(out, td_group_cast(builder, value, TD_BF16));
  } else {
    sample_store(out, value);
    sample_store(out, td_group_cast(builder, td_group_cast(builder, early, TD_F16), TD_I32));
    sample_store(out, td_group_cast(builder, early, TD_I8));
    sample_store(out, td_group_cast(builder, value, TD_BF16));
  }
  TD_ASSERT(builder->group.instr_count == TD_GROUP_MAX_INSTRS);
  sample_finish(out);
}

td_cuda_thresholds sample_thresholds(bool wide) {
  td_cuda_thresholds thresholds = TD_CUDA_THRESHOLDS;
  thresholds.small_count = 0;
  if (wide) thresholds.narrow_count = 0;
  return thresholds;
}

void sample_cover(sample_coverage *coverage, const sample *by, td_cuda_thresholds thresholds) {
  td_cuda_passes passes = {.plan = &by->plan, .group = &by->step.group, .thresholds = thresholds};
  for (td_cuda_pass pass; td_cuda_next_pass(&passes, &pass);) {
    coverage->tiled |= pass.variant.tiled;
    coverage->long_rows |= pass.variant.long_rows;
    for (int i = 0; i < pass.variant.load_count; i++)
      coverage->seen[pass.variant.shape][pass.variant.reads[i]] = true;
  }
}

bool sample_covers_all(const sample_coverage *coverage) {
  return coverage->tiled && coverage->long_rows &&
         !memchr(coverage->seen, false, sizeof coverage->seen);
}
