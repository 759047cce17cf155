#include <stdio.h>
#include <string.h>

#include "tests/conform/conform.h"

#define SHAPE(...)                                                      \
  {                                                                     \
    sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), { __VA_ARGS__ } \
  }
#define RANK_0 \
  {            \
    0, { 0 }   \
  }

/* A unary op takes the first shape and layout, and a condition the third. */
typedef struct {
  const char *name;
  td_shape shapes[TD_MAX_OP_INPUTS];
  layout layouts[TD_MAX_OP_INPUTS];
} elementwise_form;

/* Extents sit beside the edges of vectors, tiles and chunks. */
static const elementwise_form elementwise_forms[] = {
    {"dense", {SHAPE(4099), SHAPE(4099), SHAPE(4099)}, {0}},
    {"tail", {SHAPE(13), SHAPE(13), SHAPE(13)}, {0}},
    {"one", {RANK_0, RANK_0, RANK_0}, {0}},
    {"empty", {SHAPE(3, 0), SHAPE(3, 1), SHAPE(1)}, {0}},
    {"weak", {SHAPE(1061), RANK_0, SHAPE(1061)}, {LAYOUT_DENSE, LAYOUT_WEAK}},
    {"weak-first", {RANK_0, SHAPE(67), RANK_0}, {LAYOUT_WEAK, LAYOUT_DENSE, LAYOUT_WEAK}},
    {"rank-0", {SHAPE(3, 171), RANK_0, RANK_0}, {LAYOUT_PADDED, LAYOUT_OFFSET}},
    {"offset",
     {SHAPE(1031), SHAPE(1031), SHAPE(1031)},
     {LAYOUT_OFFSET, LAYOUT_DENSE, LAYOUT_OFFSET}},
    {"row", {SHAPE(37, 48), SHAPE(48), SHAPE(37, 1)}, {0}},
    {"short-row", {SHAPE(701, 3), SHAPE(3), SHAPE(3)}, {0}},
    {"outer", {SHAPE(33, 1), SHAPE(1, 35), SHAPE(2, 1, 1)}, {0}},
    {"strided",
     {SHAPE(7, 5, 31), SHAPE(7, 1, 31), SHAPE(5, 31)},
     {LAYOUT_STRIDED, LAYOUT_REVERSED, LAYOUT_STRIDED}},
    {"transposed",
     {SHAPE(19, 3, 67), SHAPE(19, 3, 67), SHAPE(19, 3, 67)},
     {LAYOUT_TRANSPOSED, LAYOUT_PADDED, LAYOUT_TRANSPOSED}},
};

/* For the first binary and the first unary op only: these try the executors, and not the rows. */
static const elementwise_form executor_forms[] = {
    {"chunks", {SHAPE(270001), SHAPE(270001)}, {0}},
    {"chunks-broadcast", {SHAPE(53, 1, 101), SHAPE(51, 1)}, {LAYOUT_REVERSED, LAYOUT_STRIDED}},
    {"chunks-transposed", {SHAPE(515, 530), SHAPE(515, 530)}, {LAYOUT_TRANSPOSED, LAYOUT_DENSE}},
    {"chunks-row", {SHAPE(301, 200), SHAPE(200)}, {0}},
    {"chunks-long-row", {SHAPE(7, 8192), SHAPE(8192)}, {LAYOUT_DENSE, LAYOUT_STRIDED}},
    {"chunks-column", {SHAPE(5, 9001), SHAPE(5, 1)}, {0}},
    {"chunks-narrow-transposed", {SHAPE(301, 70), SHAPE(70)}, {LAYOUT_TRANSPOSED, LAYOUT_DENSE}},
    {"rank-16",
     {SHAPE(2, 2, 1, 2, 2, 2, 1, 2, 2, 2, 2, 1, 2, 2, 2, 3),
      SHAPE(2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 2, 1, 2, 1, 3)},
     {LAYOUT_TRANSPOSED, LAYOUT_DENSE}},
};

