/* Runs a layer's translation, and answers its questions about the layer. */
#include "kernels/base/text.h"
#include "server/lower/symbols.h"

enum { LAYER_NS = 500, EDGE_NS = 20 };

struct td_frame {
  const td_layer *layer;
  size_t inputs_seen; /* The translation knows of so many. */
  td_arena scratch;
};

static const td_layer *layer_of(const td_builder *b) { return b->frame->layer; }

const td_translation *td_row(const td_builder *b) { return layer_of(b)->row; }
int td_opset(const td_builder *b) { return layer_of(b)->opset; }
size_t td_output_count(const td_builder *b) { return layer_of(b)->outputs.count; }

size_t td_input_count(const td_builder *b) {
  b->frame->inputs_seen = SIZE_MAX;
  return layer_of(b)->inputs.count;
}

td_symbol td_edge_symbol(td_builder *b, td_edge_id edge) {
  td_onnx_tensor *tensor = b->flow->edges.items[edge].tensor;
  if (tensor && !b->symbols_by_edge[edge]) b->symbols_by_edge[edge] = td_tensor_symbol(b, tensor);
  return td_ok(b) ? b->symbols_by_edge[edge] : TD_NO_SYMBOL;
}

static td_symbol given(td_builder *b, size_t index) {
  td_edge_ids inputs = layer_of(b)->inputs;
  b->frame->inputs_seen = TD_MAX(b->frame->inputs_seen, index + 1);
  return index < inputs.count ? td_edge_symbol(b, inputs.items[index]) : TD_NO_SYMBOL;
}

td_symbol td_any_input(td_builder *b, size_t index) {
  td_symbol symbol = given(b, index);
  if (!symbol) td_reject(b, "input %zu is missing", index);
  return symbol;
}

td_symbol td_optional(td_builder *b, size_t index) {
  td_symbol symbol = given(b, index);
  if (td_is_sequence(b, symbol)) td_reject(b, "input %zu must be a tensor, not a sequence", index);
  return td_ok(b) ? symbol : TD_NO_SYMBOL;
}

td_symbol td_input(td_builder *b, size_t index) {
  td_symbol symbol = td_optional(b, index);
  return symbol ? symbol : td_any_input(b, index);
}

td_symbols td_sequence_input(td_builder *b, size_t index) {
  const td_definition *x = td_definition_of(b, td_any_input(b, index));
  if (x->kind != TD_IS_SEQUENCE) td_reject(b, "input %zu must be a sequence", index);
  return td_ok(b) ? (td_symbols){x->inputs, x->input_count} : (td_symbols){0};
}

void td_output_sequence(td_builder *b, size_t index, td_symbols items) {
  td_output(b, index, td_sequence_symbol(b, items));
}

bool td_has_output(const td_builder *b, size_t index) {
  return td_ok(b) && index < td_output_count(b) && layer_of(b)->outputs.items[index];
}

void td_output(td_builder *b, size_t index, td_symbol value) {
  if (td_has_output(b, index)) b->symbols_by_edge[layer_of(b)->outputs.items[index]] = value;
}

void *td_scratch(td_builder *b, size_t count, size_t item_bytes) {
  return td_builder_alloc(b, b->frame ? &b->frame->scratch : &b->arena, count, item_bytes);
}

bool td_has_attribute(const td_builder *b, const char *name) {
  return td_ok(b) && td_find_attribute(layer_of(b)->attributes, name);
}

static const td_onnx_attribute *attribute(td_builder *b, const char *name,
                                          td_onnx_attribute_type type) {
  static const char *const names[] = {[TD_ONNX_FLOAT] = "a float",
                                      "an integer",
                                      "a string",
                                      "a tensor",
                                      "a graph",
                                      "floats",
                                      "integers",
                                      "strings"};
  const td_onnx_attribute *found = td_find_attribute(layer_of(b)->attributes, name);
  if (found && found->type != type) td_reject(b, "attribute %s must be %s", name, names[type]);
  return td_ok(b) ? found : NULL;
}

int64_t td_int_attribute(td_builder *b, const char *name, int64_t absent) {
  const td_onnx_attribute *found = attribute(b, name, TD_ONNX_INT);
  return found ? found->integer : absent;
}

double td_float_attribute(td_builder *b, const char *name, double absent) {
  const td_onnx_attribute *found = attribute(b, name, TD_ONNX_FLOAT);
  return found ? found->number : absent;
}

