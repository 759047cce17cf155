#include "client/cli/bench/ready_entry.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "client/cli/attributes.h"
#include "client/cli/input.h"
#include "client/cli/result.h"
#include "client/cli/terminal.h"

enum { FETCH_SECONDS = 60 };

static td_status add_nodes(td_ready_entry *p, const tensord_value *inputs, td_error *err) {
  const td_program *program = &p->program.program;
  tensord_value *made = TD_ARENA_NEW(&p->program.arena, tensord_value, program->node_count);
  if (!made) return td_out_of_memory(err, program->node_count * sizeof *made);
  for (size_t i = 0; i < program->node_count; i++) {
    const td_node *node = &program->nodes[i];
    tensord_value operands[TD_MAX_ARGUMENTS];
    for (size_t j = 0; j < node->input_count; j++) {
      size_t id = node->inputs[j];
      operands[j] = id == TD_NO_VALUE           ? TENSORD_NO_VALUE
                    : id < program->input_count ? inputs[id]
                                                : made[id - program->input_count];
    }
    made[i] = tensord_request_add_node(p->request, node->op, operands, node->input_count);
    TD_TRY(td_apply_attrs(node->attrs, node->attr_count, &p->program.arena, p->request, err));
  }
  tensord_request_add_output(p->request, made[program->node_count - 1]);
  return TD_OK;
}

static td_status make_request(const td_entry *entry, td_ready_entry *p, td_error *err) {
  td_entry_program *program = &p->program;
  size_t count = program->program.input_count;
  tensord_value *inputs = TD_ARENA_NEW(&program->arena, tensord_value, count);
  p->handles = TD_ARENA_NEW(&program->arena, uint64_t, count);
  if (!inputs || !p->handles) return td_out_of_memory(err, count * sizeof *p->handles);
  bool is_op = entry->kind == TD_ENTRY_OP;
  p->request = is_op ? tensord_request_new(entry->text) : tensord_request_new_program();
  for (size_t i = 0; i < count; i++) {
    const td_operand *input = &program->inputs[i].operand;
    if (program->specs[i].data == TD_DATA_RESIDENT) p->handles[i] = tensord_new_handle();
    inputs[i] = input->weak ? td_add_number_input(p->request, input->scalar)
                : p->handles[i]
                    ? tensord_request_add_ref(p->request, (tensord_ref){.handle = p->handles[i]})
                    : td_add_tensor_input(p->request,
                                          &(td_host_tensor){input->type, (void *)input->constant});
  }
  TD_TRY(is_op ? td_apply_attrs(entry->attrs, entry->attr_count, &program->arena, p->request, err)
               : add_nodes(p, inputs, err));
  if (!program->keeps_result) return TD_OK;
  /* A name, since each call replaces it, and a handle can be stored to only once. */
  uint64_t unique;
  if (getentropy(&unique, sizeof unique) != 0)
    return td_fail(err, TD_INTERNAL, "the system gives no random numbers");
  snprintf(p->kept_name, sizeof p->kept_name, "bench.%016" PRIx64, unique);
  tensord_request_keep(p->request, (tensord_ref){.name = p->kept_name});
  return TD_OK;
}

static td_status make_forecast(const td_entry *entry, td_ready_entry *p, td_error *err) {
  TD_TRY(td_forecast_make(&p->program.graph, &p->forecast, err));
  p->program.result = p->forecast.expected.signature.result; /* It may have been only a bound. */
  int64_t count = td_shape_count(&p->program.result.shape);
  if (p->forecast.unbounded > count / 2)
    fprintf(stderr,
            "tensorctl: %s: rounding leaves %" PRId64 " of %" PRId64
            " elements free to be anything, so those are not checked; try another range\n",
            td_quote(entry->name).text, p->forecast.unbounded, count);
  size_t bytes = td_type_bytes(&p->program.result);
  p->received = malloc(bytes + 1);
  p->accepted = malloc(bytes + 1);
  if (!p->received || !p->accepted) return td_out_of_memory(err, 2 * bytes);
  /* Both are touched now, so that no page fault lands in the measurement. */
  memcpy(p->received, p->forecast.expected.values, bytes);
  memcpy(p->accepted, p->forecast.expected.values, bytes);
  return TD_OK;
}

