/* No op has an interval rule of its own here. ref runs it on the corners of its inputs' ranges,
 * which is enough wherever it is monotone on each side of one point. */
#include "client/cli/bench/forecast.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/bench/scenario.h"
#include "kernels/ops/plugin.h"

static const td_range anything = {-INFINITY, INFINITY, true},
                      nothing = {INFINITY, -INFINITY, false};

typedef enum { LOW, HIGH, TURN, NOT_A_NUMBER, CORNER_COUNT } corner;

typedef struct {
  td_operand operand; /* With ref's elements. */
  td_range *ranges;   /* NULL if a device has the same ones. */
  size_t last_use;    /* A node. */
} value;

/* One node, with its inputs. */
typedef struct {
  td_ref_call call;
  td_operand operands[TD_MAX_PROGRAM_INPUTS];
  const value *inputs[TD_MAX_PROGRAM_INPUTS];
  td_expectation expected;
  size_t count; /* Of the result's elements. */
  td_error *err;
} step;

static size_t count_of(const td_type *type) { return (size_t)td_shape_count(&type->shape); }

static double number_at(td_dtype dtype, const void *elements, size_t index) {
  td_scalar x = td_scalar_read(dtype, (const char *)elements + index * td_dtype_size(dtype));
  return td_is_floating(dtype) ? x.f : x.kind == TD_KIND_UNSIGNED ? (double)x.u : (double)x.i;
}

static void set_number(td_dtype dtype, void *elements, size_t index, double x) {
  size_t size = td_dtype_size(dtype);
  if (dtype == TD_BOOL) x = x > 0;
  memcpy((char *)elements + index * size, td_scalar_cast(td_scalar_float(x), dtype).bytes, size);
}

/* -0 is below 0, since a division tells them apart. */
static bool is_below(double x, double y) { return x < y || (x == y && signbit(x) && !signbit(y)); }

static bool is_open(td_range range) {
  return is_below(range.low, range.high) || (range.may_be_nan && range.low == range.high);
}

static bool spans(td_range range, double x) {
  return is_open(range) && range.low <= x && range.high >= x;
}

/* Where the op has its least value, or a pole. */
static double turning_point(const td_op *op) {
  return op->id == TD_OP_gelu       ? -0.7524614220710163
         : op->id == TD_OP_gelu_erf ? -0.7517915246935645
         : op->id == TD_OP_silu     ? -1.2784645427610738
                                    : 0;
}

static td_range range_at(const td_expectation *expected, size_t index) {
  if (expected->ranges) return expected->ranges[index];
  td_dtype dtype = expected->signature.result.dtype;
  double y = number_at(dtype, expected->values, index), room = 0;
  if (isnan(y)) return (td_range){INFINITY, -INFINITY, true};
  if (expected->ulps > 0 && isfinite(y)) {
    const td_operand *x = &expected->input;
    room = expected->ulps * td_ulp(dtype, y);
    if (!expected->op->inputs[1].name)
      room += 2 * td_tail_allowance(expected->op, dtype,
                                    x->weak ? -4 : number_at(x->type.dtype, x->constant, index), y);
  }
  if (room == 0) return (td_range){y, y, false};
  /* The room does not cross zero: exp() of anything is no divisor of either sign. */
  return (td_range){y > 0 ? fmax(y - room, 0) : y - room, y < 0 ? fmin(y + room, -0.0) : y + room,
                    false};
}

static void include(td_range *ranges, size_t count, const td_expectation *expected) {
  for (size_t i = 0; i < count; i++) {
    td_range more = range_at(expected, i);
    if (is_below(more.low, ranges[i].low)) ranges[i].low = more.low;
    if (is_below(ranges[i].high, more.high)) ranges[i].high = more.high;
    ranges[i].may_be_nan |= more.may_be_nan;
  }
}

static void set_all(td_range *ranges, size_t count, td_range range) {
  for (size_t i = 0; i < count; i++) ranges[i] = range;
}

static bool has_corner(const td_op *op, const value *v, corner which) {
  if (which <= HIGH) return which == LOW || v->ranges;
  for (size_t i = 0, count = v->ranges ? count_of(&v->operand.type) : 0; i < count; i++)
    if (which == TURN ? spans(v->ranges[i], turning_point(op))
                      : v->ranges[i].may_be_nan && is_open(v->ranges[i]))
      return true;
  return false;
}

