/* Reads the messages of onnx.proto. Fields that say nothing about results are skipped. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "kernels/base/text.h"
#include "server/onnx/reader.h"

#define EACH_FIELD(reader, message) for (td_field field; td_next_field(reader, &(message), &field);)

/* Runs the statement with item as a new last item of the list, unless that fails. */
#define WITH_NEW(reader, list, statement)                               \
  do {                                                                  \
    __typeof__((list).items) item = TD_APPEND((reader)->model, list);   \
    if (td_onnx_added(reader, item, (list).count) && item) (statement); \
  } while (0)

static td_onnx_graph *read_graph(td_onnx_reader *reader, const td_field *whole);

static int64_t integer(td_onnx_reader *reader, const td_field *field) {
  return (int64_t)td_field_number(reader, field, TD_WIRE_VARINT);
}

static double as_float(uint64_t bits) {
  float number;
  memcpy(&number, &bits, sizeof number);
  return number;
}

static const char *domain(td_onnx_reader *reader, const td_field *field) {
  const char *name = td_field_text(reader, field);
  return strcmp(name, "ai.onnx") != 0 ? name : "";
}

/* For what takes hundreds of bytes here, and may take two in the file. */
static void count_one(td_onnx_reader *reader, size_t *count, const char *what) {
  if (++*count > TD_ONNX_MAX_NODES)
    td_onnx_refuse(reader, "the model has more than %d %s, the limit", TD_ONNX_MAX_NODES, what);
}

static td_onnx_tensor *read_tensor(td_onnx_reader *reader, const td_field *whole) {
  count_one(reader, &reader->tensor_count, "tensors");
  return td_read_tensor(reader, td_field_range(reader, whole));
}

static void add_name(td_onnx_reader *reader, const td_field *field, td_onnx_names *names) {
  WITH_NEW(reader, *names, *item = td_field_text(reader, field));
}

static void read_axis(td_onnx_reader *reader, td_range message, td_onnx_port *port) {
  int64_t extent = -1;
  const char *name = "";
  EACH_FIELD(reader, message) {
    if (field.number == 1) extent = integer(reader, &field);
    if (field.number == 2) name = td_field_text(reader, &field);
  }
  if (port->shape.rank == TD_MAX_RANK) {
    td_onnx_lacks(reader, "an input or an output has more than %d axes", TD_MAX_RANK);
    return;
  }
  port->shape.extents[port->shape.rank++] = TD_MAX(extent, -1);
  WITH_NEW(reader, port->axis_names, *item = name);
}

static void read_shape(td_onnx_reader *reader, td_range message, td_onnx_port *port) {
  port->has_shape = true;
  EACH_FIELD(reader, message) {
    if (field.number == 1) read_axis(reader, td_field_range(reader, &field), port);
  }
}

static void read_tensor_type(td_onnx_reader *reader, td_range message, td_onnx_port *port) {
  EACH_FIELD(reader, message) {
    if (field.number == 1) port->data_type = integer(reader, &field);
    if (field.number == 2) read_shape(reader, td_field_range(reader, &field), port);
  }
}

static void read_type(td_onnx_reader *reader, td_range message, td_onnx_port *port) {
  static const char *const kinds[] = {
      [4] = "a sequence", "a map", [7] = "opaque", "a sparse tensor", "an optional"};
  EACH_FIELD(reader, message) {
    if (field.number == 1) read_tensor_type(reader, td_field_range(reader, &field), port);
    if (field.number < TD_COUNTOF(kinds) && kinds[field.number])
      port->other_kind = kinds[field.number];
  }
}

static void read_port(td_onnx_reader *reader, const td_field *whole, td_onnx_port *port) {
  td_range message = td_field_range(reader, whole);
  port->name = "";
  count_one(reader, &reader->port_count, "inputs and outputs of graphs");
  EACH_FIELD(reader, message) {
    if (field.number == 1) port->name = td_field_text(reader, &field);
    if (field.number == 2) read_type(reader, td_field_range(reader, &field), port);
  }
}

