/* Turns names into numbers, inlines functions, and finds out all that we lack. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/text.h"
#include "server/lower/flow.h"

/* Inlining can multiply a small file. A name costs NAME_WORK and its bytes. */
enum { MAX_WORK = 1 << 28, NAME_WORK = 32, NODE_WORK = MAX_WORK / TD_ONNX_MAX_NODES / 2 };

typedef struct {
  const char *name;
  td_edge_id edge;
} binding;

typedef struct scope {
  const struct scope *outer; /* NULL in the main graph and in a function. */
  TD_LIST(binding) names;    /* Sorted, once all are there. */
  td_flow_graph *graph;
  int64_t opset;
  td_onnx_attributes given, defaults; /* Of the function that this lies in. */
  int depth;
  bool in_function;
} scope;

/* Names between commas, each once. */
typedef struct {
  char text[800];
  bool cut;
} name_list;

typedef struct {
  td_onnx_model *model;
  td_flow *flow;
  td_error *err;
  td_layer *open[TD_ONNX_MAX_DEPTH + 1]; /* By depth of graph: whose body is being linked. */
  size_t work;
  name_list ops, attributes;
  bool optimised; /* An op that we lack is one of ONNX Runtime's own. */
} linker;

#define APPEND(at, list, value)                                   \
  do {                                                            \
    __typeof__((list).items) item = TD_APPEND((at)->model, list); \
    if (!item) return td_onnx_no_memory((at)->model, (at)->err);  \
    *item = (value);                                              \
  } while (0)

static td_status link_nodes(linker *at, scope *names, const td_onnx_graph *source);

static td_status spend(linker *at, size_t work) {
  if ((at->work += work) <= MAX_WORK) return TD_OK;
  return td_refuse(at->err, TOO_LARGE, "the graph is too large, once its functions are inlined");
}

static void note(name_list *list, const char *owner, const char *name) {
  char whole[256], entry[sizeof(td_quoted) + 2];
  snprintf(whole, sizeof whole, "%s%s%s", owner, owner[0] ? "." : "", name);
  size_t length = strlen(list->text);
  size_t added = (size_t)snprintf(entry, sizeof entry, ", %s", td_quote(whole).text);
  if (strstr(list->text, entry)) return;
  if (length + added < sizeof list->text)
    memcpy(list->text + length, entry, added + 1);
  else
    list->cut = true;
}

static int by_name(const void *a, const void *b) {
  return strcmp(((const binding *)a)->name, ((const binding *)b)->name);
}

static const binding *find(const scope *names, const char *name) {
  if (!names->names.count) return NULL;
  return bsearch(&(binding){name, 0}, names->names.items, names->names.count, sizeof(binding),
                 by_name);
}

static td_status seal(linker *at, scope *names) {
  const binding *items = names->names.items;
  if (names->names.count) qsort(names->names.items, names->names.count, sizeof *items, by_name);
  for (size_t i = 1; i < names->names.count; i++)
    if (!by_name(&items[i - 1], &items[i]))
      return td_fail(at->err, TD_INVALID_ARGUMENT, "the value %s is defined twice",
                     td_quote(items[i].name).text);
  return TD_OK;
}

static td_status bind_name(linker *at, scope *names, const char *name, td_edge_id edge) {
  TD_TRY(spend(at, NAME_WORK + strlen(name)));
  if (name[0]) APPEND(at, names->names, ((binding){name, edge}));
  return TD_OK;
}

static td_status define(linker *at, scope *names, const char *name, td_onnx_tensor *tensor) {
  APPEND(at, at->flow->edges, ((td_edge){tensor, .graph = names->graph}));
  return bind_name(at, names, name, (td_edge_id)at->flow->edges.count - 1);
}

