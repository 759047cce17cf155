/* Holds a case of a routine op against td_expect(), which knows how far it may round. */
#include <math.h>
#include <string.h>

#include "kernels/base/panels.h"
#include "kernels/ref/expect.h"
#include "tests/conform/conform.h"
#include "tests/harness/one_op.h"

static td_scalar draw_index(const conform_case *test, td_dtype dtype, bool faults, uint64_t bits) {
  int64_t limit = test->index_limit, index = (int64_t)(bits / 2 % (uint64_t)limit);
  bool from_end = td_dtype_kind(dtype) == TD_KIND_SIGNED && bits & 1;
  if (faults) return td_scalar_int(from_end ? -limit - 1 : limit);
  return td_scalar_int(from_end ? index - limit : index);
}

/* Rare values come about twice in an input, so that most results are without them. */
static td_scalar draw_value(const conform_case *test, td_dtype dtype, int64_t count,
                            uint64_t *random) {
  static const double edges[] = {NAN,  INFINITY, -INFINITY, -INFINITY,
                                 -0.0, 0x1p-140, 60000,     -60000};
  if (td_is_complex(dtype)) {
    double real = draw_value(test, TD_F64, 2 * count, random).f;
    return td_scalar_complex(real, draw_value(test, TD_F64, 2 * count, random).f);
  }
  bool rare = td_test_random(random) % (uint64_t)(count / 2 + 2) == 0;
  uint64_t bits = td_test_random(random);
  if (dtype == TD_BOOL) return td_scalar_bool(bits % 3);
  if (!td_is_float(dtype)) return td_scalar_int((int64_t)bits >> bits % 64);
  if (test->data == DATA_PLAIN) return td_scalar_float((double)(bits % 9) - 4);
  if (test->data == DATA_SPECIAL && rare) return td_scalar_float(edges[bits % TD_COUNTOF(edges)]);
  return td_scalar_float((td_test_uniform(random) - 0.45) * (rare ? 16 : 3));
}

static void fill(const conform_case *test, size_t input, char *elements) {
  uint64_t random = conform_seed(test, input);
  td_dtype dtype = test->types[input].dtype;
  int64_t count = td_shape_count(&test->types[input].shape);
  size_t size = td_dtype_size(dtype);
  for (int64_t i = 0; i < count; i++, elements += size) {
    bool faults = test->data == DATA_FAULT && i == count - 1;
    td_scalar value = td_op_input(test->op, input)->role == TD_ROLE_INDICES
                          ? draw_index(test, dtype, faults, td_test_random(&random))
                          : draw_value(test, dtype, count, &random);
    memcpy(elements, td_scalar_cast(value, dtype).bytes, size);
    if (dtype == TD_BOOL && *elements) *elements = (char)(1 + i % 255); /* Any byte is true. */
  }
}

static td_buffer *in_panels(const conform_case *test, const float *weights, int width,
                            td_program_input *input) {
  bool is_conv = test->op->id == TD_OP_conv, channels_last = false;
  for (const td_attr *attr = test->attrs; attr->name; attr++)
    channels_last |= !strcmp(attr->name, "channels_last");
  const td_shape *shape = &input->operand.type.shape;
  int64_t columns = shape->extents[!is_conv], depth = td_shape_count(shape) / columns;
  int64_t channels = is_conv && !channels_last ? shape->extents[1] : 1, taps = depth / channels;
  td_buffer *buffer =
      conform_buffer((size_t)td_panels_count(depth, columns, width) * sizeof(float));
  float *panels = memset(buffer->data, 0, buffer->bytes);
  for (int64_t i = 0; i < depth * columns; i++) {
    int64_t row = is_conv ? i % taps * channels + i % depth / taps : i / columns;
    panels[td_panel_position(depth, width, row, is_conv ? i / depth : i % columns)] = weights[i];
  }
  input->panel_width = width;
  return buffer;
}

typedef struct {
  const conform_case *test;
  td_backend *backend;
  td_buffer *data[TD_MAX_OP_INPUTS];
  td_operand operands[TD_MAX_OP_INPUTS];
  td_ref_call call;
  td_expectation expected;
  td_buffer *results[2]; /* In the case's layouts, and dense. */
  td_type result_type;
} trial;

