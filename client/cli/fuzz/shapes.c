#include "client/cli/fuzz/shapes.h"

#include <string.h>

static int64_t beside_power(td_dice *dice, int lowest, int highest) {
  int64_t power = (int64_t)1 << td_between(dice, lowest, highest);
  return power + td_between(dice, -1, 1);
}

/* Large programs are rare, so that each class of size takes a like share of a run's time. */
td_sizes td_draw_sizes(td_dice *dice, int64_t max_elements) {
  int64_t lot = td_below(dice, 1000), edge = 0, room = 96;
  if (lot < 1) {
    edge = beside_power(dice, TD_CHUNK_EDGES - 2, TD_LAST_EDGE);
    room = edge * td_between(dice, 1, edge < 100000 ? 3 : 1);
  } else if (lot < 60) {
    edge = beside_power(dice, TD_TILE_EDGES, td_chance(dice, 30) ? 12 : 10);
    room = TD_MAX(edge * td_between(dice, 1, 3), 1100);
  } else if (lot < 320) {
    edge = beside_power(dice, TD_VECTOR_EDGES, TD_TILE_EDGES - 1);
    room = TD_MAX(edge * 4, room);
  }
  if (edge && td_chance(dice, 15)) edge = td_between(dice, edge, room);
  return (td_sizes){TD_MIN(room, max_elements), edge <= max_elements ? edge : 0};
}

int64_t td_bulk(const td_shape *shape) {
  int64_t product = 1;
  for (int axis = 0; axis < shape->rank; axis++) product *= TD_MAX(shape->extents[axis], 1);
  return product;
}

int64_t td_draw_extent(td_dice *dice, td_sizes *sizes, int64_t *left) {
  int64_t extent, lot = td_below(dice, 100);
  if (sizes->edge && sizes->edge <= *left) {
    extent = sizes->edge;
    sizes->edge = 0;
  } else if (lot < 2 && sizes->room < 1000) {
    return 0;
  } else if (lot < 14) {
    extent = 1;
  } else if (lot < 80) {
    extent = td_between(dice, 2, 5);
  } else {
    extent = beside_power(dice, 2, 5);
  }
  if (extent > *left) extent = td_between(dice, 1, *left);
  *left /= extent;
  return extent;
}

/* Two long axes, for transposes in blocks and for reductions down columns. */
static td_shape draw_matrix(td_dice *dice, td_sizes *sizes) {
  int64_t side = beside_power(dice, 5, sizes->room > 4200 ? 7 : 5);
  int64_t other = td_between(dice, sizes->room / side * 7 / 8, sizes->room / side);
  sizes->edge = 0;
  return td_chance(dice, 50) ? (td_shape){2, {side, other}} : (td_shape){2, {other, side}};
}

td_shape td_draw_result_shape(td_dice *dice, td_sizes *sizes) {
  static const int ranks[] = {0, 1, 1, 1, 2, 2, 2, 3, 3, 4};
  if (sizes->room >= 1000 && td_chance(dice, 20)) return draw_matrix(dice, sizes);
  td_shape shape = {.rank = TD_ONE_OF(dice, ranks)};
  if (td_chance(dice, 2)) shape.rank = (int)td_between(dice, 5, TD_MAX_RANK);

  /* The edge may be kept back, for a reduction to remove. */
  bool kept = sizes->edge && td_chance(dice, 30);
  td_sizes without = {.room = sizes->room};
  int64_t left = sizes->room / (kept ? sizes->edge : sizes->edge ? 1 : 2);
  left = TD_MAX(left, 1);
  int order[TD_MAX_RANK];
  td_shuffled(dice, shape.rank, order);
  for (int i = 0; i < shape.rank; i++)
    shape.extents[order[i]] = td_draw_extent(dice, kept ? &without : sizes, &left);
  return shape;
}

static td_shape *shape_of(td_shape_draw *draw, size_t operand) {
  return &draw->operands[operand].operand.type.shape;
}

int64_t td_either_spelling(td_dice *dice, int64_t index, int64_t count) {
  return index < count && td_chance(dice, 30) ? index - count : index;
}

td_shape td_narrowed(td_dice *dice, const td_shape *full, uint32_t kept) {
  td_shape shape = {0};
  for (int axis = 0; axis < full->rank; axis++) {
    bool needed = kept >> axis & 1, stays = needed || td_chance(dice, 30);
    if (stays || shape.rank || td_chance(dice, 35))
      shape.extents[shape.rank++] = stays ? full->extents[axis] : 1;
  }
  return shape;
}

static bool broadcast(td_shape_draw *draw) {
  size_t tensors[TD_MAX_OP_INPUTS], count = 0;
  for (size_t i = 0; i < draw->step->input_count; i++)
    if (!draw->operands[i].operand.weak) tensors[count++] = i;
  if (!count) return draw->result->rank == 0;

  /* Each axis comes from all the operands, from one and the same, or from any one. */
  uint32_t kept[TD_MAX_OP_INPUTS] = {0};
  int64_t lot = td_below(draw->dice, 100), owner = td_below(draw->dice, (int64_t)count);
  for (int axis = 0; axis < draw->result->rank; axis++) {
    if (lot >= 75) owner = td_below(draw->dice, (int64_t)count);
    kept[owner] |= 1u << axis;
  }
  for (size_t i = 0; i < count; i++)
    *shape_of(draw, tensors[i]) =
        lot < 50 ? *draw->result : td_narrowed(draw->dice, draw->result, kept[i]);
  return true;
}