static const struct {
  const char *name;
  td_shape shape;
  uint32_t axes;
  layout layout;
} reduction_forms[] = {
    {"dense", SHAPE(4099), 0, LAYOUT_DENSE},
    {"tail", SHAPE(13), 0, LAYOUT_OFFSET},
    {"one", SHAPE(5, 1), 2, LAYOUT_DENSE},
    {"nothing", SHAPE(0, 3), 1, LAYOUT_DENSE},
    {"empty", SHAPE(0, 3), 2, LAYOUT_DENSE},
    {"flat-transposed", SHAPE(37, 5, 11), 0, LAYOUT_TRANSPOSED},
    {"pairs", SHAPE(2111, 2), 2, LAYOUT_DENSE},
    {"triples", SHAPE(1409, 3), 2, LAYOUT_PADDED},
    {"fours", SHAPE(1033, 4), 2, LAYOUT_DENSE},
    {"eights", SHAPE(131, 8), 2, LAYOUT_DENSE},
    {"short-rows", SHAPE(203, 23), 2, LAYOUT_REVERSED},
    {"rows", SHAPE(29, 384), 2, LAYOUT_DENSE},
    {"odd-rows", SHAPE(9, 1067), 2, LAYOUT_PADDED},
    {"rows-of-tiles", SHAPE(5, 4133), 2, LAYOUT_DENSE},
    {"long-rows", SHAPE(2, 270011), 2, LAYOUT_DENSE},
    {"columns", SHAPE(67, 136), 1, LAYOUT_DENSE},
    {"narrow-columns", SHAPE(3001, 3), 1, LAYOUT_STRIDED},
    {"long-columns", SHAPE(110003, 5), 1, LAYOUT_DENSE},
    {"wide-columns", SHAPE(131, 4101), 1, LAYOUT_OFFSET},
    {"middle", SHAPE(5, 41, 37), 2, LAYOUT_TRANSPOSED},
    {"long-middle", SHAPE(2, 259, 520), 2, LAYOUT_PADDED},
    {"small-middle", SHAPE(301, 3, 4), 2, LAYOUT_DENSE},
    {"both-ends", SHAPE(23, 7, 53), 5, LAYOUT_REVERSED},
    {"alternate", SHAPE(5, 3, 7, 4, 2, 9), 21, LAYOUT_PADDED},
};

#define N(value) \
  { TD_KIND_SIGNED, .i = (value) }
#define LIST(attr, ...)                                                                       \
  {                                                                                           \
    attr, TD_VALUE_LIST, .list = (const td_scalar[]){__VA_ARGS__},                            \
                         .list_count = sizeof((td_scalar[]){__VA_ARGS__}) / sizeof(td_scalar) \
  }

/* Of an input of shape [12,10,33]. ref reads it dense, so each layout checks how strides compose.
 */
static const struct {
  const char *name;
  td_op_id op;
  td_attr attrs[TD_MAX_OP_ATTRS + 1];
} view_forms[] = {
    {"flat", TD_OP_reshape, {LIST("shape", N(-1))}},
    {"split", TD_OP_reshape, {LIST("shape", N(3), N(4), N(1), N(10), N(11), N(3))}},
    {"regrouped", TD_OP_reshape, {LIST("shape", N(8), N(15), N(33))}},
    {"reversed", TD_OP_permute_dims, {{0}}},
    {"rotated", TD_OP_permute_dims, {LIST("axes", N(1), N(2), N(0))}},
    {"inside", TD_OP_slice, {LIST("start", N(1), N(2), N(3)), LIST("stop", N(-1), N(3), N(99))}},
    {"backward", TD_OP_slice, {LIST("step", N(-3), N(5)), LIST("axis", N(2), N(0))}},
    {"repeated", TD_OP_broadcast_to, {LIST("shape", N(2), N(12), N(10), N(33))}},
};

typedef struct {
  conform_visitor *visit;
  void *context;
  conform_case base; /* With the op, the first dtype and the family set. */
} generator;

/* A condition comes before the inputs that hold values. */
static size_t first_value(const td_op *op) { return !strcmp(td_op_type_rule_name(op), "select"); }

static void emit(const generator *from, conform_case *test, const char *form, const char *variant) {
  snprintf(test->name, sizeof test->name, "%s/%s/%s%s%s", test->op->name,
           td_dtype_name(test->types[first_value(test->op)].dtype), form, variant[0] ? "-" : "",
           variant);
  from->visit(test, from->context);
}

static bool has_attr(const td_op *op, const char *name) {
  for (const td_attr_spec *spec = op->attrs; spec && spec->name; spec++)
    if (!strcmp(spec->name, name)) return true;
  return false;
}

static conform_case shaped(const generator *from, const elementwise_form *form) {
  conform_case test = from->base;
  /* The scalar forms refuse other shapes, and the registry's own tests cover that. */
  const char *rule = td_op_shape_rule_name(test.op);
  size_t tensors = !strcmp(rule, "scalars") ? 0 : !strcmp(rule, "tensor_scalar") ? 1 : 3;
  for (size_t i = 0; i < test.input_count; i++) {
    size_t input = (i + first_value(test.op)) % test.input_count;
    if (i < tensors) test.types[input].shape = form->shapes[i];
    test.layouts[input] = form->layouts[i];
  }
  return test;
}

/* Complex ops are slow in ref. So add and sum share the forms between the two dtypes, and the
 * others take every fifth. */
static bool passes_by(const generator *from, size_t form) {
  int id = from->base.op->id;
  size_t turns = id == TD_OP_add || id == TD_OP_sum ? 2 : 5;
  return td_is_complex(from->base.dtype) && form > 0 && (form + (size_t)from->base.family) % turns;
}

