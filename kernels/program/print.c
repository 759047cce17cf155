#include <inttypes.h>
#include <string.h>

#include "kernels/program/plan.h"

static void print_slot(const td_plan *plan, uint32_t slot, td_text *text) {
  size_t outputs_end = plan->input_count + plan->output_count;
  if (slot < plan->input_count)
    td_text_printf(text, "input %u", slot);
  else if (slot < outputs_end)
    td_text_printf(text, "output %zu", slot - plan->input_count);
  else
    td_text_printf(text, "temporary %zu", slot - outputs_end);
}

static void print_instr(const td_plan *plan, const td_group *group, int i, td_text *text) {
  const td_instr *instr = &group->instrs[i];
  td_text_printf(text, "  v%d: %s = ", i, td_dtype_name(instr->dtype));
  switch (instr->code) {
    case TD_INSTR_LOAD: {
      const td_view *view = &group->loads[instr->index];
      td_shape strides = {.rank = group->shape.rank};
      memcpy(strides.extents, view->strides, sizeof view->strides);
      print_slot(plan, view->slot, text);
      td_text_printf(text, ", strides %s", td_format_shape(&strides).text);
      if (view->offset) td_text_printf(text, ", from %" PRId64, view->offset);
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

void td_plan_print(const td_plan *plan, td_text *out_text) {
  if (plan->step_count == 0) td_text_printf(out_text, "nothing to compute\n");
  for (size_t i = 0; i < plan->step_count; i++) {
    td_text_printf(out_text, "group %zu ", i);
    print_group(plan, &plan->steps[i].group, out_text);
  }
}
