/* The first k of long rows, by merging. A unit is a segment of a row. The first pass sorts each,
 * and every later one merges pairs of runs, with each unit making its own part of the merged run.
 * No run keeps more than the k entries that can reach the result. */
#include "kernels/cpu/routines/sort.h"

enum { SEGMENT = 16384 };

typedef struct {
  int64_t key, position;
} entry;

void td_cut_top(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  (void)loops;
  const int64_t *extents = routine->operands[0].type.shape.extents;
  int64_t k = routine->result.type.shape.extents[1], segments = td_ceil_div(extents[1], SEGMENT);
  cut->columns = TD_MIN(k, SEGMENT);
  cut->unit_count = extents[0] * segments;
  for (int64_t run = 1; run < segments; run *= 2) cut->pass_count++;
  double sort_ns = SEGMENT * td_sort_ns(routine, SEGMENT, cut->columns);
  cut->units_per_chunk = (int64_t)(1 + TD_CHUNK_NS / sort_ns);
  cut->ns =
      (double)cut->unit_count * (sort_ns + 4 * (double)((cut->pass_count - 1) * cut->columns));
  cut->workspace_bytes = td_bytes_of(cut->unit_count, 2 * cut->columns * (int64_t)sizeof(entry));
}

/* Gives count entries of the merged run, from first on. a goes first among equals. */
static void merge(const entry *a, int64_t a_count, const entry *b, int64_t b_count, int64_t first,
                  int64_t count, entry *out) {
  int64_t i = TD_MAX(0, first - b_count);
  for (int64_t high = TD_MIN(first, a_count); i < high;) {
    int64_t middle = i + (high - i) / 2;
    if (a[middle].key <= b[first - middle - 1].key)
      i = middle + 1;
    else
      high = middle;
  }
  int64_t j = first - i, done = 0;
  for (; done < count && i < a_count && j < b_count; done++) {
    bool from_b = b[j].key < a[i].key;
    out[done] = *(from_b ? b + j : a + i);
    i += !from_b, j += from_b;
  }
  memcpy(out + done, i < a_count ? a + i : b + j, (size_t)(count - done) * sizeof *out);
}

void td_run_top(td_chunk *chunk) {
  const td_cut *cut = chunk->cut;
  td_keying by = td_sort_keying(chunk->routine);
  int64_t width = chunk->routine->operands[0].type.shape.extents[1], size = (int64_t)by.size;
  int64_t k = chunk->routine->result.type.shape.extents[1];
  int64_t segments = td_ceil_div(width, SEGMENT), room = cut->columns;
  int64_t *positions = (int64_t *)TD_STACK_SCRATCH(SEGMENT * sizeof(int64_t));
  /* The passes write to the halves of the workspace in turn. A run starts at its first unit's room.
   */
  entry *runs = (entry *)chunk->workspace;
  int64_t written = chunk->pass % 2 * cut->unit_count, read = cut->unit_count - written;
  for (int64_t unit = chunk->first; unit < chunk->end; unit++) {
    int64_t row = unit / segments, segment = unit % segments;
    const char *x = chunk->operands[0] + row * width * size;
    entry *made = runs + (written + unit) * room;
    if (chunk->pass == 0) {
      int64_t start = segment * SEGMENT, length = TD_MIN(SEGMENT, width - start);
      td_sort_positions(chunk->loops, positions, x + start * size, length, TD_MIN(length, k), by);
      for (int64_t i = 0; i < TD_MIN(length, k); i++)
        made[i] = (entry){td_key_at(x, start + positions[i], by), start + positions[i]};
      continue;
    }
    int64_t span = (int64_t)1 << (chunk->pass - 1), place = segment % (2 * span);
    int64_t left = width - (segment - place) * SEGMENT;
    int64_t a = TD_MIN(left, span * SEGMENT), b = TD_MIN(left - a, span * SEGMENT);
    int64_t first = place * room, count = TD_MIN(room, TD_MIN(k, a + b) - first);
    if (count <= 0) continue;
    const entry *pair = runs + (read + unit - place) * room;
    merge(pair, TD_MIN(a, k), b ? pair + span * room : pair, TD_MIN(b, k), first, count, made);
    if (chunk->pass < cut->pass_count - 1) continue;
    for (int64_t i = 0, at = row * k + first; i < count; i++, at++) {
      if (chunk->routine->sort.gives_positions)
        ((int64_t *)chunk->result)[at] = made[i].position;
      else
        memcpy(chunk->result + at * size, x + made[i].position * size, by.size);
    }
  }
}
