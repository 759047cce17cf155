/* Sorts the elements of long rows, of 4 or 8 bytes, with two trips through memory. A unit is a
 * segment of a row. A sample of the row gives the bounds of some buckets, each segment is
 * partitioned at those, and then each bucket is collected in its place in the result and sorted. */
#include "kernels/base/clock.h"
#include "kernels/cpu/routines/sort.h"

enum { SHORT_SEGMENT = 16384, LONG_SEGMENT = 65536, MOST_BUCKETS = 1024, SAMPLES_PER_BUCKET = 16 };
enum { MEASURE, SAMPLE, DIVIDE, ADD_UP, SORT, RESTORE_TIES };
enum { PIECE = 2048 };

typedef struct {
  td_keying by;
  bool lossy;
} row_notes;

typedef struct {
  td_key_range range;
  td_key_rank ties[TD_TIE_COUNT];
  bool lossy;
} segment_notes;

/* The parts of the workspace for one row. A table has one more entry than there are buckets. */
typedef struct {
  row_notes *notes;
  segment_notes *segments;
  int64_t *bounds; /* The lowest code that each bucket may have. */
  int64_t *starts; /* Where each begins in the result. */
  int32_t *cuts;   /* And in each segment, a table for each. */
  char *codes;     /* A segment's begin where its elements would. */
} parts;

typedef struct {
  const td_loops *loops;
  int64_t width, size, length, segments, buckets; /* length is that of a whole segment. */
  size_t notes_bytes, row_bytes;
  parts at;
  const char *x; /* The row, as is out. */
  char *out;
  int64_t segment, first, count;
} unit;

static unit lay_out(const td_routine *routine) {
  const td_type *x = &routine->operands[0].type;
  unit u = {.width = x->shape.extents[1], .size = (int64_t)td_dtype_size(x->dtype)};
  u.length = td_even_part(u.width, u.width < 16 * LONG_SEGMENT ? SHORT_SEGMENT : LONG_SEGMENT,
                          TD_CACHE_LINE);
  u.segments = td_ceil_div(u.width, u.length);
  /* More buckets would leave each too little of a segment to read it fast. */
  u.buckets = TD_MIN(2 * u.segments, TD_MAX(256, TD_MIN(u.width >> 20, MOST_BUCKETS)));
  size_t table = (size_t)u.buckets + 1;
  u.notes_bytes = td_align_up(sizeof(row_notes) + 2 * table * sizeof(int64_t) +
                                  (size_t)u.segments * (sizeof(segment_notes) + 4 * table),
                              TD_CACHE_LINE);
  u.row_bytes = td_add_saturating(
      u.notes_bytes, td_bytes_of(td_ceil_div(u.width, TD_CACHE_LINE), TD_CACHE_LINE * u.size));
  return u;
}

static parts parts_at(const unit *u, char *start) {
  parts at = {.notes = (row_notes *)start, .codes = start + u->notes_bytes};
  at.segments = (segment_notes *)(at.notes + 1);
  at.bounds = (int64_t *)(at.segments + u->segments);
  at.starts = at.bounds + u->buckets + 1;
  at.cuts = (int32_t *)(at.starts + u->buckets + 1);
  return at;
}

static int first_pass(const td_routine *routine) {
  td_keying by = td_sort_keying(routine);
  return td_may_narrow(&by) ? MEASURE : SAMPLE;
}

void td_cut_buckets(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  (void)loops;
  const td_type *type = &routine->result.type;
  unit u = lay_out(routine);
  cut->unit_count = type->shape.extents[0] * u.segments;
  cut->units_per_chunk = 1;
  cut->pass_count = (td_is_float(type->dtype) ? RESTORE_TIES : SORT) + 1 - first_pass(routine);
  cut->ns = (double)td_shape_count(&type->shape) * td_sort_ns(routine, u.width, u.width);
  if (__builtin_mul_overflow(type->shape.extents[0], u.row_bytes, &cut->workspace_bytes))
    cut->workspace_bytes = SIZE_MAX;
}

/* The result does not depend on the sample. It is drawn anew each time, so that no input can be
 * made to fill one bucket, and with it a chunk too long to cancel. */
