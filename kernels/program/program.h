/* Everything that runs is a program: a flat list of op nodes. A Call is a program of one node.
 *
 * Values are numbered in order of appearance: first the inputs, then each node's outputs. A node
 * may use only values before its own, so there are no cycles. The front end owns all of this
 * memory, and nothing in it is trusted except that each td_type came from td_type_make() and that
 * strides stay inside their buffer. */
#ifndef TD_PROGRAM_PROGRAM_H
#define TD_PROGRAM_PROGRAM_H

#include "kernels/ops/resolve.h"

enum { TD_MAX_NODES = 65536 }; /* And as many inputs, and outputs. */

typedef uint32_t td_value_id;
#define TD_NO_VALUE UINT32_MAX /* In place of an optional input. */

typedef struct {
  td_operand operand;
  /* Where the elements are in the buffer that will be bound, in elements. NULL strides mean
   * row-major. Strides may be zero or negative. */
  const int64_t *strides;
  int64_t offset;
  /* If not 0, the buffer holds f32 weights in panels of this width (kernels/base/panels.h). They
   * may then be only the second input of matmul, with rank 2, or of a conv with one group. */
  int panel_width;
} td_program_input;

typedef struct {
  const char *op;
  const td_value_id *inputs;
  size_t input_count;
  const td_attr *attrs;
  size_t attr_count;
} td_node;

typedef struct {
  const td_program_input *inputs;
  size_t input_count;
  const td_node *nodes;
  size_t node_count;
  const td_value_id *outputs; /* Any tensors, inputs and repeats too. */
  size_t output_count;
  unsigned require; /* td_contract bits that every node must give. */
  bool unfused;     /* Each node gets a group of its own. */
} td_program;

#endif
