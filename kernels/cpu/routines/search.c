/* Bisection. A unit is one value. Many take each step together, so that their reads overlap. */
#include <math.h>
#include <string.h>

#include "kernels/base/portable.h"
#include "kernels/cpu/routines.h"

enum { TOGETHER = 32 };

void td_cut_search(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  (void)loops;
  cut->unit_count = routine->result.type.shape.extents[0];
  cut->ns =
      (double)cut->unit_count * (2 + 2 * log2((double)routine->operands[0].type.shape.extents[0]));
}

/* How the bits of a dtype become keys that ascend as its values do. */
typedef struct {
  size_t size;
  bool floats;
  uint64_t bias, infinity;
} ordering;

TD_INLINE int64_t key_at(const char *element, ordering by) {
  uint64_t bits = 0, sign = (uint64_t)1 << (8 * by.size - 1);
  memcpy(&bits, element, by.size);
  if (!by.floats) return (int64_t)(bits ^ by.bias);
  int64_t magnitude = (int64_t)(bits & ~sign), negative = -(int64_t)(bits >> (8 * by.size - 1));
  return magnitude > (int64_t)by.infinity ? INT64_MAX : (magnitude ^ negative) - negative;
}

TD_INLINE void search(const td_chunk *chunk, ordering by) {
  const td_array *sorted = &chunk->routine->operands[0];
  const int64_t stride = sorted->strides[0] * (int64_t)by.size;
  const bool right = chunk->routine->search.right;
  for (int64_t first = chunk->first; first < chunk->end; first += TOGETHER) {
    int64_t count = TD_MIN(TOGETHER, chunk->end - first), keys[TOGETHER], places[TOGETHER] = {0};
    for (int64_t i = 0; i < count; i++)
      keys[i] = key_at(chunk->operands[1] + (first + i) * (int64_t)by.size, by);
    for (int64_t left = sorted->type.shape.extents[0], step; left; left -= step) {
      step = TD_MAX(left / 2, 1);
      const char *probes = chunk->operands[0] + (step - 1) * stride;
      for (int64_t i = 0; i < count; i++) __builtin_prefetch(probes + places[i] * stride);
      for (int64_t i = 0; i < count; i++) {
        int64_t key = key_at(probes + places[i] * stride, by);
        places[i] += step & -(int64_t)((key < keys[i]) | (right & (key == keys[i])));
      }
    }
    memcpy((int64_t *)chunk->result + first, places, (size_t)count * sizeof *places);
  }
}

TD_INLINE void search_in(const td_chunk *chunk, td_dtype dtype, size_t size) {
  if (size > 1 && td_is_float(dtype)) {
    ordering by = {size, .floats = true};
    memcpy(&by.infinity, td_scalar_cast(td_scalar_float(INFINITY), dtype).bytes, size);
    search(chunk, by);
  } else {
    uint64_t sign = (uint64_t)(td_dtype_kind(dtype) == TD_KIND_SIGNED) << (8 * size - 1);
    search(chunk, (ordering){size, .bias = sign ^ (uint64_t)INT64_MIN});
  }
}

void td_run_search(td_chunk *chunk) {
  td_dtype dtype = chunk->routine->operands[0].type.dtype;
  switch (td_dtype_size(dtype)) {
    case 1: search_in(chunk, dtype, 1); break;
    case 2: search_in(chunk, dtype, 2); break;
    case 4: search_in(chunk, dtype, 4); break;
    default: search_in(chunk, dtype, 8);
  }
}