static td_status look_up(linker *at, const scope *names, const char *name, td_edge_id *out_edge) {
  *out_edge = 0;
  for (const scope *in = names; in; in = in->outer) {
    TD_TRY(spend(at, NAME_WORK + strlen(name)));
    if (!name[0]) return TD_OK;
    const binding *found = find(in, name);
    if (!found) continue;
    const td_flow_graph *home = at->flow->edges.items[ *out_edge = found->edge].graph;
    if (home && home != names->graph) APPEND(at, at->open[home->depth]->captures, found->edge);
    return TD_OK;
  }
  return td_fail(at->err, TD_INVALID_ARGUMENT, "the value %s is used and never defined",
                 td_quote(name).text);
}

static td_status look_up_all(linker *at, const scope *names, td_onnx_names list, td_edge_ids *out) {
  *out = (td_edge_ids){td_onnx_alloc(at->model, list.count, sizeof(td_edge_id)), list.count};
  if (!out->items) return td_onnx_no_memory(at->model, at->err);
  for (size_t i = 0; i < list.count; i++) TD_TRY(look_up(at, names, list.items[i], &out->items[i]));
  return TD_OK;
}

static td_status check_depth(linker *at, const scope *names) {
  if (names->depth <= TD_ONNX_MAX_DEPTH) return TD_OK;
  return td_fail(at->err, TD_INVALID_ARGUMENT,
                 "graphs and functions are nested more than %d deep, the limit", TD_ONNX_MAX_DEPTH);
}

static td_status link_graph(linker *at, scope names, const td_onnx_graph *source,
                            td_flow_graph **out_graph) {
  TD_TRY(check_depth(at, &names));
  td_flow_graph *graph = *out_graph = td_onnx_alloc(at->model, 1, sizeof *graph);
  if (!graph) return td_onnx_no_memory(at->model, at->err);
  graph->depth = names.outer ? names.outer->graph->depth + 1 : 0;
  names.graph = graph;
  APPEND(at, at->flow->graphs, graph);
  for (size_t i = 0; i < source->initializers.count; i++)
    TD_TRY(define(at, &names, source->initializers.items[i]->name, source->initializers.items[i]));
  TD_TRY(seal(at, &names));
  const scope initializers = names;
  for (size_t i = 0; i < source->inputs.count; i++) {
    const td_onnx_port *port = &source->inputs.items[i];
    TD_TRY(spend(at, NAME_WORK + strlen(port->name)));
    if (find(&initializers, port->name)) continue;
    TD_TRY(define(at, &names, port->name, NULL));
    APPEND(at, graph->inputs, (td_edge_id)at->flow->edges.count - 1);
    if (!names.outer) APPEND(at, at->flow->input_ports, port);
  }
  TD_TRY(link_nodes(at, &names, source));
  for (size_t i = 0; i < source->outputs.count; i++) {
    td_edge_id edge;
    TD_TRY(look_up(at, &names, source->outputs.items[i].name, &edge));
    if (!edge) return td_fail(at->err, TD_INVALID_ARGUMENT, "an output of a graph has no value");
    APPEND(at, graph->outputs, edge);
  }
  return td_order_layers(at->model, at->flow, graph, at->err);
}

/* Puts the caller's attributes in place of references to them. */
static td_status settle_attributes(linker *at, const scope *names, td_onnx_attributes *list) {
  td_onnx_attributes written = *list;
  bool refers = false;
  for (size_t i = 0; i < written.count; i++) {
    TD_TRY(spend(at, NAME_WORK + strlen(written.items[i].name)));
    refers |= written.items[i].refers_to != NULL;
  }
  if (refers) *list = (td_onnx_attributes){0};
  for (size_t i = 0; refers && i < written.count; i++) {
    const td_onnx_attribute *meant = &written.items[i];
    const char *other = meant->refers_to;
    if (other && !names->in_function)
      return td_fail(at->err, TD_INVALID_ARGUMENT,
                     "attribute %s refers to a function's, and its node is in no function",
                     td_quote(meant->name).text);
    if (other) TD_TRY(spend(at, TD_ONNX_MAX_ATTRIBUTES + strlen(other)));
    if (other && !(meant = td_find_attribute(names->given, other)))
      meant = td_find_attribute(names->defaults, other);
    if (!meant || meant->refers_to) continue;
    if (other && meant->graph)
      return td_fail(at->err, TD_UNIMPLEMENTED, "passing a graph to a function is not supported");
    APPEND(at, *list, *meant);
    list->items[list->count - 1].name = written.items[i].name;
  }
  return TD_OK;
}

