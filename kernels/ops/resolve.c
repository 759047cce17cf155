#include "kernels/ops/resolve.h"

#include <math.h>
#include <string.h>

#include "kernels/base/convert.h"
#include "kernels/ops/plugin.h"
#include "kernels/ops/rules.h"

static td_status check_arity(const td_op *op, size_t count, td_error *err) {
  size_t least = 0, most = 0;
  for (; op->inputs[most].name; most++) least += !op->inputs[most].optional;
  if (op->inputs->variadic) most = TD_MAX_VARIADIC;
  if (count >= least && count <= most) return TD_OK;
  if (least == most)
    return td_fail(err, TD_INVALID_ARGUMENT, "takes %zu input%s, got %zu", most,
                   most == 1 ? "" : "s", count);
  return td_fail(err, TD_INVALID_ARGUMENT, "takes %zu to %zu inputs, got %zu", least, most, count);
}

/* An input that fixes a shape is the row's last, and becomes the attribute of the same name. */
static td_status take_inputs(td_use *use, const td_operand *const *inputs, size_t count,
                             td_error *err) {
  use->operands = inputs;
  use->operand_count = 0;
  for (size_t i = 0; i < count; i++) {
    const td_input_spec *spec = td_op_input(use->op, i);
    if (!inputs[i]) {
      if (!spec->optional)
        return td_fail(err, TD_INVALID_ARGUMENT, "input %s is required", spec->name);
    } else if (spec->fixes_shape) {
      td_attr_value *value = &use->attrs[td_attr_index(use->op, spec->name)];
      if (value->given)
        return td_fail(err, TD_INVALID_ARGUMENT, "%s is given both as an input and as an attribute",
                       spec->name);
      TD_TRY(td_axes_from_input(inputs[i], value, err));
    } else if (inputs[i]->weak && use->op->kind == TD_OP_ROUTINE && !spec->may_be_weak) {
      return td_fail(err, TD_INVALID_ARGUMENT, "input %s must be a tensor, got the number %s",
                     spec->name, td_format_scalar(inputs[i]->scalar).text);
    } else {
      use->operand_count = (int)i + 1;
    }
  }
  return TD_OK;
}

/* So a type rule meets complex numbers only if its row has asked for them. */
static td_status apply_type_rule(const td_use *use, td_signature *signature, td_error *err) {
  const td_op *op = use->op;
  for (int i = 0; !op->takes_complex && i < use->operand_count; i++) {
    const td_operand *x = use->operands[i];
    if (!x || (x->weak ? x->scalar.kind : td_dtype_kind(x->type.dtype)) != TD_KIND_COMPLEX)
      continue;
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "takes no complex numbers, and input %s is %s; take real, imag or abs first",
                   td_op_input(op, (size_t)i)->name,
                   x->weak ? td_format_scalar(x->scalar).text : td_dtype_name(x->type.dtype));
  }
  const td_attr_value *named = op->takes_complex || !op->attrs ? NULL : td_use_attr(use, "dtype");
  if (named && td_is_complex(named->dtype))
    return td_fail(err, TD_INVALID_ARGUMENT, "gives no complex numbers, and the dtype is %s",
                   td_dtype_name(named->dtype));
  return op->type_rule->apply(use, signature, err);
}

/* Binds the scalars of a row's clamped_recipe. */
static void bind_clamped(const td_use *use, td_signature *signature) {
  td_dtype dtype = signature->compute_dtype;
  __int128 highest = ((__int128)1 << td_dtypes[dtype].digits) - 1;
  __int128 lowest = td_dtype_kind(dtype) == TD_KIND_SIGNED ? -highest - 1 : 0;
  __int128 tied[2] = {0}; /* What the operands really are, where they seem equal. */
  for (int i = 0; i < 2; i++) {
    if (!use->operands[i]->weak) continue;
    tied[i] = td_whole_number(use->operands[i]->scalar);
    __int128 clamped = TD_MIN(TD_MAX(tied[i], lowest), highest);
    signature->weak_inputs[i] = td_scalar_cast(td_scalar_uint((uint64_t)clamped), dtype);
    if (!use->operands[1 - i]->weak) tied[1 - i] = clamped;
  }
  td_order order = tied[0] < tied[1] ? TD_BELOW : tied[0] > tied[1] ? TD_ABOVE : TD_EQUAL;
  signature->number_attrs[0] = td_scalar_cast(td_scalar_bool(use->op->true_if & order), dtype);
}