static void fill_corner(const td_op *op, const value *v, corner which, void *out) {
  /* These grow with their inputs' magnitudes, so for them LOW is the end nearer zero. */
  bool by_magnitude = op->id == TD_OP_prod || op->id == TD_OP_any || op->id == TD_OP_all;
  const td_type *type = &v->operand.type;
  memcpy(out, v->operand.constant, td_type_bytes(type));
  for (size_t i = 0, count = count_of(type); i < count; i++) {
    td_range range = v->ranges[i];
    if (!is_open(range)) continue;
    if (which <= HIGH)
      set_number(type->dtype, out, i,
                 (which == HIGH) != (by_magnitude && range.high <= 0) ? range.high : range.low);
    else if (which == TURN ? spans(range, turning_point(op)) : range.may_be_nan)
      set_number(type->dtype, out, i, which == TURN ? turning_point(op) : NAN);
  }
}

/* A corner at which the op fails, or has another shape, leaves nothing known. */
static td_status include_call(const step *s, const td_ref_call *call, td_range *ranges) {
  td_expectation there;
  td_status status = td_expect(call, &there, s->err);
  if (status == TD_OK &&
      td_shape_equal(&there.signature.result.shape, &s->expected.signature.result.shape))
    include(ranges, s->count, &there);
  else
    set_all(ranges, s->count, anything);
  td_expectation_free(&there);
  return status == TD_INVALID_ARGUMENT ? TD_OK : status;
}

/* Tries every corner of the inputs from index on. operands are those of call. */
static td_status include_corners(const step *s, const td_ref_call *call, td_operand *operands,
                                 size_t index, td_range *ranges) {
  while (index < call->input_count && !s->inputs[index]->ranges) index++;
  if (index == call->input_count) return include_call(s, call, ranges);
  const value *v = s->inputs[index];
  void *elements = malloc(td_type_bytes(&v->operand.type) + 1);
  if (!elements) return td_out_of_memory(s->err, td_type_bytes(&v->operand.type));
  operands[index].constant = elements;
  td_status status = TD_OK;
  for (corner which = LOW; which < CORNER_COUNT && status == TD_OK; which++) {
    if (!has_corner(s->expected.op, v, which)) continue;
    fill_corner(s->expected.op, v, which, elements);
    status = include_corners(s, call, operands, index + 1, ranges);
  }
  operands[index] = v->operand;
  free(elements);
  return status;
}

/* For an op that jumps where another one, of the same inputs, changes: wherever that may happen,
 * or the other's result is too large to show it, the range becomes all. */
static td_status widen_at_steps(step *s, const char *other, td_range all, td_range *ranges) {
  td_range *steps = calloc(s->count + 1, sizeof *steps);
  if (!steps) return td_out_of_memory(s->err, s->count * sizeof *steps);
  td_ref_call call = s->call;
  call.op = other;
  set_all(steps, s->count, nothing);
  td_status status = include_corners(s, &call, s->operands, 0, steps);
  double most = ldexp(1, td_dtypes[s->expected.signature.result.dtype].digits);
  for (size_t i = 0; i < s->count; i++)
    if (is_open(steps[i]) || fabs(steps[i].low) >= most) ranges[i] = all;
  free(steps);
  return status;
}

/* Any element may win that at its best matches ref's winner at its worst. */
static void bound_position(const step *s, td_range *ranges) {
  const value *v = s->inputs[0];
  const td_type *type = &v->operand.type;
  size_t length = count_of(type) / TD_MAX(s->count, 1), inner = 1;
  for (int axis = type->shape.rank; axis-- && !(s->expected.signature.reduced_axes >> axis & 1);)
    inner *= (size_t)type->shape.extents[axis];
  bool largest = s->expected.op->combine == &td_ops[TD_OP_maximum];
  for (size_t i = 0; i < s->count; i++) {
    const td_range *row = v->ranges + i / inner * length * inner + i % inner;
    size_t winner = (size_t)number_at(TD_I64, s->expected.values, i);
    double worst = largest ? row[winner * inner].low : -row[winner * inner].high;
    for (size_t j = 0; j < length; j++) {
      td_range rival = row[j * inner];
      bool may_win = rival.may_be_nan || (largest ? rival.high : -rival.low) >= worst;
      if (!may_win) continue;
      ranges[i].low = fmin(ranges[i].low, (double)j);
      ranges[i].high = fmax(ranges[i].high, (double)j);
    }
  }
}

static bool has_negative(const td_operand *x) {
  if (x->weak) return x->scalar.kind == TD_KIND_FLOAT ? x->scalar.f < 0 : x->scalar.i < 0;
  for (size_t i = 0, count = count_of(&x->type); i < count; i++)
    if (number_at(x->type.dtype, x->constant, i) < 0) return true;
  return false;
}

