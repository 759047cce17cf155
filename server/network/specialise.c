/* Makes a network's program for one set of input shapes. */
#include <stdlib.h>
#include <string.h>

#include "kernels/base/text.h"
#include "server/lower/rewrite/rewrite.h"
#include "server/network/state.h"

typedef struct {
  const td_argument *arguments;
  bool *was_read;
} request;

static void read_argument(void *context, size_t index, void *out) {
  request *at = context;
  const td_argument *argument = &at->arguments[index];
  at->was_read[index] = true;
  if (td_type_bytes(&argument->type)) argument->read(argument->context, index, out);
}

static void mark(bool *needed, td_edge_ids edges) {
  for (size_t i = 0; i < edges.count; i++) needed[edges.items[i]] = true;
  needed[0] = false;
}

static bool is_needed(const bool *needed, const td_layer *layer) {
  for (size_t i = 0; i < layer->outputs.count; i++)
    if (needed[layer->outputs.items[i]]) return !layer->folded;
  return false;
}

/* Translates the layers that the wanted outputs need, and gives those. NULL wants them all. */
static td_symbols translate(td_builder *b, const td_network *network, const td_argument *arguments,
                            const bool *wanted) {
  const td_flow_graph *graph = network->flow.graphs.items[0];
  b->symbols_by_edge = td_scratch(b, network->flow.edges.count, sizeof(td_symbol));
  bool *needed = td_scratch(b, network->flow.edges.count, sizeof *needed);
  td_symbols outputs = {td_scratch(b, graph->outputs.count, sizeof(td_symbol)), 0};
  if (!b->symbols_by_edge || !needed || !outputs.items) return outputs;
  for (size_t i = 0; i < graph->outputs.count; i++)
    needed[graph->outputs.items[i]] |= !wanted || wanted[i];
  for (size_t i = graph->layers.count; i-- > 0;) {
    if (!is_needed(needed, graph->layers.items[i])) continue;
    mark(needed, graph->layers.items[i]->inputs);
    mark(needed, graph->layers.items[i]->captures);
  }

  for (size_t i = 0; i < graph->inputs.count; i++)
    b->symbols_by_edge[graph->inputs.items[i]] = td_argument_symbol(b, i, &arguments[i].type);
  for (size_t i = 0; i < graph->layers.count; i++)
    if (is_needed(needed, graph->layers.items[i])) td_translate(b, graph->layers.items[i]);
  for (size_t i = 0; i < graph->outputs.count; i++) {
    if (wanted && !wanted[i]) continue;
    const td_port *port = &network->info.outputs[i];
    td_symbol y = outputs.items[outputs.count++] = td_edge_symbol(b, graph->outputs.items[i]);
    if (td_is_sequence(b, y)) td_reject(b, "output %s is a sequence", td_quote(port->name).text);
    if (td_dtype_of(b, y) != port->dtype)
      td_reject(b, "output %s is declared as %s, and the graph gives %s", td_quote(port->name).text,
                td_dtype_name(port->dtype), td_dtype_name(td_dtype_of(b, y)));
  }
  return outputs;
}

static td_source source_of(td_builder *b, td_host_pool *pool, const td_definition *x) {
  if (x->kind == TD_IS_WEAK) return (td_source){.kind = TD_FROM_SCALAR};
  if (x->kind == TD_IS_ARGUMENT) return (td_source){TD_FROM_ARGUMENT, .index = x->argument};
  if (x->tensor && x->tensor->weight)
    return (td_source){TD_FROM_WEIGHT, .index = x->tensor->weight - 1};
  td_source source = {.kind = TD_FROM_CONSTANT};
  size_t bytes = td_type_bytes(&x->operand.type);
  if (bytes && td_builder_take(b, bytes) &&
      td_check(b, td_host_pool_alloc(pool, bytes, &source.constant, b->err)))
    memcpy(source.constant->data, x->data, bytes);
  return source;
}

static void fill(td_builder *b, const td_network *network, td_symbols outputs,
                 td_variant *variant) {
  td_program program;
  td_symbols inputs;
  td_emit(b, &variant->arena, &b->arena, outputs, &program, &inputs);
  td_source *sources = td_builder_alloc(b, &variant->arena, inputs.count, sizeof *sources);
  if (!sources) return;
  variant->program = program;
  variant->sources = sources;
  for (size_t i = 0; i < inputs.count && td_ok(b); i++)
    sources[i] = source_of(b, network->options.pool, td_definition_of(b, inputs.items[i]));
}

td_status td_network_specialise(const td_network *network, const td_argument *arguments,
                                const bool *wanted, size_t limit, td_variant **out_variant,
                                td_error *err) {
  *out_variant = NULL;
  td_variant *variant = calloc(1, sizeof *variant);
  if (!variant) return td_out_of_memory(err, sizeof *variant);
  request given = {.arguments = arguments};
  td_builder b = {
      &network->flow, network->reference, .read_argument = read_argument, &given, limit, err};
  td_builder_start(&b);
  td_builder_open_arena(&b, &variant->arena, NULL, 0);
  variant->was_read = given.was_read =
      td_builder_alloc(&b, &variant->arena, network->info.input_count, sizeof(bool));
  td_symbols outputs = translate(&b, network, arguments, wanted);
  td_rewrite(&b, outputs, network->options.precision);
  fill(&b, network, outputs, variant);
  td_status status = td_builder_finish(&b);
  variant->arena.may_take = NULL;
  variant->bytes = sizeof *variant + b.used;
  if (status == TD_OK)
    *out_variant = variant;
  else
    td_variant_free(variant);
  return status;
}

void td_variant_free(td_variant *variant) {
  if (!variant) return;
  for (size_t i = 0; i < variant->program.input_count; i++)
    td_buffer_release(variant->sources[i].constant);
  td_arena_free(&variant->arena);
  free(variant);
}

/* Open extents are guessed, so then only what we lack counts: a misfit may be the guess's fault. */
td_status td_try_network(const td_network *network, td_error *err) {
  td_builder b = {&network->flow, network->reference, .limit = TD_LOAD_LIMIT, .err = err};
  td_builder_start(&b);
  td_argument *arguments = td_scratch(&b, network->info.input_count, sizeof *arguments);
  bool guessed = false;
  for (size_t i = 0; arguments && i < network->info.input_count && td_ok(&b); i++) {
    const td_port *port = &network->info.inputs[i];
    td_shape shape = port->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
      guessed |= shape.extents[axis] == TD_ANY_EXTENT;
      if (shape.extents[axis] == TD_ANY_EXTENT) shape.extents[axis] = 1;
    }
    td_check(&b, port->any_rank ? TD_ABORTED
                                : td_type_make(port->dtype, shape.extents, (size_t)shape.rank,
                                               &arguments[i].type, err));
  }
  if (arguments) translate(&b, network, arguments, NULL);
  td_status status = td_builder_finish(&b);
  bool counts = guessed ? status == TD_UNIMPLEMENTED : status != TD_ABORTED;
  return counts ? status : TD_OK;
}
