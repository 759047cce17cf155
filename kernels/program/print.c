#include <inttypes.h>
#include <string.h>

#include "kernels/program/plan.h"

static void print_slot(const td_plan *plan, uint32_t slot, td_text *text) {
  size_t outputs_end = plan->input_count + plan->output_count;
  if (slot == TD_POSITIONS)
    td_text_printf(text, "positions");
  else if (slot < plan->input_count)
    td_text_printf(text, "input %u", slot);
  else if (slot < outputs_end)
    td_text_printf(text, "output %zu", slot - plan->input_count);
  else
    td_text_printf(text, "temporary %zu", slot - outputs_end);
}

static void print_place(const td_plan *plan, uint32_t slot, int rank, const int64_t *strides,
                        int64_t offset, td_text *text) {
  td_shape list = {.rank = rank};
  memcpy(list.extents, strides, sizeof list.extents);
  print_slot(plan, slot, text);
  td_text_printf(text, ", strides %s", td_format_shape(&list).text);
  if (offset) td_text_printf(text, ", from %" PRId64, offset);
}

static void print_instr(const td_plan *plan, const td_group *group, int i, td_text *text) {
  const td_instr *instr = &group->instrs[i];
  td_text_printf(text, "  v%d: %s = ", i, td_dtype_name(instr->dtype));
  switch (instr->code) {
    case TD_INSTR_LOAD: {
      const td_view *view = &group->loads[instr->index];
      print_place(plan, view->slot, group->shape.rank, view->strides, view->offset, text);
      break;
    }
    case TD_INSTR_SCALAR: td_text_printf(text, "scalar %u", instr->index); break;
    case TD_INSTR_CAST: td_text_printf(text, "cast(v%d)", instr->args[0]); break;
    case TD_INSTR_REDUCE: td_text_printf(text, "%s(v%d)", instr->op->name, instr->args[0]); break;
    case TD_INSTR_APPLY:
      td_text_printf(text, "%s(", instr->op->name);
      for (int k = 0; k < instr->op->arity; k++)
        td_text_printf(text, "%sv%d", k ? ", " : "", instr->args[k]);
      td_text_printf(text, ")");
      break;
  }
  td_text_printf(text, "\n");
}

static void print_group(const td_plan *plan, const td_group *group, td_text *text) {
  td_text_printf(text, "over %s", td_format_shape(&group->shape).text);
  td_shape axes = {0};
  for (int axis = 0; axis < group->shape.rank; axis++)
    if (group->reduced_axes >> axis & 1) axes.extents[axes.rank++] = axis;
  if (axes.rank) td_text_printf(text, ", reducing axes %s", td_format_shape(&axes).text);
  td_text_printf(text, "\n");
  for (int i = 0; i < group->instr_count; i++) print_instr(plan, group, i, text);
  for (int i = 0; i < group->store_count; i++) {
    td_text_printf(text, "  ");
    print_slot(plan, group->stores[i].slot, text);
    td_text_printf(text, " = v%d\n", group->stores[i].value);
  }
}

static void print_array(const td_plan *plan, const char *verb, const td_array *array,
                        td_text *text) {
  if (!array->given) return;
  td_text_printf(text, "  %s %s: ", verb, td_format_type(&array->type).text);
  if (array->panel_width) {
    print_slot(plan, array->slot, text);
    td_text_printf(text, ", in panels of %d", array->panel_width);
  } else {
    print_place(plan, array->slot, array->type.shape.rank, array->strides, array->offset, text);
  }
  td_text_printf(text, "\n");
}

static void print_routine(const td_plan *plan, const td_routine *routine, td_text *text) {
  td_text_printf(text, "for %s\n", plan->node_names[routine->node]);
  for (int i = 0; i < TD_ROUTINE_MAX_OPERANDS; i++)
    print_array(plan, "reads", &routine->operands[i], text);
  print_array(plan, "writes", &routine->result, text);
}

static void print_steps(const td_plan *plan, td_text *out_text) {
  if (plan->step_count == 0) td_text_printf(out_text, "nothing to compute\n");
  for (size_t i = 0; i < plan->step_count; i++) {
    const td_step *step = &plan->steps[i];
    td_text_printf(out_text, "%s %zu ", step->kind == TD_STEP_GROUP ? "group" : "routine", i);
    if (step->kind == TD_STEP_GROUP)
      print_group(plan, &step->group, out_text);
    else
      print_routine(plan, step->routine, out_text);
  }
}

void td_plan_print(const td_plan *plan, td_text *out_text) {
  print_steps(plan, out_text);
  if (!plan->in_planes) return;
  td_text_printf(out_text, "or on a CPU:\n");
  print_steps(plan->in_planes, out_text);
}