const char *td_string_attribute(td_builder *b, const char *name, const char *absent) {
  const td_onnx_attribute *found = attribute(b, name, TD_ONNX_STRING);
  return found ? found->string : absent;
}

td_integers td_ints_attribute(td_builder *b, const char *name) {
  const td_onnx_attribute *found = attribute(b, name, TD_ONNX_INTS);
  if (!found || !td_spend(b, EDGE_NS * (int64_t)found->integers.count)) return (td_integers){0};
  return (td_integers){found->integers.items, found->integers.count};
}

td_numbers td_floats_attribute(td_builder *b, const char *name) {
  const td_onnx_attribute *found = attribute(b, name, TD_ONNX_FLOATS);
  if (!found || !td_spend(b, EDGE_NS * (int64_t)found->numbers.count)) return (td_numbers){0};
  return (td_numbers){found->numbers.items, found->numbers.count};
}

const char *const *td_strings_attribute(td_builder *b, const char *name, size_t *out_count) {
  const td_onnx_attribute *found = attribute(b, name, TD_ONNX_STRINGS);
  *out_count = found ? found->strings.count : 0;
  return found ? found->strings.items : NULL;
}

td_symbol td_tensor_attribute(td_builder *b, const char *name) {
  const td_onnx_attribute *found = attribute(b, name, TD_ONNX_TENSOR);
  if (!found) td_reject(b, "attribute %s is missing", name);
  return found ? td_tensor_symbol(b, found->tensor) : TD_NO_SYMBOL;
}

td_dtype td_dtype_attribute(td_builder *b, const char *name, td_dtype absent) {
  int64_t data_type = td_int_attribute(b, name, 0);
  td_dtype dtype = absent;
  if (data_type) td_check(b, td_onnx_dtype(data_type, &dtype, b->err));
  return dtype;
}

void td_translate(td_builder *b, const td_layer *layer) {
  size_t edges = layer->inputs.count + layer->outputs.count + layer->attributes.count;
  if (!td_spend(b, LAYER_NS + EDGE_NS * (int64_t)edges) || layer->folded) return;
  char first[1024];
  td_frame frame = {.layer = layer}, *outer = b->frame;
  td_builder_open_arena(b, &frame.scratch, first, sizeof first);
  b->frame = &frame;
  for (size_t i = 0; i < layer->outputs.count; i++) td_output(b, i, TD_NO_SYMBOL);
  layer->row->translate(b);
  for (size_t i = frame.inputs_seen; i < layer->inputs.count; i++)
    if (layer->inputs.items[i]) td_decline(b, "input %zu is not supported", i);
  for (size_t i = 0; i < layer->outputs.count; i++)
    if (td_has_output(b, i) && !b->symbols_by_edge[layer->outputs.items[i]])
      td_decline(b, "output %zu is not supported", i);
  td_builder_close_arena(b, &frame.scratch);
  b->frame = outer;
  if (!td_ok(b)) td_error_prefix(b->err, "%s %s", layer->row->name, td_quote(layer->name).text);
}

size_t td_run_graph(td_builder *b, const char *name, const td_symbol *inputs, size_t input_count,
                    const td_symbol **out_outputs) {
  *out_outputs = NULL;
  const td_onnx_attribute *found = attribute(b, name, TD_ONNX_GRAPH);
  if (!found) {
    td_reject(b, "attribute %s is missing", name);
    return 0;
  }
  const td_flow_graph *graph = layer_of(b)->bodies[found - layer_of(b)->attributes.items];
  if (graph->inputs.count != input_count)
    td_reject(b, "%s has %zu inputs, and needs %zu", name, graph->inputs.count, input_count);
  td_spend(b, LAYER_NS + EDGE_NS * (int64_t)input_count);
  td_symbol *outputs = td_scratch(b, graph->outputs.count, sizeof *outputs);
  if (!outputs) return 0;
  for (size_t i = 0; i < input_count; i++) b->symbols_by_edge[graph->inputs.items[i]] = inputs[i];
  for (size_t i = 0; i < graph->layers.count && td_ok(b); i++)
    td_translate(b, graph->layers.items[i]);
  for (size_t i = 0; i < graph->outputs.count; i++)
    outputs[i] = td_edge_symbol(b, graph->outputs.items[i]);
  *out_outputs = outputs;
  return td_ok(b) ? graph->outputs.count : 0;
}
