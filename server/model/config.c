#include "server/model/config.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "kernels/base/text.h"
#include "server/model/pbtxt.h"
#include "server/tenant/policy.h"

#define MOST_DELAY_US INT64_C(3600000000)

typedef td_pbtxt_field field;

typedef struct {
  td_model_config *config;
  td_arena *arena;
  td_error *err;
  /* What is being read. */
  td_port_config *port;
  const char *key, *value;
} reading;

/* With no read, the setting is ignored. A table ends at a row with no name. */
typedef struct {
  const char *name;
  td_status (*read)(reading *r, const field *f);
  bool repeats;
} setting;

#define unsupported(r, f, format, ...) \
  td_fail((r)->err, TD_UNIMPLEMENTED, "line %zu: " format, (f)->line, ##__VA_ARGS__)

static void note_ignored(reading *r, const char *block, const char *name) {
  char item[sizeof(td_quoted) + 32], *all = r->config->ignored;
  snprintf(item, sizeof item, "%s%s%s", block, *block ? "." : "", name);
  size_t used = strlen(all);
  if (!strstr(all, item))
    snprintf(all + used, sizeof r->config->ignored - used, "%s%s", used ? ", " : "", item);
}

static td_status read_block(reading *r, const field *block, const setting *table) {
  TD_TRY(td_pbtxt_block(block, r->err));
  uint32_t seen = 0;
  for (const field *f = block->first; f; f = f->next) {
    const setting *row = table, *nearest = table;
    while (row->name && strcmp(row->name, f->name) != 0) row++;
    if (!row->name) {
      for (row = table; row->name; row++)
        if (td_edit_distance(f->name, row->name) < td_edit_distance(f->name, nearest->name))
          nearest = row;
      bool near = td_edit_distance(f->name, nearest->name) <= 3;
      return td_pbtxt_fail(f, r->err, "%s%sthere is no setting %s%s%s%s", block->name,
                           *block->name ? ": " : "", td_quote(f->name).text,
                           near ? "; did you mean " : "", near ? nearest->name : "",
                           near ? "?" : "");
    }
    uint32_t bit = UINT32_C(1) << (row - table);
    if (seen & bit && row->read && !row->repeats)
      return td_pbtxt_fail(f, r->err, "%s is set twice", f->name);
    seen |= bit;
    if (row->read)
      TD_TRY(row->read(r, f));
    else
      note_ignored(r, block->name, f->name);
  }
  return TD_OK;
}

#define READ_BLOCK(r, block, ...) read_block((r), (block), (const setting[]){__VA_ARGS__, {0}})

static td_status refuse(reading *r, const field *f) {
  return unsupported(r, f, "%s is not supported, and to ignore it could change the results",
                     f->name);
}

static td_status refuse_if_true(reading *r, const field *f) {
  bool on;
  TD_TRY(td_pbtxt_bool(f, &on, r->err));
  return on ? refuse(r, f) : TD_OK;
}

static bool is_word(const field *f, const char *word) {
  return f->kind == TD_PBTXT_WORD && !strcmp(f->text, word);
}

static td_status read_name(reading *r, const field *f) {
  return td_pbtxt_string(f, r->port ? &r->port->name : &r->config->name, r->err);
}

static td_status read_format(reading *r, const field *f) {
  const char *text;
  TD_TRY(td_pbtxt_string(f, &text, r->err));
  static const char *const ours[] = {"", "onnxruntime", "onnxruntime_onnx", "onnx", "tensord"};
  for (size_t i = 0; i < TD_COUNTOF(ours); i++)
    if (!strcmp(text, ours[i])) return TD_OK;
  return unsupported(r, f, "the %s is %s, and only ONNX models are served", f->name,
                     td_quote(text).text);
}

/* An empty name leaves it as it was. */
static td_status read_filename(reading *r, const field *f) {
  const char *text;
  TD_TRY(td_pbtxt_string(f, &text, r->err));
  bool leaves = *text == '/';
  for (const char *dots = text; (dots = strstr(dots, "..")); dots++)
    leaves |= (dots == text || dots[-1] == '/') && (!dots[2] || dots[2] == '/');
  if (leaves)
    return td_pbtxt_fail(f, r->err, "%s %s leads out of the model's folder", f->name,
                         td_quote(text).text);
  if (*text) *(r->port ? &r->port->label_filename : &r->config->filename) = text;
  return TD_OK;
}

static td_status read_dtype(reading *r, const field *f) {
  for (td_dtype dtype = 0; dtype < TD_DTYPE_COUNT; dtype++) {
    char word[16];
    snprintf(word, sizeof word, "TYPE_%s", td_dtypes[dtype].protocol_name);
    r->port->dtype = dtype;
    r->port->has_dtype = !td_is_complex(dtype) && is_word(f, word);
    if (r->port->has_dtype) return TD_OK;
  }
  if (is_word(f, "TYPE_STRING")) return unsupported(r, f, "tensors of strings are not supported");
  return td_pbtxt_fail(f, r->err, "data_type takes a word such as TYPE_FP32 or TYPE_INT64");
}

static td_status read_image_format(reading *r, const field *f) {
  static const char *const words[] = {"FORMAT_NONE", "FORMAT_NHWC", "FORMAT_NCHW"};
  for (r->port->format = TD_IMAGE_NONE; r->port->format < TD_COUNTOF(words); r->port->format++)
    if (is_word(f, words[r->port->format])) return TD_OK;
  return td_pbtxt_fail(f, r->err, "format takes FORMAT_NONE, FORMAT_NHWC or FORMAT_NCHW");
}

static td_status add_extent(reading *r, const field *f, td_shape *shape) {
  if (shape->rank == TD_MAX_RANK)
    return td_pbtxt_fail(f, r->err, "%s has over %d axes", f->name, TD_MAX_RANK);
  return td_pbtxt_integer(f, -1, INT64_MAX, &shape->extents[shape->rank++], r->err);
}

static td_status read_dim(reading *r, const field *f) {
  r->port->has_dims = true;
  return add_extent(r, f, &r->port->dims);
}

static td_status read_new_extent(reading *r, const field *f) {
  return add_extent(r, f, &r->port->reshape);
}

static td_status read_reshape(reading *r, const field *f) {
  r->port->reshapes = true;
  return READ_BLOCK(r, f, {"shape", read_new_extent, true});
}

static td_status read_port(reading *r, const field *f) {
  static const setting table[] = {
      {"name", .read = read_name},
      {"data_type", .read = read_dtype},
      {"dims", read_dim, .repeats = true},
      {"reshape", .read = read_reshape},
      {"label_filename", .read = read_filename},
      {"is_shape_tensor", .read = refuse_if_true},
      {"allow_ragged_batch", .read = refuse_if_true},
      {"is_non_linear_format_io", .read = refuse_if_true},
      {"format", .read = read_image_format},
      {.name = "optional"},
      {0},
  };
  td_model_config *config = r->config;
  td_port_config *port = r->port = !strcmp(f->name, "input")
                                       ? &config->inputs[config->input_count++]
                                       : &config->outputs[config->output_count++];
  port->line = f->line;
  TD_TRY(read_block(r, f, table));
  r->port = NULL;
  return port->name ? TD_OK : td_pbtxt_fail(f, r->err, "the %s has no name", f->name);
}

static td_status read_max_batch_size(reading *r, const field *f) {
  return td_pbtxt_integer(f, 0, INT32_MAX, &r->config->max_batch_size, r->err);
}

static td_status read_delay(reading *r, const field *f) {
  return td_pbtxt_integer(f, 0, MOST_DELAY_US, &r->config->max_queue_delay_us, r->err);
}

static td_status read_batching(reading *r, const field *f) {
  r->config->batches = true;
  return READ_BLOCK(r, f, {"max_queue_delay_microseconds", .read = read_delay},
                    {.name = "preferred_batch_size"}, {.name = "preserve_ordering"},
                    {.name = "priority_levels"}, {.name = "default_priority_level"},
                    {.name = "default_queue_policy"}, {.name = "priority_queue_policy"});
}

static td_status read_latest_count(reading *r, const field *f) {
  return td_pbtxt_integer(f, 1, UINT32_MAX, &r->config->latest_count, r->err);
}

static td_status read_latest(reading *r, const field *f) {
  return READ_BLOCK(r, f, {"num_versions", .read = read_latest_count});
}

static td_status read_all(reading *r, const field *f) {
  r->config->policy = TD_VERSIONS_ALL;
  TD_TRY(td_pbtxt_block(f, r->err));
  return f->first ? td_pbtxt_fail(f, r->err, "all takes an empty block") : TD_OK;
}

static td_status read_version(reading *r, const field *f) {
  td_model_config *config = r->config;
  return td_pbtxt_integer(f, 0, INT64_MAX, &config->versions[config->version_count++], r->err);
}

static td_status read_specific(reading *r, const field *f) {
  size_t count = td_pbtxt_count(f, "versions");
  if (!count) return td_pbtxt_fail(f, r->err, "specific lists no versions");
  r->config->policy = TD_VERSIONS_LISTED;
  r->config->versions = TD_ARENA_NEW(r->arena, int64_t, count);
  if (!r->config->versions) return td_out_of_memory(r->err, count * sizeof(int64_t));
  return READ_BLOCK(r, f, {"versions", read_version, true});
}

static td_status read_version_policy(reading *r, const field *f) {
  if (f->first && f->first->next)
    return td_pbtxt_fail(f, r->err, "version_policy takes only one of latest, all and specific");
  return READ_BLOCK(r, f, {"latest", .read = read_latest}, {"all", .read = read_all},
                    {"specific", .read = read_specific});
}

static td_status read_kind(reading *r, const field *f) {
  if (is_word(f, "KIND_CPU"))
    r->config->wants_cpu = true;
  else if (is_word(f, "KIND_GPU"))
    r->config->wants_gpu = true;
  else if (!is_word(f, "KIND_AUTO") && !is_word(f, "KIND_MODEL"))
    return td_pbtxt_fail(f, r->err, "kind takes KIND_AUTO, KIND_CPU or KIND_GPU");
  return TD_OK;
}

static td_status read_gpu(reading *r, const field *f) {
  int64_t gpu;
  TD_TRY(td_pbtxt_integer(f, 0, TD_MAX_GPUS - 1, &gpu, r->err));
  r->config->gpus |= UINT32_C(1) << gpu;
  return TD_OK;
}

static td_status read_instance_group(reading *r, const field *f) {
  return READ_BLOCK(r, f, {"kind", .read = read_kind}, {"gpus", read_gpu, true}, {.name = "name"},
                    {.name = "count"}, {.name = "rate_limiter"}, {.name = "profile"},
                    {.name = "passive"}, {.name = "host_policy"}, {.name = "secondary_devices"});
}

static td_status read_key(reading *r, const field *f) {
  return td_pbtxt_string(f, &r->key, r->err);
}

static td_status read_string_value(reading *r, const field *f) {
  return td_pbtxt_string(f, &r->value, r->err);
}

static td_status read_value(reading *r, const field *f) {
  return READ_BLOCK(r, f, {"string_value", .read = read_string_value});
}

/* Of two with one key, the later counts. */
static td_status keep_parameter(reading *r, const field *f) {
  td_model_config *config = r->config;
  size_t at = 0;
  while (at < config->parameter_count && strcmp(config->parameters[at].key, r->key) != 0) at++;
  if (at == TD_MOST_MODEL_PARAMETERS)
    return td_pbtxt_fail(f, r->err, "there are over %d parameters", TD_MOST_MODEL_PARAMETERS);
  config->parameters[at] = (td_model_parameter){r->key, r->value};
  config->parameter_count += at == config->parameter_count;
  return TD_OK;
}

/* The others tune ONNX Runtime, or are notes for clients. */
static td_status read_parameter(reading *r, const field *f) {
  r->key = r->value = "";
  TD_TRY(READ_BLOCK(r, f, {"key", .read = read_key}, {"value", .read = read_value}));
  if (td_edit_distance(r->key, "precision") > 2) {
    note_ignored(r, f->name, td_quote(r->key).text);
    return keep_parameter(r, f);
  }
  if (strcasecmp(r->key, "precision") != 0)
    return td_pbtxt_fail(f, r->err, "there is no parameter %s; did you mean precision?",
                         td_quote(r->key).text);
  td_dtype *precision = &r->config->precision;
  if (td_dtype_parse(r->value, precision, r->err) == TD_OK &&
      td_working_dtype(*precision) == TD_F32)
    return TD_OK;
  return td_pbtxt_fail(f, r->err, "the precision is %s, and may be f32, f16 or bf16",
                       td_quote(r->value).text);
}

/* Of all that tunes an accelerator, only its precision shows in the results. */
static td_status check_precision_mode(reading *r, const field *block) {
  const field *key = td_pbtxt_find(block->first, "key"),
              *value = td_pbtxt_find(block->first, "value");
  if (key && key->text && value && value->text && !strcmp(key->text, "precision_mode") &&
      strcasecmp(value->text, "FP32") != 0)
    return unsupported(r, key,
                       "an accelerator's precision_mode %s changes the results; remove it, and for "
                       "half precision write parameters { key: \"precision\" value { string_value: "
                       "\"f16\" } }",
                       td_quote(value->text).text);
  for (const field *f = block->first; f; f = f->next) TD_TRY(check_precision_mode(r, f));
  return TD_OK;
}

static td_status read_optimization(reading *r, const field *f) {
  note_ignored(r, "", f->name);
  return check_precision_mode(r, f);
}

static td_status read_transaction_policy(reading *r, const field *f) {
  return READ_BLOCK(r, f, {"decoupled", .read = refuse_if_true});
}

static const setting settings[] = {
    {"name", .read = read_name},
    {"platform", .read = read_format},
    {"backend", .read = read_format},
    {"default_model_filename", .read = read_filename},
    {"max_batch_size", .read = read_max_batch_size},
    {"input", read_port, .repeats = true},
    {"output", read_port, .repeats = true},
    {"dynamic_batching", .read = read_batching},
    {"version_policy", .read = read_version_policy},
    {"instance_group", read_instance_group, .repeats = true},
    {"parameters", read_parameter, .repeats = true},
    {"optimization", .read = read_optimization},
    {"model_transaction_policy", .read = read_transaction_policy},
    {"sequence_batching", .read = refuse},
    {"ensemble_scheduling", .read = refuse},
    {"batch_input", .read = refuse},
    {"batch_output", .read = refuse},
    {"cc_model_filenames", .read = refuse},
    {"model_operations", .read = refuse},
    {"model_repository_agents", .read = refuse},
    {.name = "runtime"},
    {.name = "model_warmup"},
    {.name = "response_cache"},
    {.name = "metric_tags"},
    {.name = "model_metrics"},
    {0},
};

td_status td_model_config_parse(const char *text, td_arena *arena, td_model_config *out_config,
                                td_error *err) {
  const field *root;
  TD_TRY(td_pbtxt_parse(text, arena, &root, err));
  size_t inputs = td_pbtxt_count(root, "input"), ports = inputs + td_pbtxt_count(root, "output");
  td_port_config *all = TD_ARENA_NEW(arena, td_port_config, ports);
  td_model_parameter *parameters =
      TD_ARENA_NEW(arena, td_model_parameter, td_pbtxt_count(root, "parameters"));
  if (!all || !parameters) return td_out_of_memory(err, ports * sizeof *all);
  *out_config = (td_model_config){.filename = "model.onnx",
                                  .precision = TD_F32,
                                  .inputs = all,
                                  .outputs = all + inputs,
                                  .parameters = parameters,
                                  .latest_count = 1};
  reading r = {out_config, arena, .err = err};
  /* Another format's settings are of no interest. */
  for (const field *f = root->first; f; f = f->next)
    if (!strcmp(f->name, "platform") || !strcmp(f->name, "backend")) TD_TRY(read_format(&r, f));
  TD_TRY(read_block(&r, root, settings));
  if (out_config->batches && !out_config->max_batch_size) {
    note_ignored(&r, "", "dynamic_batching (it needs max_batch_size)");
    out_config->batches = false;
    out_config->max_queue_delay_us = 0;
  }
  return TD_OK;
}
