/* Does at load what depends on weights alone: constant layers, and a batch norm after a
 * convolution. */
#include <string.h>

#include "kernels/cpu/cpu.h"
#include "server/lower/ops/norms.h"
#include "server/network/state.h"

/* A result may have the elements that its inputs give up. Any more come from a spare. */
enum { SPARE_ELEMENTS = 1 << 24 };
static const int64_t max_fold_ns = 60000000000;

typedef struct {
  td_network *network;
  td_edge *edges;
  td_symbol *symbols_by_edge;
  td_backend *cpu; /* Opened for the first large tensor. */
  int64_t spare, allowed_ns;
  td_error *err;
} folder;

static void count_uses(td_edge *edges, td_edge_ids ids) {
  for (size_t i = 0; i < ids.count; i++) {
    td_edge *edge = &edges[ids.items[i]];
    edge->uses++;
    if (edge->tensor) edge->tensor->uses++;
  }
}

static void release(td_onnx_tensor *tensor) {
  if (tensor && !--tensor->uses) td_onnx_tensor_drop(tensor);
}

static void settle(td_edge *edge, td_onnx_tensor *tensor) {
  edge->tensor = tensor;
  tensor->uses += edge->uses + 1;
  release(tensor);
}

static void retire(folder *at, td_layer *layer) {
  layer->folded = true;
  for (size_t i = 0; i < layer->inputs.count; i++)
    release(at->edges[layer->inputs.items[i]].tensor);
  for (size_t i = 0; i < layer->attributes.count; i++) release(layer->attributes.items[i].tensor);
}

static void start(folder *at, td_builder *b) {
  *b = (td_builder){&at->network->flow, at->network->reference, at->symbols_by_edge,
                    .limit = TD_LOAD_LIMIT, .err = at->err};
  td_builder_start(b);
}

static void forget(folder *at, td_edge_ids ids) {
  for (size_t i = 0; i < ids.count; i++) at->symbols_by_edge[ids.items[i]] = TD_NO_SYMBOL;
}

/* A layer that cannot be folded stays, and says why if it is ever needed. */
static td_status finish(folder *at, td_builder *b, const td_layer *layer) {
  forget(at, layer->inputs);
  forget(at, layer->outputs);
  at->allowed_ns -= b->work_ns;
  td_status status = td_builder_finish(b);
  return status == TD_RESOURCE_EXHAUSTED ? status : TD_OK;
}

/* Gives NULL after a failure. */
static td_onnx_tensor *compute(folder *at, td_builder *b, td_symbol symbol) {
  const td_definition *x = td_definition_of(b, symbol);
  if (!td_ok(b)) return NULL;
  if (x->kind == TD_IS_TENSOR) return x->tensor;
  size_t bytes = td_type_bytes(&x->operand.type);
  td_onnx_tensor *tensor;
  if (!td_check(b,
                td_onnx_tensor_new(&at->network->model, &x->operand.type, bytes, &tensor, b->err)))
    return NULL;
  if (!bytes) return tensor;
  if (x->data) {
    memcpy(tensor->buffer->data, x->data, bytes);
    return tensor;
  }
  if (!at->cpu)
    td_check(b, td_cpu_open(&(td_cpu_options){.threads = 1}, at->network->options.pool, &at->cpu,
                            b->err));
  if (td_ok(b)) td_check(b, td_evaluate(b, at->cpu, symbol, tensor->buffer->data, &at->allowed_ns));
  if (!td_ok(b)) td_onnx_tensor_drop(tensor);
  return td_ok(b) ? tensor : NULL;
}

static bool all_constant(const folder *at, const td_layer *layer, size_t first) {
  for (size_t i = first; i < layer->inputs.count; i++)
    if (layer->inputs.items[i] && !at->edges[layer->inputs.items[i]].tensor) return false;
  return !layer->bodies;
}

/* A view of a weight that has other uses, as in tied embeddings, stays a view. */
static bool is_worth_keeping(folder *at, td_builder *b, const td_layer *layer) {
  double growth = 0;
  bool views = false;
  for (size_t i = 0; i < layer->inputs.count; i++) {
    const td_onnx_tensor *tensor = at->edges[layer->inputs.items[i]].tensor;
    if (tensor) growth -= (double)td_shape_count(&tensor->type.shape) / (double)tensor->uses;
  }
  for (size_t i = 0; i < layer->outputs.count; i++) {
    const td_definition *y = td_definition_of(b, at->symbols_by_edge[layer->outputs.items[i]]);
    if (y->kind == TD_IS_SEQUENCE) return false;
    if (y->kind != TD_IS_NODE) continue;
    growth += (double)td_shape_count(&y->operand.type.shape);
    views |= y->op->kind == TD_OP_VIEW;
  }
  if (growth <= TD_SMALL) return true;
  if (views || growth > (double)at->spare) return false;
  at->spare -= (int64_t)growth;
  return true;
}

static td_status fold_layer(folder *at, td_layer *layer) {
  td_builder b;
  start(at, &b);
  td_translate(&b, layer);
  size_t count = layer->outputs.count;
  td_onnx_tensor **results = td_scratch(&b, count, sizeof(td_onnx_tensor *));
  if (!results || !is_worth_keeping(at, &b, layer)) return finish(at, &b, layer);
  for (size_t i = 0; i < count; i++)
    if (layer->outputs.items[i])
      results[i] = compute(at, &b, at->symbols_by_edge[layer->outputs.items[i]]);
  for (size_t i = 0; i < count && td_ok(&b); i++)
    if (results[i]) settle(&at->edges[layer->outputs.items[i]], results[i]);
  if (td_ok(&b)) retire(at, layer);
  return finish(at, &b, layer);
}

