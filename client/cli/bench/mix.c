#include "client/cli/bench/mix.h"

#include <stdlib.h>

#include "client/cli/bench/ready_entry.h"
#include "client/cli/connect.h"
#include "client/cli/terminal.h"

enum { TIDY_SECONDS = 2 };

/* An entry and a tenant that sends it. */
typedef struct {
  double end;     /* Of its share of the line from 0 to 1. */
  td_shot *shots; /* By connection. */
} pairing;

struct td_mix {
  const td_command_line *line;
  const td_scenario *scenario;
  td_ready_entry *entries;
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
  const td_ready_entry *p = &mix->entries[index];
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
  const td_ready_entry *p = &mix->entries[shot->entry];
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
  mix->entries = TD_ARENA_NEW(&mix->arena, td_ready_entry, scenario->entry_count);
  mix->pairings = TD_ARENA_NEW(&mix->arena, pairing, pairs);
  mix->clients =
      TD_ARENA_NEW(&mix->arena, tensord_client *, scenario->tenant_count * mix->connections);
  if (!mix->entries || !mix->pairings || !mix->clients)
    return td_out_of_memory(err, pairs * sizeof(pairing));
  while (mix->entry_count < scenario->entry_count) {
    size_t i = mix->entry_count++;
    TD_TRY(td_ready_entry_make(scenario, i, shape, &mix->entries[i], err));
  }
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
  for (size_t i = 0; i < mix->entry_count; i++) td_ready_entry_free(&mix->entries[i]);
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
  const td_ready_entry *p = &mix->entries[entry];
  return p->model ? p->model->description.data : p->program.description;
}

size_t td_mix_input_types(const td_mix *mix, size_t entry, td_type out_types[TD_MAX_OP_INPUTS]) {
  const td_entry_program *program = &mix->entries[entry].program;
  size_t count = 0;
  for (size_t i = 0; i < program->program.input_count && count < TD_MAX_OP_INPUTS; i++)
    if (!program->inputs[i].operand.weak) out_types[count++] = program->inputs[i].operand.type;
  return count;
}

static td_status name_entry(const td_mix *mix, size_t entry, td_status status, td_error *err) {
  if (status != TD_OK && mix->scenario->path)
    td_error_prefix(err, "%s", td_quote(mix->scenario->entries[entry].name).text);
  return status;
}

td_status td_mix_check(td_mix *mix, const td_shot *shot, const tensord_reply *reply,
                       td_error *err) {
  td_status status = td_ready_entry_judge(&mix->entries[shot->entry], shot, reply, err);
  return name_entry(mix, shot->entry, status, err);
}

td_status td_mix_check_kept(td_mix *mix, td_error *err) {
  for (size_t i = 0; mix->scenario->check && i < mix->pairing_count; i++) {
    const td_shot *shot = mix->pairings[i].shots;
    td_ready_entry *p = &mix->entries[shot->entry];
    if (!p->program.keeps_result) continue;
    TD_TRY(name_entry(mix, shot->entry, td_ready_entry_judge_kept(p, shot, err), err));
  }
  return TD_OK;
}
