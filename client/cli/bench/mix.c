#include "client/cli/bench/mix.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "client/cli/attributes.h"
#include "client/cli/bench/entry_program.h"
#include "client/cli/bench/forecast.h"
#include "client/cli/bench/model_call.h"
#include "client/cli/connect.h"
#include "client/cli/input.h"
#include "client/cli/result.h"
#include "client/cli/terminal.h"

enum { TIDY_SECONDS = 2, FETCH_SECONDS = 60 };

/* An entry, made ready. One request serves all clients: each has the same handles in its session.
 */
typedef struct {
  td_model_call *model; /* If set, it takes the place of the rest. */
  td_entry_program program;
  tensord_request *request;
  uint64_t *handles; /* By input, and 0 for one that is not resident. */
  char kept_name[48];
  td_forecast forecast;
  pthread_mutex_t lock;      /* Guards the rest. */
  void *received, *accepted; /* The reply at hand, and the last that passed. */
  const td_shot *keeper;     /* A call that the daemon has answered, so its result was kept. */
} prepared;

/* An entry and a tenant that sends it. */
typedef struct {
  double end;     /* Of its share of the line from 0 to 1. */
  td_shot *shots; /* By connection. */
} pairing;

struct td_mix {
  const td_command_line *line;
  const td_scenario *scenario;
  prepared *entries;
  pairing *pairings;
  tensord_client **clients; /* By tenant, then by connection. */
  size_t entry_count, pairing_count, connections;
  bool keeps_results;
  td_arena arena;
};

/* out_token is NULL for the command's own. */
static td_status find_token(const td_scenario_tenant *tenant,
                            char text[TD_MAX_TOKEN_FILE_BYTES + 1], const char **out_token,
                            td_error *err) {
  *out_token = tenant->token_env ? getenv(tenant->token_env) : NULL;
  td_status status = TD_OK;
  if (tenant->token_file)
    status = td_read_token(tenant->token_file, text, out_token, err);
  else if (tenant->token_env && (!*out_token || !**out_token))
    status = td_fail(err, TD_INVALID_ARGUMENT, "the environment variable %s is not set",
                     td_quote(tenant->token_env).text);
  if (status != TD_OK) td_error_prefix(err, "%s", tenant->origin);
  return status;
}

td_status td_mix_validate(const td_scenario *scenario, td_error *err) {
  const td_sweep *sweep = &scenario->sweep;
  bool sweeps = sweep->over == TD_SWEEP_SHAPE;
  for (size_t point = 0; point < (sweeps ? sweep->count : 1); point++) {
    for (size_t i = 0; i < scenario->entry_count; i++) {
      if (scenario->entries[i].kind == TD_ENTRY_MODEL) continue;
      td_entry_program program;
      td_status status = td_entry_program_make(
          scenario, &scenario->entries[i], sweeps ? &sweep->shapes[point] : NULL, &program, err);
      td_entry_program_free(&program);
      TD_TRY(status);
    }
  }
  char text[TD_MAX_TOKEN_FILE_BYTES + 1];
  const char *token;
  for (size_t i = 0; i < scenario->tenant_count; i++)
    TD_TRY(find_token(&scenario->tenants[i], text, &token, err));
  return TD_OK;
}

