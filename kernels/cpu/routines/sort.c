/* Chooses how to sort, and sorts short rows. A unit is one of those. Equal codes cannot be told
 * apart, so their sort need not be stable: positions are part of a tag, and the zeros and NaNs of a
 * row are copied over their places in the order that they had. */
#include "kernels/cpu/routines/sort.h"

enum { RADIX_FROM = 4097, POSITION_MASK = (1 << TD_POSITION_BITS) - 1 };
_Static_assert(TD_SHORT_ROW - 1 <= POSITION_MASK, "a tag holds a position");

double td_sort_ns(const td_routine *routine, int64_t count, int64_t keep) {
  bool wide = routine->sort.gives_positions || td_dtype_size(routine->operands[0].type.dtype) == 8;
  double sorting = 0.2 * (double)keep * log2((double)keep);
  return (wide ? 2.5 : 1) * (0.5 + (30 + sorting) / (double)count);
}

/* The tags lack the lowest bits of their keys, so each run that agrees is sorted again by those. */
static void break_ties(const td_loops *loops, int64_t *tags, const void *x, int64_t count,
                       int64_t keep, td_keying by, int dropped) {
  /* The last run may go on among the tags that were not kept. */
  int64_t last = tags[keep - 1] | POSITION_MASK, sorted = keep;
  for (int64_t i = keep; i < count; i++)
    if (tags[i] <= last) tags[sorted++] = tags[i];
  for (int64_t first = 0, end; first < keep; first = end) {
    for (end = first + 1; end < sorted && tags[end] <= (tags[first] | POSITION_MASK);) end++;
    if (end - first == 1) continue;
    for (int64_t i = first; i < end; i++) {
      int64_t position = tags[i] & POSITION_MASK;
      uint64_t offset = (uint64_t)td_key_at(x, position, by) - (uint64_t)by.base;
      tags[i] = (int64_t)(offset & ((1u << dropped) - 1)) << TD_POSITION_BITS | position;
    }
    loops->codes->sort(tags + first, sizeof *tags, end - first, keep - first);
  }
}

void td_sort_positions(const td_loops *loops, int64_t *out, const void *x, int64_t count,
                       int64_t keep, td_keying by) {
  int64_t highest = INT64_MAX >> (64 - 8 * by.size);
  td_key_range range =
      by.size == 8 ? loops->keys->range(x, count, &by) : (td_key_range){~highest, highest};
  int dropped = TD_MAX(td_key_bits(range) - TD_TAG_KEY_BITS, 0);
  by.base = range.lowest;
  loops->keys->tag(out, x, count, &by, dropped);
  loops->codes->sort(out, sizeof *out, count, keep);
  if (dropped) break_ties(loops, out, x, count, keep, by, dropped);
  for (int64_t i = 0; i < keep; i++) out[i] &= POSITION_MASK;
}

static void sort_elements(const td_loops *loops, char *out, const char *x, int64_t count,
                          int64_t keep, td_keying by, void *codes) {
  const td_key_loops *keys = loops->keys;
  if (td_may_narrow(&by)) td_narrow(&by, keys->range(x, count, &by));
  bool lossy = keys->encode(codes, x, count, &by);
  loops->codes->sort(codes, by.code_size, count, keep);
  keys->decode(out, codes, keep, &by);
  for (int tie = 0; lossy && tie < TD_TIE_COUNT; tie++) {
    td_key_rank rank = keys->rank_tie(x, count, &by, tie);
    if (rank.below < keep)
      keys->copy_ties(out + (size_t)rank.below * by.size, x, TD_MIN(rank.equal, keep - rank.below),
                      &by, tie);
  }
}

static void cut_short(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  (void)loops;
  const td_shape *shape = &routine->operands[0].type.shape;
  cut->unit_count = shape->extents[0];
  cut->ns = (double)td_shape_count(shape) *
            td_sort_ns(routine, shape->extents[1], routine->result.type.shape.extents[1]);
}

static void run_short(td_chunk *chunk) {
  const td_routine *routine = chunk->routine;
  td_keying by = td_sort_keying(routine);
  int64_t width = routine->operands[0].type.shape.extents[1], size = (int64_t)by.size;
  int64_t k = routine->result.type.shape.extents[1];
  int64_t *codes = (int64_t *)TD_STACK_SCRATCH((size_t)width * sizeof *codes);
  for (int64_t row = chunk->first; row < chunk->end; row++) {
    const char *x = chunk->operands[0] + row * width * size;
    if (routine->sort.gives_positions) {
      td_sort_positions(chunk->loops, codes, x, width, k, by);
      memcpy((int64_t *)chunk->result + row * k, codes, (size_t)k * sizeof *codes);
    } else {
      sort_elements(chunk->loops, chunk->result + row * k * size, x, width, k, by, codes);
    }
  }
}

typedef struct {
  td_cutter *cut;
  td_runner *run;
} method;

/* Digits win where a code would be wider than the key, or where no vector can partition. */
static method method_for(const td_routine *routine, const td_loops *loops) {
  const td_type *x = &routine->operands[0].type;
  int64_t width = x->shape.extents[1];
  bool whole = routine->result.type.shape.extents[1] == width;
  bool by_digits =
      routine->sort.gives_positions || td_dtype_size(x->dtype) < 4 || loops->vector_bytes < 32;
  if (whole && by_digits && width >= RADIX_FROM) return (method){td_cut_radix, td_run_radix};
  if (width <= TD_SHORT_ROW) return (method){cut_short, run_short};
  return whole ? (method){td_cut_buckets, td_run_buckets} : (method){td_cut_top, td_run_top};
}

void td_cut_sort(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  method_for(routine, loops).cut(routine, loops, cut);
}

void td_run_sort(td_chunk *chunk) { method_for(chunk->routine, chunk->loops).run(chunk); }
