/* Runs a group that has no reduction, in chunks that any threads may take in any order.
 * Private to kernels/cpu. */
#ifndef TD_CPU_MAP_H
#define TD_CPU_MAP_H

#include "kernels/cpu/shortcut.h"
#include "kernels/cpu/tile.h"

enum { TD_STREAM_FROM_BYTES = 8 * 1024 * 1024 };

typedef struct {
  td_short_group shortened;
  td_tile_program program;
  int64_t count; /* Elements. */
  int64_t run;   /* No tile spans a multiple of so many elements. */
  /* A unit is a tile or a block. */
  int64_t unit_count, units_per_chunk, chunk_count;
  bool streams; /* The results are too large to be worth keeping in the cache. */
  /* When an operand is transposed, the axis along which its elements lie together. The work then
   * goes in blocks of that axis and the last one. Otherwise -1, and tiles follow the results. */
  int block_axis;
  int64_t block_rows, block_columns;
  unsigned staged_loads; /* Bit i says that load i is gathered a block at a time. */
} td_map;

/* There are about fewest_chunks chunks, or more if those would be long. */
void td_map_init(td_map *map, const td_group *group, const td_loops *loops, int64_t fewest_chunks,
                 td_walk *walks);

/* Of the first 32 slots, those that it reads only as dense runs, in order. */
uint32_t td_map_slots_in_order(const td_map *map);

/* Returns the instruction that raised its fault, or NULL. */
const td_instr *td_map_run(const td_map *map, const td_bindings *bindings, int64_t chunk);

#endif
