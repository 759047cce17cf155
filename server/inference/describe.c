#include "server/inference/describe.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/api/message.h"

/* Clients know an ONNX model by Triton's name for one. */
#define PLATFORM "onnxruntime_onnx"

/* After a failure the builder's functions give harmless values, so one check at the end is enough
 * for all but messages. */
typedef struct {
  td_arena *arena;
  bool failed;
} builder;

#define NEW_LIST(b, type, count) new_list((b), &inference__##type##__descriptor, (count))
#define NEW(b, type) new_message((b), &inference__##type##__descriptor)

static void *checked(builder *b, void *memory) {
  b->failed |= !memory;
  return memory;
}

static void *new_list(builder *b, const ProtobufCMessageDescriptor *type, size_t count) {
  return checked(b, td_new_messages(b->arena, type, count));
}

static void *new_message(builder *b, const ProtobufCMessageDescriptor *type) {
  void **list = new_list(b, type, 1);
  return list ? *list : NULL;
}

static void *copy_bytes(builder *b, const void *data, size_t bytes) {
  void *copy = checked(b, td_arena_alloc(b->arena, bytes + 1, 1));
  return copy ? memcpy(copy, data, bytes) : NULL;
}

static char *copy_text(builder *b, const char *text) {
  return text ? copy_bytes(b, text, strlen(text)) : "";
}

static char *version_text(builder *b, int64_t version) {
  char text[24] = "";
  if (version != TD_LATEST_VERSION) snprintf(text, sizeof text, "%" PRId64, version);
  return copy_text(b, text);
}

static td_status hand_in(const builder *b, void *answer, ProtobufCMessage **out_answer,
                         td_error *err) {
  if (b->failed) return td_refuse(err, OUT_OF_MEMORY, "out of memory while writing the response");
  *out_answer = answer;
  return TD_OK;
}

/* Triton's clients also say -1 for the latest. */
static td_status parse_version(const char *text, int64_t *out_version, td_error *err) {
  enum { MOST_DIGITS = 18 };
  *out_version = TD_LATEST_VERSION;
  if (!*text || !strcmp(text, "-1")) return TD_OK;
  size_t digits = strspn(text, "0123456789");
  if (text[digits] || digits > MOST_DIGITS)
    return td_fail(err, TD_INVALID_ARGUMENT, "the version %s is not a number of up to %d digits",
                   td_quote(text).text, MOST_DIGITS);
  *out_version = strtoll(text, NULL, 10);
  return TD_OK;
}

td_status td_find_model(const td_inference_service *service, const char *name, const char *version,
                        td_model **out_model, td_error *err) {
  int64_t number;
  TD_TRY(parse_version(version, &number, err));
  return td_repository_acquire(service->repository, name, number, out_model, err);
}

bool td_server_is_ready(const td_inference_service *service) {
  return td_health_is_serving(service->health) && td_repository_is_ready(service->repository);
}

td_status td_check_model_ready(const td_inference_service *service, const char *name,
                               const char *version, td_error *err) {
  td_model *model;
  TD_TRY(td_find_model(service, name, version, &model, err));
  td_model_release(model);
  if (!td_health_has_stopped(service->health)) return TD_OK;
  return td_fail(err, TD_UNAVAILABLE, "the daemon is shutting down, or has no usable device");
}

td_status td_check_may_change(const td_tenant *tenant, td_error *err) {
  if (tenant->admin) return TD_OK;
  return td_refuse(err, FORBIDDEN, "only an admin may load and unload models, and %s is not one",
                   tenant->name);
}

td_status td_check_load_parameter(const char *key, td_error *err) {
  if (strcmp(key, "config") != 0 && strncmp(key, "file:", strlen("file:")) != 0) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "the parameter %s is not supported: a model and its config.pbtxt are read only "
                 "from the model's folder",
                 td_quote(key).text);
}

td_status td_describe_server_metadata(const td_question *question, ProtobufCMessage **out_answer,
                                      td_error *err) {
  static char *extensions[] = {"binary_tensor_data", "classification", "model_configuration",
                               "model_repository", "statistics"};
  builder b = {.arena = question->arena};
  Inference__ServerMetadataResponse *out = NEW(&b, server_metadata_response);
  if (out) {
    out->name = "tensord";
    out->version = TD_VERSION;
    out->extensions = extensions;
    out->n_extensions = TD_COUNTOF(extensions);
  }
  return hand_in(&b, out, out_answer, err);
}