static bool tensor_scalar(td_shape_draw *draw) {
  *shape_of(draw, 0) = *draw->result;
  return true;
}

static bool scalars(td_shape_draw *draw) { return draw->result->rank == 0; }

static void give_axes_as_input(td_shape_draw *draw, const int64_t *axes, int count) {
  static const td_dtype dtypes[] = {TD_I8, TD_I16, TD_I32, TD_I64};
  td_leaf *leaf = &draw->operands[draw->step->input_count++];
  *leaf = (td_leaf){.is_axes = true};
  bool single = count == 1 && td_chance(draw->dice, 60);
  if (single && td_chance(draw->dice, 50)) {
    leaf->operand = (td_operand){.weak = true, .scalar = td_scalar_int(axes[0])};
    return;
  }
  leaf->operand.type = (td_type){TD_ONE_OF(draw->dice, dtypes), {!single, {single ? 0 : count}}};
  for (int i = 0; i < count; i++) leaf->axes[i] = (int8_t)axes[i];
}

static void name_reduced_axes(td_shape_draw *draw, uint32_t reduced, bool keepdims) {
  td_dice *dice = draw->dice;
  td_draft_step *step = draw->step;
  if (keepdims || td_chance(dice, 10))
    td_step_set(step, (td_attr){"keepdims", .scalar = td_scalar_bool(keepdims)});
  int rank = shape_of(draw, 0)->rank, order[TD_MAX_RANK], count = 0;
  int64_t axes[TD_MAX_RANK];
  td_shuffled(dice, rank, order);
  for (int i = 0; i < rank; i++)
    if (reduced >> order[i] & 1) axes[count++] = td_either_spelling(dice, order[i], rank);

  if (count == rank && td_chance(dice, 70)) return;
  if (step->op->inputs[step->input_count].fixes_shape && count <= draw->sizes.room &&
      td_chance(dice, 10))
    give_axes_as_input(draw, axes, count);
  else if (count == 1 && td_chance(dice, 70))
    td_step_set(step, (td_attr){"axis", .scalar = td_scalar_int(axes[0])});
  else
    td_step_set_list(step, "axis", axes, count);
}

/* As in x - max(x, keepdims=True): the result is broadcast back over what was reduced. */
static bool reduce_what_is_around(td_shape_draw *draw) {
  const td_shape *result = draw->result, *around = draw->around;
  if (around->rank != result->rank) return false;
  uint32_t reduced = 0;
  for (int axis = 0; axis < result->rank; axis++) {
    if (result->extents[axis] == around->extents[axis]) continue;
    if (result->extents[axis] != 1) return false;
    reduced |= 1u << axis;
  }
  if (!reduced) return false;
  *shape_of(draw, 0) = *around;
  name_reduced_axes(draw, reduced, true);
  return true;
}

static bool reduce(td_shape_draw *draw) {
  static const int counts[] = {0, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 3};
  td_dice *dice = draw->dice;
  const td_shape *result = draw->result;
  if (td_chance(dice, 60) && reduce_what_is_around(draw)) return true;

  uint32_t reduced = 0;
  for (int axis = 0; axis < result->rank; axis++)
    if (result->extents[axis] == 1 && td_chance(dice, 50)) reduced |= 1u << axis;
  bool keepdims = reduced != 0;
  td_shape *input = shape_of(draw, 0);
  input->rank = result->rank;
  if (!keepdims) {
    int added = TD_ONE_OF(dice, counts), order[TD_MAX_RANK];
    input->rank = TD_MIN(result->rank + added, TD_MAX_RANK);
    td_shuffled(dice, input->rank, order);
    for (int i = result->rank; i < input->rank; i++) reduced |= 1u << order[i];
  }
  int64_t left = draw->sizes.room / td_bulk(result);
  /* Reducing an axis of 1 does no arithmetic, so it should not be the rule where room is short. */
  if (left < 2 && td_chance(dice, 90)) return false;
  for (int axis = 0, from = 0; axis < input->rank; axis++) {
    bool goes = reduced >> axis & 1;
    input->extents[axis] = goes ? td_draw_extent(dice, &draw->sizes, &left) : result->extents[from];
    from += keepdims || !goes;
  }
  name_reduced_axes(draw, reduced, keepdims);
  return true;
}

static bool reshape(td_shape_draw *draw) {
  td_dice *dice = draw->dice;
  td_shape *input = shape_of(draw, 0), asked = *draw->result;
  int64_t count = td_shape_count(&asked), rest = td_bulk(&asked);
  input->rank = (int)td_between(dice, count != 1, 4);
  for (int axis = 0; axis < input->rank; axis++) input->extents[axis] = 1;
  for (int64_t factor = 2; rest > 1; factor = factor * factor > rest ? rest : factor + 1)
    for (; rest % factor == 0; rest /= factor)
      input->extents[td_below(dice, input->rank)] *= factor;
  if (!count) input->extents[td_below(dice, input->rank)] = 0;
  if (asked.rank && td_chance(dice, 30)) asked.extents[td_below(dice, asked.rank)] = -1;
  td_step_set_list(draw->step, "shape", asked.extents, asked.rank);
  return true;
}

