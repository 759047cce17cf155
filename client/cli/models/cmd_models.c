/* Four calls make a model's row, which is built as JSON and printed from that. */
#include <string.h>

#include "client/cli/connect.h"
#include "client/cli/interrupt.h"
#include "client/cli/models/ports.h"
#include "client/cli/terminal.h"

enum { TIMEOUT };

static const td_flag flags[] = {
    [TIMEOUT] = {"--timeout", "TIME", .help = "Give up after this long (30s; never for a load)"},
    {0},
};

typedef tensord_error *model_question(tensord_client *, const char *, const char *,
                                      const tensord_call_options *, tensord_info **);

static json_t *count_json(uint64_t count) { return json_integer((json_int_t)(count & INT64_MAX)); }

static json_t *ports_json(const tensord_info *metadata, const char *side) {
  json_t *ports = json_array();
  for (size_t i = 0; i < tensord_info_count(metadata, side); i++) {
    td_cli_port port = td_port_at(metadata, side, i);
    ports = td_json_push(ports, json_pack("{s:o,s:o,s:o}", "name", td_json_text(port.name), "dtype",
                                          td_json_text(port.dtype_name), "shape",
                                          json_loads(td_format_shape(&port.shape).text, 0, NULL)));
  }
  return ports;
}

static json_t *signature_json(const tensord_info *metadata) {
  return json_pack("{s:o,s:o}", "inputs", ports_json(metadata, "inputs"), "outputs",
                   ports_json(metadata, "outputs"));
}

/* "cpu" or "cuda:0,cuda:1", or NULL if the server does not say. */
static json_t *device_json(const tensord_info *config) {
  td_text text = {0};
  for (size_t i = 0; i < tensord_info_count(config, "instance_group"); i++) {
    const tensord_info *group = tensord_info_child(config, "instance_group", i);
    if (!strcmp(tensord_info_string(group, "kind", 0), "KIND_CPU")) td_text_printf(&text, ",cpu");
    for (size_t k = 0; k < tensord_info_count(group, "gpus"); k++)
      td_text_printf(&text, ",cuda:%d", (int)tensord_info_int(group, "gpus", k));
  }
  json_t *device = text.data ? json_string(text.data + 1) : NULL;
  td_text_free(&text);
  return device;
}

static json_t *config_json(const tensord_info *reply) {
  const tensord_info *config = tensord_info_child(reply, "config", 0);
  const tensord_info *batching = tensord_info_child(config, "dynamic_batching", 0);
  const char *precision = NULL;
  for (size_t i = 0; i < tensord_info_count(config, "parameters"); i++) {
    const tensord_info *entry = tensord_info_child(config, "parameters", i);
    if (!strcmp(tensord_info_string(entry, "key", 0), "precision"))
      precision = tensord_info_string(tensord_info_child(entry, "value", 0), "string_value", 0);
  }
  return json_pack("{s:o?,s:s?,s:I,s:b,s:o}", "device", device_json(config), "precision", precision,
                   "max_batch_size", (json_int_t)tensord_info_int(config, "max_batch_size", 0),
                   "dynamic_batching", batching != NULL, "max_queue_delay_us",
                   count_json(tensord_info_uint(batching, "max_queue_delay_microseconds", 0)));
}

static uint64_t total_of(const tensord_info *info, const char *duration, const char *field) {
  return tensord_info_uint(tensord_info_child(info, duration, 0), field, 0);
}

static double mean_us(const tensord_info *info, const char *duration) {
  return (double)total_of(info, duration, "ns") / 1e3 /
         (double)TD_MAX(total_of(info, duration, "count"), 1);
}

