#include "kernels/program/staging.h"

#include "kernels/base/panels.h"
#include "kernels/ops/registry.h"

td_array td_stage_borrow(td_stage *stage, td_dtype dtype, const td_shape *shape) {
  td_array array = {.given = true, .type.dtype = dtype};
  td_array_redraw(&array, shape);
  /* A wider copy of a broadcast may have no size. */
  if (stage->status == TD_OK)
    stage->status =
        td_type_make(dtype, shape->extents, (size_t)shape->rank, &array.type, stage->err);
  if (stage->status != TD_OK) return array;
  TD_ASSERT(stage->borrowed_count < (int)TD_COUNTOF(stage->borrowed));
  array.slot = td_slots_borrow(&stage->planner->slots, td_type_bytes(&array.type));
  stage->borrowed[stage->borrowed_count++] = array.slot;
  return array;
}

void td_stage_release(td_stage *stage) {
  while (stage->borrowed_count)
    td_slots_return(&stage->planner->slots, stage->borrowed[--stage->borrowed_count]);
}

td_group_builder *td_stage_begin_group(td_stage *stage, const td_shape *shape,
                                       uint32_t reduced_axes) {
  td_group_builder *builder = &stage->planner->builder;
  td_group_begin(builder, shape, reduced_axes);
  builder->node = stage->node;
  return builder;
}

void td_stage_end_group(td_stage *stage, uint8_t value, const td_array *to) {
  td_group_builder *builder = &stage->planner->builder;
  td_group_store(builder, td_group_cast(builder, value, to->type.dtype), to->slot);
  if (stage->status == TD_OK) stage->status = td_planner_add_group(stage->planner, stage->err);
}

static void fill_from(td_stage *stage, const td_array *to, td_scalar_source source) {
  td_group_builder *builder = td_stage_begin_group(stage, &to->type.shape, 0);
  td_stage_end_group(stage, td_group_scalar(builder, to->type.dtype, source), to);
}

void td_stage_fill(td_stage *stage, const td_array *to, td_scalar value) {
  fill_from(stage, to, (td_scalar_source){.constant = td_scalar_cast(value, to->type.dtype)});
}

td_array td_stage_zeros(td_stage *stage, const td_shape *shape) {
  td_array zeros = td_stage_borrow(stage, stage->dtype, shape);
  td_stage_fill(stage, &zeros, td_scalar_int(0));
  return zeros;
}

uint8_t td_stage_load(td_stage *stage, const td_array *from) {
  return td_group_load(&stage->planner->builder,
                       &(td_place){from->slot, &from->type, from->strides, .offset = from->offset});
}

static uint8_t begin_copy(td_stage *stage, const td_array *from) {
  td_stage_begin_group(stage, &from->type.shape, 0);
  return td_stage_load(stage, from);
}

void td_stage_copy(td_stage *stage, const td_array *to, const td_array *from) {
  td_stage_end_group(stage, begin_copy(stage, from), to);
}

void td_stage_apply(td_stage *stage, const td_array *to, const td_op *op, const td_array *from) {
  td_group_builder *builder = &stage->planner->builder;
  uint8_t value = td_group_cast(builder, begin_copy(stage, from), to->type.dtype);
  td_stage_end_group(stage, td_group_apply(builder, op, &value), to);
}

static void replace_with_copy(td_stage *stage, td_array *array, td_dtype dtype, int may_repeat,
                              bool saturates) {
  td_shape whole = array->type.shape;
  for (int axis = 0; axis < may_repeat; axis++)
    if (!array->strides[axis]) array->type.shape.extents[axis] = 1;
  td_array copy = td_stage_borrow(stage, dtype, &array->type.shape);
  uint8_t value = begin_copy(stage, array);
  if (saturates) {
    td_group_builder *builder = &stage->planner->builder;
    td_scalar_source most = {.constant = td_scalar_cast(td_scalar_int(INT64_MAX), TD_U64)};
    uint8_t args[] = {value, td_group_scalar(builder, TD_U64, most)};
    value = td_group_apply(builder, &td_ops[TD_OP_minimum], args);
  }
  td_stage_end_group(stage, value, &copy);
  *array = copy;
  td_array_broadcast(array, &whole);
}

void td_stage_convert(td_stage *stage, td_array *array, td_dtype dtype, bool fits, int may_repeat) {
  if (!array->given || array->panel_width || (fits && array->type.dtype == dtype)) return;
  replace_with_copy(stage, array, dtype, may_repeat, false);
}

/* A bool that came from outside may be any byte. */
static bool is_raw(const td_stage *stage, const td_array *array) {
  return array->type.dtype == TD_BOOL && array->slot < stage->planner->graph->program->input_count;
}

void td_stage_strided(td_stage *stage, td_array *array) {
  td_stage_convert(stage, array, stage->dtype, !is_raw(stage, array), array->type.shape.rank);
}

static void make_dense(td_stage *stage, td_array *array, td_dtype dtype) {
  td_stage_convert(stage, array, dtype, td_array_is_dense(array) && !is_raw(stage, array), 0);
  td_array_redraw(array, &array->type.shape);
}

void td_stage_dense(td_stage *stage, td_array *array) { make_dense(stage, array, stage->dtype); }

void td_stage_rows(td_stage *stage, td_array *array, int axis, td_dtype dtype) {
  if (!array->given) return;
  int64_t width = array->type.shape.extents[axis];
  td_array_move_axis(array, axis, array->type.shape.rank - 1);
  make_dense(stage, array, dtype);
  td_array_redraw(array, &(td_shape){2, {td_shape_count(&array->type.shape) / width, width}});
}

