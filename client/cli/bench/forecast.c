/* No op has an interval rule of its own here. ref runs it on the corners of its inputs' ranges,
 * which is enough wherever it is monotone on each side of zero. */
#include "client/cli/bench/forecast.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/ops/registry.h"

static const td_range anything = {-INFINITY, INFINITY, true},
                      nothing = {INFINITY, -INFINITY, false};

typedef enum { LOW, HIGH, ZERO, NOT_A_NUMBER, CORNER_COUNT } corner;

typedef struct {
  td_operand operand; /* With ref's elements. */
  td_range *ranges;   /* NULL if a device has the same ones. */
  size_t last_use;    /* A node. */
} value;

/* One node, with its inputs. */
typedef struct {
  td_ref_call call;
  td_operand operands[TD_MAX_OP_INPUTS];
  const value *inputs[TD_MAX_OP_INPUTS];
  td_expectation expected;
  size_t count; /* Of the result's elements. */
  td_error *err;
} step;

static size_t count_of(const td_type *type) { return (size_t)td_shape_count(&type->shape); }

static double number_at(td_dtype dtype, const void *elements, size_t index) {
  td_scalar x = td_scalar_read(dtype, (const char *)elements + index * td_dtype_size(dtype));
  return x.kind == TD_KIND_FLOAT ? x.f : x.kind == TD_KIND_UNSIGNED ? (double)x.u : (double)x.i;
}

static void set_number(td_dtype dtype, void *elements, size_t index, double x) {
  size_t size = td_dtype_size(dtype);
  if (dtype == TD_BOOL) x = x > 0;
  memcpy((char *)elements + index * size, td_scalar_cast(td_scalar_float(x), dtype).bytes, size);
}

static bool is_open(td_range range) {
  return range.low < range.high || (range.may_be_nan && range.low == range.high);
}

static bool spans_zero(td_range range) { return range.low < 0 && range.high > 0; }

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
  /* The room does not cross zero: exp() of anything is no divisor of either sign. */
  return (td_range){y > 0 ? fmax(y - room, 0) : y - room, y < 0 ? fmin(y + room, 0) : y + room,
                    false};
}

static void include(td_range *ranges, size_t count, const td_expectation *expected) {
  for (size_t i = 0; i < count; i++) {
    td_range more = range_at(expected, i);
    ranges[i] = (td_range){fmin(ranges[i].low, more.low), fmax(ranges[i].high, more.high),
                           ranges[i].may_be_nan || more.may_be_nan};
  }
}

static void set_all(td_range *ranges, size_t count, td_range range) {
  for (size_t i = 0; i < count; i++) ranges[i] = range;
}

static bool has_corner(const value *v, corner which) {
  if (which <= HIGH) return which == LOW || v->ranges;
  for (size_t i = 0, count = v->ranges ? count_of(&v->operand.type) : 0; i < count; i++)
    if (which == ZERO ? spans_zero(v->ranges[i]) : v->ranges[i].may_be_nan && is_open(v->ranges[i]))
      return true;
  return false;
}

/* A product grows with its factors' magnitudes, so by_magnitude makes LOW the end nearer zero. */
static void fill_corner(const value *v, corner which, bool by_magnitude, void *out) {
  const td_type *type = &v->operand.type;
  memcpy(out, v->operand.constant, td_type_bytes(type));
  for (size_t i = 0, count = count_of(type); i < count; i++) {
    td_range range = v->ranges[i];
    if (!is_open(range)) continue;
    if (which <= HIGH)
      set_number(type->dtype, out, i,
                 (which == HIGH) != (by_magnitude && range.high <= 0) ? range.high : range.low);
    else if (which == ZERO ? spans_zero(range) : range.may_be_nan)
      set_number(type->dtype, out, i, which == ZERO ? 0 : NAN);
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
    if (!has_corner(v, which)) continue;
    fill_corner(v, which, s->expected.op->combine == &td_ops[TD_OP_mul], elements);
    status = include_corners(s, call, operands, index + 1, ranges);
  }
  operands[index] = v->operand;
  free(elements);
  return status;
}

/* Equality holds between corners, wherever an order is in doubt. */
static td_status bound_equality(step *s, td_range *ranges) {
  td_range *order = malloc((s->count + 1) * sizeof *order);
  if (!order) return td_out_of_memory(s->err, s->count * sizeof *order);
  td_ref_call call = s->call;
  td_status status = TD_OK;
  for (int side = 0; side < 2 && status == TD_OK; side++) {
    call.op = side ? "greater" : "less";
    set_all(order, s->count, nothing);
    status = include_corners(s, &call, s->operands, 0, order);
    for (size_t i = 0; i < s->count; i++)
      if (is_open(order[i])) ranges[i] = (td_range){0, 1, false};
  }
  free(order);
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

/* Corners say nothing of integers that may wrap, or of a product whose sign is in doubt. */
static bool defeats_corners(const step *s, const value *v) {
  const td_type *type = &v->operand.type;
  if (s->expected.op->combine == &td_ops[TD_OP_mul] && has_corner(v, ZERO)) return true;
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
  if (op->id == TD_OP_equal || op->id == TD_OP_not_equal) return bound_equality(s, ranges);
  for (td_range *range = ranges; range < ranges + s->count; range++) {
    double width = range->high - range->low;
    /* A pole lies between the corners, or a remainder's step may. */
    if (isinf(width) && width > 0 && op->kind == TD_OP_ELEMENTWISE)
      *range = anything;
    else if (op->id == TD_OP_remainder && width > 0)
      *range = (td_range){range->low - width, range->high + width, range->may_be_nan};
  }
  return TD_OK;
}

static bool has_doubtful_input(const step *s) {
  for (size_t i = 0; i < s->call.input_count; i++)
    if (s->inputs[i]->ranges) return true;
  return false;
}

/* The caller frees out_ranges whether or not this succeeds. */
static td_status bound(step *s, bool is_last, td_range **out_ranges) {
  bool doubtful = has_doubtful_input(s);
  if (!doubtful && (is_last || (s->expected.ulps == 0 && !s->expected.ranges))) return TD_OK;
  td_range *ranges = *out_ranges = calloc(s->count + 1, sizeof *ranges);
  if (!ranges) return td_out_of_memory(s->err, s->count * sizeof *ranges);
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
  step s = {.call = {node->op, s.operands, node->input_count, node->attrs, node->attr_count},
            .err = err};
  for (size_t i = 0; i < node->input_count; i++) {
    s.inputs[i] = &values[node->inputs[i]];
    s.operands[i] = s.inputs[i]->operand;
  }
  bool is_last = index + 1 == program->node_count;
  value *made = &values[program->input_count + index];
  td_status status = td_expect(&s.call, &s.expected, err);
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
    if (values[node->inputs[i]].last_use == index) release(program, values, node->inputs[i]);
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
    bool has_room = td_is_float(type->dtype) || range.low < range.high;
    if (isnan(x) ? range.may_be_nan : has_room && x >= range.low && x <= range.high) continue;
    return td_fail(err, TD_INTERNAL,
                   "element %zu is %s, and the reference gives %s (from %.17g to %.17g will do)", i,
                   td_format_scalar(td_scalar_read(type->dtype, got)).text,
                   td_format_scalar(td_scalar_read(type->dtype, want)).text, range.low, range.high);
  }
  return TD_OK;
}
