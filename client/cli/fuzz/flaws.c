#include "client/cli/fuzz/flaws.h"

#include <string.h>

#include "kernels/ops/registry.h"

static bool has_types(const td_draft_step *step, const char *rule) {
  return !strcmp(td_op_type_rule_name(step->op), rule);
}

static bool has_shapes(const td_draft_step *step, const char *rule) {
  return !strcmp(td_op_shape_rule_name(step->op), rule);
}

static td_type input_type(const td_draft *draft, const td_draft_step *step, size_t input) {
  return td_draft_operand(draft, step->inputs[input]).type;
}

static void replace_input(td_draft *draft, td_draft_step *step, size_t input, td_type type) {
  step->inputs[input] = td_draft_add_leaf(draft, &(td_leaf){.operand.type = type});
}

static void change_dtype(td_draft *draft, td_draft_step *step, size_t input, td_dtype dtype) {
  replace_input(draft, step, input, (td_type){dtype, input_type(draft, step, input).shape});
}

static td_value_id add_number(td_draft *draft, int64_t number) {
  td_leaf leaf = {.operand = {.weak = true, .scalar = td_scalar_int(number)}};
  return td_draft_add_leaf(draft, &leaf);
}

static td_value_id value_of(const td_draft *draft, const td_draft_step *step) {
  return (td_value_id)(TD_DRAFT_LEAVES + (step - draft->steps));
}

static bool is_plain_arithmetic(const td_draft_step *step) {
  return has_types(step, "arithmetic") && !step->op->attrs;
}

static bool unknown_op(td_draft *draft, td_draft_step *step) {
  static const char *const names[] = {"addd", "ADD", "tensor.", "add ", "no_such_op"};
  draft->error.mention = step->name = TD_ONE_OF(&draft->dice, names);
  return true;
}

/* From a fixed list, so that a new row does not change the programs that leave it out. */
static bool internal_op(td_draft *draft, td_draft_step *step) {
  static const td_op_id parts[] = {TD_OP_complement, TD_OP_logistic, TD_OP_philox_low};
  draft->error.mention = step->name = td_ops[TD_ONE_OF(&draft->dice, parts)].name;
  return true;
}

static bool extra_input(td_draft *draft, td_draft_step *step) {
  (void)draft;
  if (step->op->inputs->variadic) return false;
  size_t most = 0;
  while (step->op->inputs[most].name) most++;
  while (step->input_count <= most) step->inputs[step->input_count++] = step->inputs[0];
  return true;
}

static bool missing_input(td_draft *draft, td_draft_step *step) {
  (void)draft;
  do step->input_count--;
  while (step->input_count &&
         (step->op->inputs->variadic || step->op->inputs[step->input_count].optional));
  return true;
}

static bool unknown_attribute(td_draft *draft, td_draft_step *step) {
  static const char *const names[] = {"axsi", "keep_dims", "Dtype", "no_such_attribute"};
  draft->error.mention = TD_ONE_OF(&draft->dice, names);
  td_step_set(step, (td_attr){draft->error.mention, .scalar = td_scalar_int(0)});
  return true;
}

static bool missing_attribute(td_draft *draft, td_draft_step *step) {
  (void)draft;
  if (!step->op->attrs || !step->op->attrs->required) return false;
  step->attr_count = 0;
  return true;
}

static bool mistyped_attribute(td_draft *draft, td_draft_step *step) {
  if (!step->attr_count) return false;
  td_attr *attr = &step->attrs[td_below(&draft->dice, (int64_t)step->attr_count)];
  attr->form = attr->form == TD_VALUE_STRING ? TD_VALUE_SCALAR : TD_VALUE_STRING;
  attr->scalar = td_scalar_int(32);
  attr->string = "one";
  draft->error.mention = attr->name;
  return true;
}

static bool unknown_dtype(td_draft *draft, td_draft_step *step) {
  static const char *const names[] = {"f33", "i128", "string"};
  for (td_attr *attr = step->attrs; attr < step->attrs + step->attr_count; attr++) {
    if (attr->form != TD_VALUE_STRING) continue;
    draft->error.mention = attr->string = TD_ONE_OF(&draft->dice, names);
    return true;
  }
  return false;
}

static bool clashing_shapes(td_draft *draft, td_draft_step *step) {
  if (!has_shapes(step, "broadcast") || step->input_count < 2) return false;
  size_t changed = (size_t)td_below(&draft->dice, 2);
  td_type other = input_type(draft, step, 1 - changed);
  td_operand old = td_draft_operand(draft, step->inputs[changed]);
  if (old.weak || !other.shape.rank) return false;
  int64_t *extent = &other.shape.extents[td_below(&draft->dice, other.shape.rank)];
  if (*extent < 2) return false;
  *extent = *extent > 2 && td_chance(&draft->dice, 80) ? *extent - 1 : 0;
  replace_input(draft, step, changed, (td_type){old.type.dtype, other.shape});
  return true;
}