static td_status add_nodes(prepared *p, const tensord_value *inputs, td_error *err) {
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

static td_status make_request(const td_entry *entry, prepared *p, td_error *err) {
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

static td_status make_forecast(const td_entry *entry, prepared *p, td_error *err) {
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

static td_status prepare_entry(td_mix *mix, const td_shape *shape, td_error *err) {
  const td_scenario *scenario = mix->scenario;
  size_t index = mix->entry_count++;
  const td_entry *entry = &scenario->entries[index];
  prepared *p = &mix->entries[index];
  pthread_mutex_init(&p->lock, NULL);
  if (entry->kind == TD_ENTRY_MODEL) return TD_OK;
  TD_TRY(td_entry_program_make(scenario, entry, shape, &p->program, err));
  td_status status =
      td_entry_program_fill(&p->program, scenario->seed * TD_MAX_ENTRIES + index, err);
  if (status == TD_OK) status = make_request(entry, p, err);
  if (status == TD_OK && scenario->check) status = make_forecast(entry, p, err);
  return td_entry_blame(entry, status, err);
}

/* A model's request depends on what its server says. */
static td_exit prepare_models(td_mix *mix, const td_shape *shape) {
  const td_scenario *scenario = mix->scenario;
  for (size_t i = 0; i < scenario->entry_count; i++) {
    const td_entry *entry = &scenario->entries[i];
    if (entry->kind != TD_ENTRY_MODEL) continue;
    size_t tenant = entry->tenant == TD_EVERY ? 0 : entry->tenant;
    TD_STEP(td_model_call_open(mix->line, scenario, entry, shape,
                               mix->clients[tenant * mix->connections], &mix->entries[i].model));
  }
  return TD_EXIT_DONE;
}

/* Has all but the client, the entry and the tenant. */
static td_shot shot_of(const td_mix *mix, size_t index) {
  const td_scenario *scenario = mix->scenario;
  const prepared *p = &mix->entries[index];
  td_shot shot = {
      .options = {sizeof(tensord_call_options), .timeout = (double)scenario->timeout_ns / 1e9}};
  if (p->model) {
    shot.request = p->model->request;
    shot.bytes_sent = p->model->bytes_sent;
    shot.bytes_received = p->model->bytes_received;
    return shot;
  }
  const char *device = scenario->entries[index].device;
  shot.request = p->request;
  shot.options.device = device ? device : scenario->device;
  shot.bytes_sent = p->program.bytes_sent;
  shot.bytes_received = p->program.keeps_result ? 0 : td_type_bytes(&p->program.result);
  return shot;
}

static td_status add_pairing(td_mix *mix, size_t index, size_t tenant, double weight,
                             td_error *err) {
  pairing *pair = &mix->pairings[mix->pairing_count];
  pair->end = weight + (mix->pairing_count ? pair[-1].end : 0);
  pair->shots = TD_ARENA_NEW(&mix->arena, td_shot, mix->connections);
  if (!pair->shots) return td_out_of_memory(err, mix->connections * sizeof(td_shot));
  mix->pairing_count++;
  td_shot shot = shot_of(mix, index);
  shot.entry = index;
  shot.tenant = tenant;
  for (size_t i = 0; i < mix->connections; i++) {
    shot.client = mix->clients[tenant * mix->connections + i];
    pair->shots[i] = shot;
  }
  return TD_OK;
}

static td_status pair_up(td_mix *mix, td_error *err) {
  const td_scenario *scenario = mix->scenario;
  double all_tenants = 0, all_entries = 0;
  for (size_t t = 0; t < scenario->tenant_count; t++) all_tenants += scenario->tenants[t].weight;
  for (size_t e = 0; e < scenario->entry_count; e++) all_entries += scenario->entries[e].weight;
  for (size_t e = 0; e < scenario->entry_count; e++) {
    const td_entry *entry = &scenario->entries[e];
    for (size_t t = 0; t < scenario->tenant_count; t++) {
      if (entry->tenant != TD_EVERY && entry->tenant != t) continue;
      double share = entry->tenant == t ? 1 : scenario->tenants[t].weight / all_tenants;
      TD_TRY(add_pairing(mix, e, t, share * entry->weight / all_entries, err));
    }
    mix->keeps_results |= mix->entries[e].program.keeps_result;
  }
  return TD_OK;
}

static td_exit connect_tenant(const td_mix *mix, size_t tenant, tensord_client **out_client) {
  char text[TD_MAX_TOKEN_FILE_BYTES + 1];
  const char *token;
  td_error err;
  if (find_token(&mix->scenario->tenants[tenant], text, &token, &err) != TD_OK)
    return td_report_usage(mix->line, &err);
  uint64_t route = mix->scenario->shared_memory ? 0 : TENSORD_CONNECT_NO_SHARED_MEMORY;
  uint64_t retries = mix->scenario->retry ? 0 : TENSORD_CONNECT_NO_RETRY;
  return td_connect_as(mix->line, token, route | retries, out_client);
}

static td_exit put_inputs(const td_mix *mix, const td_shot *shot) {
  const prepared *p = &mix->entries[shot->entry];
  tensord_call_options options = {sizeof options, .device = shot->options.device};
  for (size_t i = 0; i < p->program.program.input_count; i++) {
    if (!p->handles[i]) continue;
    const td_operand *input = &p->program.inputs[i].operand;
    const td_type *type = &input->type;
    tensord_error *error =
        tensord_put(shot->client, (tensord_ref){.handle = p->handles[i]},
                    td_dtype_name(type->dtype), type->shape.extents, (size_t)type->shape.rank,
                    input->constant, td_type_bytes(type), &options, NULL);
    if (!error) continue;
    td_error err;
    td_error_set(&err, TD_REASON_BAD_REQUEST, "cannot put the resident inputs of %s: %s",
                 td_quote(mix->scenario->entries[shot->entry].name).text,
                 tensord_error_message(error));
    return td_report_error_as(mix->line, error, err.text);
  }
  return TD_EXIT_DONE;
}

static td_status prepare(td_mix *mix, const td_shape *shape, td_error *err) {
  const td_scenario *scenario = mix->scenario;
  size_t pairs = scenario->entry_count * scenario->tenant_count;
  mix->entries = TD_ARENA_NEW(&mix->arena, prepared, scenario->entry_count);
  mix->pairings = TD_ARENA_NEW(&mix->arena, pairing, pairs);
  mix->clients =
      TD_ARENA_NEW(&mix->arena, tensord_client *, scenario->tenant_count * mix->connections);
  if (!mix->entries || !mix->pairings || !mix->clients)
    return td_out_of_memory(err, pairs * sizeof(pairing));
  while (mix->entry_count < scenario->entry_count) TD_TRY(prepare_entry(mix, shape, err));
  return TD_OK;
}

td_exit td_mix_open(const td_command_line *line, const td_scenario *scenario, const td_shape *shape,
                    td_mix **out_mix) {
  td_error err;
  td_mix *mix = *out_mix = malloc(sizeof *mix);
  if (!mix) return td_report_failure(line, td_out_of_memory(&err, sizeof *mix), &err);
  *mix = (td_mix){line, scenario, .connections = (size_t)TD_MAX(scenario->load.connections, 1)};
  td_arena_init(&mix->arena, NULL, 0, SIZE_MAX);
  td_status status = prepare(mix, shape, &err);
  if (status == TD_INVALID_ARGUMENT) return td_report_usage(line, &err);
  if (status != TD_OK) return td_report_failure(line, status, &err);
  for (size_t i = 0; i < scenario->tenant_count * mix->connections; i++)
    TD_STEP(connect_tenant(mix, i / mix->connections, &mix->clients[i]));
  TD_STEP(prepare_models(mix, shape));
  status = pair_up(mix, &err);
  if (status != TD_OK) return td_report_failure(line, status, &err);
  for (size_t i = 0; i < mix->pairing_count; i++)
    for (size_t j = 0; j < mix->connections; j++)
      TD_STEP(put_inputs(mix, &mix->pairings[i].shots[j]));
  return TD_EXIT_DONE;
}

/* On new clients, since the old ones had to close first: a call in flight would keep its result
 * again. */
static void drop_kept(const td_mix *mix) {
  tensord_ref names[TD_MAX_ENTRIES];
  size_t count = 0;
  for (size_t i = 0; i < mix->entry_count; i++)
    if (*mix->entries[i].kept_name)
      names[count++] = (tensord_ref){.name = mix->entries[i].kept_name};
  tensord_call_options options = {sizeof options, TIDY_SECONDS, .flags = TENSORD_CALL_MISSING_OK};
  for (size_t tenant = 0; tenant < mix->scenario->tenant_count; tenant++) {
    tensord_client *client = NULL;
    if (connect_tenant(mix, tenant, &client) != TD_EXIT_DONE) continue;
    tensord_error *error = tensord_drop(client, names, count, &options);
    tensord_code code = tensord_error_code(error);
    tensord_error_free(error);
    tensord_close(client);
    if (code == TENSORD_DEADLINE_EXCEEDED) return;
  }
}

void td_mix_close(td_mix *mix) {
  if (!mix) return;
  for (size_t i = 0; mix->clients && i < mix->scenario->tenant_count * mix->connections; i++)
    tensord_close(mix->clients[i]);
  if (mix->keeps_results) drop_kept(mix);
  for (size_t i = 0; i < mix->entry_count; i++) {
    prepared *p = &mix->entries[i];
    td_model_call_free(p->model);
    tensord_request_free(p->request);
    td_forecast_free(&p->forecast);
    td_entry_program_free(&p->program);
    pthread_mutex_destroy(&p->lock);
    free(p->received);
    free(p->accepted);
  }
  td_arena_free(&mix->arena);
  free(mix);
}

/* Multiples of the golden ratio cover the line more evenly than random numbers do. */
const td_shot *td_mix_pick(const td_mix *mix, uint64_t number, size_t connection) {
  double at = (double)(number * UINT64_C(0x9e3779b97f4a7c15) >> 11) * 0x1p-53;
  size_t low = 0, high = mix->pairing_count - 1;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (at < mix->pairings[middle].end)
      high = middle;
    else
      low = middle + 1;
  }
  return &mix->pairings[low].shots[connection % mix->connections];
}

const char *td_mix_describe(const td_mix *mix, size_t entry) {
  const prepared *p = &mix->entries[entry];
  return p->model ? p->model->description.data : p->program.description;
}

size_t td_mix_input_types(const td_mix *mix, size_t entry, td_type out_types[TD_MAX_OP_INPUTS]) {
  const td_entry_program *program = &mix->entries[entry].program;
  size_t count = 0;
  for (size_t i = 0; i < program->program.input_count && count < TD_MAX_OP_INPUTS; i++)
    if (!program->inputs[i].operand.weak) out_types[count++] = program->inputs[i].operand.type;
  return count;
}

static td_status check_type(const prepared *p, const td_type *type, td_error *err) {
  const td_type *wanted = &p->program.result;
  if (type->dtype == wanted->dtype && td_shape_equal(&type->shape, &wanted->shape)) return TD_OK;
  return td_fail(err, TD_INTERNAL, "it is %s %s, and the reference gives %s %s",
                 td_dtype_name(type->dtype), td_format_shape(&type->shape).text,
                 td_dtype_name(wanted->dtype), td_format_shape(&wanted->shape).text);
}

/* Frees error, which is from getting the elements to p->received. The lock is held. */
static td_status judge_received(prepared *p, tensord_error *error, td_error *err) {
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

static td_status judge_reply(prepared *p, const td_shot *shot, const tensord_reply *reply,
                             td_error *err) {
  if (p->model) return td_model_call_check(p->model, reply, err);
  if (tensord_reply_output_count(reply) != 1)
    return td_fail(err, TD_INTERNAL, "it has %zu outputs, not one",
                   tensord_reply_output_count(reply));
  const tensord_tensor *tensor = tensord_reply_output(reply, 0);
  td_type type;
  TD_TRY(td_result_type(tensor, &type, err));
  TD_TRY(check_type(p, &type, err));
  td_status status = TD_OK;
  pthread_mutex_lock(&p->lock);
  if (p->program.keeps_result)
    p->keeper = shot;
  else
    status = judge_received(p, tensord_tensor_copy(tensor, p->received, td_type_bytes(&type)), err);
  pthread_mutex_unlock(&p->lock);
  return status;
}

static td_status name_entry(const td_mix *mix, size_t entry, td_status status, td_error *err) {
  if (status != TD_OK && mix->scenario->path)
    td_error_prefix(err, "%s", td_quote(mix->scenario->entries[entry].name).text);
  return status;
}

td_status td_mix_check(td_mix *mix, const td_shot *shot, const tensord_reply *reply,
                       td_error *err) {
  return name_entry(mix, shot->entry, judge_reply(&mix->entries[shot->entry], shot, reply, err),
                    err);
}

/* A result that no call has kept yet, or that the daemon can no longer be asked for, is not wrong.
 */
static td_status judge_kept(prepared *p, const td_shot *shot, td_error *err) {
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

td_status td_mix_check_kept(td_mix *mix, td_error *err) {
  for (size_t i = 0; mix->scenario->check && i < mix->pairing_count; i++) {
    const td_shot *shot = mix->pairings[i].shots;
    prepared *p = &mix->entries[shot->entry];
    if (!p->program.keeps_result) continue;
    pthread_mutex_lock(&p->lock);
    td_status status = judge_kept(p, shot, err);
    pthread_mutex_unlock(&p->lock);
    TD_TRY(name_entry(mix, shot->entry, status, err));
  }
  return TD_OK;
}
