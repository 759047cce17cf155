#include "server/model/ports.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "server/model/pbtxt.h"
#include "server/model/text_file.h"

#define MOST_LABEL_BYTES (16 * TD_MIB)

typedef struct {
  char text[sizeof(td_quoted) + sizeof(td_shape_text) + 16];
} port_text;

/* "FP32 [-1,3]", in the protocol's words. */
static port_text format_type(td_dtype dtype, const td_shape *shape) {
  port_text out;
  snprintf(out.text, sizeof out.text, "%s %s", td_dtypes[dtype].protocol_name,
           shape ? td_format_shape(shape).text : "of any shape");
  return out;
}

static port_text format_port(const td_port *port) {
  return format_type(port->dtype, port->any_rank ? NULL : &port->shape);
}

/* Ends the message with as many of the ports as fit. */
static td_status list_ports(const char *side, const td_model_port *ports, size_t count,
                            td_error *err) {
  size_t used = strlen(err->text), room = sizeof err->text - 64;
  used += (size_t)snprintf(err->text + used, sizeof err->text - used, "; the model's %ss are%s",
                           side, count ? "" : " none");
  for (size_t i = 0; i < count; i++) {
    char item[sizeof(td_quoted) + sizeof(port_text) + 4];
    size_t length =
        (size_t)snprintf(item, sizeof item, "%s %s %s", i ? "," : "",
                         td_quote(ports[i].port.name).text, format_port(&ports[i].port).text);
    if (used + length > room) {
      snprintf(err->text + used, sizeof err->text - used, " and %zu more", count - i);
      break;
    }
    memcpy(err->text + used, item, length + 1);
    used += length;
  }
  return TD_INVALID_ARGUMENT;
}

/* Gives count if there is none. Names mostly come in order, so the search begins at guess. */
static size_t find_port(const td_model_port *ports, size_t count, const char *name, size_t guess) {
  for (size_t i = 0; i < count; i++)
    if (!strcmp(ports[(guess + i) % count].port.name, name)) return (guess + i) % count;
  return count;
}

static bool agree(const td_shape *a, const td_shape *b) {
  for (int i = 0; a->rank == b->rank && i < a->rank; i++)
    if (a->extents[i] != b->extents[i] && a->extents[i] >= 0 && b->extents[i] >= 0) return false;
  return a->rank == b->rank;
}

/* shape fits from. It becomes to, with the extents that from leaves free in to's free places. */
static void carry(const td_shape *from, const td_shape *to, td_shape *shape) {
  td_shape result = *to;
  for (int i = 0, source = 0; i < to->rank; i++) {
    if (to->extents[i] >= 0) continue;
    while (from->extents[source] >= 0) source++;
    result.extents[i] = shape->extents[source++];
  }
  *shape = result;
}

static bool hold_the_same(const td_shape *a, const td_shape *b) {
  int64_t fixed[2] = {1, 1}, free_axes[2] = {0, 0};
  for (int side = 0; side < 2; side++) {
    const td_shape *shape = side ? b : a;
    for (int i = 0; i < shape->rank; i++)
      if (shape->extents[i] < 0)
        free_axes[side]++;
      else if (__builtin_mul_overflow(fixed[side], shape->extents[i], &fixed[side]) || !fixed[side])
        return false;
  }
  return fixed[0] == fixed[1] && free_axes[0] == free_axes[1];
}

static td_status add_batch_axis(const td_port_config *said, td_shape *shape, td_error *err) {
  if (shape->rank == TD_MAX_RANK)
    return td_pbtxt_fail(said, err, "with the batch there are over %d axes", TD_MAX_RANK);
  memmove(shape->extents + 1, shape->extents, (size_t)shape->rank++ * sizeof *shape->extents);
  shape->extents[0] = TD_ANY_EXTENT;
  return TD_OK;
}

static td_status apply_shapes(const td_port_config *said, bool batched, td_port *port,
                              td_port_link *link, td_error *err) {
  td_quoted name = td_quote(said->name);
  /* A config has no way to write a scalar's dims. */
  bool scalar = !batched && !port->any_rank && !port->shape.rank && said->dims.rank == 1 &&
                said->dims.extents[0] == 1;
  link->reshapes = said->reshapes || scalar;
  if (!said->has_dims && !link->reshapes) return TD_OK;
  td_shape outer = said->dims;
  link->shape = link->reshapes ? said->reshape : outer;
  if (link->reshapes && !hold_the_same(&outer, &link->shape))
    return td_pbtxt_fail(said, err, "%s cannot be reshaped from %s to %s", name.text,
                         td_format_shape(&outer).text, td_format_shape(&link->shape).text);
  if (batched) TD_TRY(add_batch_axis(said, &outer, err));
  if (batched) TD_TRY(add_batch_axis(said, &link->shape, err));
  if (!port->any_rank && !agree(&port->shape, &link->shape))
    return td_pbtxt_fail(said, err, "%s has the shape %s here, and %s in the model; %s", name.text,
                         td_format_shape(&link->shape).text, td_format_shape(&port->shape).text,
                         batched ? "max_batch_size puts a batch axis before dims"
                                 : "without max_batch_size, dims has every axis");
  if (link->reshapes) memset(port->axis_names, 0, sizeof port->axis_names);
  for (int i = batched; !link->reshapes && !port->any_rank && i < outer.rank; i++)
    outer.extents[i] = TD_MAX(outer.extents[i], port->shape.extents[i]);
  port->shape = outer;
  port->any_rank = false;
  return TD_OK;
}