static bool not_a_scalar(td_draft *draft, td_draft_step *step) {
  size_t input = has_shapes(step, "scalars") ? (size_t)td_below(&draft->dice, 2) : 1;
  if (!has_shapes(step, "scalars") && !has_shapes(step, "tensor_scalar")) return false;
  td_operand old = td_draft_operand(draft, step->inputs[input]);
  if (old.weak) return false;
  replace_input(draft, step, input, (td_type){old.type.dtype, {1, {1}}});
  return true;
}

static bool no_common_dtype(td_draft *draft, td_draft_step *step) {
  static const td_dtype signed_dtypes[] = {TD_I8, TD_I16, TD_I32, TD_I64};
  if (step->input_count != 2 || !(is_plain_arithmetic(step) || has_types(step, "compare")))
    return false;
  size_t first = (size_t)td_below(&draft->dice, 2);
  change_dtype(draft, step, first, TD_U64);
  change_dtype(draft, step, 1 - first, TD_ONE_OF(&draft->dice, signed_dtypes));
  return true;
}

static bool bool_arithmetic(td_draft *draft, td_draft_step *step) {
  if (!is_plain_arithmetic(step)) return false;
  for (size_t i = 0; i < step->input_count; i++) change_dtype(draft, step, i, TD_BOOL);
  return true;
}

static bool number_out_of_range(td_draft *draft, td_draft_step *step) {
  td_dtype dtype = step->signature.result.dtype;
  if (!is_plain_arithmetic(step) || step->input_count != 2 || !td_is_integer(dtype) ||
      td_dtype_size(dtype) == 8)
    return false;
  int64_t above = (int64_t)1 << td_dtypes[dtype].digits;
  int64_t below = td_dtype_kind(dtype) == TD_KIND_SIGNED ? -above - 1 : -1;
  change_dtype(draft, step, 0, dtype);
  step->inputs[1] = add_number(draft, td_chance(&draft->dice, 50) ? above : below);
  return true;
}

static bool condition_not_bool(td_draft *draft, td_draft_step *step) {
  if (!has_types(step, "select")) return false;
  change_dtype(draft, step, 0, (td_dtype)td_between(&draft->dice, TD_BOOL + 1, TD_DTYPE_COUNT - 1));
  return true;
}

static bool axis_out_of_range(td_draft *draft, td_draft_step *step) {
  if (step->op->kind != TD_OP_REDUCTION || step->input_count != 1) return false;
  int rank = input_type(draft, step, 0).shape.rank;
  int64_t axis = td_chance(&draft->dice, 50) ? rank : -rank - 1;
  td_step_set(step, (td_attr){"axis", .scalar = td_scalar_int(axis)});
  return true;
}

static bool repeated_axis(td_draft *draft, td_draft_step *step) {
  int rank = input_type(draft, step, 0).shape.rank;
  if (!has_shapes(step, "reduce") || step->input_count != 1 || !rank) return false;
  int64_t axis = td_below(&draft->dice, rank);
  td_step_set_list(step, "axis", (int64_t[]){axis, axis - rank}, 2);
  return true;
}

static bool reduction_over_nothing(td_draft *draft, td_draft_step *step) {
  if (!step->op->needs_element || !step->signature.reduced_axes) return false;
  td_type type = input_type(draft, step, 0);
  type.shape.extents[__builtin_ctz(step->signature.reduced_axes)] = 0;
  replace_input(draft, step, 0, type);
  return true;
}

static bool reshape_to_another_count(td_draft *draft, td_draft_step *step) {
  (void)draft;
  if (!has_shapes(step, "reshape")) return false;
  int64_t count = td_shape_count(&step->signature.result.shape) + 1;
  td_step_set_list(step, "shape", &count, 1);
  return true;
}

static bool step_of_zero(td_draft *draft, td_draft_step *step) {
  if (!has_shapes(step, "slice") || !input_type(draft, step, 0).shape.rank) return false;
  step->attr_count = 0;
  td_step_set_list(step, "step", (int64_t[]){0}, 1);
  return true;
}

static bool weak_output(td_draft *draft, td_draft_step *step) {
  (void)step;
  draft->outputs[draft->output_count++] = add_number(draft, 1);
  return true;
}

static bool unmet_contract(td_draft *draft, td_draft_step *step) {
  if (!has_types(step, "float") || step->op->exactness == TD_EXACT_ALWAYS) return false;
  draft->require = TD_CONTRACT_EXACT;
  return true;
}