static bool permute_dims(td_shape_draw *draw) {
  td_shape *input = shape_of(draw, 0);
  int rank = input->rank = draw->result->rank, order[TD_MAX_RANK];
  int64_t axes[TD_MAX_RANK];
  bool reverses = td_chance(draw->dice, 40);
  td_shuffled(draw->dice, rank, order);
  for (int axis = 0; axis < rank; axis++) {
    int from = reverses ? rank - 1 - axis : order[axis];
    input->extents[from] = draw->result->extents[axis];
    axes[axis] = td_either_spelling(draw->dice, from, rank);
  }
  if (!reverses) td_step_set_list(draw->step, "axes", axes, rank);
  return true;
}

static bool broadcast_to(td_shape_draw *draw) {
  *shape_of(draw, 0) = td_narrowed(draw->dice, draw->result, (uint32_t)td_roll(draw->dice));
  td_step_set_list(draw->step, "shape", draw->result->extents, draw->result->rank);
  return true;
}

typedef struct {
  int64_t extent, start, stop, step;
} cut;

/* A slice that shows so many elements of an axis, which is at most longest. */
static cut draw_cut(td_dice *dice, int64_t shown, int64_t longest, bool end_to_end) {
  static const int64_t steps[] = {1, 1, -1, -1, -1, 2, 2, -2, 3, -3, 7, 17};
  int64_t step = TD_ONE_OF(dice, steps), stride = step < 0 ? -step : step;
  if ((shown - 1) * stride >= longest) {
    step /= stride;
    stride = 1;
  }
  int64_t span = shown ? (shown - 1) * stride + 1 : 0;
  int64_t spare = end_to_end ? 0 : TD_MIN(longest - span, 4);
  int64_t before = td_between(dice, 0, spare), after = td_between(dice, 0, spare - before);
  int64_t extent = before + span + after;
  int64_t start = step > 0 ? before : before + span - 1;
  int64_t stop = step > 0 ? before + span : before - 1;
  /* The place before the first has no index, so one that is clamped stands for it. */
  int64_t too_low = td_chance(dice, 50) ? -extent - 1 : INT64_MIN;
  start = start < 0 ? too_low : td_either_spelling(dice, start, extent);
  stop = stop < 0 ? too_low : td_either_spelling(dice, stop, extent);
  if (stop == extent && td_chance(dice, 30)) stop = INT64_MAX;
  return (cut){extent, start, stop, step};
}

static bool slice(td_shape_draw *draw) {
  td_dice *dice = draw->dice;
  td_shape *input = shape_of(draw, 0);
  *input = *draw->result;
  int count = (int)td_between(dice, input->rank > 0, input->rank), order[TD_MAX_RANK] = {0};
  bool first_axes = td_chance(dice, 30), end_to_end = td_chance(dice, 30), all_ones = true;
  int64_t starts[TD_MAX_RANK], stops[TD_MAX_RANK], steps[TD_MAX_RANK], axes[TD_MAX_RANK];
  td_shuffled(dice, input->rank, order);
  for (int i = 0; i < count; i++) {
    int axis = first_axes ? i : order[i];
    int64_t shown = input->extents[axis], others = td_bulk(input) / TD_MAX(shown, 1);
    cut drawn = draw_cut(dice, shown, draw->sizes.room / others, end_to_end);
    input->extents[axis] = drawn.extent;
    starts[i] = drawn.start;
    stops[i] = drawn.stop;
    steps[i] = drawn.step;
    axes[i] = td_either_spelling(dice, axis, input->rank);
    all_ones &= drawn.step == 1;
  }
  if (!end_to_end) {
    td_step_set_list(draw->step, "start", starts, count);
    td_step_set_list(draw->step, "stop", stops, count);
  }
  if (!all_ones) td_step_set_list(draw->step, "step", steps, count);
  if (!first_axes) td_step_set_list(draw->step, "axis", axes, count);
  return true;
}

td_shape_inverse *td_shape_inverse_of(const td_op *op) {
  static const td_named_inverse inverses[] = {
      {"broadcast", broadcast},
      {"tensor_scalar", tensor_scalar},
      {"scalars", scalars},
      {"reduce", reduce},
      {"reduce_one", reduce},
      {"reshape", reshape},
      {"permute_dims", permute_dims},
      {"broadcast_to", broadcast_to},
      {"slice", slice},
      {0},
  };
  const td_named_inverse *lists[] = {inverses, td_routine_inverses, td_creation_inverses};
  for (size_t i = 0; i < TD_COUNTOF(lists); i++)
    for (const td_named_inverse *row = lists[i]; row->rule; row++)
      if (!strcmp(row->rule, td_op_shape_rule_name(op))) return row->inverse;
  return NULL;
}
