/* Runs routines, in passes of chunks. The chunks of a pass may run on any threads in any order, and
 * how a routine is cut never depends on their number.
 *
 * A chunk keeps its tiles on the stack, as a group does, and they take at most 640 KiB. What must
 * outlast a chunk lies in the launch's workspace. Private to kernels/cpu. */
#ifndef TD_CPU_ROUTINES_H
#define TD_CPU_ROUTINES_H

#include "kernels/cpu/tile.h"

/* What a chunk aims to take: long beside a lock, and short beside a deadline. */
enum { TD_CHUNK_NS = 40000 };

typedef struct {
  int64_t pass_count, chunk_count; /* Every pass has that many chunks. */
  size_t workspace_bytes;
  double ns; /* On one thread, to within a factor of a few. */
  /* The work is unit_count units, and a chunk takes some that follow one another. */
  int64_t unit_count, units_per_chunk;
  /* The most that a unit covers, and how far a pass goes along the axis that is taken in order. */
  int64_t rows, columns, depth;
} td_cut;

typedef struct {
  const td_routine *routine;
  const td_loops *loops;
  const td_cut *cut;
  const char *operands[TD_ROUTINE_MAX_OPERANDS]; /* From their offsets on, or NULL. */
  char *result, *workspace;
  const td_element *scalars;
  int64_t pass, first, end; /* Units first to end - 1. */
  bool faulted;
  int64_t bad_index;
} td_chunk;

void td_routine_cut(const td_routine *routine, const td_loops *loops, td_cut *out_cut);

/* Returns false if it met an index outside its axis, and gives that. */
bool td_routine_run(const td_routine *routine, const td_loops *loops, const td_cut *cut,
                    const td_bindings *bindings, char *workspace, int64_t pass, int64_t chunk,
                    int64_t *out_bad_index);

/* The rest is for the files that implement routines. A cutter finds pass_count at 1, and sets
 * unit_count and ns. Unless it says otherwise, a chunk takes as many units as fill its time. */
typedef void td_cutter(const td_routine *routine, const td_loops *loops, td_cut *cut);
typedef void td_runner(td_chunk *chunk);

td_cutter td_cut_product, td_cut_pooling, td_cut_rows, td_cut_attention, td_cut_move,
    td_cut_scatter, td_cut_scan, td_cut_sort;
td_runner td_run_product, td_run_pooling, td_run_rows, td_run_attention, td_run_gather,
    td_run_scatter, td_run_paste, td_run_pad, td_run_scan, td_run_sort;

td_cutter td_cut_search, td_cut_filter;
td_runner td_run_search, td_run_filter;

/* Some convolutions take these in place of a product's. */
bool td_winograd_suits(const td_routine *routine, const td_loops *loops);
td_cutter td_cut_winograd, td_cut_planes;
td_runner td_run_winograd, td_run_planes;

static inline int64_t td_round_up(int64_t count, int64_t unit) {
  return td_ceil_div(count, unit) * unit;
}

/* The size of the fewest equal parts of count that are at most most, which is a multiple of unit.
 */
static inline int64_t td_even_part(int64_t count, int64_t most, int64_t unit) {
  return td_round_up(td_ceil_div(count, td_ceil_div(count, most)), unit);
}

/* Copies count elements, and casts them if the dtypes differ. */
void td_copy_as(const td_loops *loops, td_dtype to, void *out, td_dtype from, const void *elements,
                int64_t count);

/* Gives count elements as dtype to: where they lie if they can, and otherwise in scratch. */
const void *td_read_as(const td_loops *loops, td_dtype to, void *scratch, td_dtype from,
                       const void *elements, int64_t count);

/* The launch's scalar of a norm or of attention. */
double td_chunk_number(const td_chunk *chunk);

/* Strides are in elements. */
typedef struct {
  const char *data;
  td_dtype dtype;
  int64_t rows, columns, row_stride, column_stride;
} td_matrix;

/* Copies a matrix as dtype to, with its rows pitch elements apart. */
void td_pack(const td_loops *loops, td_dtype to, char *out, int64_t pitch, const td_matrix *from);

/* The same, with zeros after each row up to a whole vector, as td_multiply wants its b. */
void td_pack_panel(const td_loops *loops, td_dtype to, char *out, int64_t pitch,
                   const td_matrix *from);

#endif
