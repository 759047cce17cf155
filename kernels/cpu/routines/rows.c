/* Softmax and the norms. A unit is a row, which is measured and then written while it is in the
 * cache. A long row is several units, and takes three passes: to measure each, to join the
 * measures, and to write. */
#include <math.h>
#include <string.h>

#include "kernels/cpu/routines.h"

enum { SEGMENT = 8192 };
enum { MEASURE, JOIN, WRITE, PASS_COUNT };

/* For softmax, the largest element and the sum of exp(x - that). For a norm, the mean or 0, and the
 * sum of (x - that)^2. The sum of log_softmax leaves out the largest element's 1, which would
 * swallow the digits of a result next to 0. */
typedef struct {
  double centre, sum;
} measure;

static bool takes_log(const td_routine *routine) { return routine->kind == TD_ROUTINE_LOG_SOFTMAX; }

static bool is_softmax(const td_routine *routine) {
  return routine->kind == TD_ROUTINE_SOFTMAX || takes_log(routine);
}

void td_cut_rows(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  const td_type *type = &routine->result.type;
  int64_t width = type->shape.extents[1], segments = td_ceil_div(width, SEGMENT);
  cut->columns = TD_MIN(width, SEGMENT);
  cut->unit_count = type->shape.extents[0] * segments;
  double byte_ns = is_softmax(routine) ? 0.05 + 6.0 / loops->vector_bytes : 0.1;
  cut->ns =
      (double)cut->unit_count *
      (40 + byte_ns * (double)cut->columns * (double)td_dtype_size(td_working_dtype(type->dtype)));
  if (segments == 1) return;
  cut->pass_count = PASS_COUNT;
  cut->ns *= 2;
  cut->workspace_bytes = td_bytes_of(cut->unit_count, sizeof(measure));
}

typedef struct {
  const td_chunk *chunk;
  const td_row_loops *loops;
  td_dtype dtype, working;
  int64_t width, column, position, count; /* position is that of the segment in x. */
  double epsilon;
  char *scratch[5];
  const void *x, *weight, *bias;
} segment;

static const void *read_operand(const segment *at, int operand, int64_t position, char *scratch) {
  const char *data = at->chunk->operands[operand];
  if (!data) return NULL;
  return td_read_as(at->chunk->loops, at->working, scratch, at->dtype,
                    data + position * (int64_t)td_dtype_size(at->dtype), at->count);
}

static void read_segment(segment *at) {
  const void *residual = read_operand(at, 3, at->position, at->scratch[2]);
  at->x = read_operand(at, 0, at->position, at->scratch[residual != NULL]);
  if (!residual) return;
  at->chunk->loops->apply[TD_OP_add][at->working](at->scratch[0], at->x, residual, NULL,
                                                  (size_t)at->count);
  at->x = at->scratch[0];
}

static void read_weight_and_bias(segment *at) {
  at->weight = read_operand(at, 1, at->column, at->scratch[3]);
  at->bias = read_operand(at, 2, at->column, at->scratch[4]);
}

/* Leaves the powers in scratch[1]. */
static double exponentiate(const segment *at, double top) {
  return at->loops->exponentiate(at->scratch[1], at->x, top, at->count,
                                 at->chunk->loops->apply[TD_OP_exp][at->working]);
}

/* The sum of the powers less 1. From 2 up, subtracting loses nothing. */
static double without_top(const segment *at, double sum) {
  if (!(sum >= 1 && sum < 2)) return sum - 1;
  size_t size = td_dtype_size(at->working);
  int64_t top = 0;
  while (top + 1 < at->count &&
         (at->working == TD_F32 ? ((const float *)at->scratch[1])[top]
                                : ((const double *)at->scratch[1])[top]) != 1)
    top++;
  memset(at->scratch[1] + (size_t)top * size, 0, size);
  return at->loops->sum(at->scratch[1], at->count);
}