static td_status add_layer(linker *at, const scope *names, const td_layer *made) {
  td_layer *layer = td_onnx_alloc(at->model, 1, sizeof *layer);
  if (!layer) return td_onnx_no_memory(at->model, at->err);
  *layer = *made;
  APPEND(at, names->graph->layers, layer);
  for (size_t i = 0; i < layer->outputs.count; i++)
    if (layer->outputs.items[i]) at->flow->edges.items[layer->outputs.items[i]].producer = layer;
  for (size_t i = 0; i < layer->attributes.count; i++) {
    const td_onnx_attribute *attribute = &layer->attributes.items[i];
    if (layer->row && !td_honours(layer->row, attribute->name))
      note(&at->attributes, layer->row->name, attribute->name);
    if (!attribute->graph) continue;
    if (!layer->bodies)
      layer->bodies = td_onnx_alloc(at->model, layer->attributes.count, sizeof(td_flow_graph *));
    if (!layer->bodies) return td_onnx_no_memory(at->model, at->err);
    at->open[names->graph->depth] = layer;
    scope inner = {names,           .opset = names->opset, names->given,
                   names->defaults, names->depth + 1,      names->in_function};
    TD_TRY(spend(at, NODE_WORK));
    TD_TRY(link_graph(at, inner, attribute->graph, &layer->bodies[i]));
  }
  return TD_OK;
}

static td_status inline_function(linker *at, const scope *caller, const td_onnx_function *function,
                                 const td_layer *call) {
  scope names = {.graph = caller->graph,
                 function->opset ? function->opset : at->model->opset,
                 call->attributes,
                 function->defaults,
                 caller->depth + 1,
                 true};
  TD_TRY(check_depth(at, &names));
  if (call->inputs.count > function->inputs.count || call->outputs.count > function->outputs.count)
    return td_fail(at->err, TD_INVALID_ARGUMENT,
                   "node %s has more inputs or outputs than its function %s",
                   td_quote(call->name).text, td_quote(function->name).text);
  for (size_t i = 0; i < function->inputs.count; i++)
    TD_TRY(bind_name(at, &names, function->inputs.items[i],
                     i < call->inputs.count ? call->inputs.items[i] : 0));
  TD_TRY(link_nodes(at, &names, &function->body));
  td_edge_ids results;
  TD_TRY(look_up_all(at, &names, function->outputs, &results));
  for (size_t i = 0; i < call->outputs.count; i++) {
    td_layer copy = {td_find_translation("Identity"), call->name, TD_LAST_OPSET,
                     .inputs = {&results.items[i], 1}, .outputs = {&call->outputs.items[i], 1}};
    if (call->outputs.items[i]) TD_TRY(add_layer(at, caller, &copy));
  }
  return TD_OK;
}

static int by_signature(const void *x, const void *y) {
  const td_onnx_function *a = x, *b = y;
  int order = strcmp(a->name, b->name);
  if (!order) order = strcmp(a->domain, b->domain);
  return order ? order : strcmp(a->overload, b->overload);
}

static td_status check_opset(const td_translation *row, int64_t opset, td_error *err) {
  if (opset >= (row->since ? row->since : TD_FIRST_OPSET) && opset <= TD_LAST_OPSET) return TD_OK;
  if (!opset) return td_fail(err, TD_INVALID_ARGUMENT, "the model names no opset, or is truncated");
  return td_fail(err, TD_UNIMPLEMENTED,
                 "opset %" PRId64
                 " is not supported, only %d to %d; export the model again, or "
                 "convert it with onnx.version_converter",
                 opset, TD_FIRST_OPSET, TD_LAST_OPSET);
}

