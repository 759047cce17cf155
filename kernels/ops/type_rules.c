#include "kernels/ops/promote.h"
#include "kernels/ops/rules.h"

static td_status promote_from(const td_use *use, int first, td_dtype *out_dtype, td_error *err) {
  td_dtype dtypes[TD_DTYPE_COUNT];
  size_t count = 0;
  unsigned weak_kinds = 0, seen = 0;
  for (int i = first; i < use->operand_count; i++) {
    const td_operand *operand = td_use_data(use, i);
    if (!operand) continue;
    if (operand->weak) {
      weak_kinds |= 1u << operand->scalar.kind;
    } else if (!(seen >> operand->type.dtype & 1)) {
      seen |= 1u << operand->type.dtype;
      dtypes[count++] = operand->type.dtype;
    }
  }
  for (int i = 0; use->op->attrs && use->op->attrs[i].name; i++)
    if (use->op->attrs[i].type == TD_ATTR_NUMBER) weak_kinds |= 1u << use->attrs[i].number.kind;
  if (count != 1 || weak_kinds) return td_promote(dtypes, count, weak_kinds, out_dtype, err);
  *out_dtype = dtypes[0];
  return TD_OK;
}

static td_status promote_operands(const td_use *use, td_dtype *out_dtype, td_error *err) {
  return promote_from(use, 0, out_dtype, err);
}

static td_status set_dtypes(td_signature *signature, td_dtype operand, td_dtype result) {
  signature->operand_dtype = operand;
  signature->compute_dtype = td_working_dtype(operand);
  signature->result.dtype = result;
  return TD_OK;
}

static td_status refuse_bool(td_dtype dtype, td_error *err) {
  if (dtype != TD_BOOL) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "the result would be bool, which has no arithmetic; use an integer dtype");
}

static td_status refuse_dropping_imag(td_dtype to, td_dtype from, td_error *err) {
  if (!td_is_complex(from) || td_is_complex(to) || to == TD_BOOL) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "a cast from %s to %s would drop the imaginary part; take the op real first",
                 td_dtype_name(from), td_dtype_name(to));
}

static td_dtype named_dtype(const td_use *use, td_dtype otherwise) {
  const td_attr_value *named = td_use_attr(use, "dtype");
  return named ? named->dtype : otherwise;
}

static td_dtype widest_integer(td_dtype dtype) {
  return td_dtype_kind(dtype) == TD_KIND_UNSIGNED ? TD_U64 : TD_I64;
}

static td_status promote(const td_use *use, td_signature *signature, td_error *err) {
  td_dtype dtype;
  TD_TRY(promote_operands(use, &dtype, err));
  return set_dtypes(signature, dtype, dtype);
}

static td_status arithmetic(const td_use *use, td_signature *signature, td_error *err) {
  TD_TRY(promote(use, signature, err));
  return refuse_bool(signature->result.dtype, err);
}

static td_status part(const td_use *use, td_signature *signature, td_error *err) {
  TD_TRY(arithmetic(use, signature, err));
  signature->result.dtype = td_part_dtype(signature->result.dtype);
  return TD_OK;
}

static td_status bitwise(const td_use *use, td_signature *signature, td_error *err) {
  TD_TRY(promote(use, signature, err));
  if (!td_is_float(signature->result.dtype)) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "the result would be %s, which has no bit operations; use an integer dtype",
                 td_dtype_name(signature->result.dtype));
}

static td_status integer(const td_use *use, td_signature *signature, td_error *err) {
  TD_TRY(bitwise(use, signature, err));
  return refuse_bool(signature->result.dtype, err);
}

static td_status to_float(const td_use *use, td_signature *signature, td_error *err) {
  td_dtype dtype;
  TD_TRY(promote_operands(use, &dtype, err));
  /* A weak integer takes the float that is computed in, so it does not widen bool to i64 first. */
  bool typed = false, only_bool = true;
  for (int i = 0; i < use->operand_count; i++) {
    if (!td_use_data(use, i) || use->operands[i]->weak) continue;
    typed = true;
    only_bool &= use->operands[i]->type.dtype == TD_BOOL;
  }
  dtype = td_float_for(typed && only_bool && !td_is_complex(dtype) ? TD_BOOL : dtype);
  return set_dtypes(signature, dtype, dtype);
}

static td_status to_complex(const td_use *use, td_signature *signature, td_error *err) {
  TD_TRY(to_float(use, signature, err));
  signature->result.dtype = signature->compute_dtype = td_complex_for(signature->result.dtype);
  /* Not f16, to which an integer would round on its way. */
  signature->operand_dtype = td_part_dtype(signature->result.dtype);
  return TD_OK;
}

static td_status compare(const td_use *use, td_signature *signature, td_error *err) {
  td_dtype dtype;
  TD_TRY(promote_operands(use, &dtype, err));
  return set_dtypes(signature, dtype, TD_BOOL);
}

