/* The tile executor. It runs a group's instructions one after another over a few hundred elements,
 * whose values stay in L1. So memory is crossed once, with no compiler at run time.
 * Private to kernels/cpu. */
#ifndef TD_CPU_TILE_H
#define TD_CPU_TILE_H

#include <alloca.h>

#include "kernels/backend/bind.h"
#include "kernels/base/spans.h"
#include "kernels/cpu/walk.h"

/* An instruction, with what the executor would otherwise look up for every tile. */
typedef struct {
  union {
    td_apply_loop *apply;
    td_cast_loop *cast;
  };
  uint32_t place; /* Where in the scratch its value goes. */
  /* Which part of the coming tile to prefetch first, in 256ths. */
  uint16_t prefetch_from, prefetch_to;
} td_tile_step;

/* A group, made ready. Constant once made, so all threads share it. */
typedef struct {
  const td_group *group;
  const td_loops *loops;
  size_t length; /* The most elements that one call evaluates. */
  size_t scratch_bytes;
  const td_walk *walks; /* By load. */
  td_tile_step steps[TD_GROUP_MAX_INSTRS];
} td_tile_program;

/* The size of the group's widest value. */
size_t td_widest_value(const td_group *group);

/* Fills walks, one for each of the group's loads. order is as for td_walk_init(). */
void td_tile_walks_init(td_walk *walks, const td_group *group, const int *order);

/* The count of elements that it is fastest to evaluate at once: a power of two. */
size_t td_tile_best_length(const td_group *group, const td_walk *walks);

void td_tile_program_init(td_tile_program *program, const td_group *group, const td_loops *loops,
                          size_t length, const td_walk *walks);

/* What one launch binds. */
typedef struct {
  td_host_slots slots;
  const td_element *scalars;
} td_bindings;

typedef struct {
  const char *data;         /* Of the slot. */
  uintptr_t latest, coming; /* Where the last tile was read, and where one soon will be. */
  size_t lines;             /* To prefetch there. */
  const char *staged;       /* If set, the next elements are taken from here, and it moves on. */
  td_walk_memo memo;
  /* Of a slot that lies in pieces, in place of data. Its tiles are dense, and come in order. */
  const td_reader *scattered;
  td_reader rest;
} td_tile_load;

/* One thread's values. */
typedef struct {
  const td_tile_program *program;
  const td_bindings *bindings;
  char *scratch;
  const void *values[TD_GROUP_MAX_INSTRS];
  void *targets[TD_GROUP_MAX_INSTRS]; /* Where each is computed: in scratch, unless redirected. */
  const td_instr *fault;              /* The first that raised its fault, or NULL. */
  td_tile_load loads[TD_GROUP_MAX_LOADS];
} td_tile;

/* Stack memory of the calling function, aligned to a cache line. */
#define TD_STACK_SCRATCH(bytes) ((char *)td_align_up((uintptr_t)alloca((bytes) + 63), 64))

/* scratch has program->scratch_bytes. */
void td_tile_begin(td_tile *tile, const td_tile_program *program, const td_bindings *bindings,
                   char *scratch);

/* Sets the values of instructions first to end - 1, for count elements from a position on. */
void td_tile_evaluate(td_tile *tile, int first, int end, int64_t position, size_t count);

#endif
