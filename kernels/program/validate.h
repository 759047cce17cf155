/* Checks a whole program against the registry before anything runs. Any thread may call. */
#ifndef TD_PROGRAM_VALIDATE_H
#define TD_PROGRAM_VALIDATE_H

#include "kernels/base/arena.h"
#include "kernels/program/program.h"
#include "kernels/program/routine.h"

typedef struct {
  const td_op *op;
  td_signature signature;
  td_value_id first_output;
  /* The tensors whose elements it uses, by input; TD_NO_VALUE for the others. Of values that are
   * the same, these name the first. */
  td_value_id *reads;
  uint32_t read_count;                     /* At least TD_MAX_OP_INPUTS. */
  td_value_id few_reads[TD_MAX_OP_INPUTS]; /* Where reads points, unless there are more. */
  bool needed; /* It has elements that an output depends on, and no earlier node has the same. */
} td_typed_node;

/* A program that passed, with the type of every value. */
typedef struct {
  const td_program *program;
  const td_typed_node *nodes;
  const td_operand *values; /* By td_value_id. */
  size_t value_count;
  const td_value_id *outputs; /* The program's, as reads would name them. */
} td_graph;

/* The axis of a value whose extent the elements decide, or -1. */
static inline int td_unknown_axis(const td_graph *graph, td_value_id id) {
  size_t inputs = graph->program->input_count;
  const td_op *op = id < inputs ? NULL : graph->nodes[id - inputs].op;
  return op && op->extent_bound ? op->unknown_axis : -1;
}

/* What a value takes in memory: its elements, and an extent that is not known. */
static inline size_t td_value_bytes(const td_graph *graph, td_value_id id) {
  const td_type *type = &graph->values[id].type;
  int axis = td_unknown_axis(graph, id);
  if (axis < 0 || !type->shape.extents[axis]) return td_type_bytes(type);
  return td_extent_offset(type) + sizeof(int64_t);
}

/* The graph lives in arena and points into program. A message begins with the op's name, and in a
 * program of several nodes with the node's number too. */
TD_MUST_USE td_status td_program_validate(const td_program *program, td_arena *arena,
                                          td_graph *out_graph, td_error *err);

/* The limits on its counts alone, which validating checks first. */
TD_MUST_USE td_status td_program_check_size(const td_program *program, td_error *err);

#endif
