/* Packs the rows that a mask picks, or their positions. A unit is a byte of a row, so that a chunk
 * stays short however long the rows are, or without rows an element of the mask.
 *
 * The first pass counts the picked rows that begin in each chunk. In the second, one chunk turns
 * those counts into where each begins to write, and the third writes. A lone chunk does all three.
 */
#include <string.h>

#include "kernels/cpu/routines.h"

enum { COUNT, ADD_UP, WRITE, PASS_COUNT };
enum { CHUNK_ROWS = 1 << 16, CHUNK_BYTES = 1 << 19 };

static int64_t units_in_row(const td_routine *routine) {
  return TD_MAX(routine->filter.row_bytes, 1);
}

void td_cut_filter(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  (void)loops;
  const td_shape *mask = &routine->operands[0].type.shape;
  int64_t pitch = units_in_row(routine), rows = td_shape_count(mask);
  int64_t whole_rows = TD_MIN(CHUNK_BYTES / pitch, CHUNK_ROWS);
  cut->unit_count = rows * pitch;
  cut->units_per_chunk = whole_rows ? whole_rows * pitch : CHUNK_BYTES;
  cut->ns = 50 + (double)rows * (routine->filter.gives_positions ? 0.5 * mask->rank : 0.3) +
            0.06 * (double)cut->unit_count;
  int64_t chunks = td_ceil_div(cut->unit_count, cut->units_per_chunk);
  if (chunks == 1) return;
  cut->pass_count = PASS_COUNT;
  cut->workspace_bytes = td_bytes_of(chunks, sizeof(int64_t));
}

/* The chunk may begin and end inside a row. before counts the picked rows that begin before it. */
static void write_rows(const td_chunk *chunk, const uint8_t *mask, int64_t before) {
  int64_t pitch = chunk->routine->filter.row_bytes, first = chunk->first, end = chunk->end;
  int64_t row = td_ceil_div(first, pitch), last = end / pitch;
  const char *x = chunk->operands[1];
  if (first % pitch && mask[row - 1])
    memcpy(chunk->result + (before - 1) * pitch + first % pitch, x + first,
           (size_t)(TD_MIN(end, row * pitch) - first));
  if (row > last) return;
  before += chunk->loops->filter.rows(chunk->result + before * pitch, x + row * pitch, mask + row,
                                      last - row, pitch);
  if (end % pitch && mask[last])
    memcpy(chunk->result + before * pitch, x + last * pitch, (size_t)(end % pitch));
}

/* Row-major positions go to the last row of the result, and each axis leaves its quotients to the
 * row before. They ascend, so a quotient often serves again. */
static void write_positions(const td_chunk *chunk, const uint8_t *mask, int64_t before,
                            int64_t total) {
  const td_shape *shape = &chunk->routine->operands[0].type.shape;
  int64_t *row = (int64_t *)chunk->result + (shape->rank - 1) * total + before;
  int64_t count = chunk->loops->filter.positions(row, chunk->first, mask + chunk->first,
                                                 chunk->end - chunk->first);
  for (int axis = shape->rank - 1; axis > 0; axis--, row -= total) {
    int64_t extent = shape->extents[axis], quotient = 0, start = 0, *quotients = row - total;
    for (int64_t i = 0; i < count; i++) {
      if (row[i] - start >= extent) {
        quotient = row[i] / extent;
        start = quotient * extent;
      }
      row[i] -= start;
      quotients[i] = quotient;
    }
  }
}

static void write_picked(const td_chunk *chunk, const uint8_t *mask, int64_t before,
                         int64_t total) {
  if (chunk->routine->filter.gives_positions) write_positions(chunk, mask, before, total);
  if (chunk->routine->filter.row_bytes) write_rows(chunk, mask, before);
}

void td_run_filter(td_chunk *chunk) {
  const td_routine *routine = chunk->routine;
  const uint8_t *mask = (const uint8_t *)chunk->operands[0];
  int64_t *total = (int64_t *)(chunk->result + td_extent_offset(&routine->result.type));
  if (chunk->cut->pass_count == 1) {
    *total = chunk->loops->filter.count(mask, td_shape_count(&routine->operands[0].type.shape));
    write_picked(chunk, mask, 0, *total);
    return;
  }
  int64_t *counts = (int64_t *)chunk->workspace;
  int64_t number = chunk->first / chunk->cut->units_per_chunk, pitch = units_in_row(routine);
  if (chunk->pass == COUNT) {
    int64_t row = td_ceil_div(chunk->first, pitch);
    counts[number] = chunk->loops->filter.count(mask + row, td_ceil_div(chunk->end, pitch) - row);
  } else if (chunk->pass == WRITE) {
    write_picked(chunk, mask, counts[number], *total);
  } else if (!number) {
    *total = 0;
    for (int64_t i = 0; i < chunk->cut->chunk_count; i++) {
      int64_t count = counts[i];
      counts[i] = *total;
      *total += count;
    }
  }
}
