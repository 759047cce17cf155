#include "client/cli/bench/model_inputs.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/bench/entry_program.h"

typedef struct {
  const td_entry *entry;
  const tensord_info *metadata;
  size_t count;
  const td_shape *common; /* For the inputs with no shape of their own, or NULL. */
  bool common_taken;
  int64_t batch; /* The free first axis of what is settled so far, or 0. */
  td_input *inputs;
  td_error *err;
} maker;

static const td_entry_input *wish_for(const td_entry *entry, const char *name) {
  static const td_entry_input none;
  for (size_t i = 0; i < entry->input_count; i++)
    if (!strcmp(entry->inputs[i].name, name)) return &entry->inputs[i];
  return &none;
}

static bool has_batch(const td_cli_port *port) {
  return port->shape.rank && port->shape.extents[0] < 0;
}

static bool has_other_free_axis(const td_cli_port *port) {
  for (int i = 1; i < port->shape.rank; i++)
    if (port->shape.extents[i] < 0) return true;
  return false;
}

/* A shape is whole, or leaves out a free first axis. */
static bool complete(const maker *m, const td_cli_port *port, const td_shape *given,
                     td_shape *out_shape) {
  *out_shape = *given;
  if (has_batch(port) && given->rank + 1 == port->shape.rank) {
    memcpy(out_shape->extents + 1, given->extents, (size_t)given->rank * sizeof *given->extents);
    out_shape->extents[0] = TD_MAX(m->batch, 1);
    out_shape->rank++;
  }
  return td_port_fits(port, out_shape);
}

static td_status misfit(const maker *m, const td_cli_port *port, const td_shape *shape) {
  return td_fail(m->err, TD_INVALID_ARGUMENT, "input %s has the shape %s, which %s does not fit",
                 td_quote(port->name).text, td_format_shape(&port->shape).text,
                 td_format_shape(shape).text);
}

static td_status settle(maker *m, const td_cli_port *port, const td_shape *shape, td_input *input) {
  int64_t wanted = m->entry->batch_size;
  if (has_batch(port) && wanted && shape->extents[0] != wanted)
    return td_fail(m->err, TD_INVALID_ARGUMENT,
                   "input %s would have the shape %s, but the batch size is %" PRId64,
                   td_quote(port->name).text, td_format_shape(shape).text, wanted);
  if (has_batch(port) && !m->batch) m->batch = shape->extents[0];
  input->word = port->name; /* Marks it as settled. */
  return td_type_make(port->dtype, shape->extents, (size_t)shape->rank, &input->tensor.type,
                      m->err);
}

static td_status take_given(maker *m, const td_cli_port *port, td_input *input) {
  const char *given = wish_for(m->entry, port->name)->given;
  if (!port->has_dtype)
    return td_fail(m->err, TD_INVALID_ARGUMENT,
                   "input %s has the datatype %s, which cannot be made", td_quote(port->name).text,
                   td_quote(port->dtype_name).text);
  if (!given) return TD_OK;
  TD_TRY(td_port_read_input(port, given, input, m->err));
  td_type type = input->tensor.type;
  if (input->kind == TD_WORD_RESIDENT)
    return td_fail(m->err, TD_INVALID_ARGUMENT, "input %s cannot be resident; give a file",
                   td_quote(port->name).text);
  if (type.dtype != port->dtype)
    return td_fail(m->err, TD_INVALID_ARGUMENT, "input %s must be %s, and %s is %s",
                   td_quote(port->name).text, port->dtype_name, td_quote(given).text,
                   td_dtype_name(type.dtype));
  if (!td_port_fits(port, &type.shape)) return misfit(m, port, &type.shape);
  return settle(m, port, &type.shape, input);
}

static td_status take_own_shape(maker *m, const td_cli_port *port, td_input *input) {
  const td_tensor_spec *spec = &wish_for(m->entry, port->name)->tensor;
  td_shape shape;
  if (!spec->has_shape) return TD_OK;
  return complete(m, port, &spec->shape, &shape) ? settle(m, port, &shape, input)
                                                 : misfit(m, port, &spec->shape);
}

static td_status take_common_shape(maker *m, const td_cli_port *port, td_input *input) {
  td_shape shape;
  if (!m->common || !has_other_free_axis(port)) return TD_OK;
  if (!complete(m, port, m->common, &shape)) return misfit(m, port, m->common);
  m->common_taken = true;
  return settle(m, port, &shape, input);
}

/* An input such as [-1] takes the common shape only if no other input has needed it. */
static td_status take_spare_shape(maker *m, const td_cli_port *port, td_input *input) {
  td_shape shape;
  if (!m->common || m->common_taken || !complete(m, port, m->common, &shape)) return TD_OK;
  m->common_taken = true;
  return settle(m, port, &shape, input);
}

