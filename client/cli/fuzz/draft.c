#include "client/cli/fuzz/draft.h"

#include <string.h>

void td_draft_clear(td_draft *draft) {
  draft->leaf_count = draft->step_count = draft->output_count = 0;
  draft->require = 0;
  draft->error = (td_case_error){0};
}

td_value_id td_draft_add_leaf(td_draft *draft, const td_leaf *leaf) {
  TD_ASSERT(draft->leaf_count < TD_DRAFT_LEAVES);
  draft->leaves[draft->leaf_count] = *leaf;
  return (td_value_id)draft->leaf_count++;
}

td_operand td_draft_operand(const td_draft *draft, td_value_id id) {
  if (id < TD_DRAFT_LEAVES) return draft->leaves[id].operand;
  return (td_operand){.type = draft->steps[id - TD_DRAFT_LEAVES].signature.result};
}

static size_t place_of(td_draft_step *step, const char *name) {
  for (size_t i = 0; i < step->attr_count; i++)
    if (!strcmp(step->attrs[i].name, name)) return i;
  TD_ASSERT(step->attr_count < TD_COUNTOF(step->attrs));
  return step->attr_count++;
}

void td_step_set(td_draft_step *step, td_attr attr) {
  step->attrs[place_of(step, attr.name)] = attr;
}

void td_step_set_list(td_draft_step *step, const char *name, const int64_t *items, int count) {
  size_t place = place_of(step, name);
  step->attrs[place] = (td_attr){name, TD_VALUE_LIST, .list_count = (size_t)count};
  for (int i = 0; i < count; i++) step->lists[place][i] = td_scalar_int(items[i]);
}

void td_step_bind(td_draft_step *step) {
  for (size_t i = 0; i < step->attr_count; i++) step->attrs[i].list = step->lists[i];
}

static void renumber(const td_draft *draft, td_value_id *ids, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (ids[i] >= TD_DRAFT_LEAVES) ids[i] -= (td_value_id)(TD_DRAFT_LEAVES - draft->leaf_count);
}

static void put(char *elements, td_dtype dtype, int64_t place, int64_t value) {
  size_t size = td_dtype_size(dtype);
  memcpy(elements + (size_t)place * size, td_scalar_cast(td_scalar_int(value), dtype).bytes, size);
}

static void fill_indices(td_dice *dice, const td_leaf *leaf, char *elements, int64_t count) {
  td_dtype dtype = leaf->operand.type.dtype;
  int64_t limit = TD_MIN(leaf->index_limit, INT64_C(1) << TD_MIN(td_dtypes[dtype].digits, 62));
  int64_t lowest = td_dtype_kind(dtype) == TD_KIND_SIGNED ? -limit : 0;
  for (int64_t i = 0; i < count; i++) put(elements, dtype, i, td_between(dice, lowest, limit - 1));
  if (!leaf->breaks_domain) return;
  const int64_t outside[] = {limit, -limit - 1, INT64_MAX, INT64_MIN, INT64_C(1) << 32};
  int64_t place = td_below(dice, count);
  put(elements, dtype, place, TD_ONE_OF(dice, outside));
}

static void fill(td_dice *dice, const td_leaf *leaf, char *elements) {
  td_dtype dtype = leaf->operand.type.dtype;
  int64_t count = td_shape_count(&leaf->operand.type.shape);
  if (leaf->is_axes) {
    for (int64_t i = 0; i < count; i++) put(elements, dtype, i, leaf->axes[i]);
    return;
  }
  if (leaf->index_limit) {
    fill_indices(dice, leaf, elements, count);
    return;
  }
  td_draw_elements(dice, dtype, leaf->domain, elements, count);
  if (!leaf->breaks_domain) return;
  int64_t place = td_chance(dice, 50) ? count - 1 : td_below(dice, count);
  put(elements, dtype, place, leaf->domain == TD_NOT_ZERO ? 0 : -1);
}

td_status td_draft_finish(td_draft *draft, td_case *out_case, td_error *err) {
  td_program_input inputs[TD_DRAFT_LEAVES];
  td_node nodes[TD_DRAFT_NODES];
  for (size_t i = 0; i < draft->leaf_count; i++)
    inputs[i] = (td_program_input){.operand = draft->leaves[i].operand};
  for (size_t i = 0; i < draft->step_count; i++) {
    td_draft_step *step = &draft->steps[i];
    td_step_bind(step);
    renumber(draft, step->inputs, step->input_count);
    nodes[i] =
        (td_node){step->name, step->inputs, step->input_count, step->attrs, step->attr_count};
  }
  renumber(draft, draft->outputs, draft->output_count);

  td_case view = {.program = {inputs, draft->leaf_count, nodes, draft->step_count, draft->outputs,
                              draft->output_count, .require = draft->require},
                  .error = draft->error};
  TD_TRY(td_case_copy(&view, out_case, err));
  for (size_t i = 0; i < draft->leaf_count; i++)
    if (!inputs[i].operand.weak)
      fill(&draft->dice, &draft->leaves[i], (char *)out_case->program.inputs[i].operand.constant);
  return TD_OK;
}
