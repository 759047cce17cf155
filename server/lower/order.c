/* The format asks for nodes in order, but tools that edit a model often append theirs. */
#include "kernels/base/text.h"
#include "server/lower/flow.h"

typedef struct {
  td_layer *layer;
  size_t next; /* Among its inputs, and then its captures. */
} visit;

td_status td_order_layers(td_onnx_model *model, const td_flow *flow, td_flow_graph *graph,
                          td_error *err) {
  size_t count = graph->layers.count, placed = 0;
  td_layer **ordered = td_onnx_alloc(model, count, sizeof(td_layer *));
  visit *stack = td_onnx_alloc(model, count, sizeof *stack);
  if (!ordered || !stack) return td_onnx_no_memory(model, err);
  for (size_t i = 0; i < count; i++) {
    size_t depth = 0;
    if (graph->layers.items[i]->mark == TD_UNSEEN)
      stack[depth++] = (visit){graph->layers.items[i], 0};
    while (depth) {
      td_layer *layer = stack[depth - 1].layer;
      size_t next = stack[depth - 1].next++, inputs = layer->inputs.count;
      layer->mark = TD_OPEN;
      if (next == inputs + layer->captures.count) {
        layer->mark = TD_PLACED;
        ordered[placed++] = layer;
        depth--;
        continue;
      }
      const td_edge *edge =
          &flow->edges.items[next < inputs ? layer->inputs.items[next]
                                           : layer->captures.items[next - inputs]];
      if (edge->graph != graph || !edge->producer || edge->producer->mark == TD_PLACED) continue;
      if (edge->producer->mark == TD_OPEN)
        return td_fail(err, TD_INVALID_ARGUMENT, "node %s depends on itself",
                       td_quote(layer->name).text);
      stack[depth++] = (visit){edge->producer, 0};
    }
  }
  graph->layers.items = ordered;
  return TD_OK;
}
