/* The formulas of the ops in creation.def, which docs/random.md promises. Private to
 * kernels/program. */
#ifndef TD_PROGRAM_CREATION_H
#define TD_PROGRAM_CREATION_H

#include "kernels/program/group.h"

/* Returns a value that is still to be cast to the result's dtype. */
uint8_t td_lower_creation(td_group_builder *builder, const td_typed_node *node);

#endif
