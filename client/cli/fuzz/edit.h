/* A program that is being cut down. These functions change the edit alone, which shares what they
 * leave untouched with the program that it began as. They may well make the program invalid. */
#ifndef TD_CLI_FUZZ_EDIT_H
#define TD_CLI_FUZZ_EDIT_H

#include "kernels/base/arena.h"
#include "kernels/program/program.h"

typedef struct {
  td_program program;
  /* The program's own arrays. */
  td_program_input *inputs;
  td_node *nodes;
  td_value_id *outputs;
  bool changed;
  bool failed; /* Memory ran out, so the edit is of no use. */
  td_arena arena;
} td_edit;

/* Every value that the program uses must come before its user. */
void td_edit_begin(const td_program *program, td_edit *out_draft);
void td_edit_free(td_edit *edit);

/* Drops the nodes and inputs that no output needs. Do it last, since it renumbers the values. */
void td_edit_prune(td_edit *edit);

void td_edit_keep_output(td_edit *edit, td_value_id id);

/* Whatever uses one value uses another, earlier one. */
void td_edit_redirect(td_edit *edit, td_value_id from, td_value_id to);

/* Whatever uses a value uses a new input. Later values move up by one. */
void td_edit_cut(td_edit *edit, td_value_id id, const td_operand *input);

void td_edit_drop_attr(td_edit *edit, size_t node, size_t attr);

/* Unless it is the only one. */
void td_edit_drop_last_input(td_edit *edit, size_t node);

/* Takes count indices, from first on, out of one axis of an input. */
void td_edit_shorten(td_edit *edit, size_t input, int axis, int64_t first, int64_t count);

/* The same for every axis of this extent: of the inputs, and in attributes that give a shape. */
void td_edit_shorten_all(td_edit *edit, int64_t extent, int64_t first, int64_t count);

/* Gives an input another shape, with as many elements. */
void td_edit_reshape(td_edit *edit, size_t input, const td_shape *shape);

/* Makes the attributes that name axes suit an input that has lost one of its rank axes. */
void td_edit_renumber_axes(td_edit *edit, int lost, int rank);

/* Sets count elements of an input, from first on. Of a weak scalar there is one. */
void td_edit_fill(td_edit *edit, size_t input, int64_t first, int64_t count, int value);

#endif
