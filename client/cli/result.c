#include "client/cli/result.h"

#include <inttypes.h>

#include "client/cli/terminal.h"

static td_status make_type(const char *name, const int64_t *extents, size_t rank, td_type *out_type,
                           td_error *err) {
  td_dtype dtype;
  td_status status = td_dtype_parse(name, &dtype, err);
  if (status == TD_OK) status = td_type_make(dtype, extents, rank, out_type, err);
  if (status != TD_OK) td_error_prefix(err, "the daemon's result");
  return status;
}

td_status td_result_type(const tensord_tensor *tensor, td_type *out_type, td_error *err) {
  return make_type(tensord_tensor_dtype(tensor), tensord_tensor_shape(tensor),
                   tensord_tensor_rank(tensor), out_type, err);
}

td_status td_resident_type(const tensord_info *tensor, td_type *out_type, td_error *err) {
  int64_t extents[TD_MAX_RANK];
  for (size_t i = 0; i < TD_MAX_RANK; i++) extents[i] = tensord_info_int(tensor, "shape", i);
  return make_type(tensord_info_string(tensor, "dtype", 0), extents,
                   tensord_info_count(tensor, "shape"), out_type, err);
}

const char *td_tensor_traits(const tensord_info *tensor) {
  bool shared = tensord_info_bool(tensor, "shared", 0);
  if (tensord_info_bool(tensor, "durable", 0)) return shared ? "durable, shared" : "durable";
  return shared ? "shared" : "";
}

json_t *td_json_named(const char *name, const td_type *type, const char *device,
                      const tensord_info *tensor) {
  json_t *rest =
      json_pack("{s:o,s:I,s:b,s:b}", "device", td_json_text(device), "bytes",
                (json_int_t)td_type_bytes(type), "durable", tensord_info_bool(tensor, "durable", 0),
                "shared", tensord_info_bool(tensor, "shared", 0));
  json_t *named = json_pack("{s:o}", "name", td_json_text(name));
  return td_json_merge(td_json_merge(named, td_json_type(type)), rest);
}

td_exit td_show_named(const td_command_line *line, const char *name, const td_type *type,
                      const char *device, const tensord_info *tensor) {
  if (td_wants_json(line)) return td_put_json(td_json_named(name, type, device, tensor));
  td_put_type(type);
  fputs(" kept on ", stdout);
  td_put_text(stdout, device, 0);
  fputs(" as @", stdout);
  td_put_text(stdout, name, 0);
  if (*td_tensor_traits(tensor)) printf(" (%s)", td_tensor_traits(tensor));
  putchar('\n');
  return TD_EXIT_DONE;
}

td_exit td_show_stored(const td_command_line *line, const char *name, tensord_info *tensor,
                       tensord_error *error) {
  if (error) return td_report_error(line, error);
  td_error err;
  td_type type;
  td_status status = td_resident_type(tensor, &type, &err);
  td_exit outcome =
      status == TD_OK
          ? td_show_named(line, name, &type, tensord_info_string(tensor, "device", 0), tensor)
          : td_report_failure(line, status, &err);
  tensord_info_free(tensor);
  return outcome;
}

/* "i64 [2,<=6]" */
static void put_bounded_type(const tensord_tensor *tensor, const td_type *type) {
  printf("%s [", td_dtype_name(type->dtype));
  for (int axis = 0; axis < type->shape.rank; axis++)
    printf("%s%s%" PRId64, axis ? "," : "",
           tensord_tensor_extent_is_known(tensor, (size_t)axis) ? "" : "<=",
           type->shape.extents[axis]);
  putchar(']');
}

/* NULL if there are none. */
static json_t *unknown_axes(const tensord_tensor *tensor) {
  json_t *axes = NULL;
  for (size_t axis = 0; axis < tensord_tensor_rank(tensor); axis++) {
    if (tensord_tensor_extent_is_known(tensor, axis)) continue;
    if (!axes) axes = json_array();
    json_array_append_new(axes, json_integer((json_int_t)axis));
  }
  return axes;
}

td_exit td_show_dry_run(const td_command_line *line, const tensord_reply *reply) {
  const char *device = tensord_reply_device(reply), *plan = tensord_reply_plan(reply);
  uint64_t peak = tensord_reply_peak_bytes(reply);
  const tensord_tensor *tensor;
  for (size_t i = 0; (tensor = tensord_reply_output(reply, i)); i++) {
    td_error err;
    td_type type;
    td_status status = td_result_type(tensor, &type, &err);
    if (status != TD_OK) return td_report_failure(line, status, &err);
    if (!td_wants_json(line)) {
      put_bounded_type(tensor, &type);
      fputs(" on ", stdout);
      td_put_text(stdout, device, 0);
      puts(" (dry run)");
    } else if (td_put_type_json(&type, json_pack("{s:o*,s:s,s:s,s:I}", "unknown_axes",
                                                 unknown_axes(tensor), "device", device, "plan",
                                                 plan, "peak_bytes", (json_int_t)peak))) {
      return TD_EXIT_FAILED;
    }
  }
  if (td_wants_json(line)) return TD_EXIT_DONE;
  td_put_lines(stdout, plan);
  printf("peak memory: %s\n", td_rough_size(peak).text);
  return TD_EXIT_DONE;
}