static td_status read_labels(const char *folder, const char *name, td_arena *arena,
                             td_model_port *port, td_error *err) {
  port->label_filename = td_arena_printf(arena, "%s", name);
  if (!port->label_filename) return td_out_of_memory(err, strlen(name));
  char *text;
  td_status status = td_text_file_read(folder, name, MOST_LABEL_BYTES, arena, &text, err);
  if (status == TD_OK)
    status = td_text_file_lines(text, arena, &port->labels, &port->label_count, err);
  if (status != TD_OK) td_error_prefix(err, "label_filename %s", td_quote(name).text);
  return status;
}

typedef struct {
  const char *name; /* "input" or "output" */
  const td_port *declared;
  size_t declared_count;
  const td_port_config *said;
  size_t said_count;
  bool hides_the_rest;
} side;

static td_status check_batch_axes(const side *s, int64_t max_batch_size, td_ports *all,
                                  td_error *err) {
  for (size_t i = 0; i < all->count; i++) {
    const td_port *declared = &s->declared[all->links[i].index];
    if (declared->any_rank) continue;
    int64_t first = declared->shape.rank ? declared->shape.extents[0] : 0;
    if (first != TD_ANY_EXTENT && (first != 1 || max_batch_size != 1))
      return td_fail(err, TD_INVALID_ARGUMENT,
                     "max_batch_size says that the first axis is a batch, but the model's %s %s "
                     "is %s; export it with a dynamic first axis, or set max_batch_size to 0",
                     s->name, td_quote(declared->name).text, format_port(declared).text);
    all->ports[i].port.shape.extents[0] = TD_ANY_EXTENT;
  }
  return TD_OK;
}

static td_status make_side(const side *s, const td_model_config *config, const char *folder,
                           td_arena *arena, td_ports *all, td_error *err) {
  size_t count = s->declared_count;
  *all =
      (td_ports){TD_ARENA_NEW(arena, td_model_port, count),
                 TD_ARENA_NEW(arena, td_port_link, count), TD_ARENA_NEW(arena, size_t, count), 0};
  const td_port_config **said = TD_ARENA_NEW(arena, const td_port_config *, count);
  if (!all->ports || !all->links || !all->order || !said)
    return td_out_of_memory(err, count * sizeof *all->ports);
  for (size_t i = 0; i < count; i++) all->ports[i].port = s->declared[i];
  for (size_t i = 0; i < s->said_count; i++) {
    const td_port_config *one = &s->said[i];
    size_t at = find_port(all->ports, count, one->name, i);
    if (at == count) {
      (void)td_pbtxt_fail(one, err, "there is no %s %s", s->name, td_quote(one->name).text);
      return list_ports(s->name, all->ports, count, err);
    }
    if (said[at]) return td_pbtxt_fail(one, err, "%s is there twice", td_quote(one->name).text);
    said[at] = one;
  }
  for (size_t i = 0, unlisted = s->said_count; i < count; i++) {
    if (!said[i] && s->hides_the_rest) continue;
    all->order[said[i] ? (size_t)(said[i] - s->said) : unlisted++] = all->count;
    td_model_port *port = &all->ports[all->count];
    td_port_link *link = &all->links[all->count++];
    port->port = s->declared[i];
    link->index = i;
    if (!said[i]) continue;
    port->format = said[i]->format;
    if (said[i]->has_dtype && said[i]->dtype != port->port.dtype)
      return td_pbtxt_fail(said[i], err, "%s is TYPE_%s here, and TYPE_%s in the model",
                           td_quote(said[i]->name).text, td_dtypes[said[i]->dtype].protocol_name,
                           td_dtypes[port->port.dtype].protocol_name);
    TD_TRY(apply_shapes(said[i], config->max_batch_size > 0, &port->port, link, err));
    if (said[i]->label_filename)
      TD_TRY(read_labels(folder, said[i]->label_filename, arena, port, err));
  }
  return config->max_batch_size ? check_batch_axes(s, config->max_batch_size, all, err) : TD_OK;
}

td_status td_ports_make(const td_network_info *network, const td_model_config *config,
                        const char *folder, td_arena *arena, td_ports *out_inputs,
                        td_ports *out_outputs, td_error *err) {
  if (config->max_batch_size && !network->input_count)
    return td_fail(err, TD_INVALID_ARGUMENT, "max_batch_size is set, but the model has no input");
  side inputs = {"input",        network->inputs,     network->input_count,
                 config->inputs, config->input_count, false};
  side outputs = {"output",        network->outputs,     network->output_count,
                  config->outputs, config->output_count, config->output_count > 0};
  TD_TRY(make_side(&inputs, config, folder, arena, out_inputs, err));
  return make_side(&outputs, config, folder, arena, out_outputs, err);
}

