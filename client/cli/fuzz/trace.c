#include "client/cli/fuzz/trace.h"

#include <string.h>
#include <unistd.h>

#include "client/cli/attributes.h"
#include "client/cli/result.h"
#include "kernels/base/text.h"

enum { MOST_TRIES = 200, PAUSE_US = 10000 };

static tensord_value add_input(tensord_request *request, const td_operand *input) {
  const td_type *type = &input->type;
  if (!input->weak)
    return tensord_request_add_tensor(request, td_dtype_name(type->dtype), type->shape.extents,
                                      (size_t)type->shape.rank, input->constant,
                                      td_type_bytes(type));
  td_scalar x = input->scalar;
  if (x.kind == TD_KIND_BOOL) return tensord_request_add_bool(request, x.i != 0);
  if (x.kind == TD_KIND_SIGNED) return tensord_request_add_int(request, x.i);
  if (x.kind == TD_KIND_UNSIGNED) return tensord_request_add_uint(request, x.u);
  if (x.kind == TD_KIND_COMPLEX) return tensord_request_add_complex(request, x.f, x.imag);
  return tensord_request_add_float(request, x.f);
}

/* A value that does not exist yet is given as 0, which the library refuses. */
static td_status build(const td_program *program, td_arena *arena, tensord_request *request,
                       td_error *err) {
  size_t count = 0, capacity = program->input_count + program->node_count;
  tensord_value *values = TD_ARENA_NEW(arena, tensord_value, capacity);
  if (!values) return td_out_of_memory(err, capacity * sizeof *values);
  for (; count < program->input_count; count++)
    values[count] = add_input(request, &program->inputs[count].operand);
  for (size_t i = 0; i < program->node_count; i++) {
    const td_node *node = &program->nodes[i];
    tensord_value *inputs = TD_ARENA_NEW(arena, tensord_value, node->input_count);
    if (!inputs) return td_out_of_memory(err, node->input_count * sizeof *inputs);
    for (size_t k = 0; k < node->input_count; k++)
      if (node->inputs[k] < count) inputs[k] = values[node->inputs[k]];
    values[count++] = tensord_request_add_node(request, node->op, inputs, node->input_count);
    TD_TRY(td_apply_attrs(node->attrs, node->attr_count, arena, request, err));
  }
  for (size_t i = 0; i < program->output_count; i++)
    tensord_request_add_output(request,
                               program->outputs[i] < count ? values[program->outputs[i]] : 0);
  return TD_OK;
}

static td_status call(const td_target *target, const td_program *program, td_answer *answer,
                      td_error *err) {
  td_text require = {0};
  for (unsigned left = program->require; left; left &= left - 1)
    td_text_printf(&require, "%s%s", require.length ? "," : "",
                   td_contract_name((td_contract)left));
  tensord_call_options options = {sizeof options, target->timeout, target->device, require.data,
                                  program->unfused ? TENSORD_CALL_UNFUSED : 0};
  tensord_request *request = tensord_request_new_program();
  td_status status = build(program, &answer->arena, request, err);
  for (int tries = 1; status == TD_OK; tries++) {
    answer->error = tensord_call(target->client, request, &options, &answer->reply);
    if (!td_answer_has_reason(answer, TD_REASON_QUEUE_FULL) || tries == MOST_TRIES) break;
    tensord_error_free(answer->error);
    usleep(PAUSE_US);
  }
  tensord_request_free(request);
  td_text_free(&require);
  return status;
}

static td_status read_output(const tensord_tensor *tensor, td_operand *out, td_error *err) {
  if (td_result_type(tensor, &out->type, err) != TD_OK) return TD_INTERNAL;
  if (tensord_tensor_bytes(tensor) != td_type_bytes(&out->type))
    return td_fail(err, TD_INTERNAL, "an output is %s, and has %zu bytes",
                   td_format_type(&out->type).text, tensord_tensor_bytes(tensor));
  tensord_error *error = tensord_tensor_data(tensor, &out->constant);
  td_status status = (td_status)tensord_error_code(error);
  if (error) td_error_set(err, td_general_reason(status), "%s", tensord_error_message(error));
  tensord_error_free(error);
  return status;
}