/* Whether no element of a routine op's result falls as one of v rises. */
static bool rises_with(const step *s, const value *v) {
  switch (s->expected.op->id) {
    case TD_OP_take:
    case TD_OP_take_along_axis: return v == s->inputs[0] && v != s->inputs[1];
    case TD_OP_concat: return s->call.input_count <= TD_MAX_OP_INPUTS; /* Corners multiply. */
    case TD_OP_max_pool:
    case TD_OP_avg_pool:
    case TD_OP_pad:
    case TD_OP_cumulative_sum: return true;
    case TD_OP_sort:
    case TD_OP_topk: return !has_corner(s->expected.op, v, NOT_A_NUMBER);
    default: return false;
  }
}

/* Corners say nothing of integers that may wrap, or of a product or a power whose sign is in doubt.
 */
static bool defeats_corners(const step *s, const value *v) {
  const td_type *type = &v->operand.type;
  if (td_as_plugin(s->expected.op) && v->ranges) return true; /* It may turn anywhere. */
  if (s->expected.op->kind == TD_OP_ROUTINE && v->ranges && !rises_with(s, v)) return true;
  if (s->expected.op->combine == &td_ops[TD_OP_mul] && has_corner(s->expected.op, v, TURN))
    return true;
  if (s->expected.op->id == TD_OP_pow && v == s->inputs[1] && v->ranges &&
      has_negative(&s->operands[0]))
    return true;
  if (!v->ranges || !td_is_integer(type->dtype)) return false;
  for (size_t i = 0, count = count_of(type); i < count; i++)
    if (is_open(v->ranges[i]) && v->ranges[i].high - v->ranges[i].low > 0x1p31) return true;
  return false;
}

static td_status bound_by_corners(step *s, td_range *ranges) {
  const td_op *op = s->expected.op;
  if (op->picks_index && s->inputs[0]->ranges) {
    bound_position(s, ranges);
    return TD_OK;
  }
  for (size_t i = 0; i < s->call.input_count; i++) {
    if (!defeats_corners(s, s->inputs[i])) continue;
    set_all(ranges, s->count, anything);
    return TD_OK;
  }
  TD_TRY(include_corners(s, &s->call, s->operands, 0, ranges));
  if (op->id == TD_OP_equal || op->id == TD_OP_not_equal) {
    TD_TRY(widen_at_steps(s, "less", (td_range){0, 1, false}, ranges));
    return widen_at_steps(s, "greater", (td_range){0, 1, false}, ranges);
  }
  /* Between the corners may lie a pole, or the edge of where the result is a number. */
  for (td_range *range = ranges; op->kind == TD_OP_ELEMENTWISE && range < ranges + s->count;
       range++)
    if (range->high - range->low == INFINITY ||
        (range->may_be_nan && (is_open(*range) || op->id == TD_OP_pow)))
      *range = anything;
  return op->id == TD_OP_remainder ? widen_at_steps(s, "floor_div", anything, ranges) : TD_OK;
}

static bool has_doubtful_input(const step *s) {
  for (size_t i = 0; i < s->call.input_count; i++)
    if (s->inputs[i]->ranges) return true;
  return false;
}

static bool meets_complex(const step *s) {
  bool found = td_is_complex(s->expected.signature.result.dtype);
  for (size_t i = 0; i < s->call.input_count; i++)
    found |= !s->operands[i].weak && td_is_complex(s->operands[i].type.dtype);
  return found;
}

/* The caller frees out_ranges whether or not this succeeds. */
static td_status bound(step *s, bool is_last, td_range **out_ranges) {
  bool doubtful = has_doubtful_input(s);
  bool is_fixed = s->expected.ulps == 0 && !s->expected.ranges && !s->expected.slack;
  if (!doubtful && (is_last || is_fixed)) return TD_OK;
  if (s->expected.op->extent_bound)
    return td_fail(s->err, TD_INVALID_ARGUMENT,
                   "%s reads a value that a device may round in its own way, so the shape of its "
                   "result cannot be checked",
                   s->expected.op->name);
  td_range *ranges = *out_ranges = calloc(s->count + 1, sizeof *ranges);
  if (!ranges) return td_out_of_memory(s->err, s->count * sizeof *ranges);
  if (meets_complex(s)) { /* Ranges lie along one line. */
    set_all(ranges, s->count, anything);
    return TD_OK;
  }
  set_all(ranges, s->count, nothing);
  include(ranges, s->count, &s->expected);
  return doubtful ? bound_by_corners(s, ranges) : TD_OK;
}

