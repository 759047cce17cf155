#include "client/cli/bench/entry_program.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/text.h"
#include "kernels/ops/registry.h"

typedef struct {
  const td_entry *entry;
  td_tensor_spec common; /* For what an input leaves unset. */
  td_entry_program *out;
  td_node *nodes;
  td_error *err;
} builder;

static td_tensor_spec inherit(td_tensor_spec spec, const td_tensor_spec *from) {
  if (!spec.has_dtype) spec.dtype = from->dtype;
  if (!spec.has_shape) spec.shape = from->shape;
  if (!spec.data) spec.data = from->data;
  if (!spec.has_range) {
    spec.has_range = from->has_range;
    spec.low = from->low;
    spec.high = from->high;
  }
  return spec;
}

static td_status reserve(builder *b, size_t inputs, size_t nodes) {
  td_entry_program *out = b->out;
  out->program.inputs = out->inputs = TD_ARENA_NEW(&out->arena, td_program_input, inputs);
  out->specs = TD_ARENA_NEW(&out->arena, td_tensor_spec, inputs);
  out->program.nodes = b->nodes = TD_ARENA_NEW(&out->arena, td_node, nodes);
  return out->inputs && out->specs && b->nodes ? TD_OK
                                               : td_out_of_memory(b->err, nodes * sizeof(td_node));
}

td_status td_check_range(const td_tensor_spec *spec, td_error *err) {
  if (!spec->has_range) return TD_OK;
  const char *dtype = td_dtype_name(spec->dtype);
  bool is_float = td_is_floating(spec->dtype);
  if (!is_float && ceil(spec->low) > floor(spec->high))
    return td_fail(err, TD_INVALID_ARGUMENT, "the range has no whole number for %s", dtype);
  double ends[] = {spec->low, spec->high};
  for (int i = 0; i < 2; i++) {
    td_element element;
    double end = is_float ? ends[i] : i ? floor(ends[i]) : ceil(ends[i]);
    if (td_scalar_fit(td_scalar_float(end), spec->dtype, &element, err) != TD_OK ||
        (is_float && isinf(td_scalar_read(spec->dtype, &element).f)))
      return td_fail(err, TD_INVALID_ARGUMENT, "the range goes to %g, which %s cannot hold", end,
                     dtype);
  }
  return TD_OK;
}

static td_status add_input(builder *b, const td_entry_input *input) {
  size_t index = b->out->program.input_count++;
  td_operand *operand = &b->out->inputs[index].operand;
  *operand = (td_operand){.weak = input->is_number, .scalar = input->number};
  if (input->is_number) return TD_OK;
  td_tensor_spec *spec = &b->out->specs[index];
  *spec = inherit(input->tensor, &b->common);
  TD_TRY(td_check_range(spec, b->err));
  return td_type_make(spec->dtype, spec->shape.extents, (size_t)spec->shape.rank, &operand->type,
                      b->err);
}

static td_status validate(builder *b) {
  td_entry_program *out = b->out;
  td_value_id *output = TD_ARENA_NEW(&out->arena, td_value_id, 1);
  if (!output) return td_out_of_memory(b->err, sizeof *output);
  *output = (td_value_id)(out->program.input_count + out->program.node_count - 1);
  out->program.outputs = output;
  out->program.output_count = 1;
  return td_program_validate(&out->program, &out->arena, &out->graph, b->err);
}

/* The registry has no list of the inputs that must be scalars, so it is asked until it agrees. An
 * op with one input gets the shape that was asked for or an error. */
static td_status validate_with_scalars(builder *b) {
  td_status status = validate(b);
  size_t count = b->out->program.input_count;
  td_error first = *b->err;
  for (size_t kept = count; status != TD_OK && count > 1 && kept-- > 0;) {
    b->out->inputs[kept].operand.type.shape = (td_shape){0};
    if (validate(b) == TD_OK) return TD_OK;
  }
  *b->err = first;
  return status;
}

/* Indices stay inside every axis. */
static td_tensor_spec default_input(const builder *b, const td_input_spec *input) {
  td_tensor_spec spec = {.has_dtype = true, .has_range = true, .dtype = TD_BOOL, .high = 1};
  if (!strcmp(input->name, "condition") || input->role == TD_ROLE_MASK) return spec;
  if (input->role != TD_ROLE_INDICES) return (td_tensor_spec){0};
  const td_shape *shape = &b->common.shape;
  int64_t least = shape->rank ? shape->extents[0] : 1;
  for (int axis = 1; axis < shape->rank; axis++) least = TD_MIN(least, shape->extents[axis]);
  spec.dtype = TD_I64;
  spec.high = (double)TD_MAX(least - 1, 0);
  return spec;
}

