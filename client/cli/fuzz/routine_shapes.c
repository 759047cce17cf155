/* The shape rules of the routine ops, turned round. */
#include <string.h>

#include "client/cli/fuzz/shapes.h"

static td_shape *shape_of(td_shape_draw *draw, size_t operand) {
  return &draw->operands[operand].operand.type.shape;
}

static bool has_flag(const td_shape_draw *draw, const char *name) {
  for (size_t i = 0; i < draw->step->attr_count; i++)
    if (!strcmp(draw->step->attrs[i].name, name)) return draw->step->attrs[i].scalar.u;
  return false;
}

static void set_integer(td_shape_draw *draw, const char *name, int64_t value) {
  td_step_set(draw->step, (td_attr){name, .scalar = td_scalar_int(value)});
}

/* Picks one of so many axes, and names it unless it is the op's default. */
static int draw_axis(td_shape_draw *draw, int rank, int usual) {
  int axis = (int)td_below(draw->dice, rank);
  if (axis != usual || td_chance(draw->dice, 30))
    set_integer(draw, "axis", td_either_spelling(draw->dice, axis, rank));
  return axis;
}

/* An extent for a tensor whose other axes hold so many elements. */
static int64_t extent_beside(td_shape_draw *draw, int64_t others) {
  int64_t left = TD_MAX(draw->sizes.room / TD_MAX(others, 1), 1);
  return td_draw_extent(draw->dice, &draw->sizes, &left);
}

static int64_t bulk_without(const td_shape *shape, int axis) {
  return td_bulk(shape) / TD_MAX(shape->extents[axis], 1);
}

static td_shape maybe_narrowed(td_shape_draw *draw, const td_shape *full) {
  if (td_chance(draw->dice, 50)) return *full;
  return td_narrowed(draw->dice, full, (uint32_t)td_roll(draw->dice));
}

/* Adds an input that the typing did not ask for. */
static td_operand *add_input(td_shape_draw *draw, td_shape shape) {
  td_dtype dtype = draw->operands[0].operand.type.dtype;
  if (td_chance(draw->dice, 15)) dtype = (td_dtype)td_below(draw->dice, TD_DTYPE_COUNT);
  td_leaf *leaf = &draw->operands[draw->step->input_count++];
  *leaf = (td_leaf){.operand.type = {dtype, shape}};
  return &leaf->operand;
}

/* Some of the op's optional inputs, which are vectors and then a residual. */
static bool add_vectors_and_residual(td_shape_draw *draw, int64_t width) {
  const td_input_spec *specs = draw->step->op->inputs;
  while (specs[draw->step->input_count].name && td_chance(draw->dice, 60)) {
    bool is_last = !specs[draw->step->input_count + 1].name;
    add_input(draw, is_last ? maybe_narrowed(draw, draw->result) : (td_shape){1, {width}});
  }
  return true;
}

static bool matmul(td_shape_draw *draw) {
  td_shape batch = *draw->result, *a = shape_of(draw, 0), *b = shape_of(draw, 1);
  bool has_columns = batch.rank && td_chance(draw->dice, 85);
  int64_t columns = has_columns ? batch.extents[--batch.rank] : 1;
  bool has_rows = batch.rank && td_chance(draw->dice, 85);
  int64_t rows = has_rows ? batch.extents[--batch.rank] : 1;
  if (batch.rank > TD_MAX_RANK - 2) return false;
  uint32_t from_a = !has_columns || (has_rows && td_chance(draw->dice, 50)) ? UINT32_MAX
                    : has_rows ? (uint32_t)td_roll(draw->dice)
                               : 0;
  if (has_rows) *a = td_narrowed(draw->dice, &batch, from_a);
  if (has_columns) *b = td_narrowed(draw->dice, &batch, ~from_a);
  int64_t depth = extent_beside(draw, TD_MAX(td_bulk(a) * rows, td_bulk(b) * columns));
  if (has_rows) a->extents[a->rank++] = rows;
  a->extents[a->rank++] = b->extents[b->rank++] = depth;
  if (has_columns) b->extents[b->rank++] = columns;
  return add_vectors_and_residual(draw, columns);
}