td_status td_ready_entry_make(const td_scenario *scenario, size_t index, const td_shape *shape,
                              td_ready_entry *out_entry, td_error *err) {
  const td_entry *entry = &scenario->entries[index];
  td_ready_entry *p = out_entry;
  pthread_mutex_init(&p->lock, NULL);
  if (entry->kind == TD_ENTRY_MODEL) return TD_OK;
  TD_TRY(td_entry_program_make(scenario, entry, shape, &p->program, err));
  td_status status =
      td_entry_program_fill(&p->program, scenario->seed * TD_MAX_ENTRIES + index, err);
  if (status == TD_OK) status = make_request(entry, p, err);
  if (status == TD_OK && scenario->check) status = make_forecast(entry, p, err);
  return td_entry_blame(entry, status, err);
}

void td_ready_entry_free(td_ready_entry *entry) {
  td_model_call_free(entry->model);
  tensord_request_free(entry->request);
  td_forecast_free(&entry->forecast);
  td_entry_program_free(&entry->program);
  pthread_mutex_destroy(&entry->lock);
  free(entry->received);
  free(entry->accepted);
}

static td_status check_type(const td_ready_entry *p, const td_type *type, td_error *err) {
  const td_type *wanted = &p->program.result;
  if (type->dtype == wanted->dtype && td_shape_equal(&type->shape, &wanted->shape)) return TD_OK;
  return td_fail(err, TD_INTERNAL, "it is %s %s, and the reference gives %s %s",
                 td_dtype_name(type->dtype), td_format_shape(&type->shape).text,
                 td_dtype_name(wanted->dtype), td_format_shape(&wanted->shape).text);
}

/* Frees error, which is from getting the elements to p->received. The lock is held. */
static td_status judge_received(td_ready_entry *p, tensord_error *error, td_error *err) {
  td_status status = error ? td_fail(err, TD_INTERNAL, "%s", tensord_error_message(error)) : TD_OK;
  tensord_error_free(error);
  TD_TRY(status);
  /* Ops are deterministic, so after the first reply this is all that it takes. */
  if (!memcmp(p->received, p->accepted, td_type_bytes(&p->program.result))) return TD_OK;
  TD_TRY(td_forecast_check(&p->forecast, p->received, err));
  void *spare = p->accepted;
  p->accepted = p->received;
  p->received = spare;
  return TD_OK;
}

td_status td_ready_entry_judge(td_ready_entry *entry, const td_shot *shot,
                               const tensord_reply *reply, td_error *err) {
  if (entry->model) return td_model_call_check(entry->model, reply, err);
  if (tensord_reply_output_count(reply) != 1)
    return td_fail(err, TD_INTERNAL, "it has %zu outputs, not one",
                   tensord_reply_output_count(reply));
  const tensord_tensor *tensor = tensord_reply_output(reply, 0);
  td_type type;
  TD_TRY(td_result_type(tensor, &type, err));
  TD_TRY(check_type(entry, &type, err));
  td_status status = TD_OK;
  pthread_mutex_lock(&entry->lock);
  if (entry->program.keeps_result)
    entry->keeper = shot;
  else
    status = judge_received(
        entry, tensord_tensor_copy(tensor, entry->received, td_type_bytes(&type)), err);
  pthread_mutex_unlock(&entry->lock);
  return status;
}

/* The lock is held. */
static td_status judge_kept(td_ready_entry *p, const td_shot *shot, td_error *err) {
  tensord_call_options options = {sizeof options, .timeout = FETCH_SECONDS};
  tensord_error *error = tensord_get(shot->client, (tensord_ref){.name = p->kept_name}, p->received,
                                     td_type_bytes(&p->program.result), &options, NULL);
  tensord_code code = tensord_error_code(error);
  if (code == TENSORD_NOT_FOUND && p->keeper && p->keeper->tenant == shot->tenant) {
    tensord_error_free(error);
    return td_fail(err, TD_INTERNAL, "the daemon did not keep the result");
  }
  if (!error || code == TENSORD_INVALID_ARGUMENT || code == TENSORD_INTERNAL)
    return judge_received(p, error, err);
  if (code != TENSORD_NOT_FOUND)
    fprintf(stderr, "tensorctl: a resident result could not be fetched, and is unchecked: %s\n",
            tensord_code_name(code));
  tensord_error_free(error);
  return TD_OK;
}

td_status td_ready_entry_judge_kept(td_ready_entry *entry, const td_shot *shot, td_error *err) {
  pthread_mutex_lock(&entry->lock);
  td_status status = judge_kept(entry, shot, err);
  pthread_mutex_unlock(&entry->lock);
  return status;
}
