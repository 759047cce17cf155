/* Bisection. A unit is one value. Many take each step together, so that their reads overlap. */
#include "kernels/cpu/keys.h"
#include "kernels/cpu/routines.h"
#include "kernels/cpu/short_copy.h"

enum { TOGETHER = 32, IN_REGISTERS = 8, PIECE = 512, MOST_CODES = 32768 };

/* Whether a chunk first turns the whole vector into codes. */
static bool encodes(const td_routine *routine) {
  const td_array *sorted = &routine->operands[0];
  int64_t count = sorted->type.shape.extents[0], values = routine->result.type.shape.extents[0];
  return sorted->strides[0] == 1 && count <= MOST_CODES && count / 16 <= values;
}

void td_cut_search(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  (void)loops;
  int64_t count = routine->operands[0].type.shape.extents[0];
  double value_ns = (encodes(routine) ? 0.4 : 2) * (1 + log2((double)count));
  cut->unit_count = routine->result.type.shape.extents[0];
  cut->ns = (double)cut->unit_count * value_ns;
  if (encodes(routine)) cut->units_per_chunk = TD_MAX((int64_t)(TD_CHUNK_NS / value_ns), count / 2);
}

TD_INLINE bool goes_before(int64_t key, int64_t value, bool right) {
  return right ? key <= value : key < value;
}

TD_INLINE void search_codes(int64_t *out, const char *codes, int64_t count, const char *values,
                            size_t size, bool right) {
  const char *places[IN_REGISTERS];
#pragma GCC unroll 8
  for (int i = 0; i < IN_REGISTERS; i++) places[i] = codes;
  for (int64_t left = count, step; left; left -= step) {
    step = TD_MAX(left / 2, 1);
#pragma GCC unroll 8
    for (int i = 0; i < IN_REGISTERS; i++) {
      const char *next = places[i] + (size_t)step * size;
      bool before = goes_before(td_code_at(next, -1, size), td_code_at(values, i, size), right);
      places[i] = __builtin_expect_with_probability(before, 1, 0.5) ? next : places[i];
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < IN_REGISTERS; i++) out[i] = (int64_t)((size_t)(places[i] - codes) / size);
}

TD_INLINE void search_encoded(const td_chunk *chunk, const td_keying *by, char *codes, size_t size,
                              bool right) {
  int64_t count = chunk->routine->operands[0].type.shape.extents[0];
  chunk->loops->keys->encode(codes, chunk->operands[0], count, by);
  for (int64_t first = chunk->first; first < chunk->end; first += PIECE) {
    int64_t length = TD_MIN(PIECE, chunk->end - first), places[PIECE];
    _Alignas(TD_CACHE_LINE) char values[(PIECE + IN_REGISTERS) * sizeof(int64_t)];
    chunk->loops->keys->encode(values, chunk->operands[1] + (size_t)first * by->size, length, by);
    memset(values + (size_t)length * size, 0, IN_REGISTERS * size);
    for (int64_t i = 0; i < length; i += IN_REGISTERS)
      search_codes(places + i, codes, count, values + (size_t)i * size, size, right);
    copy_short(chunk->result + first * 8, (char *)places, (size_t)length * 8);
  }
}

TD_INLINE void search_elements(const td_chunk *chunk, td_keying by, size_t size) {
  const td_array *sorted = &chunk->routine->operands[0];
  const int64_t stride = sorted->strides[0] * (int64_t)size;
  const bool right = chunk->routine->search.right;
  by.size = size;
  for (int64_t first = chunk->first; first < chunk->end; first += TOGETHER) {
    int64_t count = TD_MIN(TOGETHER, chunk->end - first), keys[TOGETHER], places[TOGETHER] = {0};
    for (int64_t i = 0; i < count; i++) keys[i] = td_key_at(chunk->operands[1], first + i, by);
    for (int64_t left = sorted->type.shape.extents[0], step; left; left -= step) {
      step = TD_MAX(left / 2, 1);
      const char *probes = chunk->operands[0] + (step - 1) * stride;
      for (int64_t i = 0; i < count; i++) __builtin_prefetch(probes + places[i] * stride);
      for (int64_t i = 0; i < count; i++) {
        int64_t key = td_key_at(probes + places[i] * stride, 0, by);
        places[i] += step & -(int64_t)goes_before(key, keys[i], right);
      }
    }
    copy_short(chunk->result + first * 8, (char *)places, (size_t)count * 8);
  }
}

void td_run_search(td_chunk *chunk) {
  const td_type *type = &chunk->routine->operands[0].type;
  td_keying by = td_keying_of(type->dtype, false);
  if (encodes(chunk->routine)) {
    char *codes = TD_STACK_SCRATCH((size_t)type->shape.extents[0] * by.code_size);
    bool right = chunk->routine->search.right;
    if (by.code_size == 4)
      right ? search_encoded(chunk, &by, codes, 4, true)
            : search_encoded(chunk, &by, codes, 4, false);
    else
      right ? search_encoded(chunk, &by, codes, 8, true)
            : search_encoded(chunk, &by, codes, 8, false);
    return;
  }
  switch (by.size) {
    case 1: search_elements(chunk, by, 1); break;
    case 2: search_elements(chunk, by, 2); break;
    case 4: search_elements(chunk, by, 4); break;
    default: search_elements(chunk, by, 8);
  }
}