/* For the weights of matmul or conv, of which one axis counts the columns. */
static size_t panel_bytes(const td_stage *stage, const td_array *weights) {
  const td_shape *shape = &weights->type.shape;
  int64_t columns = shape->extents[stage->op->id == TD_OP_matmul ? 1 : 0];
  return sizeof(float) *
         (size_t)td_panels_count(td_shape_count(shape) / columns, columns, weights->panel_width);
}

td_array td_stage_input(td_stage *stage, size_t input) {
  td_planner *planner = stage->planner;
  const td_program *program = planner->graph->program;
  const td_node *node = &program->nodes[stage->node];
  if (input >= node->input_count || node->inputs[input] == TD_NO_VALUE) return (td_array){0};
  td_value_id id = planner->graph->nodes[stage->node].reads[input];
  if (id == TD_NO_VALUE) {
    bool is_data = stage->op->inputs[input].role == TD_ROLE_DATA;
    td_array number = td_stage_borrow(stage, is_data ? stage->dtype : TD_I64, &(td_shape){0});
    fill_from(stage, &number, (td_scalar_source){TD_SCALAR_INPUT, .index = (uint32_t)input});
    return number;
  }
  td_array array = td_place_as_array(&planner->places[id]);
  array.slot = planner->slots.of[array.slot];
  if (!td_shape_count(&array.type.shape)) return array;
  if (id < program->input_count) array.panel_width = program->inputs[id].panel_width;
  if (array.panel_width)
    planner->slots.bytes[array.slot] = panel_bytes(stage, &array);
  else
    td_slots_cover_array(&planner->slots, &array);
  return array;
}

td_array td_stage_indices(td_stage *stage, size_t input) {
  td_array indices = td_stage_input(stage, input);
  td_dtype dtype = indices.type.dtype;
  /* A u64 that wrapped would count from the end. */
  if (dtype != TD_I64)
    replace_with_copy(stage, &indices, TD_I64, indices.type.shape.rank, dtype == TD_U64);
  return indices;
}

uint32_t td_stage_scalar(td_stage *stage, td_scalar_source source) {
  td_group_builder *builder = &stage->planner->builder;
  source.node = stage->node;
  builder->scalars[builder->scalar_count] = source;
  return (uint32_t)builder->scalar_count++;
}

void td_stage_add(td_stage *stage, const td_routine *routine) {
  if (stage->status != TD_OK) return;
  td_planner *planner = stage->planner;
  td_routine *kept = TD_ARENA_NEW(planner->arena, td_routine, 1);
  if (!kept) {
    stage->status = td_out_of_memory(stage->err, sizeof *kept);
    return;
  }
  *kept = *routine;
  kept->node = stage->node;
  TD_ASSERT(planner->step_count < planner->most_steps);
  planner->steps[planner->step_count++] = (td_step){TD_STEP_ROUTINE, .routine = kept};
  /* An index is checked and then followed, a sort counts on its keys' order, and a filter on
   * its count. */
  planner->trusts_elements |= kept->kind == TD_ROUTINE_GATHER || kept->kind == TD_ROUTINE_SCATTER ||
                              kept->kind == TD_ROUTINE_SORT || kept->kind == TD_ROUTINE_FILTER;
}

static void (*const planners[TD_OP_COUNT])(td_stage *) = {
    [TD_OP_matmul] = td_plan_matmul,       [TD_OP_conv] = td_plan_conv,
    [TD_OP_max_pool] = td_plan_pool,       [TD_OP_avg_pool] = td_plan_pool,
    [TD_OP_softmax] = td_plan_softmax,     [TD_OP_log_softmax] = td_plan_softmax,
    [TD_OP_layer_norm] = td_plan_norm,     [TD_OP_rms_norm] = td_plan_norm,
    [TD_OP_attention] = td_plan_attention, [TD_OP_nonzero] = td_plan_nonzero,
    [TD_OP_compress] = td_plan_compress,   [TD_OP_unique_values] = td_plan_unique,
    [TD_OP_take] = td_plan_take,           [TD_OP_take_along_axis] = td_plan_take,
    [TD_OP_scatter] = td_plan_scatter,     [TD_OP_scatter_along_axis] = td_plan_scatter,
    [TD_OP_concat] = td_plan_concat,       [TD_OP_pad] = td_plan_pad,
    [TD_OP_var] = td_plan_spread,          [TD_OP_std] = td_plan_spread,
    [TD_OP_cumulative_sum] = td_plan_scan, [TD_OP_cumulative_prod] = td_plan_scan,
    [TD_OP_sort] = td_plan_sort,           [TD_OP_argsort] = td_plan_sort,
    [TD_OP_searchsorted] = td_plan_search, [TD_OP_topk] = td_plan_sort,
    [TD_OP_argtopk] = td_plan_sort,
};

td_status td_planner_add_routine(td_planner *at, uint32_t node, td_error *err) {
  const td_typed_node *typed = &at->graph->nodes[node];
  td_stage stage = {.planner = at,
                    .node = node,
                    .op = typed->op,
                    .signature = &typed->signature,
                    .settings = &typed->signature.settings,
                    .dtype = typed->signature.operand_dtype,
                    .result = td_place_as_array(&at->places[typed->first_output]),
                    .channels_last = at->places[typed->first_output].channels_last,
                    .err = err};
  stage.result.slot =
      td_slots_take(&at->slots, typed->first_output, td_type_bytes(&stage.result.type));
  planners[typed->op->id](&stage);
  td_stage_release(&stage);
  for (size_t i = 0; i < typed->read_count; i++) {
    if (typed->reads[i] == TD_NO_VALUE) continue;
    td_value_id owner = at->places[typed->reads[i]].slot;
    if (at->fusion.values[owner].last_user == node) td_slots_give_back(&at->slots, owner);
  }
  return stage.status;
}