/* A number attribute with no plain default has been set by the shape rule. */
static td_status bind_for_routine(const td_use *use, td_signature *signature, td_error *err) {
  for (int i = 0; i < use->operand_count; i++) {
    if (!use->operands[i] || !use->operands[i]->weak) continue;
    td_dtype dtype = td_use_data(use, i) ? signature->operand_dtype : TD_I64;
    TD_TRY(td_scalar_fit(use->operands[i]->scalar, dtype, &signature->weak_inputs[i], err));
  }
  const td_attr_spec *first = use->op->attrs;
  if (first && first->type == TD_ATTR_NUMBER && (first->default_text || use->attrs[0].given))
    signature->number_attrs[0] = td_scalar_cast(use->attrs[0].number, signature->compute_dtype);
  return TD_OK;
}

static td_status bind_scalars(const td_use *use, td_signature *signature, td_error *err) {
  const td_op *op = use->op;
  if (op->form == TD_FORM_CREATION) return TD_OK;
  if (op->kind == TD_OP_ROUTINE) return bind_for_routine(use, signature, err);
  if (op->clamped_recipe && td_is_integer(signature->compute_dtype)) {
    bind_clamped(use, signature);
    return TD_OK;
  }
  for (int i = 0; i < use->operand_count; i++) {
    if (!use->operands[i]->weak) continue;
    td_scalar scalar = use->operands[i]->scalar;
    if (op->kind != TD_OP_REDUCTION && !op->type_rule->narrows_scalars) {
      TD_TRY(td_scalar_fit(scalar, signature->compute_dtype, &signature->weak_inputs[i], err));
      continue;
    }
    /* The number stands for a tensor of rank 0, which is cast like any other. */
    td_element typed;
    if (!td_use_attr(use, "dtype") && signature->operand_dtype != TD_BOOL)
      TD_TRY(td_scalar_fit(scalar, signature->operand_dtype, &typed, err));
    typed = td_scalar_cast(scalar, signature->operand_dtype);
    td_convert(signature->compute_dtype, signature->weak_inputs[i].bytes, signature->operand_dtype,
               typed.bytes);
  }
  for (int i = 0; op->attrs && op->attrs[i].name; i++) {
    if (op->attrs[i].type != TD_ATTR_NUMBER) continue;
    td_status status = td_scalar_fit(use->attrs[i].number, signature->compute_dtype,
                                     &signature->number_attrs[i], err);
    if (status == TD_OK) continue;
    td_error_prefix(err, "attribute %s", op->attrs[i].name);
    return status;
  }
  return TD_OK;
}

/* Conversions to integers truncate or wrap, which every device does alike. */
static bool conversion_rounds(td_dtype to, td_dtype from) {
  return to != from && td_is_floating(to) && !td_converts_losslessly(to, from);
}

static bool number_rounds(td_dtype to, td_scalar given) {
  if (given.kind == TD_KIND_COMPLEX)
    return number_rounds(to, td_scalar_float(given.f)) ||
           number_rounds(to, td_scalar_float(given.imag));
  td_element element = td_scalar_cast(given, to);
  double kept = td_scalar_read(to, &element).f;
  if (given.kind == TD_KIND_FLOAT) return kept != given.f && !isnan(kept);
  /* A long double holds every 64-bit integer. */
  return kept != (given.kind == TD_KIND_UNSIGNED ? (long double)given.u : (long double)given.i);
}

static bool operand_rounds(td_dtype to, const td_operand *operand) {
  if (!operand->weak) return conversion_rounds(to, operand->type.dtype);
  return td_is_floating(to) && number_rounds(to, operand->scalar);
}

static bool rounds(const td_use *use, const td_signature *signature) {
  if (use->op->type_rule == &td_type_rule_cast)
    return operand_rounds(signature->result.dtype, use->operands[0]);
  if (!td_is_floating(signature->compute_dtype)) return false;
  if (use->op->exactness == TD_EXACT_UNLESS_FLOAT) return true;
  for (int i = 0; i < use->operand_count; i++) {
    if (!td_use_data(use, i)) continue;
    /* In x < 0.1, the number names a value of x's dtype, and none of it reaches the result. */
    if (use->op->true_if && use->operands[i]->weak) continue;
    if (operand_rounds(signature->operand_dtype, use->operands[i])) return true;
  }
  return false;
}