/* The protocol cannot say that any rank will do, so such a port looks like a vector. */
static int64_t *copy_extents(builder *b, const td_port *port, int skipped, size_t *out_count) {
  static const td_shape vector = {1, {TD_ANY_EXTENT}};
  const td_shape *shape = port->any_rank ? &vector : &port->shape;
  skipped = port->any_rank ? 0 : TD_MIN(skipped, shape->rank);
  *out_count = (size_t)(shape->rank - skipped);
  return copy_bytes(b, shape->extents + skipped, *out_count * sizeof(int64_t));
}

static void *describe_ports(builder *b, const td_model_port *ports, const size_t *order,
                            size_t count) {
  Inference__ModelMetadataResponse__TensorMetadata **list =
      NEW_LIST(b, model_metadata_response__tensor_metadata, count);
  for (size_t i = 0; list && i < count; i++) {
    const td_port *port = &ports[order[i]].port;
    list[i]->name = copy_text(b, port->name);
    list[i]->datatype = (char *)td_dtypes[port->dtype].protocol_name;
    list[i]->shape = copy_extents(b, port, 0, &list[i]->n_shape);
  }
  return list;
}

static void *describe_metadata(builder *b, const td_model_info *info, const td_model_entry *entries,
                               size_t entry_count) {
  Inference__ModelMetadataResponse *out = NEW(b, model_metadata_response);
  char **versions = checked(b, TD_ARENA_NEW(b->arena, char *, entry_count));
  if (!out || !versions) return NULL;
  out->name = copy_text(b, info->name);
  out->versions = versions;
  for (size_t i = 0; i < entry_count; i++)
    if (entries[i].state == TD_MODEL_READY && !strcmp(entries[i].name, info->name))
      versions[out->n_versions++] = version_text(b, entries[i].version);
  out->platform = PLATFORM;
  out->inputs =
      describe_ports(b, info->inputs, info->input_order, out->n_inputs = info->input_count);
  out->outputs =
      describe_ports(b, info->outputs, info->output_order, out->n_outputs = info->output_count);
  return out;
}

td_status td_describe_model_metadata(const td_question *question, ProtobufCMessage **out_answer,
                                     td_error *err) {
  const td_model_entry *entries;
  size_t count;
  TD_TRY(td_repository_list(question->service->repository, question->arena, &entries, &count, err));
  td_model *model;
  TD_TRY(td_find_model(question->service, question->model, question->version, &model, err));
  builder b = {.arena = question->arena};
  void *out = describe_metadata(&b, td_model_describe(model), entries, count);
  td_model_release(model);
  return hand_in(&b, out, out_answer, err);
}

static Inference__DataType data_type_of(td_dtype dtype) {
  char name[16];
  snprintf(name, sizeof name, "TYPE_%s", td_dtypes[dtype].protocol_name);
  return protobuf_c_enum_descriptor_get_value_by_name(&inference__data_type__descriptor, name)
      ->value;
}

static void configure_ports(builder *b, const td_model_info *info, Inference__ModelConfig *config) {
  int batch_axes = info->max_batch_size > 0;
  config->input = NEW_LIST(b, model_input, config->n_input = info->input_count);
  for (size_t i = 0; config->input && i < info->input_count; i++) {
    Inference__ModelInput *input = config->input[i];
    const td_model_port *port = &info->inputs[info->input_order[i]];
    input->format = (Inference__ModelInput__Format)port->format;
    input->name = copy_text(b, port->port.name);
    input->data_type = data_type_of(port->port.dtype);
    input->dims = copy_extents(b, &port->port, batch_axes, &input->n_dims);
  }
  config->output = NEW_LIST(b, model_output, config->n_output = info->output_count);
  for (size_t i = 0; config->output && i < info->output_count; i++) {
    Inference__ModelOutput *output = config->output[i];
    const td_model_port *port = &info->outputs[info->output_order[i]];
    output->name = copy_text(b, port->port.name);
    output->data_type = data_type_of(port->port.dtype);
    output->dims = copy_extents(b, &port->port, batch_axes, &output->n_dims);
    output->label_filename = copy_text(b, port->label_filename);
  }
}