static td_status run(trial *t, bool dense, td_error *err) {
  size_t count = t->call.input_count;
  td_program_input inputs[TD_MAX_OP_INPUTS];
  int64_t strides[TD_MAX_OP_INPUTS][TD_MAX_RANK];
  td_buffer *buffers[TD_MAX_OP_INPUTS + 1] = {0};
  td_value_id ids[TD_MAX_OP_INPUTS], output = (td_value_id)count;
  for (size_t i = 0; i < count; i++) {
    layout how = t->test->layouts[i];
    const td_type *type = &t->operands[i].type;
    ids[i] = how == LAYOUT_ABSENT ? TD_NO_VALUE : (td_value_id)i;
    inputs[i] = (td_program_input){.operand = t->operands[i]};
    if (how == LAYOUT_PANELS && type->dtype == TD_F32 && t->backend->panel_width)
      buffers[i] = in_panels(t->test, t->data[i]->data, t->backend->panel_width, &inputs[i]);
    else if (dense || how == LAYOUT_DENSE || how >= LAYOUT_WEAK)
      buffers[i] = td_buffer_retain(t->data[i]);
    else
      buffers[i] = conform_lay_out(type, t->data[i]->data, how, strides[i], &inputs[i]);
  }
  td_node node = {t->call.op, ids, count, t->call.attrs, t->call.attr_count};
  td_program program = {inputs, count, &node, 1, &output, .output_count = 1};
  td_arena arena;
  td_graph graph;
  td_plan plan;
  const td_element *scalars;
  td_arena_init(&arena, NULL, 0, TD_MIB);
  td_status status = td_program_validate(&program, &arena, &graph, err);
  if (status == TD_OK) status = td_plan_build(&graph, &arena, &plan, &scalars, err);
  if (status == TD_OK) {
    buffers[count] = t->results[dense] = conform_buffer(plan.slot_bytes[count]);
    status = td_backend_execute(t->backend, &plan, buffers, scalars, err);
    if (status == TD_OK) t->result_type = td_plan_output_type(&plan, 0, buffers[count]->data);
    if (!conform_guards_hold(buffers[count]))
      status = td_fail(err, TD_INTERNAL, "it wrote outside its output");
  }
  td_arena_free(&arena);
  for (size_t i = 0; i < count; i++) td_buffer_release(buffers[i]);
  return status;
}

/* Ordinary data must leave so little room that the comparison means something. */
static td_status check_room(const trial *t, td_error *err) {
  const td_range *ranges = t->test->data == DATA_ROUNDED ? t->expected.ranges : NULL;
  for (int64_t i = ranges ? td_shape_count(&t->expected.signature.result.shape) : 0; i-- > 0;)
    if (isinf(ranges[i].low) && ranges[i].low == -ranges[i].high && ranges[i].low < 0)
      return td_fail(err, TD_INTERNAL, "ref has no bound on element %lld", (long long)i);
  return TD_OK;
}

static td_status judge(trial *t, td_error *err) {
  td_error refusal = {0};
  td_status due = td_expect(&t->call, &t->expected, &refusal), status = run(t, false, err);
  /* Every form is valid in floats, and only one that was made to may fault. */
  bool may_fail = t->test->data == DATA_FAULT || !td_is_float(t->test->dtype);
  if (due != TD_OK && may_fail && status == due && !strcmp(err->text, refusal.text)) return TD_OK;
  if (due != TD_OK)
    return td_fail(err, TD_INTERNAL, "got %s, and ref gave %s (%s)", td_status_name(status),
                   td_status_name(due), refusal.text);
  TD_TRY(status);
  const td_signature *signature = &t->expected.signature;
  TD_TRY(check_room(t, err));
  TD_TRY(td_expectation_check(&t->expected, &t->result_type, t->results[0]->data, err));
  if (!(t->expected.ranges || t->expected.slack) ||
      !(signature->contracts.given & TD_CONTRACT_DETERMINISTIC))
    return TD_OK;
  TD_TRY(run(t, true, err));
  int64_t at = td_first_difference(&signature->result, t->results[0]->data, t->results[1]->data);
  if (at < 0) return TD_OK;
  return td_fail(err, TD_INTERNAL, "element %lld differs in the dense layout", (long long)at);
}

bool conform_check_routine(const conform_case *test, td_backend *backend, td_error *err) {
  trial t = {test, backend,
             .call = {test->op->name, t.operands, test->input_count, test->attrs, 0, 0}};
  while (test->attrs[t.call.attr_count].name) t.call.attr_count++;
  for (size_t i = 0; i < test->input_count; i++) {
    const td_type *type = &test->types[i];
    t.data[i] = conform_buffer(td_type_bytes(type));
    fill(test, i, t.data[i]->data);
    t.operands[i] = (td_operand){.type = *type, .constant = t.data[i]->data};
    if (test->layouts[i] == LAYOUT_WEAK)
      t.operands[i] =
          (td_operand){.weak = true, .scalar = td_scalar_read(type->dtype, t.data[i]->data)};
    if (test->op->form == TD_FORM_CREATION) t.operands[i].scalar = test->numbers[i];
    t.call.absent |= (unsigned)(test->layouts[i] == LAYOUT_ABSENT) << i;
  }
  td_status status = judge(&t, err);
  td_expectation_free(&t.expected);
  for (size_t i = 0; i < TD_MAX_OP_INPUTS; i++) td_buffer_release(t.data[i]);
  for (size_t i = 0; i < TD_COUNTOF(t.results); i++) td_buffer_release(t.results[i]);
  return status == TD_OK;
}