static measure take_measure(const segment *at) {
  if (is_softmax(at->chunk->routine)) {
    double top = at->loops->largest(at->x, at->count);
    double sum = exponentiate(at, top == -INFINITY ? 0 : top);
    return (measure){top, takes_log(at->chunk->routine) ? without_top(at, sum) : sum};
  }
  bool centres = at->chunk->routine->kind == TD_ROUTINE_LAYER_NORM;
  double mean = centres ? at->loops->sum(at->x, at->count) / (double)at->count : 0;
  return (measure){mean, at->loops->sum_squares(at->x, mean, at->count)};
}

static measure join(const segment *at, const measure *parts, int64_t count) {
  bool softmax = is_softmax(at->chunk->routine);
  measure whole = {softmax ? -INFINITY : 0, 0};
  for (int64_t i = 0; i < count; i++) {
    double share = (double)TD_MIN(SEGMENT, at->width - i * SEGMENT) / (double)at->width;
    whole.centre =
        softmax ? fmax(whole.centre, parts[i].centre) : whole.centre + parts[i].centre * share;
  }
  bool met_top = false;
  for (int64_t i = 0; i < count; i++) {
    double apart = parts[i].centre - whole.centre, sum = parts[i].sum;
    if (takes_log(at->chunk->routine) && (apart != 0 || met_top)) sum += 1;
    met_top |= apart == 0;
    whole.sum += softmax ? sum * exp(apart)
                         : sum + apart * apart * (double)TD_MIN(SEGMENT, at->width - i * SEGMENT);
  }
  return whole;
}

static void write_segment(const segment *at, measure row) {
  char *result = at->chunk->result + at->position * (int64_t)td_dtype_size(at->dtype);
  char *out = at->dtype == at->working ? result : at->scratch[0];
  if (at->chunk->routine->kind == TD_ROUTINE_SOFTMAX) {
    if (at->width > SEGMENT) exponentiate(at, row.centre);
    at->loops->rescale(out, at->scratch[1], 0, 1 / row.sum, NULL, NULL, at->count);
  } else if (takes_log(at->chunk->routine)) {
    at->loops->rescale(out, at->x, row.centre, 1, NULL, NULL, at->count);
    at->loops->rescale(out, out, log1p(row.sum), 1, NULL, NULL, at->count);
  } else {
    at->loops->rescale(out, at->x, row.centre, 1 / sqrt(row.sum / (double)at->width + at->epsilon),
                       at->weight, at->bias, at->count);
  }
  td_copy_as(at->chunk->loops, at->dtype, result, at->working, out, at->count);
}

void td_run_rows(td_chunk *chunk) {
  const td_type *type = &chunk->routine->result.type;
  segment at = {chunk, .dtype = type->dtype, .working = td_working_dtype(type->dtype),
                .width = type->shape.extents[1]};
  at.loops = &chunk->loops->row[at.working];
  if (!is_softmax(chunk->routine)) at.epsilon = td_chunk_number(chunk);
  for (size_t i = 0; i < TD_COUNTOF(at.scratch); i++)
    at.scratch[i] = TD_STACK_SCRATCH((size_t)chunk->cut->columns * td_dtype_size(at.working));
  int64_t segments = td_ceil_div(at.width, SEGMENT);
  measure *measures = (measure *)chunk->workspace;
  if (segments == 1) {
    at.count = at.width;
    read_weight_and_bias(&at);
    for (int64_t row = chunk->first; row < chunk->end; row++) {
      at.position = row * at.width;
      read_segment(&at);
      write_segment(&at, take_measure(&at));
    }
    return;
  }
  for (int64_t unit = chunk->first; unit < chunk->end; unit++) {
    int64_t number = unit % segments;
    at.column = number * SEGMENT;
    at.position = unit / segments * at.width + at.column;
    at.count = TD_MIN(SEGMENT, at.width - at.column);
    if (chunk->pass == JOIN) {
      if (number == 0) measures[unit] = join(&at, measures + unit, segments);
      continue;
    }
    read_segment(&at);
    if (chunk->pass == MEASURE) {
      measures[unit] = take_measure(&at);
      continue;
    }
    read_weight_and_bias(&at);
    write_segment(&at, measures[unit - number]);
  }
}