static td_contracts contracts_of(const td_use *use, const td_signature *signature) {
  const td_op *op = use->op;
  unsigned given = TD_CONTRACT_DETERMINISTIC;
  td_dtype dtype = signature->compute_dtype;
  float of_modulus = td_is_complex(dtype) ? op->complex_ulp[dtype == TD_C128] : 0;
  if (isinf(of_modulus)) return (td_contracts){given, 0};
  if (of_modulus > 0) return (td_contracts){given | TD_CONTRACT_MAX_ULP, of_modulus};
  if (op->kind == TD_OP_ROUTINE && td_is_floating(signature->compute_dtype) &&
      td_use_combines_arithmetically(use))
    return (td_contracts){given, 0};
  if (!rounds(use, signature))
    return (td_contracts){given | TD_CONTRACT_EXACT | TD_CONTRACT_MAX_ULP, 0};
  if (op->floats_vary) return (td_contracts){0};
  /* A comparison is right for its operands once they have rounded. */
  if (op->true_if) return (td_contracts){given | TD_CONTRACT_MAX_ULP, 0};
  /* An op that never rounds has only the rounding of its operands. */
  float bound = op->exactness == TD_EXACT_ALWAYS ? 0.5f : op->max_ulp;
  /* The error of f32 arithmetic is small beside the last rounding, to f16 or bf16. */
  if (signature->result.dtype != signature->compute_dtype) bound = TD_MIN(bound, 1.0f);
  return (td_contracts){given | (bound > 0 ? TD_CONTRACT_MAX_ULP : 0), bound};
}

td_status td_op_resolve(const td_op *op, const td_operand *const *inputs, size_t input_count,
                        const td_attr *attrs, size_t attr_count, td_signature *out_signature,
                        td_error *err) {
  td_use use;
  use.op = op;
  TD_TRY(check_arity(op, input_count, err));
  TD_TRY(td_attrs_read(op, attrs, attr_count, use.attrs, err));
  TD_TRY(take_inputs(&use, inputs, input_count, err));

  /* GCC turns a memset of this size into an instruction that is slow to start. */
  explicit_bzero(out_signature, sizeof *out_signature);
  TD_TRY(apply_type_rule(&use, out_signature, err));
  TD_TRY(op->shape_rule->apply(&use, out_signature, err));
  td_type *result = &out_signature->result;
  TD_TRY(
      td_type_make(result->dtype, result->shape.extents, (size_t)result->shape.rank, result, err));
  TD_TRY(bind_scalars(&use, out_signature, err));
  out_signature->contracts = contracts_of(&use, out_signature);
  return TD_OK;
}

bool td_op_describe(const td_op *op, td_dtype dtype, td_dtype *out_result,
                    td_contracts *out_contracts) {
  td_operand operand = {.type = {.dtype = dtype}}, condition = {.type = {.dtype = TD_BOOL}};
  const td_operand *inputs[TD_MAX_OP_INPUTS];
  size_t input_count = 0;
  for (const td_input_spec *spec = op->inputs; spec->name && !spec->optional; spec++)
    inputs[input_count++] = spec->role == TD_ROLE_MASK ? &condition : &operand;
  if (op->type_rule == &td_type_rule_select) inputs[0] = &condition;
  const td_operand numbers[] = {{true, .scalar = td_scalar_int(0)},
                                {true, .scalar = td_scalar_int(1)}};
  bool creates = op->form == TD_FORM_CREATION;
  for (size_t i = 0; creates && i < input_count; i++) inputs[i] = &numbers[i % 2];

  td_signature signature = {0};
  td_error err;
  if (op->kind == TD_OP_ROUTINE) { /* No one shape suits them all, and none changes the dtypes. */
    td_operand indices = {.type = {.dtype = TD_I64}};
    if (op->type_rule == &td_type_rule_indexed) inputs[1] = &indices;
    td_use use = {op, inputs, .operand_count = (int)input_count};
    if (apply_type_rule(&use, &signature, &err) != TD_OK) return false;
    *out_result = signature.result.dtype;
    *out_contracts = contracts_of(&use, &signature);
    return true;
  }

  td_attr attrs[TD_MAX_OP_ATTRS];
  size_t attr_count = 0;
  /* A plugin's default need not fit every dtype that it has a loop for. */
  for (const td_attr_spec *spec = op->attrs; spec && spec->name; spec++)
    if (spec->required || td_as_plugin(op) || (creates && spec->type == TD_ATTR_DTYPE))
      attrs[attr_count++] = (td_attr){
          spec->name,
          spec->type == TD_ATTR_DTYPE                                     ? TD_VALUE_STRING
          : spec->type == TD_ATTR_INTEGER || spec->type == TD_ATTR_NUMBER ? TD_VALUE_SCALAR
                                                                          : TD_VALUE_LIST,
          td_scalar_int(0), .string = td_dtype_name(dtype)};

  if (td_op_resolve(op, inputs, input_count, attrs, attr_count, &signature, &err) != TD_OK)
    return false;
  *out_result = signature.result.dtype;
  *out_contracts = signature.contracts;
  return true;
}

const char *td_op_type_rule_name(const td_op *op) { return op->type_rule->name; }
const char *td_op_shape_rule_name(const td_op *op) { return op->shape_rule->name; }
