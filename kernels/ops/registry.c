#include "kernels/ops/registry.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

#include "kernels/base/text.h"
#include "kernels/ops/plugin.h"
#include "kernels/ops/rules.h"

static const td_input_spec one_input[] = {{.name = "x", .description = "Any tensor."}, {0}};

static const td_input_spec broadcast_inputs[] = {
    {.name = "a", .description = "Any tensor or weak scalar."},
    {.name = "b", .description = "A tensor that broadcasts with a, or a weak scalar."},
    {0},
};

static const td_input_spec tensor_scalar_inputs[] = {
    {.name = "a", .description = "Any tensor."},
    {.name = "b", .description = "A tensor of rank 0, or a weak scalar."},
    {0},
};

static const td_input_spec scalar_inputs[] = {
    {.name = "a", .description = "A tensor of rank 0, or a weak scalar."},
    {.name = "b", .description = "A tensor of rank 0, or a weak scalar."},
    {0},
};

static const td_input_spec selection_inputs[] = {
    {.name = "condition", .description = "A bool tensor, or a weak bool."},
    {.name = "a", .description = "A tensor or a weak scalar. All three broadcast together."},
    {.name = "b", .description = "A tensor or a weak scalar."},
    {0},
};

static const td_input_spec clip_inputs[] = {
    {.name = "x", .description = "Any tensor."},
    {.name = "min", .description = "A tensor or a weak scalar. All three broadcast together."},
    {.name = "max", .description = "A tensor or a weak scalar."},
    {0},
};

#define AXIS_INPUT \
  { "axis", "Inline integers, in place of the attribute.", .optional = true, .fixes_shape = true }

static const td_input_spec reduction_inputs[] = {
    {.name = "x", .description = "Any tensor."},
    AXIS_INPUT,
    {0},
};

/* The shorthands that the rows use. */
/* clang-format off */
#define RULES(types, shapes) .type_rule = &td_type_rule_##types, .shape_rule = &td_shape_rule_##shapes
#define ALIASES(...) .aliases = (const char *const[]){__VA_ARGS__, NULL}
#define ATTRS(...) .attrs = (const td_attr_spec[]){__VA_ARGS__, {0}}
#define DEFAULT_NUMBER(value) .default_text = #value, .default_number = value
#define INTERNAL .internal = true

#define RECIPE(...) .recipe = (const td_term[]){__VA_ARGS__, {TD_TERM_END, 0}}
#define INTEGER_RECIPE(...) .integer_recipe = (const td_term[]){__VA_ARGS__, {TD_TERM_END, 0}}
#define COMPLEX_RECIPE(...) .complex_recipe = (const td_term[]){__VA_ARGS__, {TD_TERM_END, 0}}
#define A {TD_TERM_INPUT, 0}
#define B {TD_TERM_INPUT, 1}
#define C {TD_TERM_INPUT, 2}
#define ATTR(index) {TD_TERM_ATTR, index}
#define OP(name) {TD_TERM_OP, TD_OP_##name}

#define NEVER_ROUNDS .exactness = TD_EXACT_ALWAYS
#define ROUNDS_CORRECTLY .max_ulp = 0.5f
#define ACCURATE_WHERE_NORMAL .max_ulp = 4, .accuracy = "The bound holds where the result is normal."
#define GELU_ACCURACY .max_ulp = 16, \
  .accuracy = "In f32 and f64 the bound holds from -3 up. Below, the absolute error is under 1e-8 " \
              "in f32 and 2e-17 in f64."
#define SUM_ACCURACY \
  .accuracy = "Floats are summed pairwise over blocks, so the error grows with log n. f16 and bf16 " \
              "accumulate in f32."

#define COMPLEX_TOO .takes_complex = true
#define COMPLEX_WITHIN(c64, c128) COMPLEX_TOO, .complex_ulp = {c64, c128}
#define COMPLEX_PRODUCT COMPLEX_WITHIN(3, 3)
#define COMPLEX_QUOTIENT COMPLEX_WITHIN(1, 6)
#define COMPLEX_FUNCTION COMPLEX_WITHIN(1, 8)

#define UNARY(family, types) .category = family, .inputs = one_input, RULES(types, broadcast)
#define ACTIVATION(types) UNARY("activation", types)
#define BINARY(types) .category = "binary", .inputs = broadcast_inputs, RULES(types, broadcast)
#define COMPARISON(orders, first, second, clamped) .category = "comparison", \
  .inputs = broadcast_inputs, RULES(compare, broadcast), NEVER_ROUNDS, .true_if = orders, \
  .clamped_recipe = (const td_term[]){first, second, ATTR(0), OP(clamped), {TD_TERM_END, 0}}
