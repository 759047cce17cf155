#include <string.h>

#include "client/cli/fuzz/model.h"

#define NONE TD_DTYPE_COUNT

/* clang-format off */
static const td_dtype integers[TD_U64 + 1][TD_U64 + 1] = {
    [TD_BOOL] = {TD_BOOL, TD_I8,  TD_I16, TD_I32, TD_I64, TD_U8,  TD_U16, TD_U32, TD_U64},
    [TD_I8]   = {TD_I8,   TD_I8,  TD_I16, TD_I32, TD_I64, TD_I16, TD_I32, TD_I64, NONE},
    [TD_I16]  = {TD_I16,  TD_I16, TD_I16, TD_I32, TD_I64, TD_I16, TD_I32, TD_I64, NONE},
    [TD_I32]  = {TD_I32,  TD_I32, TD_I32, TD_I32, TD_I64, TD_I32, TD_I32, TD_I64, NONE},
    [TD_I64]  = {TD_I64,  TD_I64, TD_I64, TD_I64, TD_I64, TD_I64, TD_I64, TD_I64, NONE},
    [TD_U8]   = {TD_U8,   TD_I16, TD_I16, TD_I32, TD_I64, TD_U8,  TD_U16, TD_U32, TD_U64},
    [TD_U16]  = {TD_U16,  TD_I32, TD_I32, TD_I32, TD_I64, TD_U16, TD_U16, TD_U32, TD_U64},
    [TD_U32]  = {TD_U32,  TD_I64, TD_I64, TD_I64, TD_I64, TD_U32, TD_U32, TD_U32, TD_U64},
    [TD_U64]  = {TD_U64,  NONE,   NONE,   NONE,   NONE,   TD_U64, TD_U64, TD_U64, TD_U64},
};
/* clang-format on */

static td_dtype as_complex(td_dtype a_float) { return a_float == TD_F64 ? TD_C128 : TD_C64; }

static td_dtype join(td_dtype a, td_dtype b) {
  if (a == NONE) return td_is_float(b) ? b : NONE; /* A float wins, wherever it comes. */
  if (a <= TD_U64) return b <= TD_U64 ? integers[a][b] : b;
  if (b <= TD_U64 || a == b) return a;
  return a == TD_F64 || b == TD_F64 ? TD_F64 : TD_F32;
}

static td_dtype as_float(td_dtype dtype) {
  if (dtype == TD_I32 || dtype == TD_I64 || dtype == TD_U32 || dtype == TD_U64) return TD_F64;
  return td_is_float(dtype) ? dtype : TD_F32;
}

static bool has_rule(const td_op *op, const char *name) {
  return !strcmp(td_op_type_rule_name(op), name);
}

const td_attr *td_model_attr(const td_ref_call *call, const char *name) {
  for (size_t i = 0; i < call->attr_count; i++)
    if (!strcmp(call->attrs[i].name, name)) return &call->attrs[i];
  return NULL;
}

static td_dtype promoted(const td_op *op, const td_ref_call *call) {
  td_dtype dtype = TD_BOOL;
  bool typed = false, has_complex = false, weak[TD_KIND_COUNT] = {false};
  for (size_t i = has_rule(op, "select"); i < call->input_count; i++) {
    const td_operand *input = &call->inputs[i];
    if (td_op_input(op, i)->fixes_shape || td_op_input(op, i)->role != TD_ROLE_DATA) continue;
    has_complex |=
        input->weak ? input->scalar.kind == TD_KIND_COMPLEX : td_is_complex(input->type.dtype);
    if (input->weak)
      weak[input->scalar.kind] = true;
    else
      dtype = join(dtype, td_part_dtype(input->type.dtype)), typed = true;
  }
  for (const td_attr_spec *spec = op->attrs; spec && spec->name; spec++) {
    if (spec->type != TD_ATTR_NUMBER) continue;
    const td_attr *given = td_model_attr(call, spec->name);
    weak[given ? given->scalar.kind : TD_KIND_SIGNED] = true;
  }
  if (dtype == NONE) return NONE;
  if (!typed) dtype = weak[TD_KIND_UNSIGNED] && has_rule(op, "cast") ? TD_U64 : TD_I64;
  if (has_complex || has_rule(op, "complex")) return as_complex(as_float(dtype));
  if (weak[TD_KIND_FLOAT] || has_rule(op, "float") || has_rule(op, "attention"))
    return as_float(dtype);
  return dtype == TD_BOOL && (weak[TD_KIND_SIGNED] || weak[TD_KIND_UNSIGNED]) ? TD_I64 : dtype;
}

static td_dtype named_or(const td_ref_call *call, td_dtype otherwise) {
  const td_attr *named = td_model_attr(call, "dtype");
  td_error err;
  td_dtype dtype;
  bool given = named && named->form == TD_VALUE_STRING;
  return given && td_dtype_parse(named->string, &dtype, &err) == TD_OK ? dtype : otherwise;
}

td_dtype td_model_operand_dtype(const td_op *op, const td_ref_call *call) {
  static const char *const plain[] = {"promote",   "arithmetic", "float",   "select",  "compare",
                                      "cast",      "index",      "bitwise", "integer", "indexed",
                                      "attention", "part",       "complex"};
  if (has_rule(op, "truth")) return TD_BOOL;
  td_dtype dtype = promoted(op, call);
  if (dtype == NONE) return NONE;
  for (size_t i = 0; i < TD_COUNTOF(plain); i++)
    if (has_rule(op, plain[i])) return dtype;
  if (has_rule(op, "average")) return named_or(call, dtype == TD_BOOL ? TD_F32 : dtype);
  if (!has_rule(op, "accumulate")) return NONE;
  if (td_is_floating(dtype)) return named_or(call, dtype);
  return named_or(call, td_dtype_kind(dtype) == TD_KIND_UNSIGNED ? TD_U64 : TD_I64);
}

td_status td_model_check_dtype(const td_op *op, const td_ref_call *call, td_dtype got,
                               td_error *err) {
  if (!has_rule(op, "truth") && promoted(op, call) == NONE)
    return td_fail(err, TD_INTERNAL, "it is %s, and by the rules no dtype holds its inputs",
                   td_dtype_name(got));
  td_dtype want = td_model_operand_dtype(op, call);
  if (want == NONE) return TD_OK;
  if (has_rule(op, "compare")) want = TD_BOOL;
  if (has_rule(op, "part")) want = td_part_dtype(want);
  if (has_rule(op, "index")) want = TD_I64;
  if (has_rule(op, "cast") || has_rule(op, "truth")) want = named_or(call, want);
  if (got == want) return TD_OK;
  return td_fail(err, TD_INTERNAL, "it is %s, and the rules of promotion give %s",
                 td_dtype_name(got), td_dtype_name(want));
}
