#include "client/cli/models/ports.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

td_cli_port td_port_at(const tensord_info *metadata, const char *side, size_t index) {
  const tensord_info *tensor = tensord_info_child(metadata, side, index);
  td_cli_port port = {.name = tensord_info_string(tensor, "name", 0),
                      .dtype_name = tensord_info_string(tensor, "datatype", 0)};
  td_error err;
  port.has_dtype = td_dtype_parse(port.dtype_name, &port.dtype, &err) == TD_OK;
  if (port.has_dtype) port.dtype_name = td_dtype_name(port.dtype);
  port.shape.rank = (int)TD_MIN(tensord_info_count(tensor, "shape"), TD_MAX_RANK);
  for (int i = 0; i < port.shape.rank; i++)
    port.shape.extents[i] = tensord_info_int(tensor, "shape", (size_t)i);
  return port;
}

td_status td_port_find(const tensord_info *metadata, const char *side, const char *name,
                       size_t *out_index, td_error *err) {
  size_t count = tensord_info_count(metadata, side);
  for (*out_index = 0; *out_index < count; ++*out_index)
    if (!strcmp(td_port_at(metadata, side, *out_index).name, name)) return TD_OK;
  td_text names = {0};
  for (size_t i = 0; i < count && names.length < sizeof err->text; i++) {
    td_cli_port port = td_port_at(metadata, side, i);
    td_text_printf(&names, "%s%s (%s %s)", i ? ", " : "", td_quote(port.name).text,
                   port.has_dtype ? port.dtype_name : td_quote(port.dtype_name).text,
                   td_format_shape(&port.shape).text);
  }
  td_status status =
      td_fail(err, TD_INVALID_ARGUMENT, "%s is not among the model's %s, which are %s",
              td_quote(name).text, side, names.data ? names.data : "none");
  td_text_free(&names);
  return status;
}

bool td_port_fits(const td_cli_port *port, const td_shape *shape) {
  bool fits = shape->rank == port->shape.rank;
  for (int i = 0; fits && i < shape->rank; i++)
    fits = port->shape.extents[i] < 0 || port->shape.extents[i] == shape->extents[i];
  return fits;
}

static td_status read_untyped(const td_cli_port *port, const char *word, td_input *out_input,
                              td_error *err) {
  char *typed;
  if (asprintf(&typed, "%s:%s", port->dtype_name, word) < 0)
    return td_out_of_memory(err, strlen(word));
  *out_input = (td_input){.kind = TD_WORD_LITERAL, .word = word};
  td_status status = td_parse_tensor(typed, &out_input->tensor, err);
  free(typed);
  return status;
}

static td_status read_input(const td_cli_port *port, const char *word, td_input *out_input,
                            td_error *err) {
  if (!port->has_dtype)
    return td_fail(err, TD_INVALID_ARGUMENT, "it has the datatype %s, which cannot be sent",
                   td_quote(port->dtype_name).text);
  td_word_kind kind = td_classify_word(word);
  if (kind == TD_WORD_NUMBER || (kind == TD_WORD_LITERAL && word[strspn(word, " \t\r\n")] == '['))
    return read_untyped(port, word, out_input, err);
  TD_TRY(td_input_parse(word, out_input, err));
  size_t room = INT32_MAX;
  TD_TRY(td_input_open(out_input, &room, err));
  if (!out_input->file) return TD_OK;
  return td_refuse(err, TOO_LARGE, "%s cannot be sent: a call carries less than 2 GiB",
                   td_format_size(td_type_bytes(&out_input->tensor.type)).text);
}

td_status td_port_read_input(const td_cli_port *port, const char *word, td_input *out_input,
                             td_error *err) {
  *out_input = (td_input){0};
  td_status status = read_input(port, word, out_input, err);
  if (status != TD_OK) td_error_prefix(err, "input %s", td_quote(port->name).text);
  return status;
}

void td_add_named_input(tensord_request *request, const char *name, const td_host_tensor *tensor) {
  const td_type *type = &tensor->type;
  tensord_request_add_named_tensor(request, name, td_dtype_name(type->dtype), type->shape.extents,
                                   (size_t)type->shape.rank, tensor->data, td_type_bytes(type));
}