static td_status build_op(builder *b) {
  const td_entry *entry = b->entry;
  const td_op *op;
  TD_TRY(td_op_find(entry->text, &op, b->err));
  size_t most = TD_MAX(entry->input_count, TD_MAX_OP_INPUTS);
  TD_TRY(reserve(b, most, 1));
  td_value_id *in_order = TD_ARENA_NEW(&b->out->arena, td_value_id, most);
  if (!in_order) return td_out_of_memory(b->err, most * sizeof *in_order);
  for (td_value_id i = 0; i < most; i++) in_order[i] = i;
  for (size_t i = 0; i < entry->input_count; i++) TD_TRY(add_input(b, &entry->inputs[i]));
  for (const td_input_spec *spec = op->inputs; !entry->input_count && spec->name && !spec->optional;
       spec++)
    TD_TRY(add_input(b, &(td_entry_input){.tensor = default_input(b, spec)}));
  td_program *program = &b->out->program;
  b->nodes[program->node_count++] =
      (td_node){entry->text, in_order, program->input_count, entry->attrs, entry->attr_count};
  return entry->input_count ? validate(b) : validate_with_scalars(b);
}

/* An entry that lists no inputs has a tensor for each name in its text. */
static td_status parse_program(builder *b, td_binding *bindings, size_t room, size_t *out_count) {
  const td_entry *entry = b->entry;
  td_expression *expression = &b->out->expression;
  size_t count = 0;
  for (; count < entry->input_count; count++) {
    const td_entry_input *input = &entry->inputs[count];
    bindings[count] = (td_binding){input->name, input->is_number, .number = input->number};
  }
  while (td_expression_parse(entry->text, bindings, count, expression, b->err) != TD_OK) {
    td_place fault = expression->fault;
    bool unbound = strstr(b->err->text, "is not bound");
    if (!unbound || entry->input_count || count == room) {
      if (unbound)
        td_error_set(b->err, TD_REASON_BAD_REQUEST, "%s is not among the entry's inputs",
                     td_quote_bytes(entry->text + fault.begin, fault.end - fault.begin).text);
      td_error_prefix(b->err, "%s", td_describe_place(entry->text, fault).text);
      return TD_INVALID_ARGUMENT;
    }
    char *name = TD_ARENA_NEW(&b->out->arena, char, fault.end - fault.begin + 1);
    if (!name) return td_out_of_memory(b->err, fault.end - fault.begin);
    bindings[count++] =
        (td_binding){.name = memcpy(name, entry->text + fault.begin, fault.end - fault.begin)};
    td_expression_free(expression);
  }
  for (size_t i = 0; i < count; i++)
    if (!bindings[i].used)
      return td_fail(b->err, TD_INVALID_ARGUMENT, "the program does not use its input %s",
                     td_quote(bindings[i].name).text);
  *out_count = count;
  if (expression->terms[expression->count - 1].kind == TD_EXPR_OP) return TD_OK;
  return td_fail(b->err, TD_INVALID_ARGUMENT, "the program has no op on a tensor");
}

/* Puts the place in the text where the message has the number of a node. */
static void point_at_node(const builder *b) {
  char *rest = b->err->text;
  size_t node = b->out->program.node_count > 1 ? SIZE_MAX : 0;
  if (!strncmp(rest, "node ", 5)) {
    node = strtoul(rest + 5, &rest, 10);
    memmove(b->err->text, rest + 2, strlen(rest + 2) + 1);
  }
  const td_expression *expression = &b->out->expression;
  for (const td_expr_term *term = expression->terms; term < expression->terms + expression->count;
       term++)
    if (term->kind == TD_EXPR_OP && !node--)
      td_error_prefix(b->err, "%s, in '%s'", td_describe_place(b->entry->text, term->place).text,
                      td_excerpt(b->entry->text, term->place).text);
}

static td_status add_node(builder *b, const td_expr_term *term, const td_value_id *values) {
  td_value_id *inputs = TD_ARENA_NEW(&b->out->arena, td_value_id, term->input_count);
  if (!inputs) return td_out_of_memory(b->err, term->input_count * sizeof *inputs);
  for (size_t i = 0; i < term->input_count; i++)
    inputs[i] = term->inputs[i] == TD_NO_TERM ? TD_NO_VALUE : values[term->inputs[i]];
  b->nodes[b->out->program.node_count++] =
      (td_node){term->op, inputs, term->input_count, term->attrs, term->attr_count};
  return TD_OK;
}