static json_t *statistics_json(const tensord_info *reply) {
  const tensord_info *model = tensord_info_child(reply, "model_stats", 0);
  const tensord_info *times = tensord_info_child(model, "inference_stats", 0);
  json_t *sizes = json_array();
  for (size_t i = 0; i < tensord_info_count(model, "batch_stats"); i++) {
    const tensord_info *batch = tensord_info_child(model, "batch_stats", i);
    sizes = td_json_push(
        sizes, json_pack("{s:o,s:o}", "size", count_json(tensord_info_uint(batch, "batch_size", 0)),
                         "runs", count_json(total_of(batch, "compute_infer", "count"))));
  }
  uint64_t bytes = 0, runs = tensord_info_uint(model, "execution_count", 0);
  for (size_t i = 0; i < tensord_info_count(model, "memory_usage"); i++)
    bytes += tensord_info_uint(tensord_info_child(model, "memory_usage", i), "byte_size", 0);
  double rows = (double)tensord_info_uint(model, "inference_count", 0);
  return json_pack("{s:o,s:o,s:o,s:o,s:f,s:f,s:f,s:o}", "weight_bytes", count_json(bytes),
                   "requests", count_json(total_of(times, "success", "count")), "errors",
                   count_json(total_of(times, "fail", "count")), "runs", count_json(runs),
                   "mean_queue_us", mean_us(times, "queue"), "mean_compute_us",
                   mean_us(times, "compute_infer"), "mean_batch_size",
                   rows / (double)TD_MAX(runs, 1), "batch_sizes", sizes);
}

/* The model may have been unloaded since it was listed, and another server may lack the call. */
static bool leaves_a_gap(const tensord_error *error) {
  tensord_code code = tensord_error_code(error);
  return code == TENSORD_NOT_FOUND || code == TENSORD_UNIMPLEMENTED ||
         code == TENSORD_FAILED_PRECONDITION || code == TENSORD_UNAVAILABLE;
}

static tensord_error *add_row(const td_link *link, const tensord_info *entry, json_t **rows) {
  static const struct {
    model_question *ask;
    json_t *(*read)(const tensord_info *);
  } parts[] = {{tensord_model_metadata, signature_json},
               {tensord_model_config, config_json},
               {tensord_model_statistics, statistics_json}};
  const char *name = tensord_info_string(entry, "name", 0);
  const char *version = tensord_info_string(entry, "version", 0);
  const char *state = tensord_info_string(entry, "state", 0);
  json_t *row = json_pack("{s:s,s:s,s:s,s:s}", "name", name, "version", version, "state", state,
                          "reason", tensord_info_string(entry, "reason", 0));
  tensord_error *error = NULL;
  for (size_t i = 0; !error && i < TD_COUNTOF(parts) && !strcmp(state, "READY"); i++) {
    tensord_call_options options = td_link_options(link, NULL);
    tensord_info *info;
    error = parts[i].ask(link->client, name, version, &options, &info);
    if (!error) row = td_json_merge(row, parts[i].read(info));
    tensord_info_free(info);
    if (!leaves_a_gap(error)) continue;
    tensord_error_free(error);
    error = NULL;
  }
  *rows = td_json_push(*rows, row);
  return error;
}

static const char *text_at(const json_t *object, const char *key) {
  const char *text = json_string_value(json_object_get(object, key));
  return text ? text : "";
}

static long long number_at(const json_t *object, const char *key) {
  return json_integer_value(json_object_get(object, key));
}

static double real_at(const json_t *object, const char *key) {
  return json_real_value(json_object_get(object, key));
}

static void put_after(const char *before, const char *text) {
  if (!*text) return;
  fputs(before, stdout);
  td_put_text(stdout, text, 0);
}

static void print_ports(const json_t *row, const char *side, const char *label) {
  size_t i, axis;
  const json_t *port, *extent;
  json_array_foreach(json_object_get(row, side), i, port) {
    printf("  %-9s", label);
    put_after(" ", text_at(port, "name"));
    put_after(": ", text_at(port, "dtype"));
    fputs(" [", stdout);
    json_array_foreach(json_object_get(port, "shape"), axis, extent) {
      printf("%s%lld", axis ? "," : "", json_integer_value(extent));
    }
    puts("]");
  }
}

static void print_use(const json_t *row) {
  if (json_is_true(json_object_get(row, "dynamic_batching")))
    printf("  batching  up to %lld, waiting at most %lld us\n", number_at(row, "max_batch_size"),
           number_at(row, "max_queue_delay_us"));
  else if (number_at(row, "max_batch_size"))
    printf("  batching  off; a request has up to %lld\n", number_at(row, "max_batch_size"));
  if (!json_object_get(row, "requests")) return;
  printf("  requests  %lld answered, %lld failed", number_at(row, "requests"),
         number_at(row, "errors"));
  if (number_at(row, "requests"))
    printf("; on average %.0f us queued and %.0f us computing", real_at(row, "mean_queue_us"),
           real_at(row, "mean_compute_us"));
  putchar('\n');
  if (!number_at(row, "runs")) return;
  printf("  batches   %lld, of mean size %.2f", number_at(row, "runs"),
         real_at(row, "mean_batch_size"));
  size_t i;
  const json_t *batch;
  json_array_foreach(json_object_get(row, "batch_sizes"), i, batch) {
    printf("%s %lld of size %lld", i ? "," : ":", number_at(batch, "runs"),
           number_at(batch, "size"));
  }
  putchar('\n');
}

