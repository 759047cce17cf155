#include <string.h>

#include "client/cli/connect.h"
#include "client/cli/result.h"
#include "client/cli/terminal.h"

/* A longer name or shape pushes only its own row out of line. */
enum { WIDEST_COLUMN = 48 };

typedef struct {
  const char *name, *device;
  td_type type;
  const tensord_info *tensor;
} row;

static td_status read_row(const tensord_info *list, size_t index, row *out, td_error *err) {
  const tensord_info *tensor = tensord_info_child(list, "tensors", index);
  const char *name = tensord_info_string(tensord_info_child(tensor, "ref", 0), "name", 0);
  out->tensor = tensor;
  out->name = name ? name : "";
  out->device = tensord_info_string(tensor, "device", 0);
  return td_resident_type(tensor, &out->type, err);
}

static int widen(int width, const char *text) {
  return TD_MAX(width, (int)strnlen(text, WIDEST_COLUMN));
}

static td_status print_table(const tensord_info *list, size_t count, td_error *err) {
  int name_width = widen(0, "NAME"), shape_width = widen(0, "SHAPE");
  row r;
  for (size_t i = 0; i < count; i++) {
    TD_TRY(read_row(list, i, &r, err));
    name_width = widen(name_width, r.name);
    shape_width = widen(shape_width, td_format_shape(&r.type.shape).text);
  }
  static const char middle[] = "  %-5s  %-*s  %10s  ";
  if (count) {
    td_put_text(stdout, "NAME", name_width);
    printf(middle, "DTYPE", shape_width, "SHAPE", "SIZE");
    puts("DEVICE");
  }
  for (size_t i = 0; i < count; i++) {
    TD_TRY(read_row(list, i, &r, err));
    td_put_text(stdout, r.name, name_width);
    printf(middle, td_dtype_name(r.type.dtype), shape_width, td_format_shape(&r.type.shape).text,
           td_rough_size(td_type_bytes(&r.type)).text);
    td_put_text(stdout, r.device, 0);
    if (*td_tensor_traits(r.tensor)) printf("  (%s)", td_tensor_traits(r.tensor));
    putchar('\n');
  }
  return TD_OK;
}

static td_exit print(const td_command_line *line, const tensord_info *list) {
  td_error err;
  size_t count = tensord_info_count(list, "tensors");
  td_status status = TD_OK;
  if (td_wants_json(line)) {
    json_t *rows = json_array();
    row r;
    for (size_t i = 0; i < count && (status = read_row(list, i, &r, &err)) == TD_OK; i++)
      rows = td_json_push(rows, td_json_named(r.name, &r.type, r.device, r.tensor));
    if (status == TD_OK) return td_put_json(json_pack("{s:o}", "tensors", rows));
    json_decref(rows);
  } else {
    status = print_table(list, count, &err);
  }
  return status == TD_OK ? TD_EXIT_DONE : td_report_failure(line, status, &err);
}

static tensord_error *ask(const td_command_line *line, tensord_client *client,
                          const tensord_call_options *options, tensord_info **out_info) {
  const char *prefix = line->word_count ? line->words[0] : "";
  return tensord_list(client, prefix + (*prefix == '@'), options, out_info);
}

static td_exit run(const td_command_line *line) {
  tensord_info *list;
  TD_STEP(td_ask(line, ask, &list));
  td_exit outcome = print(line, list);
  tensord_info_free(list);
  return outcome;
}

const td_command td_ls_command = {
    .name = "ls",
    .arguments = "[PREFIX]",
    .summary = "List the named tensors, or those whose names begin with PREFIX",
    .details = "\nWhat other tenants share is listed as OWNER/NAME.\n",
    .examples =
        "  tensorctl ls\n"
        "  tensorctl ls encoder. --json\n",
    .flags = td_query_flags,
    .max_words = 1,
    .run = run,
};