/* A list whose items are all the same may be one number, or left out if that is the default. */
static void set_per_axis(td_shape_draw *draw, const char *name, const int64_t *items, int count,
                         int64_t usual) {
  bool same = true;
  for (int i = 1; i < count; i++) same &= items[i] == items[0];
  if (!same || td_chance(draw->dice, 20))
    td_step_set_list(draw->step, name, items, count);
  else if (items[0] != usual)
    set_integer(draw, name, items[0]);
}

/* Gives x its spatial extents, and window those of the window. Returns the axis of the channels. */
static int slide(td_shape_draw *draw, td_shape *window) {
  static const int64_t sizes[] = {1, 1, 2, 2, 3, 3, 5}, steps[] = {1, 1, 1, 1, 2, 2, 3};
  td_dice *dice = draw->dice;
  td_shape *x = shape_of(draw, 0);
  *x = *window = *draw->result;
  int axes = x->rank - 2, first = has_flag(draw, "channels_last") ? 1 : 2;
  int64_t strides[TD_SPATIAL_AXES] = {0}, dilations[TD_SPATIAL_AXES] = {0},
          padding[2 * TD_SPATIAL_AXES] = {0};
  for (int i = 0; i < axes; i++) {
    int64_t size = window->extents[first + i] = TD_ONE_OF(dice, sizes);
    strides[i] = TD_ONE_OF(dice, steps);
    dilations[i] = TD_ONE_OF(dice, steps);
    int64_t padded = (x->extents[first + i] - 1) * strides[i] + (size - 1) * dilations[i] + 1;
    padded += td_below(dice, strides[i]) * (has_flag(draw, "ceil_mode") ? -1 : 1);
    for (int side = i; side < 2 * axes; side += axes) {
      int64_t most = TD_MAX(TD_MIN(padded - 1, size * dilations[i]), 0);
      padded -= padding[side] = td_chance(dice, 60) ? td_between(dice, 0, most) : 0;
    }
    x->extents[first + i] = TD_MAX(padded, 0);
  }
  bool pools = !draw->step->op->inputs[1].name;
  if (pools) set_per_axis(draw, "window", &window->extents[first], axes, 0);
  set_per_axis(draw, "stride", strides, axes, !pools);
  set_per_axis(draw, "dilation", dilations, axes, 1);
  set_per_axis(draw, "padding", padding, 2 * axes, 0);
  return first == 1 ? x->rank - 1 : 1;
}

static bool is_image(const td_shape *shape) {
  return shape->rank >= 3 && shape->rank <= 2 + TD_SPATIAL_AXES;
}

static bool pool(td_shape_draw *draw) {
  td_shape window;
  if (is_image(draw->result)) slide(draw, &window);
  return is_image(draw->result);
}

static bool conv(td_shape_draw *draw) {
  if (!is_image(draw->result)) return false;
  td_shape *x = shape_of(draw, 0), *weight = shape_of(draw, 1);
  int channel = slide(draw, weight);
  int64_t outputs = weight->extents[0] = x->extents[channel], groups = 1;
  if (outputs && td_chance(draw->dice, 40)) {
    for (groups = td_between(draw->dice, 1, outputs); outputs % groups;) groups++;
    set_integer(draw, "groups", groups);
  }
  weight->extents[channel] =
      extent_beside(draw, TD_MAX(bulk_without(x, channel) * groups, bulk_without(weight, channel)));
  x->extents[channel] = weight->extents[channel] * groups;
  return add_vectors_and_residual(draw, outputs);
}

static bool norm(td_shape_draw *draw) {
  const td_shape *result = draw->result;
  *shape_of(draw, 0) = *result;
  return result->rank && add_vectors_and_residual(draw, result->extents[result->rank - 1]);
}

static bool attention(td_shape_draw *draw) {
  td_shape *q = shape_of(draw, 0), *k = shape_of(draw, 1), *v = shape_of(draw, 2);
  td_shape scores = *q = *v = *draw->result;
  int last = q->rank - 1;
  if (last < 1 || last > 3) return false;
  if (last > 1 && q->extents[last - 2] && td_chance(draw->dice, 40)) {
    int64_t heads = q->extents[last - 2], *shared = &v->extents[last - 2];
    for (*shared = td_between(draw->dice, 1, heads); heads % *shared;) --*shared;
  }
  scores.extents[last] = v->extents[last - 1] = extent_beside(draw, bulk_without(v, last - 1));
  *k = *v;
  q->extents[last] = k->extents[last] =
      extent_beside(draw, TD_MAX(bulk_without(q, last), bulk_without(k, last)));
  for (size_t i = 0; last == 3 && i < 3; i++)
    if (td_chance(draw->dice, 15)) shape_of(draw, i)->extents[0] = 1;
  if (td_chance(draw->dice, 50)) return true;
  td_operand *mask = add_input(draw, maybe_narrowed(draw, &scores));
  if (td_chance(draw->dice, 50)) mask->type.dtype = TD_BOOL;
  return true;
}