static void release(const td_program *program, value *values, size_t id) {
  if (id >= program->input_count) free((void *)values[id].operand.constant);
  free(values[id].ranges);
  values[id] = (value){0};
}

static td_status run_node(const td_program *program, size_t index, value *values,
                          td_forecast *forecast, td_error *err) {
  const td_node *node = &program->nodes[index];
  step s = {.call = {node->op, s.operands, node->input_count, node->attrs, node->attr_count, 0},
            .err = err};
  for (size_t i = 0; i < node->input_count; i++) {
    static const value left_out;
    if (node->inputs[i] == TD_NO_VALUE) s.call.absent |= 1u << i;
    s.inputs[i] = node->inputs[i] == TD_NO_VALUE ? &left_out : &values[node->inputs[i]];
    s.operands[i] = s.inputs[i]->operand;
  }
  bool is_last = index + 1 == program->node_count;
  value *made = &values[program->input_count + index];
  td_expectation expected;
  td_status status = td_expect(&s.call, &expected, err);
  s.expected = expected;
  s.count = count_of(&s.expected.signature.result);
  if (status == TD_OK) status = bound(&s, is_last, is_last ? &forecast->ranges : &made->ranges);
  if (is_last) {
    forecast->expected = s.expected;
    if (node->inputs[0] < program->input_count) return status;
    forecast->last_input = (void *)values[node->inputs[0]].operand.constant;
    values[node->inputs[0]].operand.constant = NULL;
    return status;
  }
  made->operand = (td_operand){.type = s.expected.signature.result, .constant = s.expected.values};
  s.expected.values = NULL;
  td_expectation_free(&s.expected);
  for (size_t i = 0; i < node->input_count; i++)
    if (node->inputs[i] != TD_NO_VALUE && values[node->inputs[i]].last_use == index)
      release(program, values, node->inputs[i]);
  return status;
}

td_status td_forecast_make(const td_graph *graph, td_forecast *out_forecast, td_error *err) {
  const td_program *program = graph->program;
  *out_forecast = (td_forecast){0};
  value *values = calloc(graph->value_count, sizeof *values);
  if (!values) return td_out_of_memory(err, graph->value_count * sizeof *values);
  for (size_t i = 0; i < program->input_count; i++) values[i].operand = program->inputs[i].operand;
  for (size_t i = 0; i < program->node_count; i++)
    for (size_t j = 0; j < program->nodes[i].input_count; j++)
      if (program->nodes[i].inputs[j] != TD_NO_VALUE)
        values[program->nodes[i].inputs[j]].last_use = i;
  td_status status = TD_OK;
  for (size_t i = 0; i < program->node_count && status == TD_OK; i++)
    status = run_node(program, i, values, out_forecast, err);
  for (size_t i = 0; i < graph->value_count; i++) release(program, values, i);
  free(values);
  const td_range *ranges = out_forecast->ranges;
  for (size_t i = ranges ? count_of(&out_forecast->expected.signature.result) : 0; i-- > 0;)
    out_forecast->unbounded += ranges[i].low == -INFINITY && ranges[i].high == INFINITY;
  return status;
}

void td_forecast_free(td_forecast *forecast) {
  td_expectation_free(&forecast->expected);
  free(forecast->ranges);
  free(forecast->last_input);
}

td_status td_forecast_check(const td_forecast *forecast, const void *elements, td_error *err) {
  const td_expectation *expected = &forecast->expected;
  const td_type *type = &expected->signature.result;
  if (!forecast->ranges) return td_expectation_check(expected, type, elements, err);
  size_t size = td_dtype_size(type->dtype);
  for (size_t i = 0, count = count_of(type); i < count; i++) {
    const char *got = (const char *)elements + i * size,
               *want = (char *)expected->values + i * size;
    if (td_same_element(type->dtype, got, want)) continue;
    td_range range = forecast->ranges[i];
    double x = number_at(type->dtype, elements, i);
    /* Large integers that differ may be one double. */
    bool has_room = td_is_floating(type->dtype) || range.low < range.high;
    if (isnan(x) ? range.may_be_nan : has_room && x >= range.low && x <= range.high) continue;
    return td_fail(err, TD_INTERNAL,
                   "element %zu is %s, and the reference gives %s (from %.17g to %.17g will do)", i,
                   td_format_scalar(td_scalar_read(type->dtype, got)).text,
                   td_format_scalar(td_scalar_read(type->dtype, want)).text, range.low, range.high);
  }
  return TD_OK;
}
