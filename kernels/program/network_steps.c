/* The steps of matmul, convolution, pooling, softmax, the norms and attention. An empty sum becomes
 * a sum of one product of zeros. */
#include <math.h>

#include "kernels/ops/registry.h"
#include "kernels/program/staging.h"

static td_array dense_input(td_stage *stage, size_t input) {
  td_array array = td_stage_input(stage, input);
  td_stage_dense(stage, &array);
  return array;
}

static td_array broadcast_input(td_stage *stage, size_t input, const td_shape *shape) {
  td_array array = td_stage_input(stage, input);
  if (array.given) td_array_broadcast(&array, shape);
  return array;
}

static td_routine product(const td_stage *stage, td_routine_kind kind) {
  const td_settings *settings = stage->settings;
  return (td_routine){kind, .result = stage->result,
                      .product = {settings->window, settings->groups, settings->choice,
                                  settings->tf32 && stage->dtype == TD_F32,
                                  .counts_padding = settings->counts_padding}};
}

/* Whether BLAS could take the last two axes. If so, the stride of an extent of 1 is made to fit. */
static bool settle_matrix(td_array *array) {
  int first = array->type.shape.rank - 2;
  const int64_t *extents = &array->type.shape.extents[first];
  int64_t *strides = &array->strides[first];
  for (int inner = 1; inner >= 0; inner--) {
    int outer = 1 - inner;
    if (extents[inner] > 1 && strides[inner] != 1) continue;
    if (extents[outer] > 1 && strides[outer] < extents[inner]) continue;
    strides[inner] = 1;
    if (extents[outer] == 1) strides[outer] = extents[inner];
    return true;
  }
  return false;
}

/* Gives a factor the batch of shape, and a layout that BLAS takes. */
static void stage_factor(td_stage *stage, td_array *factor, td_shape shape) {
  int batch = shape.rank - 2, own_batch = factor->type.shape.rank - 2;
  for (int i = 0; i < 2; i++) shape.extents[batch + i] = factor->type.shape.extents[own_batch + i];
  td_array_broadcast(factor, &shape);
  bool fits = settle_matrix(factor);
  for (int axis = 0; axis < batch; axis++) fits &= factor->strides[axis] >= 0;
  td_stage_convert(stage, factor, td_part_dtype(stage->dtype), fits, batch);
}

/* One tall product is faster than many that share b. */
static void fold_batch(td_array *a, td_array *b) {
  int last = a->type.shape.rank - 3;
  if (last < 0 || b->strides[last] != 0) return;
  td_array tall = *a;
  td_array_remove_axis(&tall, last);
  td_shape shape = tall.type.shape;
  shape.extents[last] *= a->type.shape.extents[last];
  tall = *a;
  if (!td_array_reshape(&tall, &shape) || !settle_matrix(&tall)) return;
  *a = tall;
  td_array_remove_axis(b, last);
}

/* A complex product is one real product. Each row of a is read as its parts in turn. Each row of b
 * is followed by itself times i, which is what the imaginary part in a multiplies. */
static void make_factors_real(td_stage *stage, td_array *a, td_array *b) {
  int last = a->type.shape.rank - 1;
  bool fits = a->strides[last] == 1 || a->type.shape.extents[last] == 1;
  td_stage_convert(stage, a, stage->dtype, fits, last - 1);
  td_array_split_parts(a);

  last = b->type.shape.rank - 1;
  for (int axis = 0; axis < last - 1; axis++)
    if (!b->strides[axis]) b->type.shape.extents[axis] = 1;
  td_stage_strided(stage, b);
  td_array turned = td_stage_borrow(stage, stage->dtype, &b->type.shape);
  td_stage_apply(stage, &turned, &td_ops[TD_OP_times_i], b);
  td_shape doubled = b->type.shape;
  doubled.extents[last - 1] *= 2;
  td_array both = td_stage_borrow(stage, stage->dtype, &doubled), rows = both;
  if (stage->status != TD_OK) return;
  rows.type.shape = b->type.shape;
  rows.strides[last - 1] *= 2;
  td_stage_add(stage, &(td_routine){TD_ROUTINE_PASTE, .operands = {*b}, .result = rows});
  rows.offset = doubled.extents[last];
  td_stage_add(stage, &(td_routine){TD_ROUTINE_PASTE, .operands = {turned}, .result = rows});
  *b = both;
  td_array_split_parts(b);
}