/* Gives x the result's shape. Returns the length of its axis, or NULL if it has none. */
static int64_t *along(td_shape_draw *draw, int usual, int *out_axis) {
  td_shape *x = shape_of(draw, 0);
  *x = *draw->result;
  if (!x->rank) return NULL;
  *out_axis = draw_axis(draw, x->rank, usual);
  return &x->extents[*out_axis];
}

static bool along_axis(td_shape_draw *draw) {
  int axis;
  return along(draw, draw->result->rank - 1, &axis);
}

static bool topk(td_shape_draw *draw) {
  int axis;
  int64_t *extent = along(draw, draw->result->rank - 1, &axis);
  if (!extent) return false;
  set_integer(draw, "k", *extent);
  *extent += extent_beside(draw, bulk_without(draw->result, axis)) - (*extent > 0);
  return *extent >= 0;
}

static bool search(td_shape_draw *draw) {
  *shape_of(draw, 0) = (td_shape){1, {extent_beside(draw, 1)}};
  *shape_of(draw, 1) = *draw->result;
  return true;
}

static bool scan(td_shape_draw *draw) {
  int axis;
  int64_t *extent = along(draw, draw->result->rank == 1 ? 0 : -1, &axis);
  return extent && (*extent -= has_flag(draw, "include_initial")) >= 0;
}

/* A few indices are left free, so that computed ones and faults occur too. */
static bool pick_from(td_shape_draw *draw, int64_t extent) {
  td_leaf *indices = &draw->operands[1];
  if (!extent || td_chance(draw->dice, 3)) return true;
  indices->index_limit = extent;
  if (indices->operand.weak)
    indices->operand.scalar = td_scalar_int(td_between(draw->dice, -extent, extent - 1));
  return true;
}

static bool take(td_shape_draw *draw) {
  const td_shape *result = draw->result;
  td_shape *x = shape_of(draw, 0), *indices = shape_of(draw, 1);
  if (td_chance(draw->dice, 20)) {
    *indices = *result;
    x->rank = (int)td_below(draw->dice, 3);
    for (int axis = 0, rank = x->rank; axis < rank; axis++)
      x->extents[axis] = extent_beside(draw, axis ? x->extents[0] : 1);
    return pick_from(draw, td_shape_count(x));
  }
  int rank = draw->operands[1].operand.weak ? 0 : (int)td_between(draw->dice, 0, result->rank);
  x->rank = result->rank - rank + 1;
  if (x->rank > TD_MAX_RANK) return false;
  int axis = draw_axis(draw, x->rank, -1);
  for (int i = 0; i < x->rank; i++)
    x->extents[i] = i == axis ? 1 : result->extents[i < axis ? i : i + rank - 1];
  for (; indices->rank < rank; indices->rank++)
    indices->extents[indices->rank] = result->extents[axis + indices->rank];
  return pick_from(draw, x->extents[axis] = extent_beside(draw, td_bulk(x)));
}

/* Lets x or the indices broadcast along some of the other axes. */
static void thin_out(td_shape_draw *draw, int axis, bool x_too) {
  for (int i = 0; i < draw->result->rank; i++)
    if (i != axis && td_chance(draw->dice, 25))
      shape_of(draw, x_too ? (size_t)td_below(draw->dice, 2) : 1)->extents[i] = 1;
}

static bool take_along_axis(td_shape_draw *draw) {
  int axis;
  int64_t *extent = along(draw, draw->result->rank - 1, &axis);
  if (!extent) return false;
  *shape_of(draw, 1) = *draw->result;
  thin_out(draw, axis, true);
  return pick_from(draw, *extent = extent_beside(draw, bulk_without(shape_of(draw, 0), axis)));
}

static void draw_updates(td_shape_draw *draw, const td_shape *picks) {
  if (!draw->operands[2].operand.weak) *shape_of(draw, 2) = maybe_narrowed(draw, picks);
}

