/* When two nodes compute the same, and when one plan serves two graphs. Private to
 * kernels/program. */
#ifndef TD_PROGRAM_IDENTITY_H
#define TD_PROGRAM_IDENTITY_H

#include "kernels/program/validate.h"

enum {
  TD_MAX_IDENTITY_WORDS = 3 + TD_MAX_OP_INPUTS + 3 * TD_MAX_RANK +
                          (TD_MAX_OP_INPUTS + TD_MAX_NUMBER_ATTRS) * TD_ELEMENT_WORDS
};

/* Writes all that decides a node's result, with or without the values of its scalars, and returns
 * how many words that took. Reads past the first TD_MAX_OP_INPUTS are left out. */
size_t td_node_identity(const td_typed_node *node, bool with_scalars, uint64_t *out_words);

/* Differs from process to process, so that no client can choose words that collide. */
uint64_t td_hash_words(const uint64_t *words, size_t count);

#endif
