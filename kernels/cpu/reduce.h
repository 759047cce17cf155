/* Runs a group that has a reduction, in chunks that any threads may take in any order.
 *
 * The reduced elements of each result are cut into segments. A first pass reduces every segment,
 * and if a result has several, a second pass folds those pairwise. Every cut depends on
 * td_group_split() alone, so neither the threads nor the strides can change a bit.
 * Private to kernels/cpu. */
#ifndef TD_CPU_REDUCE_H
#define TD_CPU_REDUCE_H

#include "kernels/cpu/tile.h"

typedef struct {
  td_tile_program program;
  const td_reducer *reducer;
  /* Finds values alone. Where an index is picked, reducer->rows then looks for those values. */
  td_rows_loop *rows;
  int source;    /* The value that is reduced. rows may take it from before its cast. */
  bool in_place; /* It is read where it lies, so many tiles may be taken at once. */
  size_t size;   /* Of a partial's value. */
  bool picks_index, rounds;
  /* Elements are visited as [outer, reduced, inner]. With inner 1 each result is a row of elements,
   * and otherwise a column, and neighbouring columns are reduced side by side. */
  td_split split;
  int64_t width;         /* Results side by side in a unit of work. */
  int64_t tile_rows;     /* Steps along the reduced axes in one tile. */
  int64_t segment_rows;  /* The same in one segment. */
  int64_t segment_count; /* For each result. */
  size_t joined_bytes;   /* If a tile is evaluated in shorter pieces: room to join them. Else 0. */
  int64_t unit_count, units_per_chunk;
  int64_t chunk_counts[2]; /* By pass. */
  size_t workspace_bytes;  /* The first pass's partials. */
} td_reduction;

/* fewest_chunks is as for td_map_init(), and changes no bit. */
void td_reduction_init(td_reduction *reduction, const td_group *group, const td_loops *loops,
                       int64_t fewest_chunks, td_walk *walks);

/* All of pass 0 comes before any of pass 1. Returns the instruction that raised its fault, or
 * NULL. */
const td_instr *td_reduction_run(const td_reduction *reduction, const td_bindings *bindings,
                                 char *workspace, int pass, int64_t chunk);

#endif