static void elementwise_cases(const generator *from) {
  const td_op *op = from->base.op;
  for (size_t i = 0; i < TD_COUNTOF(elementwise_forms); i++) {
    if (passes_by(from, i)) continue;
    conform_case test = shaped(from, &elementwise_forms[i]);
    emit(from, &test, elementwise_forms[i].name, "");
  }
  for (size_t i = 0;
       (op->id == TD_OP_add || op->id == TD_OP_relu) && i < TD_COUNTOF(executor_forms); i++) {
    conform_case test = shaped(from, &executor_forms[i]);
    emit(from, &test, executor_forms[i].name, "");
  }

  conform_case dense = shaped(from, &elementwise_forms[0]);
  for (int other = 0; other < TD_DTYPE_COUNT; other++) {
    conform_case test = dense;
    const char *name = td_dtype_name((td_dtype)other);
    if (has_attr(op, "dtype")) {
      test.named_dtype = (td_dtype)other;
      emit(from, &test, "to", name);
    } else if (test.input_count > 1 &&
               (op->id == TD_OP_add || other == (op->id + test.family) % TD_DTYPE_COUNT)) {
      test.types[test.input_count - 1].dtype = (td_dtype)other;
      emit(from, &test, "with", name);
    }
  }
  dense.data = DATA_PLAIN;
  emit(from, &dense, "dense", "plain");
  if (dense.input_count == 2 && !op->true_if && td_is_integer(dense.types[0].dtype)) {
    dense.data = DATA_FAULT;
    emit(from, &dense, "dense", "fault");
  }
}

static void reduction_cases(const generator *from) {
  const td_op *op = from->base.op;
  for (size_t i = 0; i < TD_COUNTOF(reduction_forms); i++) {
    conform_case test = from->base;
    test.types[0].shape = reduction_forms[i].shape;
    test.layouts[0] = reduction_forms[i].layout;
    test.axes = reduction_forms[i].axes;
    bool is_large = td_shape_count(&reduction_forms[i].shape) > 100000;
    if (passes_by(from, i) || (td_is_complex(test.dtype) && is_large && op->id != TD_OP_sum))
      continue;
    if (op->picks_index && __builtin_popcount(test.axes) > 1) continue;
    emit(from, &test, reduction_forms[i].name, "");
    if (i == 0 && has_attr(op, "dtype")) {
      conform_case cast = test;
      cast.named_dtype = (td_dtype)(1 + (test.family * 5 + op->id) % (TD_DTYPE_COUNT - 1));
      cast.types[0].shape.extents[0] = 211; /* Few enough that no float total overflows. */
      emit(from, &cast, "to", td_dtype_name(cast.named_dtype));
    }
    if (td_is_floating(test.types[0].dtype) && op->exactness != TD_EXACT_ALWAYS) {
      test.data = DATA_ROUNDED;
      emit(from, &test, reduction_forms[i].name, "rounded");
    }
  }
}

static void view_cases(const generator *from) {
  static const char *const layouts[] = {"dense",   "offset",   "padded",
                                        "strided", "reversed", "transposed"};
  for (size_t i = 0; i < TD_COUNTOF(view_forms); i++) {
    if ((int)view_forms[i].op != from->base.op->id) continue;
    conform_case test = from->base;
    test.types[0].shape = (td_shape)SHAPE(12, 10, 33);
    test.attrs = view_forms[i].attrs;
    /* A copy depends little on the dtype, so the dtypes take the layouts in turn. */
    test.layouts[0] = (layout)((test.family + i) % TD_COUNTOF(layouts));
    emit(from, &test, view_forms[i].name, layouts[test.layouts[0]]);
  }
}

void conform_each_case(conform_visitor *visit, void *context) {
  int family = 0;
  for (const td_op *op = td_ops; op < td_ops + TD_OP_COUNT; op++) {
    for (int i = 0; !op->internal && i < TD_DTYPE_COUNT; i++) {
      td_dtype dtype = (td_dtype)i;
      generator from = {visit,
                        context,
                        {.op = op,
                         .dtype = dtype,
                         .types = {{.dtype = first_value(op) ? TD_BOOL : dtype},
                                   {.dtype = dtype},
                                   {.dtype = dtype}},
                         .named_dtype = TD_DTYPE_COUNT,
                         .family = family++}};
      for (const td_input_spec *spec = op->inputs; spec->name && !spec->optional; spec++)
        from.base.input_count++;
      if (td_is_complex(dtype) && !op->takes_complex) continue;
      if (op->kind == TD_OP_REDUCTION) {
        reduction_cases(&from);
      } else if (op->kind == TD_OP_VIEW) {
        view_cases(&from);
      } else if (op->kind == TD_OP_ROUTINE || op->form == TD_FORM_CREATION) {
        conform_each_routine_case(&from.base, visit, context);
      } else {
        if (has_attr(op, "dtype")) from.base.named_dtype = (td_dtype)((i + 4) % TD_DTYPE_COUNT);
        elementwise_cases(&from);
      }
    }
  }
}