#define SELECTION .category = "comparison", .inputs = selection_inputs, RULES(select, broadcast)
#define TO_WHOLE UNARY("unary", arithmetic), INTEGER_RECIPE(A), NEVER_ROUNDS
#define CLASSIFICATION UNARY("comparison", compare), NEVER_ROUNDS
#define LOGIC(specs, types) .category = "logic", .inputs = specs, RULES(types, broadcast), NEVER_ROUNDS
#define FUSED .category = "fused", .inputs = broadcast_inputs, RULES(arithmetic, broadcast)
#define TENSOR_WITH_SCALAR .category = "tensor with scalar", .inputs = tensor_scalar_inputs, \
  RULES(arithmetic, tensor_scalar), ROUNDS_CORRECTLY
#define SCALAR_WITH_SCALAR(types) .category = "scalar with scalar", .inputs = scalar_inputs, \
  RULES(types, scalars), ROUNDS_CORRECTLY

#define REDUCTION(types, shapes) .category = "reduction", .inputs = reduction_inputs, RULES(types, shapes)
#define AXIS {"axis", "One axis or a list; negative counts from the end. Absent means all, and an " \
              "empty list none.", .type = TD_ATTR_AXES}
#define ONE_AXIS {"axis", "One axis; negative counts from the end.", .type = TD_ATTR_AXES}
#define KEEPDIMS {"keepdims", "Keep the reduced axes, with extent 1.", TD_ATTR_BOOL, .default_text = "false"}
#define CAST_FIRST {"dtype", "The dtype of the result, to which x is first cast.", .type = TD_ATTR_DTYPE}
#define POSITION REDUCTION(index, reduce_one), ATTRS(ONE_AXIS, KEEPDIMS), NEVER_ROUNDS, \
  .picks_index = true, .needs_element = true
#define TRUTH REDUCTION(truth, reduce), NEVER_ROUNDS, \
  ATTRS(AXIS, KEEPDIMS, {"dtype", "Give 0 and 1 in this dtype.", TD_ATTR_DTYPE, .default_text = "bool"})

#define INPUTS(...) .inputs = (const td_input_spec[]){__VA_ARGS__, {0}}
#define INPUT(input, text) {.name = input, .description = text}
#define OPTIONAL(input, text) {input, text, .optional = true}
#define FLAG(name, text) {name, text, TD_ATTR_BOOL, .default_text = "false"}
#define CHOICE(name, text, first, ...) {name, text, TD_ATTR_CHOICE, .default_text = first, \
  .choices = (const char *const[]){first, __VA_ARGS__, NULL}}
#define ALONG(absent) {"axis", "Negative counts from the end.", TD_ATTR_INTEGER, .default_text = absent}

#define IMAGE INPUT("x", "[N, C, ...] with 1 to 3 spatial axes, or [N, ..., C] with channels_last.")
#define RESIDUAL OPTIONAL("residual", "Broadcasts to the result.")
#define ADDED_FIRST OPTIONAL("residual", "Broadcasts to x, and is added to it first.")
#define THEN_ACTIVATE CHOICE("activation", "The op to apply last.", "none", "relu", "gelu", "gelu_erf", "silu")
#define TF32 FLAG("tf32", "Let a GPU round f32 factors to 11 significant bits, for speed.")
#define PADDING {"padding", "One number, one for each spatial axis, or those before and then those " \
                 "after.", TD_ATTR_INTEGERS, .default_text = "0"}
#define DILATION {"dilation", "The step within a window: one number, or one for each spatial axis.", \
                  TD_ATTR_INTEGERS, .default_text = "1"}
#define CHANNELS_LAST FLAG("channels_last", "The channels are the last axis, in the result too.")
#define POOL_ATTRS \
  {"window", "One extent, or one for each spatial axis.", TD_ATTR_INTEGERS, .required = true}, \
  {"stride", "One number, or one for each spatial axis. Absent means the window.", \
   .type = TD_ATTR_INTEGERS}, PADDING, DILATION, \
  FLAG("ceil_mode", "Keep a last window that reaches past the padding, unless it starts after x."), \
  CHANNELS_LAST
#define EPS {"eps", "Not negative.", TD_ATTR_NUMBER, DEFAULT_NUMBER(1e-5)}
#define FLOATS_IN_ANY_ORDER .floats_vary = true, \
  .accuracy = "Floats are summed in any order, so they are not deterministic. f16 and bf16 " \
              "accumulate in f32."

#define ANY_X INPUT("x", "Any tensor.")
#define INDICES(ranks) {"indices", "Integers " ranks ". A negative one counts from the end, and one " \
                        "outside the axis is an error.", .may_be_weak = true, .role = TD_ROLE_INDICES}
#define UPDATES {"updates", "A tensor or a weak scalar that broadcasts to what would be read. It " \
                 "promotes with x.", .may_be_weak = true}