static void configure_parameters(builder *b, const td_model_info *info,
                                 Inference__ModelConfig *config) {
  td_model_parameter precision = {"precision", td_dtype_name(info->precision)};
  config->n_parameters = 1 + info->parameter_count;
  config->parameters = NEW_LIST(b, model_config__parameters_entry, config->n_parameters);
  for (size_t i = 0; config->parameters && i < config->n_parameters; i++) {
    const td_model_parameter *parameter = i ? &info->parameters[i - 1] : &precision;
    Inference__ModelParameter *value = config->parameters[i]->value = NEW(b, model_parameter);
    config->parameters[i]->key = copy_text(b, parameter->key);
    if (value) value->string_value = copy_text(b, parameter->value);
  }
}

/* The N of each cuda:N that the model is on. */
static size_t list_gpus(const td_model_info *info, int32_t out_gpus[TD_MAX_GPUS]) {
  size_t count = 0;
  for (const char *at = info->device; count < TD_MAX_GPUS && (at = strchr(at, ':'));)
    out_gpus[count++] = (int32_t)strtol(++at, NULL, 10);
  return count;
}

static void *describe_config(builder *b, const td_model_info *info) {
  Inference__ModelConfigResponse *out = NEW(b, model_config_response);
  Inference__ModelConfig *config = NEW(b, model_config);
  Inference__ModelInstanceGroup **groups = NEW_LIST(b, model_instance_group, 1);
  Inference__ModelDynamicBatching *batching = NEW(b, model_dynamic_batching);
  if (!out || !config || !groups || !batching) return NULL;
  out->config = config;
  config->name = copy_text(b, info->name);
  config->platform = PLATFORM;
  config->backend = "tensord";
  config->max_batch_size = (int32_t)TD_MIN(info->max_batch_size, INT32_MAX);
  config->default_model_filename = copy_text(b, info->filename);
  configure_ports(b, info, config);
  configure_parameters(b, info, config);
  batching->max_queue_delay_microseconds = (uint64_t)info->max_queue_delay_us;
  if (info->batches) config->dynamic_batching = batching;

  int32_t gpus[TD_MAX_GPUS];
  Inference__ModelInstanceGroup *group = groups[0];
  group->name = config->name;
  group->count = 1;
  group->n_gpus = list_gpus(info, gpus);
  group->gpus = copy_bytes(b, gpus, group->n_gpus * sizeof *gpus);
  group->kind = group->n_gpus ? INFERENCE__MODEL_INSTANCE_GROUP__KIND__KIND_GPU
                              : INFERENCE__MODEL_INSTANCE_GROUP__KIND__KIND_CPU;
  config->instance_group = groups;
  config->n_instance_group = 1;
  return out;
}

td_status td_describe_model_config(const td_question *question, ProtobufCMessage **out_answer,
                                   td_error *err) {
  td_model *model;
  TD_TRY(td_find_model(question->service, question->model, question->version, &model, err));
  builder b = {.arena = question->arena};
  void *out = describe_config(&b, td_model_describe(model));
  td_model_release(model);
  return hand_in(&b, out, out_answer, err);
}

static Inference__StatisticDuration *duration(builder *b, td_duration_total total) {
  Inference__StatisticDuration *out = NEW(b, statistic_duration);
  if (out) out->count = total.count, out->ns = total.ns;
  return out;
}

static void describe_memory(builder *b, const td_model_info *info,
                            Inference__ModelStatistics *out) {
  int32_t gpus[TD_MAX_GPUS];
  size_t gpu_count = list_gpus(info, gpus);
  out->memory_usage = NEW_LIST(b, memory_usage, out->n_memory_usage = TD_MAX(gpu_count, 1));
  for (size_t i = 0; out->memory_usage && i < out->n_memory_usage; i++) {
    out->memory_usage[i]->type = gpu_count ? "GPU" : "CPU";
    out->memory_usage[i]->id = gpu_count ? gpus[i] : 0;
    out->memory_usage[i]->byte_size = info->weight_bytes;
  }
}

