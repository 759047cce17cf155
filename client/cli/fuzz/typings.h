/* An op's type rule, turned round: for each dtype of the result, the operands that give it. They
 * are found by putting every combination to the registry, so no rule is known here. */
#ifndef TD_CLI_FUZZ_TYPINGS_H
#define TD_CLI_FUZZ_TYPINGS_H

#include "client/cli/fuzz/random.h"
#include "kernels/ops/resolve.h"

/* An operand is a tensor of a td_dtype, or one of these. */
enum {
  TD_WEAK_BOOL = TD_DTYPE_COUNT,
  TD_WEAK_INTEGER,
  TD_WEAK_FLOAT,
  TD_WEAK_COMPLEX,
  TD_OPERAND_SORTS
};

typedef struct {
  uint8_t operands[TD_MAX_OP_INPUTS];
  uint8_t named;      /* The value of a dtype attribute, or TD_DTYPE_COUNT to leave it out. */
  bool float_numbers; /* Number attributes are floats. */
  uint8_t promoted;   /* The dtype to which the operands are converted. */
  uint8_t result, family;
} td_typing;

/* Drawn by family first, or the many mixed typings would crowd out the few plain ones. */
enum { TD_TYPING_PLAIN, TD_TYPING_WEAK, TD_TYPING_MIXED, TD_TYPING_NAMED, TD_TYPING_FAMILIES };

typedef struct {
  const td_op *op;
  int operand_count; /* Its required inputs. */
  td_typing *all;    /* In order of result and family. */
  struct {
    int first, count;
  } ranges[TD_DTYPE_COUNT][TD_TYPING_FAMILIES];
  uint32_t takes, gives; /* Sets of dtypes. An op that reads no tensor takes what it gives. */
} td_typings;

TD_MUST_USE td_status td_typings_find(const td_op *op, td_typings *out_typings, td_error *err);
void td_typings_free(td_typings *typings);

/* result is among those that the op gives. */
const td_typing *td_typings_pick(const td_typings *typings, td_dtype result, td_dice *dice);

#endif