void td_plan_matmul(td_stage *stage) {
  td_routine routine = product(stage, TD_ROUTINE_MATMUL);
  td_array *a = &routine.operands[0], *b = &routine.operands[1], *residual = &routine.operands[3];
  *a = td_stage_input(stage, 0);
  *b = td_stage_input(stage, 1);
  td_array *result = &routine.result;
  if (b->type.shape.rank == 1) {
    td_array_insert_axis(b, 1, 1);
    td_array_insert_axis(result, result->type.shape.rank, 1);
  }
  if (a->type.shape.rank == 1) {
    td_array_insert_axis(a, 0, 1);
    td_array_insert_axis(result, result->type.shape.rank - 1, 1);
  }
  td_shape shape = result->type.shape;
  int batch = shape.rank - 2;
  int64_t columns = shape.extents[batch + 1];
  if (!td_shape_count(&a->type.shape)) {
    *a = td_stage_zeros(stage, &(td_shape){2, {shape.extents[batch], 1}});
    *b = td_stage_zeros(stage, &(td_shape){2, {1, columns}});
  }
  if (td_is_complex(stage->dtype)) make_factors_real(stage, a, b);
  stage_factor(stage, a, shape);
  stage_factor(stage, b, shape);
  td_arrays_merge_axes((td_array *[]){a, b}, 2, batch, 0);
  fold_batch(a, b);

  shape = a->type.shape;
  shape.extents[shape.rank - 1] = columns;
  td_array_redraw(result, &shape);
  routine.operands[2] = dense_input(stage, 2);
  *residual = broadcast_input(stage, 3, &stage->result.type.shape);
  td_stage_dense(stage, residual);
  if (residual->given) td_array_redraw(residual, &shape);
  td_array_split_parts(result);
  td_array_split_parts(&routine.operands[2]);
  td_array_split_parts(residual);
  td_stage_add(stage, &routine);
}

/* Makes an array the dense [N, D, H, W, C]. With no channels, it gets one of zeros. */
static void stage_image(td_stage *stage, td_array *image) {
  if (!image->given) return;
  int last = image->type.shape.rank - 1;
  if (!stage->settings->channels_last) td_array_move_axis(image, 1, last);
  while (image->type.shape.rank < 2 + TD_SPATIAL_AXES) td_array_insert_axis(image, 1, 1);
  td_shape shape = image->type.shape;
  if (!td_shape_count(&shape)) {
    shape.extents[1 + TD_SPATIAL_AXES] = 1;
    *image = td_stage_zeros(stage, &shape);
  }
  td_stage_dense(stage, image);
}

/* Makes an array the dense [N * C, H, W]. */
static td_array as_planes(td_stage *stage, td_array image) {
  if (!image.given) return image;
  td_stage_dense(stage, &image);
  const td_shape *shape = &image.type.shape;
  td_array_redraw(&image, &(td_shape){3,
                                      {shape->extents[0] * shape->extents[1],
                                       shape->rank == 4 ? shape->extents[2] : 1,
                                       shape->extents[shape->rank - 1]}});
  return image;
}

static void convolve_planes(td_stage *stage) {
  td_routine routine = product(stage, TD_ROUTINE_CONV);
  routine.product.in_planes = true;
  for (size_t i = 0; i < 2; i++) routine.operands[i] = as_planes(stage, td_stage_input(stage, i));
  routine.operands[2] = dense_input(stage, 2);
  routine.operands[3] = as_planes(stage, broadcast_input(stage, 3, &stage->result.type.shape));
  routine.result = as_planes(stage, routine.result);
  td_stage_add(stage, &routine);
}

void td_plan_conv(td_stage *stage) {
  const td_planner *planner = stage->planner;
  if (planner->in_planes &&
      planner->places[planner->graph->nodes[stage->node].first_output].suits_planes) {
    convolve_planes(stage);
    return;
  }
  td_routine routine = product(stage, TD_ROUTINE_CONV);
  for (size_t i = 0; i < 2; i++) {
    routine.operands[i] = td_stage_input(stage, i);
    if (!td_shape_count(&routine.operands[i].type.shape)) routine.product.groups = 1;
    stage_image(stage, &routine.operands[i]);
  }
  routine.operands[2] = dense_input(stage, 2);
  routine.operands[3] = broadcast_input(stage, 3, &stage->result.type.shape);
  stage_image(stage, &routine.operands[3]);
  stage_image(stage, &routine.result);
  td_stage_add(stage, &routine);
}