static void print_row(const json_t *row) {
  put_after("", text_at(row, "name"));
  put_after(" version ", text_at(row, "version"));
  put_after(": ", text_at(row, "state"));
  put_after(" on ", text_at(row, "device"));
  put_after(" in ", text_at(row, "precision"));
  if (number_at(row, "weight_bytes"))
    printf(", %s of weights", td_rough_size((uint64_t)number_at(row, "weight_bytes")).text);
  put_after("\n  reason    ", text_at(row, "reason"));
  putchar('\n');
  print_ports(row, "inputs", "input");
  print_ports(row, "outputs", "output");
  print_use(row);
}

/* name is NULL for all. */
static td_exit show(const td_link *link, const char *name) {
  tensord_call_options options = td_link_options(link, NULL);
  tensord_info *index;
  tensord_error *error = tensord_list_models(link->client, &options, &index);
  json_t *rows = json_array();
  for (size_t i = 0; !error && i < tensord_info_count(index, "models"); i++) {
    const tensord_info *entry = tensord_info_child(index, "models", i);
    if (!name || !strcmp(name, tensord_info_string(entry, "name", 0)))
      error = add_row(link, entry, &rows);
  }
  tensord_info_free(index);
  td_interrupt_yield();
  td_error err;
  td_status status = !rows ? td_out_of_memory(&err, sizeof *rows)
                     : name && !json_array_size(rows)
                         ? td_fail(&err, TD_NOT_FOUND, "there is no model %s", td_quote(name).text)
                         : TD_OK;
  td_exit outcome = TD_EXIT_DONE;
  if (error || status != TD_OK)
    outcome =
        error ? td_report_error(link->line, error) : td_report_failure(link->line, status, &err);
  else if (td_wants_json(link->line))
    outcome = td_put_json(json_pack("{s:O}", "models", rows));
  else if (!json_array_size(rows))
    fputs("There are no models. The daemon takes a folder of them with --models.\n", stderr);
  else
    for (size_t i = 0; i < json_array_size(rows); i++) print_row(json_array_get(rows, i));
  json_decref(rows);
  return outcome;
}

static td_exit perform(const td_command_line *line, td_link *link) {
  const char *name = line->word_count ? line->words[line->word_count - 1] : NULL;
  bool changes = line->word_count == 2, loads = changes && !strcmp(line->words[0], "load");
  if (changes && !loads && strcmp(line->words[0], "unload") != 0) {
    td_error err;
    td_error_set(&err, TD_REASON_BAD_REQUEST, "%s is neither load nor unload",
                 td_quote(line->words[0]).text);
    return td_report_usage(line, &err);
  }
  TD_STEP(td_link_open(line, TIMEOUT, loads ? 0 : 30 * INT64_C(1000000000), link));
  tensord_call_options options = td_link_options(link, NULL);
  tensord_error *error = loads     ? tensord_load_model(link->client, name, &options)
                         : changes ? tensord_unload_model(link->client, name, &options)
                                   : NULL;
  td_interrupt_yield();
  return error ? td_report_error(line, error) : show(link, name);
}

static td_exit run(const td_command_line *line) {
  td_link link = {0};
  td_exit outcome = perform(line, &link);
  td_link_close(&link);
  return outcome;
}

const td_command td_models_command = {
    .name = "models",
    .arguments = "[[load|unload] NAME]",
    .summary = "Show the models, their inputs and outputs and their batches; load or unload one",
    .details =
        "\n-1 in a shape is any size. Loading a model that is loaded reads its folder again.\n",
    .examples =
        "  tensorctl models\n"
        "  tensorctl models minilm --json\n"
        "  tensorctl models load minilm\n",
    .flags = flags,
    .max_words = 2,
    .run = run,
};
