/* Stable sorting of long rows by the digits of their keys, the lowest first. A unit is a segment of
 * a row. Two passes find the range of each row's keys, which says how many digits they have. Each
 * digit then takes three: to count its values in each segment, to add those counts up, and to move
 * the elements. A row of one segment does all that at once. */
#include "kernels/cpu/routines/sort.h"

enum { SEGMENT = 32768, DIGIT_BITS = 11, BUCKETS = 1 << DIGIT_BITS };
enum { MEASURE, JOIN_RANGES, FIRST_DIGIT };
enum { COUNT, ADD_UP, MOVE, PASSES_PER_DIGIT };

/* Each segment has one, and after those its row. */
typedef struct {
  td_key_range range;
  /* How often each digit occurs. A segment's then become how often it does in those before. */
  int64_t counts[BUCKETS];
} tally;

/* Where the parts of the workspace begin, in bytes. */
typedef struct {
  size_t digits, elements[2], positions, end;
} layout;

static int64_t segments_of(const td_routine *routine) {
  return td_ceil_div(routine->result.type.shape.extents[1], SEGMENT);
}

static int64_t most_passes(const td_routine *routine) {
  int64_t bits = 8 * (int64_t)td_dtype_size(routine->operands[0].type.dtype);
  return FIRST_DIGIT + PASSES_PER_DIGIT * td_ceil_div(bits, DIGIT_BITS);
}

static size_t after(size_t start, int64_t count, size_t size) {
  return td_add_saturating(
      start, td_bytes_of(td_ceil_div(count, TD_CACHE_LINE), TD_CACHE_LINE * (int64_t)size));
}

/* The result serves as the second of two buffers, for the elements or else for their positions. */
static layout lay_out(const td_routine *routine) {
  const td_type *x = &routine->operands[0].type;
  int64_t count = td_shape_count(&x->shape), extra = routine->sort.gives_positions ? count : 0;
  layout at;
  at.digits = td_bytes_of(x->shape.extents[0] * (segments_of(routine) + 1), sizeof(tally));
  at.elements[0] = after(at.digits, count, sizeof(uint16_t));
  at.elements[1] = after(at.elements[0], count, td_dtype_size(x->dtype));
  at.positions = after(at.elements[1], extra, td_dtype_size(x->dtype));
  at.end = after(at.positions, extra, sizeof(int64_t));
  return at;
}

void td_cut_radix(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  (void)loops;
  const td_shape *shape = &routine->result.type.shape;
  cut->unit_count = shape->extents[0] * segments_of(routine);
  cut->units_per_chunk = 1;
  cut->pass_count = segments_of(routine) > 1 ? most_passes(routine) : 1;
  cut->ns = (double)td_shape_count(shape) * (double)most_passes(routine);
  cut->workspace_bytes = lay_out(routine).end;
}

typedef struct {
  const td_chunk *chunk;
  td_keying keying;
  layout parts;
  tally *tallies; /* The row's. */
  int64_t segments, segment;
  int64_t row_start, first, count; /* In elements. first counts from the start of the row. */
} unit;

static void join_ranges(const unit *u) {
  td_key_range all = {INT64_MAX, INT64_MIN};
  for (const tally *part = u->tallies; part < u->tallies + u->segments; part++)
    all = (td_key_range){TD_MIN(all.lowest, part->range.lowest),
                         TD_MAX(all.highest, part->range.highest)};
  u->tallies[u->segments].range = all;
}

/* Each segment does so for its own share of the buckets. */
static void add_up(const unit *u, int64_t buckets) {
  int64_t share = td_round_up(td_ceil_div(buckets, u->segments), TD_CACHE_LINE / 8);
  int64_t first = u->segment * share, end = TD_MIN(first + share, buckets);
  int64_t *totals = u->tallies[u->segments].counts;
  for (int64_t i = first; i < end; i++) totals[i] = 0;
  for (tally *part = u->tallies; first < end && part < u->tallies + u->segments; part++) {
    for (int64_t i = first; i < end; i++) {
      int64_t count = part->counts[i];
      part->counts[i] = totals[i];
      totals[i] += count;
    }
  }
}

/* The row's elements, and maybe their positions, with so many digits left to sort by. */
typedef struct {
  char *elements;
  int64_t *positions;
} buffers;