static void read_attribute(td_onnx_reader *reader, const td_field *whole, td_onnx_attribute *to) {
  td_range message = td_field_range(reader, whole);
  to->name = to->string = "";
  int64_t implied = 0; /* The oldest files give no type. */
  uint64_t bits;
  EACH_FIELD(reader, message) {
    if (field.number >= 2 && field.number <= 9) implied = (int64_t)field.number - 1;
    switch (field.number) {
      case 1: to->name = td_field_text(reader, &field); break;
      case 2: to->number = as_float(td_field_number(reader, &field, TD_WIRE_FIXED32)); break;
      case 3: to->integer = integer(reader, &field); break;
      case 4: to->string = td_field_text(reader, &field); break;
      case 5: to->tensor = read_tensor(reader, &field); break;
      case 6: to->graph = read_graph(reader, &field); break;
      case 7:
        while (td_next_number(reader, &field, TD_WIRE_FIXED32, &bits))
          WITH_NEW(reader, to->numbers, *item = as_float(bits));
        break;
      case 8:
        while (td_next_number(reader, &field, TD_WIRE_VARINT, &bits))
          WITH_NEW(reader, to->integers, *item = (int64_t)bits);
        break;
      case 9: add_name(reader, &field, &to->strings); break;
      case 20: to->type = integer(reader, &field); break;
      case 21: to->refers_to = td_field_text(reader, &field); break;
      default: break;
    }
  }
  if (!to->type) to->type = implied;
  if (to->refers_to && !to->refers_to[0]) to->refers_to = NULL;
  if (to->type != TD_ONNX_TENSOR) to->tensor = NULL;
  if (to->type != TD_ONNX_GRAPH) to->graph = NULL;
  if ((to->type == TD_ONNX_TENSOR || to->type == TD_ONNX_GRAPH) && !to->refers_to && !to->tensor &&
      !to->graph)
    td_onnx_refuse(reader, "attribute %s has no value", td_quote(to->name).text);
}

static void add_attribute(td_onnx_reader *reader, const td_field *field, td_onnx_attributes *list) {
  if (list->count == TD_ONNX_MAX_ATTRIBUTES)
    td_onnx_refuse(reader, "a node has more than %d attributes, the limit", TD_ONNX_MAX_ATTRIBUTES);
  WITH_NEW(reader, *list, read_attribute(reader, field, item));
  for (size_t i = 0; reader->status == TD_OK && i + 1 < list->count; i++)
    if (!strcmp(list->items[i].name, list->items[list->count - 1].name))
      td_onnx_refuse(reader, "a node has attribute %s twice", td_quote(list->items[i].name).text);
}

static void read_node(td_onnx_reader *reader, const td_field *whole, td_onnx_node *node) {
  td_range message = td_field_range(reader, whole);
  node->name = node->op = node->domain = node->overload = "";
  count_one(reader, &reader->node_count, "nodes");
  EACH_FIELD(reader, message) {
    switch (field.number) {
      case 1: add_name(reader, &field, &node->inputs); break;
      case 2: add_name(reader, &field, &node->outputs); break;
      case 3: node->name = td_field_text(reader, &field); break;
      case 4: node->op = td_field_text(reader, &field); break;
      case 5: add_attribute(reader, &field, &node->attributes); break;
      case 7: node->domain = domain(reader, &field); break;
      case 8: node->overload = td_field_text(reader, &field); break;
      default: break;
    }
  }
}

static td_onnx_graph *read_graph(td_onnx_reader *reader, const td_field *whole) {
  td_range message = td_field_range(reader, whole);
  if (reader->depth == TD_ONNX_MAX_DEPTH)
    td_onnx_refuse(reader, "graphs are nested more than %d deep, the limit", TD_ONNX_MAX_DEPTH);
  td_onnx_graph *graph = td_onnx_alloc(reader->model, 1, sizeof *graph);
  if (!td_onnx_got(reader, graph)) return NULL;
  reader->depth++;
  EACH_FIELD(reader, message) {
    switch (field.number) {
      case 1: WITH_NEW(reader, graph->nodes, read_node(reader, &field, item)); break;
      case 5: WITH_NEW(reader, graph->initializers, *item = read_tensor(reader, &field)); break;
      case 11: WITH_NEW(reader, graph->inputs, read_port(reader, &field, item)); break;
      case 12: WITH_NEW(reader, graph->outputs, read_port(reader, &field, item)); break;
      case 15: td_onnx_lacks(reader, "sparse initializers are not supported"); break;
      default: break;
    }
  }
  reader->depth--;
  return graph;
}