#define OR_FLAT {"axis", "Negative counts from the end. Absent means x flattened.", .type = TD_ATTR_INTEGER}
#define COMBINE CHOICE("combine", "How an update meets what is there.", "replace", "add", "mul", \
                       "maximum", "minimum")
#define SCATTER_ACCURACY NEVER_ROUNDS, .accuracy = "With add and mul, floats round after each update."
#define SCAN_ATTRS {"axis", "Negative counts from the end. Only a vector needs none.", \
                    .type = TD_ATTR_INTEGER}, \
  FLAG("include_initial", "Begin with the result over nothing, so that the axis grows by 1."), CAST_FIRST
#define SORTING .inputs = one_input, NEVER_ROUNDS, \
  ATTRS(ALONG("-1"), FLAG("descending", "The largest first. Equals still keep their order."))
#define TOP_K .inputs = one_input, NEVER_ROUNDS, \
  ATTRS({"k", "From 0 to the axis's extent.", TD_ATTR_INTEGER, .required = true}, ALONG("-1"), \
        {"largest", "False gives the smallest.", TD_ATTR_BOOL, .default_text = "true"})

#define SPREAD INPUTS({"x", "Any tensor.", .may_be_weak = true}, AXIS_INPUT), \
  ATTRS({"correction", "Taken from the count. 1 gives a sample's estimate.", TD_ATTR_NUMBER, \
         DEFAULT_NUMBER(0)}, AXIS, KEEPDIMS), \
  .accuracy = "The relative error grows with log n, however large the mean. Where the sum of the squares " \
              "overflows, the result is inf or NaN. f16 and bf16 are computed in f32."

#define NUMBER(input, text) {input, "A weak scalar. " text, .role = TD_ROLE_NUMBER}
#define SEED_AND_STREAM NUMBER("seed", "From 0 to 2^64 - 1."), \
  NUMBER("stream", "Also from 0 to 2^64 - 1. Each stream of a seed has values of its own.")
#define SHAPE_OF(absent) {"shape", "The extents of the result.", TD_ATTR_INTEGERS, .required = true}, \
  {"dtype", "The dtype of the result.", TD_ATTR_DTYPE, .default_text = absent}

#define ROW(row_name, row_id, row_form, ...) {.name = row_name, .id = row_id, .form = row_form, __VA_ARGS__},

