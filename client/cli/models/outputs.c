#include "client/cli/models/outputs.h"

#include <stdlib.h>

#include "client/cli/print.h"
#include "client/cli/result.h"
#include "client/cli/terminal.h"
#include "proto/formats/safetensors.h"

typedef struct {
  const char *model, *version;
  size_t count;
  const char **names;
  td_type *types;
  const void **data;
} outputs;

td_status td_check_output_count(const td_sink *sink, size_t count, td_error *err) {
  if (count == 1 || !*sink->path || sink->format == TD_SAVE_SAFETENSORS) return TD_OK;
  return td_fail(
      err, TD_INVALID_ARGUMENT,
      "a .npy file holds one tensor, and there are %zu outputs; pick one with --only, or "
      "write a .safetensors file",
      count);
}

static td_status gather(const tensord_reply *reply, outputs *all, td_error *err) {
  all->names = calloc(all->count + 1, sizeof *all->names);
  all->types = calloc(all->count + 1, sizeof *all->types);
  all->data = calloc(all->count + 1, sizeof *all->data);
  if (!all->names || !all->types || !all->data)
    return td_out_of_memory(err, all->count * sizeof *all->types);
  for (size_t i = 0; i < all->count; i++) {
    const tensord_tensor *tensor = tensord_reply_output(reply, i);
    all->names[i] = tensord_tensor_name(tensor);
    td_status status = td_result_type(tensor, &all->types[i], err);
    tensord_error *error = status == TD_OK ? tensord_tensor_data(tensor, &all->data[i]) : NULL;
    if (error) status = td_fail(err, TD_INTERNAL, "%s", tensord_error_message(error));
    tensord_error_free(error);
    if (status != TD_OK) td_error_prefix(err, "output %s", td_quote(all->names[i]).text);
    TD_TRY(status);
  }
  return TD_OK;
}

static td_status save(const outputs *all, const char *const *keys, td_sink *sink, td_error *err) {
  td_text preamble = {0};
  td_status status = sink->format == TD_SAVE_SAFETENSORS
                         ? td_safetensors_preamble(keys, all->types, all->count, &preamble, err)
                         : td_tensor_file_preamble(sink->format, NULL, all->types, &preamble, err);
  if (status == TD_OK) status = td_output_open(sink->path, &sink->output, err);
  if (status == TD_OK) status = td_output_write(sink->output, preamble.data, preamble.length, err);
  td_text_free(&preamble);
  for (size_t i = 0; status == TD_OK && i < all->count; i++)
    status = td_output_write(sink->output, all->data[i], td_type_bytes(&all->types[i]), err);
  if (status == TD_OK) status = td_output_commit(sink->output, err);
  if (status != TD_OK) td_error_prefix(err, "%s", sink->path);
  return status;
}

static void put_json_text(const char *before, const char *text) {
  json_t *string = td_json_text(text);
  fputs(before, stdout);
  json_dumpf(string, stdout, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
  json_decref(string);
}

/* With a path, the values have gone there. */
static void print_json(const outputs *all, const char *path) {
  put_json_text("{\"model\": ", all->model);
  put_json_text(", \"version\": ", all->version);
  if (*path) put_json_text(", \"file\": ", path);
  fputs(", \"outputs\": {", stdout);
  for (size_t i = 0; i < all->count; i++) {
    const td_type *type = &all->types[i];
    put_json_text(i ? ", " : "", all->names[i]);
    fputs(": ", stdout);
    if (*path) {
      printf("{\"dtype\": \"%s\", \"shape\": %s}", td_dtype_name(type->dtype),
             td_format_shape(&type->shape).text);
      continue;
    }
    td_print_json_start(stdout, type);
    td_print_json_values(stdout, type->dtype, all->data[i], (size_t)td_shape_count(&type->shape),
                         true);
    fputs("]}", stdout);
  }
  puts("}}");
}

static void print_text(const outputs *all, const char *path) {
  for (size_t i = 0; i < all->count; i++) {
    td_put_text(stdout, all->names[i], 0);
    fputs(": ", stdout);
    td_put_type(&all->types[i]);
    if (*path) fputs(" written to ", stdout);
    td_put_text(stdout, path, 0);
    putchar('\n');
    if (!*path) td_print_numpy(stdout, &all->types[i], all->data[i]);
  }
}

static td_status deliver(const tensord_reply *reply, outputs *all, td_sink *sink, bool keyed,
                         td_error *err) {
  TD_TRY(td_check_output_count(sink, all->count, err));
  if (keyed && all->count != 1)
    return td_fail(err, TD_INVALID_ARGUMENT, "a key names one tensor, and there are %zu outputs",
                   all->count);
  TD_TRY(gather(reply, all, err));
  if (*sink->path) TD_TRY(save(all, keyed ? &sink->key : all->names, sink, err));
  /* A stream may be stdout itself, which must then carry nothing else. */
  if (*sink->path && td_output_is_stream(sink->path)) return TD_OK;
  (sink->json ? print_json : print_text)(all, sink->path);
  return TD_OK;
}

td_exit td_deliver_outputs(const td_command_line *line, const char *model,
                           const tensord_reply *reply, td_sink *sink, bool keyed) {
  td_error err;
  outputs all = {model, tensord_reply_model_version(reply),
                 .count = tensord_reply_output_count(reply)};
  td_status status = deliver(reply, &all, sink, keyed, &err);
  free(all.names);
  free(all.types);
  free(all.data);
  return status == TD_OK ? TD_EXIT_DONE : td_report_failure(line, status, &err);
}