static void read_import(td_onnx_reader *reader, const td_field *whole, int64_t *opset) {
  td_range message = td_field_range(reader, whole);
  const char *name = "";
  int64_t version = 0;
  EACH_FIELD(reader, message) {
    if (field.number == 1) name = domain(reader, &field);
    if (field.number == 2) version = integer(reader, &field);
  }
  if (!name[0]) *opset = TD_MAX(*opset, version);
}

static void read_function(td_onnx_reader *reader, const td_field *whole, td_onnx_function *to) {
  td_range message = td_field_range(reader, whole);
  to->name = to->domain = to->overload = "";
  count_one(reader, &reader->function_count, "functions");
  EACH_FIELD(reader, message) {
    switch (field.number) {
      case 1: to->name = td_field_text(reader, &field); break;
      case 4: add_name(reader, &field, &to->inputs); break;
      case 5: add_name(reader, &field, &to->outputs); break;
      case 7: WITH_NEW(reader, to->body.nodes, read_node(reader, &field, item)); break;
      case 9: read_import(reader, &field, &to->opset); break;
      case 10: to->domain = domain(reader, &field); break;
      case 11: add_attribute(reader, &field, &to->defaults); break;
      case 13: to->overload = td_field_text(reader, &field); break;
      default: break;
    }
  }
}

/* What people put in a model's place by mistake. No model begins like any of these. */
static void refuse_other_formats(td_onnx_reader *reader) {
  static const struct {
    size_t at;
    const char *magic, *what;
  } formats[] = {
      {0, "PK\3\4", "a zip archive, such as a PyTorch checkpoint"},
      {0, "\x1f\x8b", "compressed with gzip"},
      {0, "GGUF", "a GGUF file"},
      {0, "<", "a web page"},
      {0, "{", "JSON"},
      {4, "ORTM", "in ONNX Runtime's own format"},
  };
  char start[16] = "";
  if (!reader->size) td_onnx_refuse(reader, "the file is empty");
  td_read_range(reader, (td_range){0, TD_MIN(sizeof start, reader->size)}, start);
  if (!memcmp(start + 4, "\0\0\0\0{\"", 6))
    td_onnx_refuse(reader, "the file is not ONNX: it is a safetensors file, which has no graph");
  for (size_t i = 0; i < TD_COUNTOF(formats); i++)
    if (!strncmp(start + formats[i].at, formats[i].magic, strlen(formats[i].magic)))
      td_onnx_refuse(reader, "the file is not ONNX: it is %s", formats[i].what);
}

static void read_model(td_onnx_reader *reader) {
  td_onnx_model *model = reader->model;
  td_range message = {0, reader->size};
  refuse_other_formats(reader);
  EACH_FIELD(reader, message) {
    if (field.number == 7 && model->graph) td_onnx_refuse(reader, "the file has two graphs");
    if (field.number == 7) model->graph = read_graph(reader, &field);
    if (field.number == 8) read_import(reader, &field, &model->opset);
    if (field.number == 25) WITH_NEW(reader, model->functions, read_function(reader, &field, item));
  }
  if (!model->graph)
    td_onnx_refuse(reader, "the file is truncated, or is not ONNX: it has no graph");
}

td_status td_onnx_read(const char *folder, const char *file, const td_onnx_memory *memory,
                       td_onnx_model *out_model, td_error *err) {
  td_onnx_init(out_model, memory);
  char path[PATH_MAX];
  if (snprintf(path, sizeof path, "%s/%s", folder, file) >= (int)sizeof path)
    return td_fail(err, TD_INVALID_ARGUMENT, "the path is too long");
  td_onnx_reader reader = {
      .model = out_model, .folder = path, .root = folder, .file = file, .err = err};
  /* Opening a pipe must not wait for a writer. */
  reader.fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
  reader.status = td_check_file(reader.fd, &reader.size, err);
  *strrchr(path, '/') = '\0';
  read_model(&reader);
  if (reader.fd >= 0) close(reader.fd);
  if (reader.status != TD_OK) td_error_prefix(err, "%s", td_quote(file).text);
  return reader.status;
}
