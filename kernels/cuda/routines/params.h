/* The arguments of the routines' kernels, as C and as CUDA (see kernels/base/portable.h). Each
 * takes a td_routine_io, which its launch fills in, and one of the other structs, which depends on
 * the routine alone. Counts and offsets are in elements unless they say otherwise. */
#ifndef TD_CUDA_ROUTINES_PARAMS_H
#define TD_CUDA_ROUTINES_PARAMS_H

#ifndef __CUDACC_RTC__
#include "kernels/cuda/device/params.h"
#endif

enum {
  TD_CUDA_RANK = 16,
  TD_PRODUCT_TILE = 64, /* A block's rows and columns. */
  TD_PRODUCT_STEP = 16, /* The terms that it has in shared memory. */
  TD_ATTENTION_KEYS = 64,
  TD_MOVES_PER_THREAD = 4,
  TD_FILTERED_PER_THREAD = 8,
  TD_SORT_FIRST_RUN = 32,
};

/* As the enums in kernels/ops/settings.h. */
enum { TD_CUDA_RELU = 1, TD_CUDA_GELU, TD_CUDA_GELU_ERF, TD_CUDA_SILU };
enum { TD_CUDA_ADD = 1, TD_CUDA_MUL, TD_CUDA_MAXIMUM, TD_CUDA_MINIMUM };
enum { TD_CUDA_EDGE = 1, TD_CUDA_REFLECT, TD_CUDA_WRAP };

/* A launch's record of its first fault. It starts as all ones, and is only as long as is needed. */
typedef struct {
  uint32_t instr;
  uint64_t index; /* The least, as unsigned, that the step found outside its axis. */
} td_fault_record;

typedef struct {
  const void *operands[4]; /* Of element (0, 0, ...), or NULL. */
  void *result;
  char *scratch;
  td_fault_record *fault;
  uint64_t scalar[2];
  uint32_t first_block;
  uint32_t instr; /* What a fault is recorded as. */
} td_routine_io;

/* See td_axis. */
typedef struct {
  uint64_t count, magic;
  uint32_t shift;
} td_extent;

/* Axes, innermost first, and the strides of three arrays along them. */
typedef struct {
  uint64_t count;
  int32_t rank;
  td_extent extents[TD_CUDA_RANK];
  int64_t strides[3][TD_CUDA_RANK];
} td_space;

/* The part of a long loop that one stage does. The next goes on from what it leaves in scratch. */
typedef struct {
  uint64_t first, end;
  bool is_last;
} td_stint;

typedef struct {
  td_extent out[3], taps[3];
  td_extent channels; /* Of one group. */
  int64_t in[3], strides[3], dilations[3], before[3], after[3];
  int64_t pitch; /* All of x's channels. */
} td_window_params;

/* A convolution's batch is its groups, and its rows are the result's positions. */
typedef struct {
  td_space batch;                /* Of a, b and the result. */
  td_extent across, down, parts; /* Tiles, and how many blocks share each one's terms. */
  uint64_t rows, columns, terms, part_terms;
  int64_t a_row, a_term, b_column, b_term;
  uint64_t pitch, bias_step, count; /* Of the result. Several parts lie count apart in scratch. */
  int32_t activation;
  td_window_params window;
} td_product_params;

typedef struct {
  uint64_t count, parts; /* With no parts, the sums are in the result. */
  td_extent pitch;
  int32_t activation;
  bool adds, aligned; /* Whether bias and residual are still to be added. */
} td_finish_params;

typedef struct {
  td_window_params window;
  uint64_t count;
  td_stint taps;
  bool averages, counts_padding;
} td_pool_params;

/* A row that is too long for a block is cut into chunks, and takes the last three phases. */
enum { TD_ROWS_WHOLE, TD_ROWS_MEASURE, TD_ROWS_COMBINE, TD_ROWS_APPLY };

typedef struct {
  uint64_t rows, width;
  td_extent chunks;
  int32_t phase, thread_shift; /* A chunk has 2^thread_shift threads. */
  bool aligned, takes_log, centres;
} td_rows_params;

typedef struct {
  td_extent across, down, heads, sharing; /* Tiles of the result; heads for each head of k. */
  uint64_t queries, depth, width;         /* Sq, D and Dv. */
  td_stint keys;
  int64_t strides[5][4]; /* Of the operands and the result. */
  bool causal, hidden_is_nan, mask_is_bool;
} td_attention_params;

/* Counts in words, which may hold several elements. */
typedef struct {
  td_space space; /* Of x, the index and the result. */
  int64_t extent, stride;
  int32_t word_bytes;
} td_move_params;

typedef struct {
  td_space space; /* In place of strides it has x's, the padding before x, and x's extents. */
  int32_t word_bytes, mode;
} td_pad_params;

typedef struct {
  td_space apart, colliding; /* Of the updates, the index and the result. */
  td_stint turns;            /* Positions in colliding. */
  int64_t extent, stride;
  int32_t combine, owner_shift; /* 2^owner_shift threads share a position in apart. */
} td_scatter_params;

enum { TD_FILTER_COUNT, TD_FILTER_ADD_UP, TD_FILTER_WRITE };

/* A block takes a tile of the mask, and one slab of each picked row. Scratch has a count for each
 * tile, and then their total. */
typedef struct {
  uint64_t count, tiles;
  td_extent slabs, slab_words;
  uint64_t row_words, extent_offset; /* The second is in bytes. */
  td_stint added;                    /* Tiles. */
  int32_t phase, word_bytes, rank;   /* The mask's rank, or 0 if rows are written. */
  td_extent extents[TD_CUDA_RANK];   /* The mask's. */
} td_filter_params;

/* Level 0 is the operand, and each further level holds the totals of the segments of the one
 * before. Those lie in scratch, or at -1 if there is no such level. */
typedef struct {
  td_extent inner, segments;
  uint64_t threads, count, length;
  int64_t level_at, totals_at;
  bool makes_totals, multiplies, has_initial;
} td_scan_params;

typedef struct {
  uint64_t count;
  int64_t length, stride; /* Of the sorted vector. */
  bool right;
} td_search_params;

/* Sorted runs are merged in pairs, between two halves of scratch. Each keeps its first k alone. */
typedef struct {
  td_extent width;
  uint64_t count, k, run;                 /* A run of 0 stands for the operand. */
  uint64_t values_at[2], positions_at[2]; /* In bytes; where to read, and where to write. */
  bool is_last, descending, gives_positions, wide_positions;
} td_sort_params;

#endif
