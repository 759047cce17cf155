/* Drawn shapes, and the shape rules turned round: from the shape of a result to its operands'. */
#ifndef TD_CLI_FUZZ_SHAPES_H
#define TD_CLI_FUZZ_SHAPES_H

#include "client/cli/fuzz/draft.h"

/* Loops change their way of working at powers of two: the lanes of a vector, the elements of a
 * tile, and those of the chunk that one thread takes. These are the exponents, in elements. */
enum { TD_VECTOR_EDGES = 2, TD_TILE_EDGES = 7, TD_CHUNK_EDGES = 15, TD_LAST_EDGE = 18 };

/* The sizes of one program. */
typedef struct {
  int64_t room; /* No value has more elements, leaving extents of 0 out. */
  int64_t edge; /* An extent that some value should have and none has yet, or 0. */
} td_sizes;

td_sizes td_draw_sizes(td_dice *dice, int64_t max_elements);
td_shape td_draw_result_shape(td_dice *dice, td_sizes *sizes);

/* What an inverse is asked, and what it answers. */
typedef struct {
  td_dice *dice;
  td_sizes sizes;
  const td_shape *result;
  const td_shape *around; /* The shape of the node that will use the result. */
  td_draft_step *step;    /* Gets the attributes that decide the shape. */
  /* Says which operands are weak, and gets their shapes. Optional inputs may be added. */
  td_leaf *operands;
} td_shape_draw;

/* Its answer is a proposal, which the caller puts to the registry. False if it has none. */
typedef bool td_shape_inverse(td_shape_draw *draw);

/* NULL if the op's shape rule is not known here. */
td_shape_inverse *td_shape_inverse_of(const td_op *op);

/* The elements of a shape, leaving extents of 0 out. */
int64_t td_bulk(const td_shape *shape);

/* The rest is for the files that hold inverses. */

typedef struct {
  const char *rule;
  td_shape_inverse *inverse;
} td_named_inverse;

/* Each ends with a NULL rule. */
extern const td_named_inverse td_routine_inverses[], td_creation_inverses[];

/* left is how many times larger the tensor may become. It is at least 1, before and after. */
int64_t td_draw_extent(td_dice *dice, td_sizes *sizes, int64_t *left);

/* An index, at times counted from the end. */
int64_t td_either_spelling(td_dice *dice, int64_t index, int64_t count);

/* A shape that broadcasts to full, and agrees with it along the axes in the set kept. */
td_shape td_narrowed(td_dice *dice, const td_shape *full, uint32_t kept);

#endif
