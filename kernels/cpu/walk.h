/* The strided iterator: one operand's elements, in the order in which a group is visited.
 *
 * Each operand merges its own axes. So in [n,4] + [4] the first is one long run that is read in
 * place, whatever the second needs. Private to kernels/cpu. */
#ifndef TD_CPU_WALK_H
#define TD_CPU_WALK_H

#include "kernels/cpu/loops.h"
#include "kernels/program/plan.h"

/* Offsets and strides are in bytes, or for TD_POSITIONS in elements. The innermost axis comes
 * first, and there are at least two. */
typedef struct {
  int rank;
  bool dense; /* The whole visit is one contiguous run. */
  bool positions;
  int64_t period; /* After so many elements the same ones come again, in one run. Or 0. */
  size_t size;    /* Of an element. */
  int64_t offset;
  int64_t extents[TD_MAX_RANK], strides[TD_MAX_RANK];
} td_walk;

/* order lists the axes of shape, the outermost first. */
void td_walk_init(td_walk *walk, const td_shape *shape, const td_view *view, const int *order);

/* Where the element at a position of the visit is. */
int64_t td_walk_offset(const td_walk *walk, int64_t position);

/* Copies the block that begins at an offset, making it row-major. */
static inline void td_walk_gather(const td_walk *walk, const td_loops *loops, const char *data,
                                  int64_t offset, const td_block *block, void *out) {
  if (walk->positions)
    loops->positions(out, offset, block);
  else
    loops->gather(out, data + offset, block, walk->size);
}

/* Whether one read may well give the same elements as the one before it. */
static inline bool td_walk_repeats(const td_walk *walk) {
  return walk->period || !walk->strides[0];
}

/* What was gathered last, if its offset says what it is. count starts as 0. */
typedef struct {
  const void *scratch;
  int64_t offset;
  size_t count;
} td_walk_memo;

/* Gives count elements from a position on, contiguous: where they lie if they can, and otherwise
 * gathered into scratch. If the walk repeats, nothing else may write there between reads. */
const void *td_walk_read(const td_walk *walk, const td_loops *loops, const char *data,
                         int64_t position, size_t count, void *scratch, td_walk_memo *memo);

#endif