/* The convolution that a batch norm can become a part of, or NULL. */
static td_layer *convolution_before(const folder *at, const td_layer *norm) {
  const td_onnx_attribute *trains = td_find_attribute(norm->attributes, "training_mode");
  if (strcmp(norm->row->name, "BatchNormalization") != 0 || norm->inputs.count != 5 ||
      norm->outputs.count != 1 || !norm->outputs.items[0] || (trains && trains->integer) ||
      !all_constant(at, norm, 1))
    return NULL;
  const td_edge *x = &at->edges[norm->inputs.items[0]];
  td_layer *conv = x->producer;
  if (!conv || conv->folded || x->uses != 1 ||
      x->graph != at->edges[norm->outputs.items[0]].graph || strcmp(conv->row->name, "Conv") != 0 ||
      conv->inputs.count < 2 || conv->inputs.count > 3 || conv->outputs.count != 1 ||
      !all_constant(at, conv, 1))
    return NULL;
  const td_onnx_tensor *weight = at->edges[conv->inputs.items[1]].tensor;
  return weight && weight->uses == 1 && td_working_dtype(weight->type.dtype) == weight->type.dtype
             ? conv
             : NULL;
}

static td_status fold_batch_norm(folder *at, td_layer *conv, td_layer *norm) {
  td_builder b;
  start(at, &b);
  td_symbol given[4], weight = td_edge_symbol(&b, conv->inputs.items[1]);
  for (size_t i = 0; i < 4; i++) given[i] = td_edge_symbol(&b, norm->inputs.items[i + 1]);
  td_symbol bias = td_edge_symbol(&b, conv->inputs.count > 2 ? conv->inputs.items[2] : 0);
  const td_onnx_attribute *epsilon = td_find_attribute(norm->attributes, "epsilon");
  if (epsilon && epsilon->type != TD_ONNX_FLOAT) td_reject(&b, "epsilon must be a float");
  td_expect_float(&b, weight, "W");
  int64_t channels = td_extent_of(&b, weight, 0);
  if (bias) TD_EXPECT_SHAPE(&b, bias, "B", channels);
  td_channel_map map = td_batch_norm_map(&b, given, channels, epsilon ? epsilon->number : 1e-5f);
  td_dtype dtype = td_dtype_of(&b, weight);
  weight = TD_APPLY(&b, "mul", weight, td_along(&b, map.factor, 0, td_rank_of(&b, weight)));
  bias = bias ? TD_APPLY(&b, "add", TD_APPLY(&b, "mul", bias, map.factor), map.shift) : map.shift;
  td_onnx_tensor *new_weight = compute(at, &b, td_cast(&b, weight, dtype));
  td_onnx_tensor *new_bias = compute(at, &b, td_cast(&b, bias, dtype));
  forget(at, conv->inputs);
  TD_TRY(finish(at, &b, norm));
  if (!new_weight || !new_bias) return TD_OK;

  /* The convolution takes over the norm's lists, and the edge between them becomes its bias. */
  retire(at, norm);
  for (size_t i = 1; i < conv->inputs.count; i++) release(at->edges[conv->inputs.items[i]].tensor);
  td_edge_id *inputs = norm->inputs.items, between = inputs[0];
  inputs[0] = conv->inputs.items[0];
  inputs[1] = conv->inputs.items[1];
  inputs[2] = between;
  settle(&at->edges[inputs[1]], new_weight);
  settle(&at->edges[between], new_bias);
  conv->inputs = (td_edge_ids){inputs, 3};
  conv->outputs = norm->outputs;
  at->edges[conv->outputs.items[0]].producer = conv;
  return TD_OK;
}

static td_status fold_graph(folder *at, const td_flow_graph *graph) {
  for (size_t i = 0; i < graph->layers.count && at->allowed_ns > 0; i++) {
    td_layer *layer = graph->layers.items[i], *conv;
    if (all_constant(at, layer, 0))
      TD_TRY(fold_layer(at, layer));
    else if ((conv = convolution_before(at, layer)))
      TD_TRY(fold_batch_norm(at, conv, layer));
  }
  return TD_OK;
}

td_status td_fold_weights(td_network *network, td_error *err) {
  const td_flow *flow = &network->flow;
  folder at = {network,
               flow->edges.items,
               td_onnx_alloc(&network->model, flow->edges.count, sizeof(td_symbol)),
               .spare = SPARE_ELEMENTS,
               max_fold_ns,
               err};
  if (!at.symbols_by_edge) return td_onnx_no_memory(&network->model, err);
  for (size_t i = 0; i < flow->graphs.count; i++) {
    const td_flow_graph *graph = flow->graphs.items[i];
    count_uses(at.edges, graph->outputs);
    for (size_t k = 0; k < graph->layers.count; k++) {
      const td_layer *layer = graph->layers.items[k];
      count_uses(at.edges, layer->inputs);
      for (size_t a = 0; a < layer->attributes.count; a++)
        if (layer->attributes.items[a].tensor) layer->attributes.items[a].tensor->uses++;
    }
  }
  td_status status = TD_OK;
  for (size_t i = 0; i < flow->graphs.count && status == TD_OK; i++)
    status = fold_graph(&at, flow->graphs.items[i]);
  if (at.cpu) at.cpu->vtable->destroy(at.cpu);
  for (td_onnx_tensor *tensor = network->model.tensors; tensor; tensor = tensor->next)
    if (!tensor->uses) td_onnx_tensor_drop(tensor);
  return status;
}
