/* Cuts a group into passes, each one launch of one kernel. An elementwise group is one pass. A
 * reduction takes more when a block cannot cover the reduced extent, and each further pass folds
 * the partial results of the one before. Nothing here calls CUDA, and any thread may call. */
#ifndef TD_CUDA_PASS_H
#define TD_CUDA_PASS_H

#include "kernels/cuda/device/params.h"
#include "kernels/program/plan.h"

typedef enum { TD_CUDA_ELEMENTWISE, TD_CUDA_ROWS, TD_CUDA_COLUMNS } td_cuda_template;

/* With the group's instructions, all that a kernel's source depends on. It holds no size. */
typedef struct {
  td_cuda_template shape;
  bool tiled;     /* An elementwise kernel goes by tiles, for the sake of a transposed operand. */
  bool long_rows; /* A reduced row fills a block at least. */
  bool wide;      /* Indices and offsets have 64 bits, not 32. */
  bool from_partials; /* The operands are partial values and, if there are any, positions. */
  int lanes, depth;   /* A thread takes depth packs of lanes elements. */
  td_dtype position_dtype;
  int load_count;
  td_dtype dtypes[TD_GROUP_MAX_LOADS];
  td_read reads[TD_GROUP_MAX_LOADS];
} td_cuda_variant;

/* The thresholds between variants. Tests move them, to reach every variant with little data. */
typedef struct {
  int64_t small_count;   /* Up to this many elements, one plain kernel serves every layout. */
  int64_t narrow_count;  /* Counts and offsets below this use 32 bits. */
  int64_t serial_count;  /* About the most steps of a loop that one thread of a routine takes. */
  int64_t library_terms; /* A product with fewer multiplications needs no library. */
  int64_t piece_ns;      /* What one call of a library should take at most. */
} td_cuda_thresholds;

/* The margin is for the places past the end that the last block works out before it clamps them. */
#define TD_CUDA_THRESHOLDS \
  ((td_cuda_thresholds){4096, ((int64_t)1 << 31) - (1 << 20), 16384, 1 << 16, 3000000})

/* Guesses for a mid-range card. They decide estimates and the cutting of work, never results. */
enum { TD_CUDA_KERNEL_NS = 5000, TD_CUDA_DEVICE_BYTES_PER_NS = 500, TD_CUDA_BLOCK_NS = 100 };

static inline int td_ceil_log2(int64_t n) {
  return n <= 1 ? 0 : 64 - __builtin_clzll((uint64_t)n - 1);
}

/* See td_axis. */
uint64_t td_cuda_magic(int64_t divisor, int bits);

/* A launch has these slots after the plan's own. Passes take turns with two pairs of them. */
enum { TD_CUDA_PARTIAL_SLOTS = 4 };

typedef struct {
  td_cuda_variant variant;
  int64_t blocks;
  /* Whoever launches the pass fills in the pointers and the scalars of these two. */
  td_params params;
  td_source sources[TD_GROUP_MAX_LOADS];
  size_t source_slots[TD_GROUP_MAX_LOADS];
  int64_t source_offsets[TD_GROUP_MAX_LOADS]; /* Bytes. */
  /* Values go to partial_slot and positions to the next one. The last pass has 0 bytes of both. */
  size_t partial_slot, partial_bytes[2];
} td_cuda_pass;

/* Goes through the passes of one group. Set the first three members, and leave the rest zero. */
typedef struct {
  const td_plan *plan;
  const td_group *group;
  td_cuda_thresholds thresholds;
  int passes;
  td_group rest; /* What is left to reduce. */
  td_view partials[2];
} td_cuda_passes;

/* Returns false when there are no more. */
bool td_cuda_next_pass(td_cuda_passes *passes, td_cuda_pass *out_pass);

/* The dtype in which the group's reduction combines elements. */
static inline td_dtype td_cuda_folded_dtype(const td_group *group) {
  return group->instrs[group->instrs[group->reduce_at].args[0]].dtype;
}

/* How many of td_params.scalars an instruction takes. */
static inline int td_cuda_scalar_words(const td_instr *instr) {
  return instr->code != TD_INSTR_SCALAR ? 0 : instr->dtype == TD_C128 ? 2 : 1;
}

#endif