/* The values begin with the first kept_inputs inputs. */
static td_status ask(const td_target *target, const td_program *program, size_t kept_inputs,
                     td_answer *answer, td_error *err) {
  size_t count = kept_inputs + program->output_count;
  answer->values = TD_ARENA_NEW(&answer->arena, td_operand, count);
  if (!answer->values) return td_out_of_memory(err, count * sizeof *answer->values);
  for (size_t i = 0; i < kept_inputs; i++) answer->values[i] = program->inputs[i].operand;
  answer->value_count = kept_inputs;
  if (kept_inputs && !program->output_count) return TD_OK;

  TD_TRY(call(target, program, answer, err));
  if (answer->error) return TD_OK;
  if (strcmp(tensord_reply_device(answer->reply), target->device) != 0)
    return td_fail(err, TD_INTERNAL, "it ran on %s",
                   td_quote(tensord_reply_device(answer->reply)).text);
  if (tensord_reply_output_count(answer->reply) != program->output_count)
    return td_fail(err, TD_INTERNAL, "the reply has %zu outputs, not %zu",
                   tensord_reply_output_count(answer->reply), program->output_count);
  for (size_t i = 0; i < program->output_count; i++)
    TD_TRY(
        read_output(tensord_reply_output(answer->reply, i), &answer->values[kept_inputs + i], err));
  answer->value_count = count;
  return TD_OK;
}

static void begin(td_answer *answer) {
  *answer = (td_answer){0};
  td_arena_init(&answer->arena, NULL, 0, SIZE_MAX);
}

td_status td_ask_outputs(const td_target *target, const td_program *program, td_answer *out_answer,
                         td_error *err) {
  begin(out_answer);
  return ask(target, program, 0, out_answer, err);
}

/* Runs the first node_count nodes unfused. The values are the inputs and then those nodes. */
static td_status ask_values(const td_target *target, const td_program *program, size_t node_count,
                            td_answer *out_answer, td_error *err) {
  begin(out_answer);
  td_value_id *outputs = TD_ARENA_NEW(&out_answer->arena, td_value_id, node_count);
  if (!outputs) return td_out_of_memory(err, node_count * sizeof *outputs);
  for (size_t i = 0; i < node_count; i++) outputs[i] = (td_value_id)(program->input_count + i);
  td_program part = *program;
  part.node_count = part.output_count = node_count;
  part.outputs = outputs;
  part.unfused = true;
  return ask(target, &part, program->input_count, out_answer, err);
}

td_status td_trace(const td_target *target, const td_program *program, td_answer *out_answer,
                   td_error *err) {
  TD_TRY(ask_values(target, program, program->node_count, out_answer, err));
  if (!td_answer_faulted(out_answer)) return TD_OK;
  size_t sound = 0, faulty = program->node_count;
  while (sound + 1 < faulty) {
    size_t middle = (sound + faulty) / 2;
    td_answer_free(out_answer);
    TD_TRY(ask_values(target, program, middle, out_answer, err));
    *(td_answer_faulted(out_answer) ? &faulty : &sound) = middle;
  }
  if (!out_answer->error) return TD_OK;
  td_answer_free(out_answer);
  return ask_values(target, program, sound, out_answer, err);
}

bool td_answer_has_reason(const td_answer *answer, td_reason reason) {
  return !strcmp(tensord_error_reason(answer->error), td_reason_name(reason));
}

bool td_answer_faulted(const td_answer *answer) {
  return td_answer_has_reason(answer, TD_REASON_ARITHMETIC) ||
         td_answer_has_reason(answer, TD_REASON_BAD_INDEX);
}

void td_answer_free(td_answer *answer) {
  tensord_reply_free(answer->reply);
  tensord_error_free(answer->error);
  td_arena_free(&answer->arena);
  *answer = (td_answer){0};
}
