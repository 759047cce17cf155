/* Turns a typed node into instructions: the casts that promotion asks for, the recipe's rows, and
 * a reduction's edge cases. Private to kernels/program. */
#ifndef TD_PROGRAM_LOWER_H
#define TD_PROGRAM_LOWER_H

#include "kernels/program/group.h"

/* No node adds more scalars than this. */
enum { TD_MAX_NODE_SCALARS = 12 };

/* The shape over which a node that is needed does its work, and the axes that it reduces. */
const td_shape *td_node_domain(const td_graph *graph, size_t node, uint32_t *out_reduced_axes);

/* Adds the instructions of a node that is needed, and returns its result's value. tensors has the
 * group's value for each of the node's reads. A view is copied. */
uint8_t td_lower_node(td_group_builder *builder, const td_graph *graph, size_t node,
                      const uint8_t *tensors);

#endif
