#include "kernels/ops/attrs.h"

#include <stdio.h>
#include <string.h>

#include "kernels/base/text.h"

static td_status refuse_unknown(const td_op *op, const char *name, td_error *err) {
  char known[128] = "none";
  size_t used = 0;
  for (int i = 0; op->attrs && op->attrs[i].name && used < sizeof known; i++)
    used += (size_t)snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "",
                             op->attrs[i].name);
  return td_fail(err, TD_INVALID_ARGUMENT, "unknown attribute %s; it takes %s", td_quote(name).text,
                 known);
}

static td_status refuse_value(const td_attr *attr, const char *wanted, td_error *err) {
  td_quoted got = {"a list"};
  if (attr->form == TD_VALUE_STRING) got = td_quote(attr->string);
  if (attr->form == TD_VALUE_SCALAR)
    snprintf(got.text, sizeof got.text, "%s", td_format_scalar(attr->scalar).text);
  return td_fail(err, TD_INVALID_ARGUMENT, "attribute %s must be %s, got %s", attr->name, wanted,
                 got.text);
}

static td_status begin_axes(size_t count, td_attr_value *value, td_error *err) {
  if (count > TD_MAX_RANK)
    return td_fail(err, TD_INVALID_ARGUMENT, "axis lists %zu axes, and no rank is over %d", count,
                   TD_MAX_RANK);
  value->given = true;
  value->axes.count = 0;
  return TD_OK;
}

static td_status add_axis(td_scalar axis, td_attr_value *value, td_error *err) {
  if (axis.kind == TD_KIND_COMPLEX)
    return td_fail(err, TD_INVALID_ARGUMENT, "an axis must be an integer, got %s",
                   td_format_scalar(axis).text);
  if (axis.kind == TD_KIND_FLOAT || axis.kind == TD_KIND_BOOL)
    return td_fail(err, TD_INVALID_ARGUMENT, "an axis must be an integer, got the %s %s",
                   axis.kind == TD_KIND_FLOAT ? "float" : "bool", td_format_scalar(axis).text);
  if (axis.kind == TD_KIND_UNSIGNED && axis.u > INT64_MAX)
    return td_fail(err, TD_INVALID_ARGUMENT, "axis %s is out of range",
                   td_format_scalar(axis).text);
  value->axes.items[value->axes.count++] = axis.i;
  return TD_OK;
}

static td_status read_axes(const td_scalar *axes, size_t count, td_attr_value *value,
                           td_error *err) {
  TD_TRY(begin_axes(count, value, err));
  for (size_t i = 0; i < count; i++) TD_TRY(add_axis(axes[i], value, err));
  return TD_OK;
}

td_status td_axes_from_input(const td_operand *input, td_attr_value *out_value, td_error *err) {
  if (input->weak) return read_axes(&input->scalar, 1, out_value, err);
  const td_type *type = &input->type;
  if (!td_is_integer(type->dtype) || type->shape.rank > 1)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "the axis input must be integers of rank 0 or 1, got %s %s",
                   td_dtype_name(type->dtype), td_format_shape(&type->shape).text);
  size_t count = (size_t)td_shape_count(&type->shape);
  TD_TRY(begin_axes(count, out_value, err));
  if (count && !input->constant)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "the axis input must come inline with its elements, in a dry run too");
  for (size_t i = 0; i < count; i++) {
    const char *element = (const char *)input->constant + i * td_dtype_size(type->dtype);
    TD_TRY(add_axis(td_scalar_read(type->dtype, element), out_value, err));
  }
  return TD_OK;
}

static bool fits_i64(td_scalar number) {
  return number.kind == TD_KIND_SIGNED || (number.kind == TD_KIND_UNSIGNED && number.i >= 0);
}

static td_status read_integers(const td_attr *attr, td_attr_value *value, td_error *err) {
  bool is_list = attr->form == TD_VALUE_LIST;
  size_t count = is_list ? attr->list_count : 1;
  if (count > TD_MAX_RANK)
    return td_fail(err, TD_INVALID_ARGUMENT, "attribute %s has %zu items, and no rank is over %d",
                   attr->name, count, TD_MAX_RANK);
  value->axes.count = (int)count;
  for (size_t i = 0; i < count; i++) {
    td_scalar number = is_list ? attr->list[i] : attr->scalar;
    if (attr->form == TD_VALUE_STRING || !fits_i64(number))
      return refuse_value(
          is_list ? &(td_attr){attr->name, TD_VALUE_SCALAR, .scalar = number} : attr,
          "integers that fit i64", err);
    value->axes.items[i] = number.i;
  }
  return TD_OK;
}