static void choose_bounds(const unit *u, td_keying by) {
  if (td_may_narrow(&by)) {
    td_key_range all = u->at.segments->range;
    for (const segment_notes *s = u->at.segments; s < u->at.segments + u->segments; s++)
      all = (td_key_range){TD_MIN(all.lowest, s->range.lowest),
                           TD_MAX(all.highest, s->range.highest)};
    td_narrow(&by, all);
  }
  u->at.notes->by = by;
  int64_t count = u->buckets * SAMPLES_PER_BUCKET, *bounds = u->at.bounds;
  int64_t *samples = (int64_t *)TD_STACK_SCRATCH((size_t)count * sizeof *samples);
  uint64_t random = (uint64_t)td_now_ns();
  for (int64_t i = 0; i < count; i++) {
    random = random * 6364136223846793005u + 1;
    int64_t position = (int64_t)((unsigned __int128)random * (uint64_t)u->width >> 64);
    samples[i] = td_key_at(u->x, position, by) - by.base;
  }
  u->loops->codes->sort(samples, sizeof *samples, count, count);
  /* A code that is drawn for two bounds gets a bucket to itself. */
  td_key_range range = td_code_range(by.code_size);
  bounds[0] = range.lowest;
  for (int64_t i = 1; i < u->buckets; i++)
    bounds[i] =
        TD_MAX(samples[i * SAMPLES_PER_BUCKET], bounds[i - 1] + (bounds[i - 1] < range.highest));
}

/* The cuts before bucket low and bucket high are known, and this finds those between. */
static void divide(const unit *u, char *codes, int32_t *cuts, int64_t low, int64_t high) {
  if (high - low < 2) return;
  size_t size = u->at.notes->by.code_size;
  int64_t middle = (low + high) / 2;
  cuts[middle] =
      cuts[low] + (int32_t)u->loops->codes->partition(codes + (size_t)cuts[low] * size, size,
                                                      cuts[high] - cuts[low], u->at.bounds[middle]);
  divide(u, codes, cuts, low, middle);
  divide(u, codes, cuts, middle, high);
}

static int32_t *cuts_of(const unit *u, int64_t segment) {
  return u->at.cuts + segment * (u->buckets + 1);
}

static char *codes_of(const unit *u, int64_t segment) {
  return u->at.codes + segment * u->length * u->size;
}

static void divide_segment(const unit *u) {
  char *codes = codes_of(u, u->segment);
  int32_t *cuts = cuts_of(u, u->segment);
  u->at.segments[u->segment].lossy =
      u->loops->keys->encode(codes, u->x + u->first * u->size, u->count, &u->at.notes->by);
  cuts[0] = 0, cuts[u->buckets] = (int32_t)u->count;
  divide(u, codes, cuts, 0, u->buckets);
}

static void add_up(const unit *u) {
  int64_t *starts = memset(u->at.starts, 0, (size_t)(u->buckets + 1) * sizeof *starts);
  u->at.notes->lossy = false;
  for (int64_t segment = 0; segment < u->segments; segment++) {
    const int32_t *cuts = cuts_of(u, segment);
    for (int64_t i = 0, end = u->buckets; i <= end; i++) starts[i] += cuts[i];
    u->at.notes->lossy |= u->at.segments[segment].lossy;
  }
}

static void sort_bucket(const unit *u, int64_t bucket) {
  enum { AHEAD = 2, FETCHED_BYTES = 1024 };
  const td_keying *by = &u->at.notes->by;
  int64_t count = u->at.starts[bucket + 1] - u->at.starts[bucket], size = (int64_t)by->code_size;
  /* Narrow codes lie at the end of the room, where no element overtakes them. */
  char *out = u->out + u->at.starts[bucket] * u->size, *codes = out + count * (u->size - size);
  for (int64_t segment = 0, done = 0; segment < u->segments; segment++) {
    if (segment + AHEAD < u->segments) {
      const int32_t *cuts = cuts_of(u, segment + AHEAD) + bucket;
      int64_t end = TD_MIN(cuts[1] * size, cuts[0] * size + FETCHED_BYTES);
      for (int64_t at = cuts[0] * size; at < end; at += TD_CACHE_LINE)
        __builtin_prefetch(codes_of(u, segment + AHEAD) + at);
    }
    const int32_t *cuts = cuts_of(u, segment) + bucket;
    int64_t bytes = (cuts[1] - cuts[0]) * size;
    memcpy(codes + done, codes_of(u, segment) + cuts[0] * size, (size_t)bytes);
    done += bytes;
  }
  u->loops->codes->sort(codes, by->code_size, count, count);
  for (int64_t done = 0; done < count; done += PIECE) {
    int64_t piece[PIECE], length = TD_MIN(PIECE, count - done);
    memcpy(piece, codes + done * size, (size_t)(length * size));
    u->loops->keys->decode(out + done * u->size, piece, length, by);
  }
}

