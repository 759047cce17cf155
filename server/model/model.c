/* Loads one version of a model onto its devices, and frees it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/engine/transfer.h"
#include "server/model/text_file.h"
#include "server/model/variants.h"

const td_model_info *td_model_describe(const td_model *model) { return &model->info; }

void td_model_let_go(td_model *model) {
  if (--model->keepers) return;
  for (size_t r = 0; r < model->replica_count; r++) {
    td_buffer **weights = model->replicas[r].weights;
    for (size_t i = 0; weights && i < td_network_describe(model->network)->weight_count; i++)
      td_buffer_release(weights[i]);
  }
  td_network_close(model->network);
  for (int i = 0; i < TD_MAX_TENANTS; i++) free(model->lines[i]);
  td_arena_free(&model->arena);
  td_hold_release(&model->hold);
  td_serving *serving = model->serving;
  free(model);
  pthread_mutex_lock(&serving->lock);
  serving->model_count--;
  pthread_cond_signal(&serving->model_gone);
  pthread_mutex_unlock(&serving->lock);
}

void td_model_release(td_model *model) {
  if (!model || --model->references) return;
  td_variant_cache_forget(model->serving->variants, model);
  td_model_let_go(model);
}

td_status td_model_place(td_serving *serving, td_buffer *host, int memory, td_buffer **out_buffer,
                         td_error *err) {
  if (!host || memory == TD_HOST_MEMORY) {
    *out_buffer = host ? td_buffer_retain(host) : NULL;
    return TD_OK;
  }
  td_transfer copy = {serving->engine, &serving->payer, .to.memory = memory, .from.buffer = host,
                      .bytes = host->bytes};
  TD_TRY(td_engine_alloc(copy.engine, copy.tenant, memory, copy.bytes, &copy.to.buffer, err));
  td_status status = td_transfer_run(&copy, err);
  if (status == TD_OK)
    *out_buffer = copy.to.buffer;
  else
    td_buffer_release(copy.to.buffer);
  return status;
}

static td_status add_replica(td_model *model, const char *device, td_error *err) {
  int *memory = &model->replicas[model->replica_count].memory;
  TD_TRY(td_engine_find_memory(model->serving->engine, device, memory, err));
  const char *name = td_engine_memory_name(model->serving->engine, *memory);
  model->info.device = model->replica_count++
                           ? td_arena_printf(&model->arena, "%s,%s", model->info.device, name)
                           : name;
  return model->info.device ? TD_OK : td_out_of_memory(err, sizeof(td_device_list));
}

static td_status choose_devices(td_model *model, const td_model_config *config, td_error *err) {
  size_t count = (size_t)TD_MAX(__builtin_popcount(config->gpus), 1);
  model->replicas = TD_ARENA_NEW(&model->arena, td_replica, count);
  if (!model->replicas) return td_out_of_memory(err, count * sizeof *model->replicas);
  td_status status = TD_OK;
  if (!config->gpus)
    status = add_replica(model, config->wants_gpu ? "cuda" : config->wants_cpu ? "cpu" : "", err);
  for (int gpu = 0; status == TD_OK && gpu < TD_MAX_GPUS; gpu++) {
    char name[16];
    snprintf(name, sizeof name, "cuda:%d", gpu);
    if (config->gpus >> gpu & 1) status = add_replica(model, name, err);
  }
  if (status != TD_OK && (config->gpus || config->wants_gpu || config->wants_cpu))
    td_error_prefix(err, TD_MODEL_CONFIG_FILE ": instance_group");
  return status;
}

/* Each leaves the host as soon as the GPUs have it. */
static td_status place_weights(td_model *model, td_error *err) {
  size_t count = td_network_describe(model->network)->weight_count;
  td_replica *replicas = model->replicas, *end = replicas + model->replica_count;
  for (td_replica *replica = replicas; replica < end; replica++) {
    replica->weights = TD_ARENA_NEW(&model->arena, td_buffer *, count);
    if (!replica->weights) return td_out_of_memory(err, count * sizeof(td_buffer *));
  }
  td_status status = TD_OK;
  for (size_t i = 0; status == TD_OK && i < count; i++) {
    td_buffer *host = td_network_take_weight(model->network, i);
    for (td_replica *replica = replicas; status == TD_OK && replica < end; replica++)
      status = td_model_place(model->serving, host, replica->memory, &replica->weights[i], err);
    td_buffer_release(host);
  }
  if (status != TD_OK) td_error_prefix(err, "the weights");
  return status;
}