static td_status read_choice(const td_attr *attr, const char *const *choices, td_attr_value *value,
                             td_error *err) {
  for (value->integer = 0; attr->form == TD_VALUE_STRING && choices[value->integer];
       value->integer++)
    if (!strcmp(attr->string, choices[value->integer])) return TD_OK;
  char wanted[128] = "";
  size_t used = 0;
  for (int i = 0; choices[i] && used < sizeof wanted; i++)
    used += (size_t)snprintf(wanted + used, sizeof wanted - used, "%s%s",
                             !i               ? ""
                             : choices[i + 1] ? ", "
                                              : " or ",
                             choices[i]);
  return refuse_value(attr, wanted, err);
}

static td_status read_value(const td_attr *attr, const td_attr_spec *spec, td_attr_value *value,
                            td_error *err) {
  bool is_scalar = attr->form == TD_VALUE_SCALAR;
  if (is_scalar && attr->scalar.kind == TD_KIND_COMPLEX) return refuse_value(attr, "real", err);
  switch (spec->type) {
    case TD_ATTR_NUMBER:
      if (!is_scalar) return refuse_value(attr, "a number", err);
      value->number = attr->scalar;
      break;
    case TD_ATTR_BOOL:
      if (!is_scalar || attr->scalar.kind == TD_KIND_FLOAT || attr->scalar.u > 1)
        return refuse_value(attr, "true or false", err);
      value->flag = attr->scalar.u;
      break;
    case TD_ATTR_DTYPE:
      if (attr->form != TD_VALUE_STRING) return refuse_value(attr, "the name of a dtype", err);
      return td_dtype_parse(attr->string, &value->dtype, err);
    case TD_ATTR_INTEGERS: return read_integers(attr, value, err);
    case TD_ATTR_INTEGER:
      if (!is_scalar || !fits_i64(attr->scalar))
        return refuse_value(attr, "one integer that fits i64", err);
      value->integer = attr->scalar.i;
      break;
    case TD_ATTR_CHOICE: return read_choice(attr, spec->choices, value, err);
    case TD_ATTR_AXES:
      if (attr->form == TD_VALUE_STRING)
        return refuse_value(attr, "an integer or a list of integers", err);
      return is_scalar ? read_axes(&attr->scalar, 1, value, err)
                       : read_axes(attr->list, attr->list_count, value, err);
  }
  return TD_OK;
}

td_status td_attrs_read(const td_op *op, const td_attr *attrs, size_t attr_count,
                        td_attr_value out_values[TD_MAX_OP_ATTRS], td_error *err) {
#pragma GCC unroll 8
  for (int i = 0; i < TD_MAX_OP_ATTRS; i++) out_values[i].given = false;
  for (size_t i = 0; i < attr_count; i++) {
    int index = td_attr_index(op, attrs[i].name);
    if (index < 0) return refuse_unknown(op, attrs[i].name, err);
    if (out_values[index].given)
      return td_fail(err, TD_INVALID_ARGUMENT, "attribute %s is given twice", attrs[i].name);
    out_values[index].given = true;
    TD_TRY(read_value(&attrs[i], &op->attrs[index], &out_values[index], err));
  }
  for (int i = 0; op->attrs && op->attrs[i].name; i++) {
    const td_attr_spec *spec = &op->attrs[i];
    if (out_values[i].given) continue;
    if (spec->required)
      return td_fail(err, TD_INVALID_ARGUMENT, "attribute %s is required", spec->name);
    if (spec->type != TD_ATTR_NUMBER) continue;
    int64_t whole = (int64_t)spec->default_number;
    out_values[i].number = (double)whole == spec->default_number
                               ? td_scalar_int(whole)
                               : td_scalar_float(spec->default_number);
  }
  return TD_OK;
}
