/* The loops of the routines that move elements. Private to kernels/cpu. */
#ifndef TD_CPU_INDEXED_H
#define TD_CPU_INDEXED_H

#include "kernels/cpu/loops.h"
#include "kernels/ops/settings.h"

typedef struct {
  int64_t out, data, index;
} td_move_strides;

/* A block of positions. Strides are in bytes. */
typedef struct {
  const td_loops *loops;
  td_dtype dtype;
  char *out;
  const char *data, *index;
  int64_t rows, columns;
  td_move_strides row, column;
  int64_t extent, stride; /* Of the axis that is indexed. */
  td_combine combine;
  bool streams; /* Contiguous rows go through td_loops.stream. */
} td_move;

/* Goes in row-major order. Stops at an index outside its axis, gives that and returns false. */
typedef bool td_move_loop(const td_move *move, int64_t *out_bad_index);

struct td_indexed_loops {
  td_move_loop *paste, *gather, *scatter;
  /* The scatters that combine single elements without a call. Only some dtypes have one. */
  td_move_loop *combine[TD_DTYPE_COUNT];
};

#endif
