/* Draws a valid program at random, and works out each of its values one node at a time. */
#ifndef TD_FUSION_DRAW_H
#define TD_FUSION_DRAW_H

#include "kernels/backend/backend.h"

enum { MOST_INPUTS = 16, MOST_NODES = 80, MOST_OUTPUTS = 8 };

typedef struct {
  td_value_id inputs[TD_MAX_OP_INPUTS];
  td_attr attrs[TD_MAX_OP_ATTRS];
  td_scalar lists[TD_MAX_OP_ATTRS][TD_MAX_RANK];
} node_parts;

typedef struct {
  td_program program;
  /* By value. Each is dense, and was computed by a program of its one node. */
  td_program_input values[MOST_INPUTS + MOST_NODES];
  td_buffer elements[MOST_INPUTS + MOST_NODES];

  td_node nodes[MOST_NODES];
  node_parts parts[MOST_NODES];
  td_value_id outputs[MOST_OUTPUTS];
  uint64_t random;
  bool chain; /* Each node uses the one before and few end a group, so groups reach their limits. */
} drawn;

void draw_program(uint64_t seed, td_backend *backend, drawn *out);
void drawn_free(drawn *program);

/* Memory for a tensor, filled with a pattern. Free its data. */
td_buffer new_elements(const td_type *type);

#endif