static td_status choose(const td_use *use, td_signature *signature, td_error *err) {
  const td_operand *condition = use->operands[0];
  if (condition->weak ? condition->scalar.kind != TD_KIND_BOOL : condition->type.dtype != TD_BOOL)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "the condition must be bool, got %s; compare it with 0 or cast it",
                   condition->weak ? td_format_scalar(condition->scalar).text
                                   : td_dtype_name(condition->type.dtype));
  td_dtype dtype;
  TD_TRY(promote_from(use, 1, &dtype, err));
  return set_dtypes(signature, dtype, dtype);
}

static td_status cast(const td_use *use, td_signature *signature, td_error *err) {
  const td_operand *x = use->operands[0];
  td_dtype dtype;
  TD_TRY(promote_operands(use, &dtype, err));
  if (x->weak && x->scalar.kind == TD_KIND_UNSIGNED) dtype = TD_U64;
  TD_TRY(refuse_dropping_imag(named_dtype(use, dtype), dtype, err));
  return set_dtypes(signature, dtype, named_dtype(use, dtype));
}

/* Integers wrap, so a sum in 64 bits that is then cut down equals a sum in the narrower type. */
static td_status sum_in(td_dtype dtype, td_dtype from, td_signature *signature, td_error *err) {
  TD_TRY(refuse_dropping_imag(dtype, from, err));
  TD_TRY(refuse_bool(dtype, err));
  set_dtypes(signature, dtype, dtype);
  if (!td_is_floating(dtype)) signature->compute_dtype = widest_integer(dtype);
  return TD_OK;
}

static td_status accumulate(const td_use *use, td_signature *signature, td_error *err) {
  td_dtype dtype;
  TD_TRY(promote_operands(use, &dtype, err));
  return sum_in(named_dtype(use, td_is_floating(dtype) ? dtype : widest_integer(dtype)), dtype,
                signature, err);
}

static td_status average(const td_use *use, td_signature *signature, td_error *err) {
  td_dtype dtype;
  TD_TRY(promote_operands(use, &dtype, err));
  return sum_in(named_dtype(use, dtype == TD_BOOL ? TD_F32 : dtype), dtype, signature, err);
}

static td_status position(const td_use *use, td_signature *signature, td_error *err) {
  td_dtype dtype;
  TD_TRY(promote_operands(use, &dtype, err));
  return set_dtypes(signature, dtype, TD_I64);
}

static td_status truth(const td_use *use, td_signature *signature, td_error *err) {
  (void)err;
  return set_dtypes(signature, TD_BOOL, named_dtype(use, TD_BOOL));
}

static td_status attend(const td_use *use, td_signature *signature, td_error *err) {
  const td_operand *mask = use->operand_count > 3 ? use->operands[3] : NULL;
  if (mask && td_is_integer(mask->type.dtype))
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "the mask must be bool or floats, got %s; cast it to bool if 0 hides a key",
                   td_dtype_name(mask->type.dtype));
  return to_float(use, signature, err);
}

static td_status indexed(const td_use *use, td_signature *signature, td_error *err) {
  const td_operand *indices = use->operands[1];
  td_kind kind = indices->weak ? indices->scalar.kind : td_dtype_kind(indices->type.dtype);
  if (kind != TD_KIND_SIGNED && kind != TD_KIND_UNSIGNED)
    return td_fail(err, TD_INVALID_ARGUMENT, "the indices must be integers, got %s",
                   indices->weak ? td_format_scalar(indices->scalar).text
                                 : td_dtype_name(indices->type.dtype));
  if (td_use_combines_arithmetically(use)) return arithmetic(use, signature, err);
  TD_TRY(promote(use, signature, err));
  if (!td_is_complex(signature->result.dtype) ||
      td_use_choice(use, "combine") == TD_COMBINE_REPLACE)
    return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "the result would be %s, and complex numbers have no order",
                 td_dtype_name(signature->result.dtype));
}

const td_type_rule td_type_rule_attention = {"attention", .apply = attend};
const td_type_rule td_type_rule_indexed = {"indexed", .apply = indexed};
const td_type_rule td_type_rule_promote = {"promote", .apply = promote};
const td_type_rule td_type_rule_arithmetic = {"arithmetic", .apply = arithmetic};
const td_type_rule td_type_rule_bitwise = {"bitwise", .apply = bitwise};
const td_type_rule td_type_rule_integer = {"integer", .apply = integer};
const td_type_rule td_type_rule_float = {"float", .apply = to_float};
const td_type_rule td_type_rule_narrow_float = {"float", to_float, .narrows_scalars = true};
const td_type_rule td_type_rule_part = {"part", .apply = part};
const td_type_rule td_type_rule_complex = {"complex", .apply = to_complex};
const td_type_rule td_type_rule_cast = {"cast", .apply = cast};
const td_type_rule td_type_rule_accumulate = {"accumulate", .apply = accumulate};
const td_type_rule td_type_rule_average = {"average", .apply = average};
const td_type_rule td_type_rule_index = {"index", .apply = position};
const td_type_rule td_type_rule_truth = {"truth", truth, .narrows_scalars = true};
const td_type_rule td_type_rule_compare = {"compare", compare, .narrows_scalars = true};
const td_type_rule td_type_rule_select = {"select", choose, .narrows_scalars = true};