static td_status build_program(builder *b) {
  td_binding bindings[TD_MAX_PROGRAM_INPUTS];
  td_value_id bound[TD_MAX_PROGRAM_INPUTS];
  size_t count = 0;
  TD_TRY(parse_program(b, bindings, TD_MAX_PROGRAM_INPUTS, &count));
  const td_expression *expression = &b->out->expression;
  td_program *program = &b->out->program;
  TD_TRY(reserve(b, expression->count, expression->count));
  td_value_id *values = TD_ARENA_NEW(&b->out->arena, td_value_id, expression->count);
  if (!values) return td_out_of_memory(b->err, expression->count * sizeof *values);
  for (size_t i = 0; i < count; i++) {
    bound[i] = (td_value_id)program->input_count;
    if (bindings[i].is_number) continue;
    TD_TRY(add_input(b, b->entry->input_count ? &b->entry->inputs[i] : &(td_entry_input){0}));
  }
  for (size_t i = 0; i < expression->count; i++) {
    const td_expr_term *term = &expression->terms[i];
    values[i] =
        term->kind == TD_EXPR_TENSOR ? bound[term->binding] : (td_value_id)program->input_count;
    if (term->kind == TD_EXPR_NUMBER)
      TD_TRY(add_input(b, &(td_entry_input){.is_number = true, .number = term->number}));
  }
  for (size_t i = 0; i < expression->count; i++) {
    if (expression->terms[i].kind != TD_EXPR_OP) continue;
    values[i] = (td_value_id)(program->input_count + program->node_count);
    TD_TRY(add_node(b, &expression->terms[i], values));
  }
  td_status status = validate(b);
  if (status != TD_OK) point_at_node(b);
  return status;
}

static td_status describe(builder *b) {
  td_entry_program *out = b->out;
  bool is_op = b->entry->kind == TD_ENTRY_OP;
  td_text text = {0};
  td_text_printf(&text, "%s(", is_op ? out->graph.nodes[0].op->name : "program");
  const char *comma = "";
  for (size_t i = 0; i < out->program.input_count; i++) {
    const td_operand *input = &out->inputs[i].operand;
    if (input->weak && !is_op) continue;
    if (input->weak)
      td_text_printf(&text, "%s%s", comma, td_format_scalar(input->scalar).text);
    else
      td_text_printf(&text, "%s%s%s %s", comma,
                     out->specs[i].data == TD_DATA_RESIDENT ? "resident " : "",
                     td_dtype_name(input->type.dtype), td_format_shape(&input->type.shape).text);
    comma = ", ";
  }
  td_text_printf(&text, ")%s", out->keeps_result ? ", kept" : "");
  size_t bytes = text.length + 1;
  char *copy = text.failed ? NULL : TD_ARENA_NEW(&out->arena, char, bytes);
  if (copy) out->description = memcpy(copy, text.data, bytes);
  td_text_free(&text);
  return copy ? TD_OK : td_out_of_memory(b->err, bytes);
}

td_status td_check_sendable(size_t bytes, td_error *err) {
  if (bytes < 2 * TD_GIB) return TD_OK;
  return td_refuse(err, TOO_LARGE, "%s of data cannot be sent: a call carries less than 2 GiB",
                   td_format_size(bytes).text);
}

static td_status build(builder *b) {
  td_entry_program *out = b->out;
  TD_TRY(b->entry->kind == TD_ENTRY_OP ? build_op(b) : build_program(b));
  out->result = out->graph.values[out->program.outputs[0]].type;
  for (size_t i = 0; i < out->program.input_count; i++)
    if (out->specs[i].data == TD_DATA_INLINE)
      out->bytes_sent =
          td_add_saturating(out->bytes_sent, td_type_bytes(&out->inputs[i].operand.type));
  TD_TRY(td_check_sendable(out->bytes_sent, b->err));
  if (!out->keeps_result) TD_TRY(td_check_sendable(td_type_bytes(&out->result), b->err));
  return describe(b);
}

td_status td_entry_program_make(const td_scenario *scenario, const td_entry *entry,
                                const td_shape *shape, td_entry_program *out_program,
                                td_error *err) {
  *out_program = (td_entry_program){
      .keeps_result = (entry->output ? entry->output : scenario->output) == TD_DATA_RESIDENT};
  td_arena_init(&out_program->arena, NULL, 0, SIZE_MAX);
  td_tensor_spec common = scenario->tensors;
  if (shape) common.shape = *shape;
  *err = (td_error){0};
  builder b = {entry, inherit(entry->tensors, &common), out_program, .err = err};
  return td_entry_blame(entry, build(&b), err);
}

void td_entry_program_free(td_entry_program *program) {
  for (size_t i = 0; i < program->program.input_count; i++)
    free((void *)program->inputs[i].operand.constant);
  td_expression_free(&program->expression);
  td_arena_free(&program->arena);
}