static bool scatter(td_shape_draw *draw) {
  const td_shape *x = draw->result;
  td_shape *indices = shape_of(draw, 1), picks = {0};
  *shape_of(draw, 0) = *x;
  int axis = x->rank && td_chance(draw->dice, 80) ? draw_axis(draw, x->rank, -1) : -1;
  int rank = draw->operands[1].operand.weak ? 0 : (int)td_below(draw->dice, 3);
  if (x->rank + rank > TD_MAX_RANK) return false;
  for (; picks.rank < axis; picks.rank++) picks.extents[picks.rank] = x->extents[picks.rank];
  while (indices->rank < rank) {
    int64_t extent = extent_beside(draw, td_bulk(indices) * (axis < 0 ? 1 : bulk_without(x, axis)));
    picks.extents[picks.rank++] = indices->extents[indices->rank++] = extent;
  }
  for (int i = axis + 1; axis >= 0 && i < x->rank; i++) picks.extents[picks.rank++] = x->extents[i];
  draw_updates(draw, &picks);
  return pick_from(draw, axis < 0 ? td_shape_count(x) : x->extents[axis]);
}

static bool scatter_along_axis(td_shape_draw *draw) {
  int axis;
  int64_t *extent = along(draw, draw->result->rank - 1, &axis);
  if (!extent) return false;
  td_shape picks = *draw->result;
  for (int i = 0; i < picks.rank; i++)
    if (i == axis || (picks.extents[i] == 1 && td_chance(draw->dice, 30)))
      picks.extents[i] = extent_beside(draw, bulk_without(&picks, i));
  *shape_of(draw, 1) = picks;
  thin_out(draw, axis, false);
  draw_updates(draw, &picks);
  return pick_from(draw, *extent);
}

static bool concat(td_shape_draw *draw) {
  int axis;
  int64_t *rest = along(draw, 0, &axis);
  while (rest && draw->step->input_count < TD_MAX_OP_INPUTS && td_chance(draw->dice, 70))
    *rest -= add_input(draw, *draw->result)->type.shape.extents[axis] =
        td_between(draw->dice, 0, *rest);
  return rest;
}

static bool pad(td_shape_draw *draw) {
  td_shape *x = shape_of(draw, 0);
  *x = *draw->result;
  for (int side = 0; side < 2; side++) {
    int64_t amounts[TD_MAX_RANK];
    if (td_chance(draw->dice, 15)) continue;
    for (int axis = 0; axis < x->rank; axis++) {
      int64_t most = x->extents[axis] - (x->extents[axis] && td_chance(draw->dice, 95));
      x->extents[axis] -= amounts[axis] =
          td_chance(draw->dice, 60) ? td_between(draw->dice, 0, most) : 0;
    }
    td_step_set_list(draw->step, side ? "after" : "before", amounts, x->rank);
  }
  if (td_chance(draw->dice, 60)) return true;
  td_operand *value = add_input(draw, (td_shape){0});
  td_dtype dtype = draw->operands[0].operand.type.dtype;
  if (td_chance(draw->dice, 50))
    *value = (td_operand){
        .weak = true,
        .scalar = td_draw_number(draw->dice, td_dtype_kind(dtype), dtype, TD_ANY_VALUE)};
  return true;
}

/* No node reads the result, so any shape will do. x takes the one that was drawn for that. */
static bool filter(td_shape_draw *draw) {
  *shape_of(draw, 0) = *draw->result;
  if (draw->step->input_count == 1) return true;
  td_shape *mask = shape_of(draw, 1);
  *mask = *draw->result;
  if (td_chance(draw->dice, 60)) mask->rank = (int)td_between(draw->dice, 0, mask->rank);
  return true;
}

const td_named_inverse td_routine_inverses[] = {
    {"matmul", matmul},
    {"conv", conv},
    {"pool", pool},
    {"norm", norm},
    {"attention", attention},
    {"along_axis", along_axis},
    {"search", search},
    {"topk", topk},
    {"scan", scan},
    {"nonzero", filter},
    {"compress", filter},
    {"unique", filter},
    {"take", take},
    {"take_along_axis", take_along_axis},
    {"scatter", scatter},
    {"scatter_along_axis", scatter_along_axis},
    {"concat", concat},
    {"pad", pad},
    {0},
};
