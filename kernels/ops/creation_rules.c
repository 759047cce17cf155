/* The rules of the ops in creation.def. Their type rules also bind the weak inputs. */
#include <inttypes.h>
#include <string.h>

#include "kernels/ops/rules.h"

static td_status need_numbers(const td_use *use, td_error *err) {
  for (int i = 0; i < use->operand_count; i++)
    if (!use->operands[i]->weak)
      return td_fail(err, TD_INVALID_ARGUMENT, "input %s must be an untyped number, got a tensor",
                     use->op->inputs[i].name);
  return TD_OK;
}

static bool is_whole(td_scalar x) { return x.kind == TD_KIND_SIGNED || x.kind == TD_KIND_UNSIGNED; }

static td_status refuse_input(const td_use *use, int input, const char *wanted, td_error *err) {
  return td_fail(err, TD_INVALID_ARGUMENT, "input %s must be %s, got %s",
                 use->op->inputs[input].name, wanted,
                 td_format_scalar(use->operands[input]->scalar).text);
}

/* The input is bound as its low 64 bits. */
static td_status bind_integer(const td_use *use, int input, td_signature *signature,
                              __int128 *out_value, td_error *err) {
  td_scalar x = use->operands[input]->scalar;
  if (!is_whole(x)) return refuse_input(use, input, "an integer", err);
  memcpy(signature->weak_inputs[input].bytes, &x.u, sizeof x.u);
  *out_value = td_whole_number(x);
  return TD_OK;
}

static td_status need_fit(__int128 value, td_dtype dtype, td_error *err) {
  td_element fitted;
  return td_scalar_fit(value < 0 ? td_scalar_int((int64_t)value) : td_scalar_uint((uint64_t)value),
                       dtype, &fitted, err);
}

static td_status refuse_dtype(td_dtype dtype, const char *wanted, td_error *err) {
  return td_fail(err, TD_INVALID_ARGUMENT, "attribute dtype must be %s, got %s", wanted,
                 td_dtype_name(dtype));
}

static td_dtype choose_dtype(const td_use *use, td_dtype absent, td_signature *signature) {
  const td_attr_value *named = td_use_attr(use, "dtype");
  td_dtype dtype = signature->operand_dtype = signature->result.dtype =
      named ? named->dtype : absent;
  signature->compute_dtype = td_is_float(dtype) ? td_working_dtype(dtype) : TD_U64;
  return dtype;
}

static td_status progression(const td_use *use, td_signature *signature, td_error *err) {
  TD_TRY(need_numbers(use, err));
  bool whole = is_whole(use->operands[0]->scalar) && is_whole(use->operands[1]->scalar);
  td_dtype dtype = choose_dtype(use, whole ? TD_I64 : TD_F64, signature);
  if (td_is_integer(dtype)) {
    __int128 start = 0, step = 0;
    TD_TRY(bind_integer(use, 0, signature, &start, err));
    TD_TRY(bind_integer(use, 1, signature, &step, err));
    return need_fit(start, dtype, err);
  }
  if (!td_is_float(dtype)) return refuse_dtype(dtype, "an integer or a float dtype", err);
  signature->compute_dtype = TD_F64;
  for (int i = 0; i < 2; i++) {
    td_scalar x = use->operands[i]->scalar;
    if (!is_whole(x) && x.kind != TD_KIND_FLOAT)
      return refuse_input(use, i, "an integer or a float", err);
    signature->weak_inputs[i] = td_scalar_cast(x, TD_F64);
  }
  return TD_OK;
}

static td_status bind_seed_and_stream(const td_use *use, td_signature *signature, td_error *err) {
  TD_TRY(need_numbers(use, err));
  for (int i = 0; i < 2; i++) {
    __int128 value = 0;
    TD_TRY(bind_integer(use, i, signature, &value, err));
    if (value < 0) return refuse_input(use, i, "from 0 to 2^64 - 1", err);
  }
  return TD_OK;
}

static td_status random_float(const td_use *use, td_signature *signature, td_error *err) {
  TD_TRY(bind_seed_and_stream(use, signature, err));
  td_dtype dtype = choose_dtype(use, TD_F64, signature);
  return td_is_float(dtype) ? TD_OK : refuse_dtype(dtype, "a float dtype", err);
}

/* In place of high, it binds how many values there are, modulo 2^64. */
static td_status random_integer(const td_use *use, td_signature *signature, td_error *err) {
  TD_TRY(bind_seed_and_stream(use, signature, err));
  td_dtype dtype = choose_dtype(use, TD_I64, signature);
  if (!td_is_integer(dtype) && dtype != TD_BOOL)
    return refuse_dtype(dtype, "an integer dtype or bool", err);
  __int128 low = 0, last = 0;
  TD_TRY(bind_integer(use, 2, signature, &low, err));
  TD_TRY(bind_integer(use, 3, signature, &last, err));
  last -= !td_use_flag(use, "endpoint", false);
  if (last < low)
    return td_fail(err, TD_INVALID_ARGUMENT, "there is no integer from %s up to %s",
                   td_format_scalar(use->operands[2]->scalar).text,
                   td_format_scalar(use->operands[3]->scalar).text);
  TD_TRY(need_fit(low, dtype, err));
  TD_TRY(need_fit(last, dtype, err));
  signature->weak_inputs[3] = td_scalar_cast(td_scalar_uint((uint64_t)(last - low + 1)), TD_U64);
  return TD_OK;
}

static td_status counted(const td_use *use, td_signature *signature, td_error *err) {
  int64_t count = td_use_integer(use, "count", 0);
  td_append_axis(signature, count);
  if (count >= 0) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "attribute count must not be negative, got %" PRId64,
                 count);
}

static td_status shaped(const td_use *use, td_signature *signature, td_error *err) {
  (void)err;
  const td_attr_value *shape = td_use_attr(use, "shape");
  for (int i = 0; i < shape->axes.count; i++) td_append_axis(signature, shape->axes.items[i]);
  return TD_OK;
}

const td_type_rule td_type_rule_progression = {"progression", .apply = progression};
const td_type_rule td_type_rule_random_float = {"random_float", .apply = random_float};
const td_type_rule td_type_rule_random_integer = {"random_integer", .apply = random_integer};
const td_shape_rule td_shape_rule_count = {"count", counted};
const td_shape_rule td_shape_rule_shape = {"shape", shaped};
