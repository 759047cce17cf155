#include "client/cli/result.h"

#include <string.h>
#include <strings.h>

#include "client/cli/print.h"
#include "client/cli/terminal.h"
#include "kernels/base/text.h"
#include "proto/formats/output.h"

static bool parse_format(const char *name, td_save_format *out_format) {
  *out_format = strcasecmp(name, "safetensors") == 0 ? TD_SAVE_SAFETENSORS : TD_SAVE_NPY;
  return *out_format == TD_SAVE_SAFETENSORS || strcasecmp(name, "npy") == 0;
}

td_status td_destination_parse(const char *output, const char *format,
                               td_destination *out_destination, td_error *err) {
  static const char keyed[] = ".safetensors:";
  td_destination *to = out_destination;
  *to = (td_destination){.key = "result"};
  if (!output) return format ? td_fail(err, TD_INVALID_ARGUMENT, "--format needs -o") : TD_OK;
  if (!strcmp(output, "-")) output = "/dev/stdout";
  const char *mark = strstr(output, keyed);
  size_t length = mark ? (size_t)(mark - output) + strlen(keyed) - 1 : strlen(output);
  if (mark && output[length + 1]) to->key = output + length + 1;
  if (!length || length >= sizeof to->path)
    return td_fail(err, TD_INVALID_ARGUMENT, "-o: the path is %s", length ? "too long" : "empty");
  memcpy(to->path, output, length);

  if (format && !parse_format(format, &to->format))
    return td_fail(err, TD_INVALID_ARGUMENT, "--format is npy or safetensors, and not %s",
                   td_quote(format).text);
  const char *dot = strrchr(to->path, '.');
  if (format || (dot && parse_format(dot + 1, &to->format)) || td_output_is_stream(to->path))
    return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "-o %s: end the name with .npy or .safetensors, or give --format",
                 td_quote(to->path).text);
}

td_status td_result_type(const tensord_tensor *tensor, td_type *out_type, td_error *err) {
  td_dtype dtype;
  td_status status = td_dtype_parse(tensord_tensor_dtype(tensor), &dtype, err);
  if (status == TD_OK)
    status = td_type_make(dtype, tensord_tensor_shape(tensor), tensord_tensor_rank(tensor),
                          out_type, err);
  if (status != TD_OK) td_error_prefix(err, "the daemon's result");
  return status;
}

static void print_type(const td_type *type) {
  printf("%s %s", td_dtype_name(type->dtype), td_format_shape(&type->shape).text);
}

/* Prints the type's members and then those of more. */
static td_exit put_type_json(const td_type *type, json_t *more) {
  json_t *object = td_json_type(type);
  if (json_object_update_new(object, more) == 0) return td_put_json(object);
  json_decref(object);
  return td_put_json(NULL);
}

static td_exit save(const td_command_line *line, const td_type *type, const void *data,
                    const td_destination *to) {
  td_error err;
  td_status status = td_tensor_file_save(to->path, to->format, to->key, type, data, &err);
  if (status != TD_OK) {
    td_error_prefix(&err, "%s", to->path);
    return td_report_failure(line, status, &err);
  }
  /* A stream may be stdout itself, which must then carry nothing else. */
  if (td_output_is_stream(to->path)) return TD_EXIT_DONE;
  if (td_wants_json(line))
    return put_type_json(type, json_pack("{s:o}", "file", td_json_text(to->path)));
  print_type(type);
  fputs(" written to ", stdout);
  td_put_text(stdout, to->path, 0);
  putchar('\n');
  return TD_EXIT_DONE;
}

static td_exit deliver(const td_command_line *line, const tensord_tensor *tensor,
                       const td_destination *to) {
  td_error err;
  td_type type;
  const void *data;
  td_status status = td_result_type(tensor, &type, &err);
  if (status != TD_OK) return td_report_failure(line, status, &err);
  tensord_error *error = tensord_tensor_data(tensor, &data);
  if (error) return td_report_error(line, error);
  if (*to->path) return save(line, &type, data, to);
  if (td_wants_json(line)) {
    td_print_json(stdout, &type, data);
  } else {
    print_type(&type);
    putchar('\n');
    td_print_numpy(stdout, &type, data);
  }
  return TD_EXIT_DONE;
}

td_exit td_deliver_result(const td_command_line *line, const tensord_reply *reply,
                          const td_destination *destination) {
  td_error err;
  size_t count = tensord_reply_output_count(reply);
  if (!count || (count > 1 && *destination->path))
    return td_report_failure(
        line, td_fail(&err, TD_FAILED_PRECONDITION, "the reply has %zu outputs, not one", count),
        &err);
  td_exit status = TD_EXIT_DONE;
  for (size_t i = 0; i < count && status == TD_EXIT_DONE; i++)
    status = deliver(line, tensord_reply_output(reply, i), destination);
  return status;
}

td_exit td_deliver_dry_run(const td_command_line *line, const tensord_reply *reply) {
  const char *device = tensord_reply_device(reply), *plan = tensord_reply_plan(reply);
  const tensord_tensor *tensor;
  for (size_t i = 0; (tensor = tensord_reply_output(reply, i)); i++) {
    td_error err;
    td_type type;
    td_status status = td_result_type(tensor, &type, &err);
    if (status != TD_OK) return td_report_failure(line, status, &err);
    if (!td_wants_json(line)) {
      print_type(&type);
      fputs(" on ", stdout);
      td_put_text(stdout, device, 0);
      puts(" (dry run)");
    } else if (put_type_json(&type, json_pack("{s:s,s:s}", "device", device, "plan", plan))) {
      return TD_EXIT_FAILED;
    }
  }
  if (!td_wants_json(line)) td_put_lines(stdout, plan);
  return TD_EXIT_DONE;
}