static void fill(const unit *u, int64_t first, int64_t end, int64_t code) {
  union {
    int32_t narrow[PIECE];
    int64_t wide[PIECE];
  } piece;
  const td_keying *by = &u->at.notes->by;
  for (int64_t i = 0; i < TD_MIN(PIECE, end - first); i++) {
    if (by->code_size == 4)
      piece.narrow[i] = (int32_t)code;
    else
      piece.wide[i] = code;
  }
  for (; first < end; first += PIECE)
    u->loops->keys->decode(u->out + first * u->size, &piece, TD_MIN(PIECE, end - first), by);
}

/* A unit sorts the buckets that begin in its part of the result. One with a single code may be of
 * any length, so each unit fills its own part of that. */
static void sort_buckets(const unit *u) {
  const int64_t *bounds = u->at.bounds, *starts = u->at.starts, end = u->first + u->count;
  int64_t highest = td_code_range(u->at.notes->by.code_size).highest;
  for (int64_t i = 0; i < u->buckets && starts[i] < end; i++) {
    if (starts[i + 1] <= TD_MAX(u->first, starts[i])) continue;
    if (bounds[i] == (i + 1 < u->buckets ? bounds[i + 1] - 1 : highest))
      fill(u, TD_MAX(starts[i], u->first), TD_MIN(starts[i + 1], end), bounds[i]);
    else if (starts[i] >= u->first)
      sort_bucket(u, i);
  }
  for (int tie = 0; u->at.notes->lossy && tie < TD_TIE_COUNT; tie++)
    u->at.segments[u->segment].ties[tie] =
        u->loops->keys->rank_tie(u->x + u->first * u->size, u->count, &u->at.notes->by, tie);
}

static void restore_ties(const unit *u) {
  for (int tie = 0; u->at.notes->lossy && tie < TD_TIE_COUNT; tie++) {
    int64_t count = u->at.segments[u->segment].ties[tie].equal, place = 0;
    for (int64_t i = 0; count && i < u->segments; i++) {
      td_key_rank rank = u->at.segments[i].ties[tie];
      place += rank.below + (i < u->segment ? rank.equal : 0);
    }
    u->loops->keys->copy_ties(u->out + place * u->size, u->x + u->first * u->size, count,
                              &u->at.notes->by, tie);
  }
}

void td_run_buckets(td_chunk *chunk) {
  td_keying by = td_sort_keying(chunk->routine);
  unit u = lay_out(chunk->routine);
  int64_t row = chunk->first / u.segments, pass = chunk->pass + first_pass(chunk->routine);
  u.loops = chunk->loops;
  u.at = parts_at(&u, chunk->workspace + (size_t)row * u.row_bytes);
  u.x = chunk->operands[0] + row * u.width * u.size;
  u.out = chunk->result + row * u.width * u.size;
  u.segment = chunk->first % u.segments;
  u.first = u.segment * u.length;
  u.count = TD_MIN(u.length, u.width - u.first);
  if (pass == MEASURE)
    u.at.segments[u.segment].range = u.loops->keys->range(u.x + u.first * u.size, u.count, &by);
  if (pass == SAMPLE && !u.segment) choose_bounds(&u, by);
  if (pass == DIVIDE) divide_segment(&u);
  if (pass == ADD_UP && !u.segment) add_up(&u);
  if (pass == SORT) sort_buckets(&u);
  if (pass == RESTORE_TIES) restore_ties(&u);
}
