/* A program while it is being drawn. Its inputs have no elements yet, so it is cheap to throw away.
 */
#ifndef TD_CLI_FUZZ_DRAFT_H
#define TD_CLI_FUZZ_DRAFT_H

#include "client/cli/fuzz/case.h"
#include "client/cli/fuzz/data.h"

enum {
  TD_DRAFT_NODES = 96,
  TD_DRAFT_OUTPUTS = 8,
  /* Also the number of the first node's value, since the inputs are not yet counted. */
  TD_DRAFT_LEAVES = (TD_DRAFT_NODES + 1) * TD_MAX_OP_INPUTS,
};

typedef struct {
  td_operand operand;
  td_domain domain;
  int64_t index_limit; /* If not 0, its domain is the indices into an axis of this extent. */
  bool breaks_domain;  /* In one element. */
  bool is_axes;        /* Then these are its elements. */
  int8_t axes[TD_MAX_RANK];
} td_leaf;

/* One use of an op. A flaw may add an input or an attribute past the limit. */
typedef struct {
  const td_op *op;
  const char *name;
  td_signature signature;
  int height; /* The most ops from an input to its result. */
  size_t input_count, attr_count;
  td_value_id inputs[TD_MAX_OP_INPUTS + 1];
  td_attr attrs[TD_MAX_OP_ATTRS + 1]; /* Their lists are bound late, so a step can be copied. */
  td_scalar lists[TD_MAX_OP_ATTRS + 1][TD_MAX_RANK];
} td_draft_step;

typedef struct {
  td_dice dice;
  size_t leaf_count, step_count, output_count;
  td_leaf leaves[TD_DRAFT_LEAVES];
  td_draft_step steps[TD_DRAFT_NODES];
  td_value_id outputs[TD_DRAFT_OUTPUTS + 1];
  unsigned require;
  td_case_error error;
} td_draft;

/* Empties it, and leaves the dice as they are. */
void td_draft_clear(td_draft *draft);

td_value_id td_draft_add_leaf(td_draft *draft, const td_leaf *leaf);
td_operand td_draft_operand(const td_draft *draft, td_value_id id);

/* These replace an attribute of the same name. */
void td_step_set(td_draft_step *step, td_attr attr);
void td_step_set_list(td_draft_step *step, const char *name, const int64_t *items, int count);

/* Points the attributes at the step's own lists. */
void td_step_bind(td_draft_step *step);

/* Numbers the values, and draws the elements. The draft is of no more use afterwards. */
TD_MUST_USE td_status td_draft_finish(td_draft *draft, td_case *out_case, td_error *err);

#endif
