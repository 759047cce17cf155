/* Turns a typed node into instructions: the casts that promotion asks for, the recipe's rows, and
 * a reduction's edge cases. Private to kernels/program. */
#ifndef TD_PROGRAM_LOWER_H
#define TD_PROGRAM_LOWER_H

#include "kernels/program/group.h"

/* No node adds more scalars than this. */
enum { TD_MAX_NODE_SCALARS = TD_MAX_OP_INPUTS + TD_MAX_OP_ATTRS };

/* Makes the group that computes the node, whose result is not empty, and returns that result's
 * value. places says where each tensor is, by td_value_id. */
uint8_t td_lower_node(td_group_builder *builder, const td_graph *graph, size_t node,
                      const td_place *places);

#endif