/* An attention mask goes with its token ids, whose metadata is the same. */
static td_status follow_others(maker *m, const td_cli_port *port, td_input *input) {
  td_shape shape = port->shape;
  for (size_t i = 0; i < m->count; i++) {
    td_cli_port other = td_port_at(m->metadata, "inputs", i);
    if (m->inputs[i].word && td_shape_equal(&other.shape, &port->shape))
      return settle(m, port, &m->inputs[i].tensor.type.shape, input);
  }
  for (int i = 0; i < shape.rank; i++)
    if (shape.extents[i] < 0) shape.extents[i] = i ? 1 : TD_MAX(m->batch, 1);
  if (has_other_free_axis(port))
    fprintf(stderr, "tensorctl: input %s has the shape %s, and is sent as %s; --shape sets it\n",
            td_quote(port->name).text, td_format_shape(&port->shape).text,
            td_format_shape(&shape).text);
  return settle(m, port, &shape, input);
}

static td_status settle_all(maker *m) {
  static td_status (*const passes[])(maker *, const td_cli_port *, td_input *) = {
      take_given, take_own_shape, take_common_shape, take_spare_shape, follow_others};
  for (size_t pass = 0; pass < TD_COUNTOF(passes); pass++) {
    for (size_t i = 0; i < m->count; i++) {
      td_cli_port port = td_port_at(m->metadata, "inputs", i);
      if (!m->inputs[i].word) TD_TRY(passes[pass](m, &port, &m->inputs[i]));
    }
  }
  return TD_OK;
}

static td_status fill_with(td_scalar number, td_host_tensor *tensor, td_error *err) {
  td_element element;
  TD_TRY(td_scalar_fit(number, tensor->type.dtype, &element, err));
  size_t size = td_dtype_size(tensor->type.dtype), bytes = td_type_bytes(&tensor->type);
  if (!(tensor->data = malloc(bytes + 1))) return td_out_of_memory(err, bytes);
  for (size_t offset = 0; offset < bytes; offset += size)
    memcpy((char *)tensor->data + offset, element.bytes, size);
  return TD_OK;
}

/* 1 is a token of any vocabulary, and is sound as a mask, a length and a divisor. But a model may
 * know only one type of token. */
static td_status fill(const td_entry_input *wish, const char *name, uint64_t seed,
                      td_host_tensor *tensor, td_error *err) {
  if (wish->is_number) return fill_with(wish->number, tensor, err);
  td_tensor_spec spec = wish->tensor;
  spec.dtype = tensor->type.dtype;
  spec.shape = tensor->type.shape;
  if (!spec.has_range && (!td_is_float(spec.dtype) || strcasestr(name, "mask")))
    return fill_with(td_scalar_bool(!strcasestr(name, "type") && !strcasestr(name, "segment")),
                     tensor, err);
  if (!spec.has_range) {
    spec.has_range = true;
    spec.high = 1;
  }
  TD_TRY(td_check_range(&spec, err));
  return td_random_elements(&spec, seed, &tensor->data, err);
}

static td_status check_all_used(const maker *m, bool common_is_its_own) {
  bool batched = false;
  size_t bytes = 0;
  for (size_t i = 0; i < m->count; i++) {
    td_cli_port port = td_port_at(m->metadata, "inputs", i);
    batched |= has_batch(&port);
    bytes = td_add_saturating(bytes, td_type_bytes(&m->inputs[i].tensor.type));
    if (m->common && common_is_its_own && !m->common_taken)
      return td_fail(m->err, TD_INVALID_ARGUMENT, "no input takes the shape %s; %s is %s",
                     td_format_shape(m->common).text, td_quote(port.name).text,
                     td_format_shape(&port.shape).text);
  }
  if (m->entry->batch_size > 1 && !batched)
    return td_fail(m->err, TD_INVALID_ARGUMENT,
                   "the batch size cannot be set: no input has a free first axis");
  return td_check_sendable(bytes, m->err);
}

td_status td_model_inputs_make(const td_scenario *scenario, const td_entry *entry,
                               const td_shape *shape, const tensord_info *metadata,
                               td_input *out_inputs, td_error *err) {
  maker m = {entry,
             metadata,
             tensord_info_count(metadata, "inputs"),
             .common = entry->tensors.has_shape ? &entry->tensors.shape
                       : shape                  ? shape
                       : scenario->shape_given  ? &scenario->tensors.shape
                                                : NULL,
             .batch = entry->batch_size,
             .inputs = out_inputs,
             .err = err};
  for (size_t i = 0, index; i < entry->input_count; i++)
    TD_TRY(td_port_find(metadata, "inputs", entry->inputs[i].name, &index, err));
  TD_TRY(settle_all(&m));
  TD_TRY(check_all_used(&m, entry->tensors.has_shape || scenario->entry_count == 1));
  for (size_t i = 0; i < m.count; i++) {
    if (out_inputs[i].tensor.data) continue;
    const char *name = td_port_at(metadata, "inputs", i).name;
    uint64_t seed =
        (scenario->seed * TD_MAX_ENTRIES + (size_t)(entry - scenario->entries)) * m.count;
    td_status status = fill(wish_for(entry, name), name, seed + i, &out_inputs[i].tensor, err);
    if (status != TD_OK) td_error_prefix(err, "input %s", td_quote(name).text);
    TD_TRY(status);
  }
  return TD_OK;
}