static buffers buffers_at(const unit *u, int digits_left) {
  const td_chunk *chunk = u->chunk;
  int odd = digits_left % 2;
  size_t start = (size_t)u->row_start * u->keying.size;
  if (!chunk->routine->sort.gives_positions)
    return (buffers){(odd ? chunk->workspace + u->parts.elements[0] : chunk->result) + start, NULL};
  char *positions = odd ? chunk->workspace + u->parts.positions : chunk->result;
  return (buffers){chunk->workspace + u->parts.elements[odd] + start,
                   (int64_t *)positions + u->row_start};
}

TD_INLINE void move_sized(const unit *u, buffers to, buffers from, const uint16_t *digits,
                          int64_t *restrict places, size_t size) {
  int64_t first = u->first, end = first + u->count;
  for (int64_t i = first; !to.positions && i < end; i++)
    memcpy(to.elements + (size_t)places[digits[i]]++ * size, from.elements + (size_t)i * size,
           size);
  for (int64_t i = first; to.positions && i < end; i++) {
    int64_t place = places[digits[i]]++;
    memcpy(to.elements + (size_t)place * size, from.elements + (size_t)i * size, size);
    to.positions[place] = from.positions ? from.positions[i] : i;
  }
}

static void move(const unit *u, buffers to, buffers from, const uint16_t *digits, int64_t buckets) {
  int64_t places[BUCKETS];
  for (int64_t i = 0, start = 0; i < buckets; start += u->tallies[u->segments].counts[i++])
    places[i] = start + u->tallies[u->segment].counts[i];
  switch (u->keying.size) {
    case 1: move_sized(u, to, from, digits, places, 1); break;
    case 2: move_sized(u, to, from, digits, places, 2); break;
    case 4: move_sized(u, to, from, digits, places, 4); break;
    default: move_sized(u, to, from, digits, places, 8); break;
  }
}

static void run_pass(const unit *u, int64_t pass) {
  const td_key_loops *loops = u->chunk->loops->keys;
  size_t size = u->keying.size, start = (size_t)u->first * size;
  buffers from = {(char *)u->chunk->operands[0] + (size_t)u->row_start * size, NULL};
  tally *own = &u->tallies[u->segment];
  if (pass == MEASURE) own->range = loops->range(from.elements + start, u->count, &u->keying);
  if (pass == JOIN_RANGES && !u->segment) join_ranges(u);
  if (pass < FIRST_DIGIT) return;

  td_key_range range = u->tallies[u->segments].range;
  int bits = td_key_bits(range);
  td_keying by = u->keying;
  by.base = range.lowest;
  int digit = (int)(pass - FIRST_DIGIT) / PASSES_PER_DIGIT, count = (bits - 1) / DIGIT_BITS + 1;
  if (digit >= count) return;
  if (digit) from = buffers_at(u, count - digit);
  int width = (bits - 1) / count + 1, buckets = 1 << width;
  uint16_t *digits = (uint16_t *)(u->chunk->workspace + u->parts.digits) + u->row_start;
  switch ((pass - FIRST_DIGIT) % PASSES_PER_DIGIT) {
    case COUNT:
      loops->digits(digits + u->first, from.elements + start, u->count, &by, digit * width,
                    (unsigned)buckets - 1);
      memset(own->counts, 0, (size_t)buckets * sizeof *own->counts);
      for (int64_t i = u->first, end = i + u->count; i < end; i++) own->counts[digits[i]]++;
      break;
    case ADD_UP: add_up(u, buckets); break;
    default: move(u, buffers_at(u, count - digit - 1), from, digits, buckets); break;
  }
}

void td_run_radix(td_chunk *chunk) {
  const td_routine *routine = chunk->routine;
  int64_t width = routine->result.type.shape.extents[1], segments = segments_of(routine);
  int64_t row = chunk->first / segments, segment = chunk->first % segments;
  unit u = {chunk,
            td_sort_keying(routine),
            lay_out(routine),
            (tally *)chunk->workspace + row * (segments + 1),
            segments,
            segment,
            row * width,
            segment * SEGMENT,
            TD_MIN(SEGMENT, width - segment * SEGMENT)};
  int64_t end = segments > 1 ? chunk->pass + 1 : most_passes(routine);
  for (int64_t pass = chunk->pass; pass < end; pass++) run_pass(&u, pass);
}
