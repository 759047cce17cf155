#include "client/cli/fuzz/typings.h"

#include <stdlib.h>

#include "kernels/ops/registry.h"

static bool has_attr(const td_op *op, td_attr_type type) {
  for (const td_attr_spec *spec = op->attrs; spec && spec->name; spec++)
    if (spec->type == type) return true;
  return false;
}

/* A routine op needs axes, and [1,1,1] suits all but a search. A low must be below its high. */
static td_operand example_operand(const td_op *op, int input, int sort) {
  int rank = op->id == TD_OP_searchsorted ? 1 : op->kind == TD_OP_ROUTINE ? 3 : 0;
  td_shape shape = {rank, {1, 1, 1}};
  int64_t whole = op->form == TD_FORM_CREATION ? input % 2 : 1;
  switch (sort) {
    case TD_WEAK_BOOL: return (td_operand){.weak = true, .scalar = td_scalar_bool(true)};
    case TD_WEAK_INTEGER: return (td_operand){.weak = true, .scalar = td_scalar_int(whole)};
    case TD_WEAK_FLOAT: return (td_operand){.weak = true, .scalar = td_scalar_float(0.5)};
    case TD_WEAK_COMPLEX: return (td_operand){.weak = true, .scalar = td_scalar_complex(0.5, 1)};
    default: return (td_operand){.type = {(td_dtype)sort, shape}};
  }
}

static size_t example_attrs(const td_op *op, const td_typing *typing, td_attr *attrs) {
  size_t count = 0;
  for (const td_attr_spec *spec = op->attrs; spec && spec->name; spec++) {
    td_attr attr = {.name = spec->name};
    if (spec->type == TD_ATTR_DTYPE) {
      if (typing->named == TD_DTYPE_COUNT) continue;
      attr.form = TD_VALUE_STRING;
      attr.string = td_dtype_name(typing->named);
    } else if (spec->type == TD_ATTR_NUMBER) {
      attr.scalar = typing->float_numbers ? td_scalar_float(0.5) : td_scalar_int(1);
    } else if (spec->type == TD_ATTR_INTEGER || (op->kind == TD_OP_ROUTINE && spec->required)) {
      attr.scalar = td_scalar_int(1);
    } else if (spec->type != TD_ATTR_BOOL) {
      if (!spec->required) continue;
      attr.form = TD_VALUE_LIST;
    }
    attrs[count++] = attr;
  }
  return count;
}

/* Only the last two operands are compared, since one before them is a condition. */
static int family_of(const td_typing *typing, int count) {
  for (int i = 0; i < count; i++)
    if (typing->operands[i] >= TD_DTYPE_COUNT) return TD_TYPING_WEAK;
  if (typing->named != TD_DTYPE_COUNT) return TD_TYPING_NAMED;
  int last = typing->operands[count - 1];
  bool plain = last == typing->promoted && last == typing->operands[TD_MAX(count - 2, 0)];
  return plain ? TD_TYPING_PLAIN : TD_TYPING_MIXED;
}

/* Completes typing if the op accepts it. */
static bool accepts(const td_op *op, int count, td_typing *typing) {
  td_operand operands[TD_MAX_OP_INPUTS];
  const td_operand *inputs[TD_MAX_OP_INPUTS];
  for (int i = 0; i < count; i++) {
    operands[i] = example_operand(op, i, typing->operands[i]);
    inputs[i] = &operands[i];
  }
  td_attr attrs[TD_MAX_OP_ATTRS];
  size_t attr_count = example_attrs(op, typing, attrs);
  td_signature signature;
  td_error err;
  if (td_op_resolve(op, inputs, (size_t)count, attrs, attr_count, &signature, &err) != TD_OK)
    return false;
  typing->promoted = (uint8_t)signature.operand_dtype;
  typing->result = (uint8_t)signature.result.dtype;
  typing->family = (uint8_t)family_of(typing, count);
  return true;
}

/* A counting sort, since qsort() may order equals differently from one C library to the next. */
static void arrange(td_typings *typings, const td_typing *found, int count) {
  for (int i = 0; i < count; i++) typings->ranges[found[i].result][found[i].family].first++;
  for (int dtype = 0, next = 0; dtype < TD_DTYPE_COUNT; dtype++) {
    for (int family = 0; family < TD_TYPING_FAMILIES; family++) {
      int members = typings->ranges[dtype][family].first;
      typings->ranges[dtype][family].first = next;
      next += members;
    }
  }
  for (const td_typing *typing = found; typing < found + count; typing++) {
    int first = typings->ranges[typing->result][typing->family].first;
    typings->all[first + typings->ranges[typing->result][typing->family].count++] = *typing;
    typings->gives |= 1u << typing->result;
    if (typings->op->form == TD_FORM_CREATION) typings->takes |= 1u << typing->result;
    for (int i = 0; i < typings->operand_count; i++)
      if (typing->operands[i] < TD_DTYPE_COUNT) typings->takes |= 1u << typing->operands[i];
  }
}

td_status td_typings_find(const td_op *op, td_typings *out_typings, td_error *err) {
  *out_typings = (td_typings){.op = op};
  int count = 0, names = has_attr(op, TD_ATTR_DTYPE) ? TD_DTYPE_COUNT + 1 : 1;
  int numbers = has_attr(op, TD_ATTR_NUMBER) ? 2 : 1, total = names * numbers;
  int first = op->form == TD_FORM_CREATION ? TD_WEAK_INTEGER : 0, sorts = TD_OPERAND_SORTS - first;
  for (; op->inputs[count].name && !op->inputs[count].optional; count++) total *= sorts;
  out_typings->operand_count = count;
  if (!count) return TD_OK;

  /* The second half holds them until they are in order. */
  size_t bytes = 2 * (size_t)total * sizeof(td_typing);
  if (!(out_typings->all = malloc(bytes))) return td_out_of_memory(err, bytes);
  td_typing *found = out_typings->all + total;
  int found_count = 0;
  for (int code = 0; code < total; code++) {
    td_typing typing = {.named = (uint8_t)(TD_DTYPE_COUNT - code % names),
                        .float_numbers = code / names % numbers};
    for (int i = 0, rest = code / names / numbers; i < count; i++, rest /= sorts)
      typing.operands[i] = (uint8_t)(first + rest % sorts);
    if (accepts(op, count, &typing)) found[found_count++] = typing;
  }
  arrange(out_typings, found, found_count);
  return TD_OK;
}

void td_typings_free(td_typings *typings) { free(typings->all); }

const td_typing *td_typings_pick(const td_typings *typings, td_dtype result, td_dice *dice) {
  static const int families[] = {TD_TYPING_PLAIN, TD_TYPING_PLAIN, TD_TYPING_PLAIN,
                                 TD_TYPING_WEAK,  TD_TYPING_WEAK,  TD_TYPING_MIXED,
                                 TD_TYPING_MIXED, TD_TYPING_NAMED};
  TD_ASSERT(typings->gives >> result & 1);
  for (;;) {
    int family = TD_ONE_OF(dice, families);
    int count = typings->ranges[result][family].count;
    if (count) return &typings->all[typings->ranges[result][family].first + td_below(dice, count)];
  }
}