/* The node becomes an output, since an empty view of it would leave it unneeded. */
static bool arithmetic_fault(td_draft *draft, td_draft_step *step) {
  td_domain domain = td_domain_of(step->op, step->signature.operand_dtype);
  td_value_id *last = &step->inputs[step->input_count - 1];
  td_leaf leaf = {td_draft_operand(draft, *last), domain, .breaks_domain = true};
  if (domain == TD_ANY_VALUE || leaf.operand.weak || !td_shape_count(&step->signature.result.shape))
    return false;
  for (const td_draft_step *earlier = draft->steps; earlier < step; earlier++)
    if (has_types(earlier, "indexed")) return false; /* Its fault might come first. */
  if (domain == TD_NOT_NEGATIVE && td_dtype_kind(leaf.operand.type.dtype) != TD_KIND_SIGNED)
    return false;
  *last = td_draft_add_leaf(draft, &leaf);
  draft->outputs[draft->output_count++] = value_of(draft, step);
  return true;
}

static bool index_outside(td_draft *draft, td_draft_step *step) {
  if (!has_types(step, "indexed") || step->inputs[1] >= TD_DRAFT_LEAVES) return false;
  td_leaf *indices = &draft->leaves[step->inputs[1]];
  if (!indices->index_limit || indices->operand.weak || indices->operand.type.dtype != TD_I64 ||
      !td_shape_count(&indices->operand.type.shape) ||
      !td_shape_count(&step->signature.result.shape))
    return false;
  /* Another fault might come first. */
  if (step != draft->steps) return false;
  indices->breaks_domain = true;
  draft->outputs[draft->output_count++] = value_of(draft, step);
  return true;
}

#define REFUSED(reason) (td_status) TD_CODE_OF_##reason, TD_REASON_##reason

static const struct {
  bool (*apply)(td_draft *draft, td_draft_step *step);
  td_case_error error; /* One with no mention may get it from apply. */
} flaws[] = {
    {unknown_op, {REFUSED(UNKNOWN_OP), "unknown op", NULL}},
    {internal_op, {REFUSED(UNKNOWN_OP), "internal op", NULL}},
    {extra_input, {REFUSED(BAD_REQUEST), "extra input", "input"}},
    {missing_input, {REFUSED(BAD_REQUEST), "missing input", "input"}},
    {unknown_attribute, {REFUSED(BAD_REQUEST), "unknown attribute", NULL}},
    {missing_attribute, {REFUSED(BAD_REQUEST), "missing attribute", "required"}},
    {mistyped_attribute, {REFUSED(BAD_REQUEST), "mistyped attribute", NULL}},
    {unknown_dtype, {REFUSED(BAD_REQUEST), "unknown dtype", NULL}},
    {clashing_shapes, {REFUSED(BAD_REQUEST), "clashing shapes", "broadcast"}},
    {not_a_scalar, {REFUSED(BAD_REQUEST), "not a scalar", "must be a scalar"}},
    {no_common_dtype, {REFUSED(BAD_REQUEST), "no common dtype", "u64"}},
    {bool_arithmetic, {REFUSED(BAD_REQUEST), "bool arithmetic", "bool"}},
    {number_out_of_range, {REFUSED(BAD_REQUEST), "number out of range", "out of range"}},
    {condition_not_bool, {REFUSED(BAD_REQUEST), "condition not bool", "condition"}},
    {axis_out_of_range, {REFUSED(BAD_REQUEST), "axis out of range", "out of range"}},
    {repeated_axis, {REFUSED(BAD_REQUEST), "repeated axis", "repeated"}},
    {reduction_over_nothing, {REFUSED(BAD_REQUEST), "reduction over nothing", "empty"}},
    {reshape_to_another_count, {REFUSED(BAD_REQUEST), "reshape to another count", "elements"}},
    {step_of_zero, {REFUSED(BAD_REQUEST), "step of zero", "step"}},
    {weak_output, {REFUSED(BAD_REQUEST), "weak output", "weak"}},
    {unmet_contract, {REFUSED(CONTRACT), "unmet contract", "exact"}},
    {arithmetic_fault, {REFUSED(ARITHMETIC), "arithmetic fault", "integer"}},
    {index_outside, {REFUSED(BAD_INDEX), "index outside", "outside"}},
};

_Static_assert(TD_COUNTOF(flaws) == TD_FLAW_COUNT, "TD_FLAW_COUNT is the number of rows");

const char *td_flaw_name(int flaw) { return flaws[flaw].error.flaw; }

bool td_flaw_apply(int flaw, td_draft *draft) {
  int count = (int)draft->step_count, order[TD_DRAFT_NODES];
  td_shuffled(&draft->dice, count, order);
  draft->error = flaws[flaw].error;
  for (int i = 0; i < count; i++)
    if (flaws[flaw].apply(draft, &draft->steps[order[i]])) return true;
  draft->error = (td_case_error){0};
  return false;
}
