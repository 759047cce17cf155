#include "kernels/program/simplify.h"

#include <string.h>

#include "kernels/program/identity.h"

int64_t td_reduced_count(const td_graph *graph, size_t node) {
  int64_t count = 1;
  for (uint32_t axes = graph->nodes[node].signature.reduced_axes; axes; axes &= axes - 1) {
    const td_operand *input = &graph->values[graph->program->nodes[node].inputs[0]];
    count *= input->type.shape.extents[__builtin_ctz(axes)];
  }
  return count;
}

/* first_of is NULL where no node is shared. */
static inline void find_reads(const td_graph *graph, size_t index, const td_value_id *first_of,
                              td_typed_node *typed) {
  const td_node *node = &graph->program->nodes[index];
  bool constant = td_reduces_to_constant(typed->op, td_reduced_count(graph, index));
  for (size_t i = 0; i < TD_MAX_OP_INPUTS; i++) typed->reads[i] = TD_NO_VALUE;
  for (size_t i = 0; i < node->input_count; i++) {
    td_value_id id = node->inputs[i];
    bool read = id != TD_NO_VALUE && !constant && !graph->values[id].weak &&
                !td_op_input(typed->op, i)->fixes_shape;
    typed->reads[i] = !read ? TD_NO_VALUE : first_of ? first_of[id] : id;
  }
}

/* The nodes so far, by identity, with open addressing. */
typedef struct {
  const td_typed_node **entries;
  size_t mask;
} node_set;

/* Gives the first node that computes the same, which may be this one. */
static const td_typed_node *find_first(node_set *set, const td_typed_node *node) {
  uint64_t words[TD_MAX_IDENTITY_WORDS], others[TD_MAX_IDENTITY_WORDS];
  size_t count = td_node_identity(node, true, words);
  for (size_t at = td_hash_words(words, count);; at++) {
    const td_typed_node **entry = &set->entries[at & set->mask];
    if (!*entry) return *entry = node;
    if (td_node_identity(*entry, true, others) == count &&
        !memcmp(words, others, count * sizeof *words))
      return *entry;
  }
}

static inline void need(const td_graph *graph, td_typed_node *nodes, td_value_id id) {
  size_t inputs = graph->program->input_count;
  if (id != TD_NO_VALUE && id >= inputs) nodes[id - inputs].needed = td_value_bytes(graph, id) > 0;
}

/* Finds the nodes' reads and the graph's outputs, each as the first value that is the same. */
static td_status share_nodes(td_graph *graph, td_typed_node *nodes, td_arena *arena,
                             td_error *err) {
  const td_program *program = graph->program;
  size_t capacity = 1;
  while (capacity < 2 * program->node_count) capacity *= 2;
  node_set set = {TD_ARENA_NEW(arena, const td_typed_node *, capacity), capacity - 1};
  td_value_id *first_of =
      TD_ARENA_NEW(arena, td_value_id, graph->value_count + program->output_count);
  if (!set.entries || !first_of) return td_out_of_memory(err, capacity * sizeof *set.entries);
  td_value_id *outputs = first_of + graph->value_count;

  for (td_value_id id = 0; id < program->input_count; id++) first_of[id] = id;
  for (size_t i = 0; i < program->node_count; i++) {
    td_typed_node *node = &nodes[i];
    find_reads(graph, i, first_of, node);
    bool has_identity = node->read_count == TD_MAX_OP_INPUTS;
    first_of[node->first_output] = (has_identity ? find_first(&set, node) : node)->first_output;
  }
  for (size_t i = 0; i < program->output_count; i++) outputs[i] = first_of[program->outputs[i]];
  graph->outputs = outputs;
  return TD_OK;
}

td_status td_simplify(td_graph *graph, td_typed_node *nodes, td_arena *arena, td_error *err) {
  const td_program *program = graph->program;
  if (!program->unfused && program->node_count > 1)
    TD_TRY(share_nodes(graph, nodes, arena, err));
  else
    for (size_t i = 0; i < program->node_count; i++) find_reads(graph, i, NULL, &nodes[i]);
  for (size_t i = 0; i < program->output_count; i++) need(graph, nodes, graph->outputs[i]);
  for (size_t i = program->node_count; i-- > 1;) /* The first reads only inputs. */
    for (size_t k = 0; nodes[i].needed && k < nodes[i].read_count; k++)
      need(graph, nodes, nodes[i].reads[k]);
  return TD_OK;
}