void td_plan_pool(td_stage *stage) {
  td_routine routine =
      product(stage, stage->op->id == TD_OP_max_pool ? TD_ROUTINE_MAX_POOL : TD_ROUTINE_AVG_POOL);
  routine.operands[0] = td_stage_input(stage, 0);
  stage_image(stage, &routine.operands[0]);
  stage_image(stage, &routine.result);
  td_stage_add(stage, &routine);
}

static td_routine over_rows(td_stage *stage, td_routine_kind kind, int axis) {
  td_routine routine = {kind, .operands = {td_stage_input(stage, 0)}, .result = stage->result};
  td_stage_rows(stage, &routine.operands[0], axis, stage->dtype);
  td_stage_rows(stage, &routine.result, axis, stage->dtype);
  return routine;
}

void td_plan_softmax(td_stage *stage) {
  bool plain = stage->op->id == TD_OP_softmax;
  td_routine routine =
      over_rows(stage, plain ? TD_ROUTINE_SOFTMAX : TD_ROUTINE_LOG_SOFTMAX, stage->settings->axis);
  td_stage_add(stage, &routine);
}

void td_plan_norm(td_stage *stage) {
  const td_shape *shape = &stage->result.type.shape;
  bool centres = stage->op->id == TD_OP_layer_norm;
  td_routine routine =
      over_rows(stage, centres ? TD_ROUTINE_LAYER_NORM : TD_ROUTINE_RMS_NORM, shape->rank - 1);
  routine.operands[1] = dense_input(stage, 1);
  if (centres) routine.operands[2] = dense_input(stage, 2);
  routine.operands[3] = broadcast_input(stage, centres ? 3 : 2, shape);
  td_stage_rows(stage, &routine.operands[3], shape->rank - 1, stage->dtype);
  routine.scalar = td_stage_scalar(stage, (td_scalar_source){.from = TD_SCALAR_ATTR});
  td_stage_add(stage, &routine);
}

/* Makes an array [batch, H, S, D], with its last stride 1 and none negative. */
static void stage_heads(td_stage *stage, td_array *array, int64_t batch, td_dtype dtype) {
  while (array->type.shape.rank < 4) td_array_insert_axis(array, 0, 1);
  td_shape shape = array->type.shape;
  shape.extents[0] = batch;
  if (!shape.extents[3]) {
    shape.extents[3] = 1;
    *array = td_stage_zeros(stage, &(td_shape){2, {shape.extents[2], 1}});
  }
  td_array_broadcast(array, &shape);
  if (shape.extents[3] == 1) array->strides[3] = 1;
  bool fits = array->strides[3] == 1;
  for (int axis = 0; axis < 3; axis++) fits &= array->strides[axis] >= 0;
  td_stage_convert(stage, array, dtype, fits, 3);
}

void td_plan_attention(td_stage *stage) {
  const td_settings *settings = stage->settings;
  td_routine routine = {TD_ROUTINE_ATTENTION, .result = stage->result,
                        .attention = {settings->causal, settings->hidden_is_nan}};
  for (size_t i = 0; i < 3; i++) routine.operands[i] = td_stage_input(stage, i);
  if (!td_shape_count(&routine.operands[2].type.shape)) { /* There are no keys. */
    td_stage_fill(stage, &stage->result, td_scalar_float(settings->hidden_is_nan ? NAN : 0));
    return;
  }
  const td_shape *shape = &stage->result.type.shape;
  int64_t batch = shape->rank == 4 ? shape->extents[0] : 1;
  stage_heads(stage, &routine.result, batch, stage->dtype);
  for (size_t i = 0; i < 3; i++) stage_heads(stage, &routine.operands[i], batch, stage->dtype);
  td_shape scores = routine.result.type.shape;
  scores.extents[3] = routine.operands[1].type.shape.extents[2];
  td_array *mask = &routine.operands[3];
  *mask = broadcast_input(stage, 3, &scores);
  if (mask->given)
    stage_heads(stage, mask, batch, mask->type.dtype == TD_BOOL ? TD_BOOL : stage->dtype);
  routine.scalar = td_stage_scalar(stage, (td_scalar_source){.from = TD_SCALAR_ATTR});
  td_stage_add(stage, &routine);
}