static void describe_statistics(builder *b, td_model *model, const td_tenant *viewer,
                                Inference__ModelStatistics *out) {
  td_model_statistics totals;
  td_error full;
  b->failed |= td_model_report(model, viewer, b->arena, &totals, &full) != TD_OK;
  Inference__InferStatistics *requests = NEW(b, infer_statistics);
  if (b->failed) return;
  const td_model_info *info = td_model_describe(model);
  out->name = copy_text(b, info->name);
  out->version = version_text(b, info->version);
  out->last_inference = totals.last_inference_ms;
  out->inference_count = totals.inference_count;
  out->execution_count = totals.execution_count;
  out->inference_stats = requests;
  requests->success = duration(b, totals.success);
  requests->fail = duration(b, totals.fail);
  requests->queue = duration(b, totals.queue);
  requests->compute_input = duration(b, totals.compute_input);
  requests->compute_infer = duration(b, totals.compute_infer);
  requests->compute_output = duration(b, totals.compute_output);
  requests->cache_hit = requests->cache_miss = duration(b, (td_duration_total){0});
  out->batch_stats = NEW_LIST(b, infer_batch_statistics, out->n_batch_stats = totals.batch_count);
  for (size_t i = 0; out->batch_stats && i < totals.batch_count; i++) {
    Inference__InferBatchStatistics *batch = out->batch_stats[i];
    batch->batch_size = (uint64_t)totals.batches[i].size;
    batch->compute_input = duration(b, totals.batches[i].compute_input);
    batch->compute_infer = duration(b, totals.batches[i].compute_infer);
    batch->compute_output = duration(b, totals.batches[i].compute_output);
  }
  describe_memory(b, info, out);
}

td_status td_describe_model_statistics(const td_question *question, ProtobufCMessage **out_answer,
                                       td_error *err) {
  td_repository *repository = question->service->repository;
  int64_t version;
  TD_TRY(parse_version(question->version, &version, err));
  td_model *model;
  if (*question->model) {
    TD_TRY(td_repository_acquire(repository, question->model, version, &model, err));
    td_model_release(model);
  }
  const td_model_entry *entries;
  size_t count;
  TD_TRY(td_repository_list(repository, question->arena, &entries, &count, err));
  builder b = {.arena = question->arena};
  Inference__ModelStatisticsResponse *out = NEW(&b, model_statistics_response);
  if (out) out->model_stats = NEW_LIST(&b, model_statistics, count);
  for (const td_model_entry *entry = entries; !b.failed && count--; entry++) {
    if ((*question->model && strcmp(entry->name, question->model) != 0) ||
        (version != TD_LATEST_VERSION && entry->version != version) ||
        entry->state != TD_MODEL_READY ||
        td_repository_acquire(repository, entry->name, entry->version, &model, err) != TD_OK)
      continue;
    describe_statistics(&b, model, question->tenant, out->model_stats[out->n_model_stats++]);
    td_model_release(model);
  }
  return hand_in(&b, out, out_answer, err);
}

td_status td_describe_repository_index(const td_question *question, ProtobufCMessage **out_answer,
                                       td_error *err) {
  static char *const states[] = {[TD_MODEL_READY] = "READY",
                                 [TD_MODEL_LOADING] = "LOADING",
                                 [TD_MODEL_UNAVAILABLE] = "UNAVAILABLE"};
  const td_model_entry *entries;
  size_t count;
  TD_TRY(td_repository_list(question->service->repository, question->arena, &entries, &count, err));
  builder b = {.arena = question->arena};
  Inference__RepositoryIndexResponse *out = NEW(&b, repository_index_response);
  if (out) out->models = NEW_LIST(&b, repository_index_response__model_index, count);
  for (size_t i = 0; !b.failed && i < count; i++) {
    if (question->only_ready && entries[i].state != TD_MODEL_READY) continue;
    Inference__RepositoryIndexResponse__ModelIndex *row = out->models[out->n_models++];
    row->name = (char *)entries[i].name;
    row->version = version_text(&b, entries[i].version);
    row->state = states[entries[i].state];
    row->reason = (char *)entries[i].reason;
  }
  return hand_in(&b, out, out_answer, err);
}