const td_op td_ops[TD_OP_COUNT] = {
#define TD_EXPRESSION(name, operands, real, sign, no_sign, ...) \
  ROW(#name, TD_OP_##name, TD_FORM_EXPRESSION, .arity = operands, \
      .source = {[TD_KIND_FLOAT] = #real, [TD_KIND_SIGNED] = #sign, [TD_KIND_UNSIGNED] = #no_sign, \
                 [TD_KIND_BOOL] = #no_sign}, __VA_ARGS__)
#define TD_FLOAT_EXPRESSION(name, operands, real, ...) \
  ROW(#name, TD_OP_##name, TD_FORM_EXPRESSION, .arity = operands, \
      .source = {[TD_KIND_FLOAT] = #real}, __VA_ARGS__)
#define TD_INTEGER_EXPRESSION(name, operands, sign, no_sign, ...) \
  ROW(#name, TD_OP_##name, TD_FORM_EXPRESSION, .arity = operands, \
      .source = {[TD_KIND_SIGNED] = #sign, [TD_KIND_UNSIGNED] = #no_sign, \
                 [TD_KIND_BOOL] = #no_sign}, __VA_ARGS__)
#define TD_WORD_EXPRESSION(name, operands, word, ...) \
  ROW(#name, TD_OP_##name, TD_FORM_EXPRESSION, .arity = operands, \
      .source = {[TD_KIND_UNSIGNED] = #word}, __VA_ARGS__)
#define TD_MATH(name, operands, accuracy, ...) \
  ROW(#name, TD_OP_##name, TD_FORM_MATH, .arity = operands, .math = #name, __VA_ARGS__)
#define TD_COMPLEX(name, operands, ...) \
  ROW(#name, TD_OP_##name, TD_FORM_EXPRESSION, .arity = operands, __VA_ARGS__)
#define TD_RECIPE(name, ...) ROW(#name, TD_OP_##name, TD_FORM_RECIPE, __VA_ARGS__)
#define TD_CREATION(name, types, shapes, ...) \
  ROW(#name, TD_OP_##name, TD_FORM_CREATION, .category = "creation", RULES(types, shapes), __VA_ARGS__)
#define TD_REDUCTION(name, pair, ...) \
  ROW(#name, TD_OP_##name, TD_FORM_REDUCE, .kind = TD_OP_REDUCTION, \
      .combine = &td_ops[TD_OP_##pair], __VA_ARGS__)
#define TD_VIEW(name, ...) \
  ROW(#name, TD_OP_##name, TD_FORM_VIEW, .kind = TD_OP_VIEW, .category = "view", \
      .inputs = one_input, RULES(promote, name), NEVER_ROUNDS, COMPLEX_TOO, __VA_ARGS__)
#define TD_ROUTINE(name, family, types, shapes, ...) \
  ROW(#name, TD_OP_##name, TD_FORM_ROUTINE, .kind = TD_OP_ROUTINE, .category = family, \
      RULES(types, shapes), __VA_ARGS__)
#include "kernels/ops/rows.h"
};
/* clang-format on */

/* Spelling 0 is the name and the others are aliases. NULL past the last, and for internal rows. */
static const char *spelling(const td_op *op, int which) {
  if (op->internal) return NULL;
  if (which == 0) return op->name;
  return op->aliases ? op->aliases[which - 1] : NULL;
}

static const char *nearest_name(const char *name) {
  const char *nearest = NULL, *candidate;
  int least = 0;
  for (int id = 0; id < td_op_count(); id++) {
    for (int i = 0; (candidate = spelling(td_op_at(id), i)); i++) {
      /* A longer form of a name, such as "multiply", is nearer to it than its length says. */
      bool extends = !strncmp(name, candidate, strlen(candidate));
      int distance = td_edit_distance(name, candidate);
      if (extends) distance = TD_MIN(distance, 2);
      /* So is a plugin's name without its namespace. */
      if (id >= TD_OP_COUNT && !strcmp(name, strchr(candidate, '.') + 1)) distance = 0;
      if (nearest && distance >= least) continue;
      nearest = candidate;
      least = distance;
    }
  }
  return nearest;
}

/* Whether some op's name begins with these bytes and a dot. */
static bool has_namespace(const char *name, size_t length) {
  const char *candidate;
  for (int id = 0; id < td_op_count(); id++)
    for (int i = 0; (candidate = spelling(td_op_at(id), i)); i++)
      if (!strncmp(candidate, name, length) && candidate[length] == '.') return true;
  return false;
}

/* The spellings of the built-in rows, with open addressing. */
enum { INDEX_SIZE = 1024 };
static struct spelt {
  const char *name;
  const td_op *op;
} by_name[INDEX_SIZE];

/* Where the name is, or would go. */
static struct spelt *look_up(const char *name) {
  size_t hash = 0;
  for (const char *at = name; *at; at++) hash = hash * 33 + (unsigned char)*at;
  for (;; hash++) {
    struct spelt *entry = &by_name[hash % INDEX_SIZE];
    if (!entry->name || td_same_name(entry->name, name)) return entry;
  }
}

static void index_names(void) {
  int count = 0;
  const char *name;
  for (const td_op *op = td_ops; op < td_ops + TD_OP_COUNT; op++)
    for (int i = 0; (name = spelling(op, i)); i++, count++) {
      TD_ASSERT(count < INDEX_SIZE / 2);
      *look_up(name) = (struct spelt){name, op};
    }
}

td_status td_op_find(const char *name, const td_op **out_op, td_error *err) {
  static pthread_once_t indexed = PTHREAD_ONCE_INIT;
  pthread_once(&indexed, index_names);
  const td_op *built_in = look_up(name)->op;
  if (built_in) {
    *out_op = built_in;
    return TD_OK;
  }
  for (int id = TD_OP_COUNT; id < td_op_count(); id++) {
    if (strcmp(td_op_at(id)->name, name) != 0) continue;
    *out_op = td_op_at(id);
    return TD_OK;
  }
  if (!name[0]) return td_refuse(err, UNKNOWN_OP, "no op was named");
  const char *nearest = nearest_name(name), *dot = strchr(name, '.');
  /* The daemon and tensorctl each load their own plugins, so this says which one lacks it. */
  if (dot && !has_namespace(name, (size_t)(dot - name)))
    return td_refuse(err, UNKNOWN_OP,
                     "unknown op %s; the nearest is '%s', and %s has no --plugin with that "
                     "namespace",
                     td_quote(name).text, nearest, program_invocation_short_name);
  return td_refuse(err, UNKNOWN_OP, "unknown op %s; the nearest is '%s'", td_quote(name).text,
                   nearest);
}

const char *td_attr_type_name(td_attr_type type) {
  static const char *const names[] = {
      [TD_ATTR_NUMBER] = "number", [TD_ATTR_BOOL] = "bool",         [TD_ATTR_DTYPE] = "dtype",
      [TD_ATTR_AXES] = "axes",     [TD_ATTR_INTEGERS] = "integers", [TD_ATTR_INTEGER] = "integer",
      [TD_ATTR_CHOICE] = "choice"};
  return names[type];
}
