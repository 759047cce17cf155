/* Stable sorting and top-k, by merging. A unit is a segment of a row. The first pass sorts each,
 * and every later one merges pairs of runs, with each unit making its own part of the merged run.
 * No run keeps more than the k entries that can reach the result. */
#include <math.h>
#include <string.h>

#include "kernels/base/portable.h"
#include "kernels/cpu/routines.h"

enum { SEGMENT = 4096, FEW = 32, SHORT_RUN = 8 };

typedef struct {
  uint64_t key; /* Ascends in the order that is asked for. */
  int64_t position;
} entry;

void td_cut_sort(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  (void)loops;
  const int64_t *extents = routine->operands[0].type.shape.extents;
  int64_t k = routine->result.type.shape.extents[1], segments = td_ceil_div(extents[1], SEGMENT);
  cut->columns = TD_MIN(k, SEGMENT);
  cut->unit_count = extents[0] * segments;
  for (int64_t run = 1; run < segments; run *= 2) cut->pass_count++;
  double length = (double)TD_MIN(extents[1], SEGMENT);
  double sort_ns = 50 + length * (k <= FEW ? 4 : 4 * log2(length));
  cut->units_per_chunk = (int64_t)(1 + TD_CHUNK_NS / sort_ns);
  cut->ns =
      (double)cut->unit_count * (sort_ns + 4 * (double)((cut->pass_count - 1) * cut->columns));
  if (segments > 1)
    cut->workspace_bytes = td_bytes_of(cut->unit_count, 2 * cut->columns * (int64_t)sizeof(entry));
}

static void read_entries(const td_chunk *chunk, const char *row, int64_t first, int64_t count,
                         entry *out, uint64_t *scratch) {
  const uint64_t sign = (uint64_t)1 << 63, flip = chunk->routine->sort.descending ? UINT64_MAX : 0;
  td_dtype dtype = chunk->routine->operands[0].type.dtype;
  bool floats = td_is_float(dtype);
  uint64_t bias = td_dtype_kind(dtype) == TD_KIND_SIGNED ? sign : 0;
  td_copy_as(chunk->loops, floats ? TD_F64 : TD_U64, scratch, dtype,
             row + first * (int64_t)td_dtype_size(dtype), count);
  for (int64_t i = 0; i < count; i++) {
    uint64_t key = scratch[i] ^ bias, magnitude = key & ~sign;
    if (floats)
      key = magnitude > td_bits_f64(INFINITY) ? UINT64_MAX
            : key & sign                      ? sign - magnitude
                                              : sign + magnitude;
    out[i] = (entry){key ^ flip, first + i};
  }
}

/* Sorts the first keep of count entries into place, by insertion. */
static void insert(entry *entries, int64_t count, int64_t keep) {
  for (int64_t i = 1; i < count; i++) {
    entry next = entries[i];
    if (i >= keep && next.key >= entries[keep - 1].key) continue;
    int64_t at = TD_MIN(i, keep - 1);
    for (; at > 0 && next.key < entries[at - 1].key; at--) entries[at] = entries[at - 1];
    entries[at] = next;
  }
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

/* Returns whichever of the two holds the first keep entries. */
static entry *sort_segment(entry *entries, entry *spare, int64_t count, int64_t keep) {
  if (keep <= FEW) {
    insert(entries, count, keep);
    return entries;
  }
  for (int64_t at = 0; at < count; at += SHORT_RUN)
    insert(entries + at, TD_MIN(SHORT_RUN, count - at), SHORT_RUN);
  for (int64_t run = SHORT_RUN; run < count; run *= 2) {
    for (int64_t at = 0; at < count; at += 2 * run) {
      int64_t a = TD_MIN(run, count - at), b = TD_MIN(run, count - at - a);
      merge(entries + at, a, entries + at + a, b, 0, a + b, spare + at);
    }
    entry *merged = spare;
    spare = entries, entries = merged;
  }
  return entries;
}

static void write_entries(const td_chunk *chunk, const char *row, const entry *entries,
                          int64_t position, int64_t count) {
  size_t size = td_dtype_size(chunk->routine->result.type.dtype);
  char *out = chunk->result + (size_t)position * size;
  for (int64_t i = 0; i < count; i++, out += size) {
    if (chunk->routine->sort.gives_positions)
      memcpy(out, &entries[i].position, sizeof(int64_t));
    else
      memcpy(out, row + (size_t)entries[i].position * size, size);
  }
}

void td_run_sort(td_chunk *chunk) {
  const td_cut *cut = chunk->cut;
  const td_type *type = &chunk->routine->operands[0].type;
  int64_t width = type->shape.extents[1], k = chunk->routine->result.type.shape.extents[1];
  int64_t segments = td_ceil_div(width, SEGMENT), room = cut->columns;
  size_t bytes = (size_t)TD_MIN(width, SEGMENT) * sizeof(entry);
  entry *entries = (entry *)TD_STACK_SCRATCH(bytes), *spare = (entry *)TD_STACK_SCRATCH(bytes);
  /* The passes write to the halves of the workspace in turn. A run starts at its first unit's room.
   */
  entry *runs = (entry *)chunk->workspace;
  int64_t written = chunk->pass % 2 * cut->unit_count, read = cut->unit_count - written;
  for (int64_t unit = chunk->first; unit < chunk->end; unit++) {
    int64_t row = unit / segments, segment = unit % segments, first = 0, count;
    const char *x = chunk->operands[0] + row * width * (int64_t)td_dtype_size(type->dtype);
    const entry *made = entries;
    if (chunk->pass == 0) {
      int64_t length = TD_MIN(SEGMENT, width - segment * SEGMENT);
      read_entries(chunk, x, segment * SEGMENT, length, entries, (uint64_t *)spare);
      count = TD_MIN(length, k);
      made = sort_segment(entries, spare, length, count);
    } else {
      int64_t span = (int64_t)1 << (chunk->pass - 1), place = segment % (2 * span);
      int64_t left = width - (segment - place) * SEGMENT;
      int64_t a = TD_MIN(left, span * SEGMENT), b = TD_MIN(left - a, span * SEGMENT);
      first = place * room;
      count = TD_MIN(room, TD_MIN(k, a + b) - first);
      if (count <= 0) continue;
      const entry *pair = runs + (read + unit - place) * room;
      merge(pair, TD_MIN(a, k), b ? pair + span * room : pair, TD_MIN(b, k), first, count, entries);
    }
    if (chunk->pass == cut->pass_count - 1)
      write_entries(chunk, x, made, row * k + first, count);
    else
      memcpy(runs + (written + unit) * room, made, (size_t)count * sizeof *made);
  }
}