static td_status check_type(const td_model_info *model, const td_port *port, const td_type *type,
                            td_error *err) {
  bool fits = port->any_rank ? type->shape.rank || !model->max_batch_size
                             : agree(&port->shape, &type->shape);
  if (fits && type->dtype == port->dtype) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "input %s is %s, and the model expects %s%s",
                 td_quote(port->name).text, format_type(type->dtype, &type->shape).text,
                 format_port(port).text,
                 !fits && model->max_batch_size ? ", whose first axis is the batch" : "");
}

static td_status count_rows(const td_model_info *model, const td_inference *inference,
                            int64_t *out_rows, td_error *err) {
  const td_inference_input *inputs = inference->inputs;
  int64_t rows = *out_rows = inputs[0].type.shape.extents[0];
  for (size_t i = 1; i < inference->input_count; i++)
    if (inputs[i].type.shape.extents[0] != rows)
      return td_fail(err, TD_INVALID_ARGUMENT,
                     "the first axis is the batch, but input %s has %" PRId64
                     " there and %s has %" PRId64,
                     td_quote(inputs[0].name).text, rows, td_quote(inputs[i].name).text,
                     inputs[i].type.shape.extents[0]);
  if (rows >= 1 && rows <= model->max_batch_size) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "the request is a batch of %" PRId64 ", and the model takes 1 to %" PRId64
                 " (max_batch_size)",
                 rows, model->max_batch_size);
}

#define refuse_name(side, ports, count, err, format, name)                 \
  ((void)td_fail((err), TD_INVALID_ARGUMENT, format, td_quote(name).text), \
   list_ports((side), (ports), (count), (err)))

td_status td_ports_match_inputs(const td_model_info *model, const td_inference *inference,
                                size_t *out_places, int64_t *out_rows, td_error *err) {
  const td_model_port *ports = model->inputs;
  size_t count = model->input_count;
  for (size_t port = 0; port < count; port++) out_places[port] = SIZE_MAX;
  for (size_t i = 0; i < inference->input_count; i++) {
    const td_inference_input *input = &inference->inputs[i];
    size_t port = find_port(ports, count, input->name, i);
    if (port == count)
      return refuse_name("input", ports, count, err, "there is no input %s", input->name);
    if (out_places[port] != SIZE_MAX)
      return td_fail(err, TD_INVALID_ARGUMENT, "input %s is given twice",
                     td_quote(input->name).text);
    out_places[port] = i;
    TD_TRY(check_type(model, &ports[port].port, &input->type, err));
  }
  for (size_t port = 0; port < count; port++)
    if (out_places[port] == SIZE_MAX)
      return refuse_name("input", ports, count, err, "input %s is missing", ports[port].port.name);
  *out_rows = 1;
  return model->max_batch_size ? count_rows(model, inference, out_rows, err) : TD_OK;
}

td_status td_ports_match_outputs(const td_model_info *model, const td_inference *inference,
                                 bool *wanted, td_inference_output *outputs, td_error *err) {
  const td_model_port *ports = model->outputs;
  size_t count = model->output_count, named = inference->output_name_count;
  for (size_t i = 0; i < (named ? named : count); i++) {
    const char *name = named ? inference->output_names[i] : "";
    size_t port = named ? find_port(ports, count, name, i) : model->output_order[i];
    if (port == count)
      return refuse_name("output", ports, count, err, "there is no output %s", name);
    if (wanted[port])
      return td_fail(err, TD_INVALID_ARGUMENT, "output %s is asked for twice", td_quote(name).text);
    wanted[port] = true;
    outputs[i] = (td_inference_output){.port = &ports[port]};
  }
  return TD_OK;
}

void td_ports_to_network(const td_ports *inputs, size_t port, td_type *type) {
  const td_port_link *link = &inputs->links[port];
  if (link->reshapes) carry(&inputs->ports[port].port.shape, &link->shape, &type->shape);
}

td_status td_ports_to_client(const td_ports *outputs, size_t port, int64_t rows, td_type *type,
                             td_error *err) {
  const td_port *seen = &outputs->ports[port].port;
  const td_port_link *link = &outputs->links[port];
  if (rows && (!type->shape.rank || type->shape.extents[0] != rows))
    return td_fail(err, TD_FAILED_PRECONDITION,
                   "max_batch_size says that the first axis is a batch, but for a batch of %" PRId64
                   " the output %s has the shape %s",
                   rows, td_quote(seen->name).text, td_format_shape(&type->shape).text);
  if (!link->reshapes) return TD_OK;
  if (!agree(&link->shape, &type->shape))
    return td_fail(err, TD_FAILED_PRECONDITION,
                   "output %s has the shape %s, and the config's reshape says %s",
                   td_quote(seen->name).text, td_format_shape(&type->shape).text,
                   td_format_shape(&link->shape).text);
  carry(&link->shape, &seen->shape, &type->shape);
  return TD_OK;
}