static bool is_runtimes_own(const td_onnx_node *node) {
  static const char prefix[] = "com.microsoft";
  return !strncmp(node->domain, prefix, strlen(prefix)) ||
         !strcmp(node->op, "SimplifiedLayerNormalization");
}

static td_status link_node(linker *at, const scope *names, const td_onnx_node *node) {
  TD_TRY(spend(at, NODE_WORK + strlen(node->op) + strlen(node->domain) + strlen(node->overload)));
  td_layer layer = {node->domain[0] ? NULL : td_find_translation(node->op),
                    node->name[0] || !node->outputs.count ? node->name : node->outputs.items[0],
                    (int)names->opset, .attributes = node->attributes};
  TD_TRY(look_up_all(at, names, node->inputs, &layer.inputs));
  TD_TRY(look_up_all(at, names, node->outputs, &layer.outputs));
  TD_TRY(settle_attributes(at, names, &layer.attributes));
  td_onnx_function key = {node->op, node->domain, .overload = node->overload};
  const td_onnx_function *function = NULL;
  if (!layer.row && at->model->functions.count)
    function = bsearch(&key, at->model->functions.items, at->model->functions.count, sizeof key,
                       by_signature);
  if (function) return inline_function(at, names, function, &layer);
  if (layer.row) TD_TRY(check_opset(layer.row, names->opset, at->err));
  if (!layer.row) note(&at->ops, node->domain, node->op);
  if (!layer.row) at->optimised |= is_runtimes_own(node);
  return add_layer(at, names, &layer);
}

static td_status link_nodes(linker *at, scope *names, const td_onnx_graph *source) {
  for (size_t i = 0; i < source->nodes.count; i++)
    for (size_t k = 0; k < source->nodes.items[i].outputs.count; k++)
      TD_TRY(define(at, names, source->nodes.items[i].outputs.items[k], NULL));
  TD_TRY(seal(at, names));
  for (size_t i = 0; i < source->nodes.count; i++)
    TD_TRY(link_node(at, names, &source->nodes.items[i]));
  return TD_OK;
}

static size_t report(char *out, size_t room, const char *what, const name_list *list) {
  if (!list->text[0]) return 0;
  int length = snprintf(out, room, "; unsupported %s: %s%s", what, list->text + 2,
                        list->cut ? " and more" : "");
  return TD_MIN((size_t)length, room - 1);
}

td_status td_link(td_onnx_model *model, td_flow *out_flow, td_error *err) {
  *out_flow = (td_flow){0};
  linker at = {model, out_flow, .err = err};
  td_onnx_function *functions = model->functions.items;
  if (functions) qsort(functions, model->functions.count, sizeof *functions, by_signature);
  for (size_t i = 1; functions && i < model->functions.count; i++)
    if (!by_signature(&functions[i - 1], &functions[i]))
      return td_fail(err, TD_INVALID_ARGUMENT, "the function %s is defined twice",
                     td_quote(functions[i].name).text);
  APPEND(&at, out_flow->edges, (td_edge){0});
  td_flow_graph *graph;
  td_status status = link_graph(&at, (scope){.opset = model->opset}, model->graph, &graph);
  /* A name that could not be read explains whatever went wrong after it. */
  if (status != TD_OK && !model->lack[0]) return status;

  char text[sizeof err->text] = "";
  size_t length = report(text, sizeof text, "ops", &at.ops);
  if (at.optimised)
    length += (size_t)snprintf(text + length, sizeof text - length,
                               "; ONNX Runtime's optimiser or quantiser wrote this file, so serve "
                               "the model from before that step");
  length += report(text + length, sizeof text - length, "attributes", &at.attributes);
  if (model->lack[0]) snprintf(text + length, sizeof text - length, "; %s", model->lack);
  return text[0] ? td_fail(err, TD_UNIMPLEMENTED, "%s", text + 2) : TD_OK;
}