static td_status take(void *quota, size_t bytes, td_error *err) {
  return td_quota_reserve(quota, 0, bytes, err);
}

static void give_back(void *quota, size_t bytes) { td_quota_refund(quota, bytes); }

static bool pay_for_arena(void *owner, size_t bytes) {
  td_model *model = owner;
  model->refusal = td_hold_resize(&model->hold, model->hold.bytes + bytes, &model->refusal_text);
  return model->refusal == TD_OK;
}

static td_status copy_parameters(td_model *model, const td_model_config *config, td_error *err) {
  size_t count = config->parameter_count;
  td_model_parameter *all = TD_ARENA_NEW(&model->arena, td_model_parameter, count);
  if (!all) return td_out_of_memory(err, count * sizeof *all);
  for (size_t i = 0; i < count; i++) {
    all[i].key = td_arena_printf(&model->arena, "%s", config->parameters[i].key);
    all[i].value = td_arena_printf(&model->arena, "%s", config->parameters[i].value);
    if (!all[i].key || !all[i].value) return td_out_of_memory(err, sizeof *all);
  }
  model->info.parameters = all;
  model->info.parameter_count = count;
  return TD_OK;
}

static td_status describe(td_model *model, const td_model_source *source,
                          const td_model_config *config, td_error *err) {
  const td_network_info *network = td_network_describe(model->network);
  td_status status = td_ports_make(network, config, source->home, &model->arena, &model->inputs,
                                   &model->outputs, err);
  if (status != TD_OK) td_error_prefix(err, TD_MODEL_CONFIG_FILE);
  TD_TRY(status);
  model->info = (td_model_info){.name = td_arena_printf(&model->arena, "%s", source->name),
                                .version = source->version,
                                .device = model->info.device,
                                .precision = config->precision,
                                .filename = td_arena_printf(&model->arena, "%s", config->filename),
                                .inputs = model->inputs.ports,
                                .outputs = model->outputs.ports,
                                .input_count = model->inputs.count,
                                .output_count = model->outputs.count,
                                .input_order = model->inputs.order,
                                .output_order = model->outputs.order,
                                .weight_bytes = network->weight_bytes,
                                .max_batch_size = config->max_batch_size,
                                .batches = config->batches,
                                .max_queue_delay_us = config->max_queue_delay_us};
  TD_TRY(copy_parameters(model, config, err));
  model->decides_shapes = TD_ARENA_NEW(&model->arena, atomic_bool, model->inputs.count);
  if (model->info.name && model->info.filename && model->decides_shapes) return TD_OK;
  return td_out_of_memory(err, model->inputs.count);
}

static td_status fill(td_model *model, const td_model_source *source, const td_model_config *config,
                      td_error *err) {
  td_engine *engine = model->serving->engine;
  TD_TRY(choose_devices(model, config, err));
  td_network_options options = {
      .precision = config->precision,
      .panel_width = td_engine_panel_width(engine, model->replicas[0].memory),
      .pool = td_engine_host_pool(engine),
      .take = take,
      .give_back = give_back,
      .owner = &td_engine_quotas(engine)[TD_HOST_MEMORY]};
  td_network *network;
  TD_TRY(td_network_open(source->folder, source->file, &options, &network, err));
  model->network = network;
  TD_TRY(describe(model, source, config, err));
  return place_weights(model, err);
}

td_status td_model_load(td_serving *serving, const td_model_source *source,
                        const td_model_config *config, td_model **out_model, td_error *err) {
  td_model *model = calloc(1, sizeof *model);
  if (!model) return td_out_of_memory(err, sizeof *model);
  pthread_mutex_lock(&serving->lock);
  serving->model_count++;
  pthread_mutex_unlock(&serving->lock);
  model->serving = serving;
  model->references = 1;
  model->keepers = 1;
  model->hold.account = &serving->payer.accounts[TD_HOST_MEMORY];
  td_arena_init(&model->arena, NULL, 0, SIZE_MAX);
  model->arena.may_take = pay_for_arena;
  model->arena.owner = model;

  td_status status = fill(model, source, config, err);
  if (status == TD_OK) {
    *out_model = model;
    return TD_OK;
  }
  if (model->refusal != TD_OK) status = model->refusal, *err = model->refusal_text;
  td_model_release(model);
  return status;
}
