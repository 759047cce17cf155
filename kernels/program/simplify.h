/* Finds what a valid program really has to compute: a repeated node is computed once, and one that
 * no output depends on is not computed. Private to kernels/program. */
#ifndef TD_PROGRAM_SIMPLIFY_H
#define TD_PROGRAM_SIMPLIFY_H

#include "kernels/program/validate.h"

/* Sets the graph's outputs, and reads and needed of nodes, which are the graph's own. */
TD_MUST_USE td_status td_simplify(td_graph *graph, td_typed_node *nodes, td_arena *arena,
                                  td_error *err);

/* How many elements of its first input go into each of a node's own. */
int64_t td_reduced_count(const td_graph *graph, size_t node);

/* Whether a reduction over so many elements has a result that does not depend on them. */
static inline bool td_reduces_to_constant(const td_op *op, int64_t count) {
  return count == 0 || (count == 1 && op->picks_index);
}

#endif
