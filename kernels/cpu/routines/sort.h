/* What the ways of sorting share. Private to kernels/cpu. */
#ifndef TD_CPU_ROUTINES_SORT_H
#define TD_CPU_ROUTINES_SORT_H

#include "kernels/cpu/keys.h"
#include "kernels/cpu/routines.h"

/* One thread sorts a row up to this width, on its stack. */
enum { TD_SHORT_ROW = 32768 };

/* For whole rows that are longer, and then for their first k. */
td_cutter td_cut_radix, td_cut_buckets, td_cut_top;
td_runner td_run_radix, td_run_buckets, td_run_top;

static inline td_keying td_sort_keying(const td_routine *routine) {
  return td_keying_of(routine->operands[0].type.dtype, routine->sort.descending);
}

/* The time for one element, to put the first keep of count in order. */
double td_sort_ns(const td_routine *routine, int64_t count, int64_t keep);

/* Gives the positions of the first keep of a short row. out has room for count. */
void td_sort_positions(const td_loops *loops, int64_t *out, const void *x, int64_t count,
                       int64_t keep, td_keying by);

#endif
