/* Turns the symbols that some outputs need into a program. */
#include <stdlib.h>
#include <string.h>

#include "kernels/program/validate.h"
#include "server/lower/symbols.h"

enum { USE_NS = 100 };

typedef struct {
  td_builder *b;
  td_arena *arena;
  td_symbols found;
  size_t capacity;
} walk;

/* Follows replacements, for good. */
static void meet(walk *at, td_symbol *use) {
  td_builder *b = at->b;
  while (td_definition_of(b, *use)->replacement) *use = td_definition_of(b, *use)->replacement;
  if (!*use || !td_spend(b, USE_NS)) return;
  td_definition *met = td_definition_of(b, *use);
  if (met->visit == b->visits) {
    met->uses++;
    return;
  }
  if (!at->found.items || at->found.count == at->capacity) {
    at->capacity = TD_MAX(4 * at->capacity, 16);
    td_symbol *grown = td_builder_alloc(b, at->arena, at->capacity, sizeof *grown);
    if (!grown) return;
    if (at->found.items) memcpy(grown, at->found.items, at->found.count * sizeof *grown);
    at->found.items = grown;
  }
  met->visit = b->visits;
  met->uses = 1;
  at->found.items[at->found.count++] = *use;
}

static int by_order(const void *first, const void *second, void *b) {
  td_symbol x = *(const td_symbol *)first, y = *(const td_symbol *)second;
  td_symbol x_order = td_definition_of(b, x)->order, y_order = td_definition_of(b, y)->order;
  if (x_order != y_order) return x_order < y_order ? -1 : 1;
  return (x > y) - (x < y);
}

typedef struct {
  td_symbol symbol;
  size_t next; /* Among its inputs. */
} open_node;

/* What rewrites have made for one node shares that node's order, and a later pass may replace any
 * of it. So sorting alone can leave an input after its use. */
static td_symbols put_inputs_first(td_builder *b, td_arena *arena, td_symbols sorted) {
  td_symbols placed = {td_builder_alloc(b, arena, sorted.count, sizeof(td_symbol)), 0};
  open_node *stack = td_builder_alloc(b, arena, sorted.count, sizeof *stack);
  if (!placed.items || !stack) return (td_symbols){0};
  b->visits++;
  for (size_t depth = 0, taken = 0; placed.count < sorted.count;) {
    td_symbol next;
    if (depth) {
      open_node *top = &stack[depth - 1];
      const td_definition *node = td_definition_of(b, top->symbol);
      if (node->kind != TD_IS_NODE || top->next == node->input_count) {
        placed.items[placed.count++] = stack[--depth].symbol;
        continue;
      }
      next = node->inputs[top->next++];
    } else {
      next = sorted.items[taken++];
    }
    if (!next || td_definition_of(b, next)->visit == b->visits) continue;
    td_definition_of(b, next)->visit = b->visits;
    stack[depth++] = (open_node){next, 0};
  }
  return placed;
}

td_symbols td_collect(td_builder *b, td_arena *arena, td_symbols outputs) {
  walk at = {b, .arena = arena};
  b->visits++;
  for (size_t i = 0; i < outputs.count; i++) meet(&at, &outputs.items[i]);
  for (size_t i = 0; i < at.found.count; i++) {
    td_definition *node = td_definition_of(b, at.found.items[i]);
    for (size_t k = 0; node->kind == TD_IS_NODE && k < node->input_count; k++)
      meet(&at, &node->inputs[k]);
  }
  if (!td_ok(b) || !at.found.count) return (td_symbols){0};
  qsort_r(at.found.items, at.found.count, sizeof(td_symbol), by_order, b);
  return put_inputs_first(b, arena, at.found);
}

static const td_value_id *values_of(td_builder *b, td_arena *arena, const td_symbol *symbols,
                                    size_t count) {
  td_value_id *values = td_builder_alloc(b, arena, count, sizeof *values);
  for (size_t i = 0; values && i < count; i++)
    values[i] = symbols[i] ? td_definition_of(b, symbols[i])->value : TD_NO_VALUE;
  return values;
}

static td_node emit_node(td_builder *b, td_arena *arena, const td_definition *node) {
  td_attr *attrs = td_builder_alloc(b, arena, node->attr_count, sizeof *attrs);
  for (size_t i = 0; attrs && i < node->attr_count; i++) {
    attrs[i] = node->attrs[i];
    if (attrs[i].form != TD_VALUE_LIST) continue;
    td_scalar *list = td_builder_alloc(b, arena, attrs[i].list_count, sizeof *list);
    if (list) attrs[i].list = memcpy(list, attrs[i].list, attrs[i].list_count * sizeof *list);
  }
  return (td_node){node->op->name, values_of(b, arena, node->inputs, node->input_count),
                   node->input_count, attrs, node->attr_count};
}

void td_emit(td_builder *b, td_arena *arena, td_arena *scratch, td_symbols outputs,
             td_program *out_program, td_symbols *out_inputs) {
  *out_program = (td_program){0};
  *out_inputs = (td_symbols){0};
  td_symbols all = td_collect(b, scratch, outputs);
  size_t input_count = 0, node_count = 0;
  for (size_t i = 0; i < all.count; i++) {
    td_definition *definition = td_definition_of(b, all.items[i]);
    if (definition->kind != TD_IS_NODE) definition->value = (td_value_id)input_count++;
  }
  td_program_input *inputs = td_builder_alloc(b, arena, input_count, sizeof *inputs);
  td_node *nodes = td_builder_alloc(b, arena, all.count - input_count, sizeof *nodes);
  td_symbol *leaves = td_builder_alloc(b, scratch, input_count, sizeof *leaves);
  if (!inputs || !nodes || !leaves) return;
  for (size_t i = 0; i < all.count; i++) {
    td_definition *definition = td_definition_of(b, all.items[i]);
    if (definition->kind == TD_IS_NODE) {
      definition->value = (td_value_id)(input_count + node_count);
      nodes[node_count++] = emit_node(b, arena, definition);
      continue;
    }
    leaves[definition->value] = all.items[i];
    inputs[definition->value] =
        (td_program_input){definition->operand,
                           .panel_width = definition->tensor ? definition->tensor->panel_width : 0};
  }
  *out_inputs = (td_symbols){leaves, input_count};
  *out_program = (td_program){inputs,
                              input_count,
                              nodes,
                              node_count,
                              values_of(b, arena, outputs.items, outputs.count),
                              .output_count = outputs.count};
  if (td_ok(b)) td_check(b, td_program_check_size(out_program, b->err));
}
