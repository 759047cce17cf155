/* Ops that compute nothing at run time. */
#include "server/lower/helpers.h"

static td_symbol floats(td_builder *b, td_numbers numbers, size_t rank) {
  float *items = td_scratch(b, numbers.count, sizeof *items);
  for (size_t i = 0; items && i < numbers.count; i++) items[i] = (float)numbers.items[i];
  return td_constant(b, TD_F32, &(int64_t){(int64_t)numbers.count}, rank, items);
}

static void constant(td_builder *b) {
  static const char *const names[] = {"value", "value_float", "value_floats", "value_int",
                                      "value_ints"};
  int given = 0;
  for (size_t i = 0; i < TD_COUNTOF(names); i++) given += td_has_attribute(b, names[i]);
  if (given != 1) td_reject(b, "it needs one value, and has %d", given);
  td_symbol y;
  if (td_has_attribute(b, "value_float")) {
    y = floats(b, (td_numbers){&(double){td_float_attribute(b, "value_float", 0)}, 1}, 0);
  } else if (td_has_attribute(b, "value_floats")) {
    y = floats(b, td_floats_attribute(b, "value_floats"), 1);
  } else if (td_has_attribute(b, "value_int")) {
    y = td_constant(b, TD_I64, NULL, 0, &(int64_t){td_int_attribute(b, "value_int", 0)});
  } else if (td_has_attribute(b, "value_ints")) {
    td_integers list = td_ints_attribute(b, "value_ints");
    y = td_constant(b, TD_I64, &(int64_t){(int64_t)list.count}, 1, list.items);
  } else {
    y = td_tensor_attribute(b, "value");
  }
  td_output(b, 0, y);
}

static int64_t clamp_axis(int64_t axis, int rank) {
  if (axis < 0) axis += rank;
  return TD_MIN(TD_MAX(axis, 0), rank);
}

static void shape(td_builder *b) {
  const td_shape *of = td_shape_of(b, td_input(b, 0));
  int64_t start = clamp_axis(td_int_attribute(b, "start", 0), of->rank);
  int64_t end = clamp_axis(td_int_attribute(b, "end", of->rank), of->rank);
  td_output(b, 0,
            td_constant(b, TD_I64, &(int64_t){TD_MAX(end - start, 0)}, 1, of->extents + start));
}

static void size(td_builder *b) {
  td_output(b, 0, td_constant(b, TD_I64, NULL, 0, &(int64_t){td_count_of(b, td_input(b, 0))}));
}

static void identity(td_builder *b) { td_output(b, 0, td_any_input(b, 0)); }

const td_translation td_translations_constants[] = {
    {"Constant", constant, .attributes = "value value_float value_floats value_int value_ints"},
    {"Shape", shape, .attributes = "start end"},
    {"Size", size, .attributes = ""},
    {"Identity", identity, .attributes = ""},
    {0},
};
