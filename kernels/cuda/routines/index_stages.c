/* The stages of the routines that move, filter, scan and order elements. */
#include "kernels/cuda/routines/stage_parts.h"

extern const char td_cuda_move_source[], td_cuda_filter_source[], td_cuda_order_source[];

enum { SCAN_SEGMENT = 32 };

/* Doubles the word if both of each pair of neighbours lie together and share an index. */
static bool widen_words(const td_routine *routine, td_move_params *p) {
  td_space *space = &p->space;
  uint32_t bytes = 2 * (uint32_t)p->word_bytes;
  bool fits =
      bytes <= TD_CUDA_VECTOR_BYTES && space->rank && space->extents[0].count % 2 == 0 &&
      space->strides[0][0] == 1 && space->strides[1][0] == 0 && space->strides[2][0] == 1 &&
      p->stride % 2 == 0 && td_cuda_alignment(&routine->operands[0]) >= bytes &&
      routine->result.offset * (int64_t)td_dtype_size(routine->result.type.dtype) % bytes == 0;
  for (int axis = 1; axis < space->rank; axis++)
    fits &= space->strides[0][axis] % 2 == 0 && space->strides[2][axis] % 2 == 0;
  if (!fits) return false;
  for (int axis = 1; axis < space->rank; axis++) {
    space->strides[0][axis] /= 2;
    space->strides[2][axis] /= 2;
  }
  space->extents[0] = td_as_extent((int64_t)space->extents[0].count / 2);
  space->count /= 2;
  p->stride /= 2;
  p->word_bytes *= 2;
  return true;
}

static void set_moves(td_cuda_stage *stage, uint64_t count, int word_bytes) {
  stage->argument_count = -1;
  td_set_threads(stage, td_ceil_div((int64_t)count, TD_MOVES_PER_THREAD),
                 2.0 * TD_MOVES_PER_THREAD * TD_MAX(word_bytes, 8));
}

void td_cuda_move_stage(const td_routine *routine, td_cuda_stage *stage) {
  bool gathers = routine->kind == TD_ROUTINE_GATHER;
  const td_array *arrays[] = {&routine->operands[0], gathers ? &routine->operands[1] : NULL,
                              &routine->result};
  td_move_params *p = TD_KERNEL(stage, move, td_move, move);
  *p =
      (td_move_params){td_cuda_space_of(&routine->result.type.shape, UINT32_MAX, arrays),
                       gathers ? routine->indexed.extent : 0, gathers ? routine->indexed.stride : 0,
                       (int32_t)td_dtype_size(stage->dtype)};
  while (widen_words(routine, p)) continue;
  set_moves(stage, p->space.count, p->word_bytes);
}

void td_cuda_pad_stage(const td_routine *routine, td_cuda_stage *stage) {
  const td_array *x = &routine->operands[0];
  const td_shape *shape = &routine->result.type.shape;
  td_pad_params *p = TD_KERNEL(stage, move, td_pad, pad);
  *p = (td_pad_params){{.count = (uint64_t)td_shape_count(shape), .rank = shape->rank},
                       (int32_t)td_dtype_size(stage->dtype),
                       routine->pad.mode};
  for (int i = 0, axis = shape->rank - 1; axis >= 0; i++, axis--) {
    p->space.extents[i] = td_as_extent(shape->extents[axis]);
    p->space.strides[0][i] = x->strides[axis];
    p->space.strides[1][i] = routine->pad.before[axis];
    p->space.strides[2][i] = x->type.shape.extents[axis];
  }
  set_moves(stage, p->space.count, p->word_bytes);
}

void td_cuda_scatter_stage(const td_routine *routine, int64_t serial, int64_t number,
                           td_cuda_stage *stage) {
  const td_array *arrays[] = {&routine->operands[0], &routine->operands[1], &routine->result};
  const td_shape *shape = &routine->operands[1].type.shape;
  uint32_t axes = routine->indexed.colliding_axes;
  td_scatter_params *p = TD_KERNEL(stage, move, td_scatter, scatter);
  *p = (td_scatter_params){td_cuda_space_of(shape, ~axes, arrays),
                           td_cuda_space_of(shape, axes, arrays), .extent = routine->indexed.extent,
                           .stride = routine->indexed.stride, .combine = routine->indexed.combine};
  int64_t apart = (int64_t)p->apart.count, turns = (int64_t)p->colliding.count;
  p->turns = td_take_stint(stage, turns, serial / 4, number);
  int64_t owners = TD_MIN(TD_MIN(turns / 8, p->extent), TD_BUSY_BLOCKS * 32 / apart);
  p->owner_shift = td_ceil_log2(owners);
  td_set_threads(stage, apart << p->owner_shift, 16 * (double)(p->turns.end - p->turns.first));
}

/* Counting takes the grid of writing, so that no stage is larger than the first. */
void td_cuda_filter_stage(const td_routine *routine, int64_t serial, int64_t number,
                          td_cuda_stage *stage) {
  enum { TILE = TD_FILTERED_PER_THREAD * TD_CUDA_THREADS, BLOCK_WORDS = 16 * TILE };
  const td_shape *mask = &routine->operands[0].type.shape;
  int64_t count = td_shape_count(mask), tiles = td_ceil_div(count, TILE);
  int64_t sizes =
      routine->filter.row_bytes | td_cuda_alignment(&routine->operands[1]) | TD_CUDA_VECTOR_BYTES;
  int64_t word_bytes = sizes & -sizes, words = routine->filter.row_bytes / word_bytes;
  int64_t slab_words = TD_MIN(TD_MAX(words, 1), BLOCK_WORDS / TD_MIN(count, TILE));
  int64_t slabs = td_ceil_div(TD_MAX(words, 1), slab_words), stints = td_ceil_div(tiles, serial);
  td_filter_params *p = TD_KERNEL(stage, filter, td_filter, filter);
  *p = (td_filter_params){(uint64_t)count,
                          (uint64_t)tiles,
                          td_as_extent(slabs),
                          td_as_extent(slab_words),
                          (uint64_t)words,
                          td_extent_offset(&routine->result.type),
                          .phase = number > stints ? TD_FILTER_WRITE
                                   : number        ? TD_FILTER_ADD_UP
                                                   : TD_FILTER_COUNT,
                          .word_bytes = (int32_t)word_bytes,
                          .rank = routine->filter.gives_positions ? mask->rank : 0};
  for (int axis = 0; axis < p->rank; axis++) p->extents[axis] = td_as_extent(mask->extents[axis]);
  if (p->phase == TD_FILTER_ADD_UP) p->added = td_take_stint(stage, tiles, serial, number - 1);
  stage->argument_count = -1;
  stage->stage_count = stints + 2;
  stage->scratch_bytes = td_bytes_of(tiles + 1, sizeof(uint64_t));
  stage->blocks = p->phase == TD_FILTER_ADD_UP ? 1 : tiles * slabs;
  stage->block_ns = (double)(TD_MIN(count, TILE) * (8 + 8 * p->rank + slab_words * word_bytes)) /
                    TD_CUDA_DEVICE_BYTES_PER_NS;
}

void td_cuda_scan_stage(const td_routine *routine, int64_t number, td_cuda_stage *stage) {
  const int64_t *x = routine->operands[0].type.shape.extents;
  int64_t lines = x[0] * x[2], counts[16] = {x[1]}, places[16] = {-1}, used = 0;
  /* Enough lines need no second pass to fill the GPU. */
  int64_t length = lines >= TD_BUSY_BLOCKS * TD_CUDA_THREADS ? 32 * SCAN_SEGMENT : SCAN_SEGMENT;
  int top = 0;
  for (; counts[top] > length; top++) {
    counts[top + 1] = td_ceil_div(counts[top], length);
    places[top + 1] = used;
    used += lines * counts[top + 1];
  }
  int64_t level = number < top ? number : 2 * top - number;
  int64_t segments = td_ceil_div(counts[level], length);
  *TD_KERNEL(stage, order, td_scan, scan) =
      (td_scan_params){td_as_extent(x[2]),
                       td_as_extent(segments),
                       (uint64_t)(lines * segments),
                       (uint64_t)counts[level],
                       (uint64_t)length,
                       places[level],
                       level < top ? places[level + 1] : -1,
                       (number < top),
                       routine->scan.multiplies,
                       routine->result.type.shape.extents[1] > x[1]};
  stage->stage_count = 2 * top + 1;
  stage->scratch_bytes = td_bytes_of(used, td_sum_size(stage->dtype));
  td_set_threads(stage, lines * segments, 16 * (double)TD_MIN(length, counts[level]));
}

void td_cuda_search_stage(const td_routine *routine, td_cuda_stage *stage) {
  const td_array *sorted = &routine->operands[0];
  int64_t count = td_count_of(&routine->result), length = td_count_of(sorted);
  stage->dtype = sorted->type.dtype;
  *TD_KERNEL(stage, order, td_search, search) =
      (td_search_params){(uint64_t)count, length, sorted->strides[0], routine->search.right};
  td_set_threads(stage, count, 16.0 * (1 + td_ceil_log2(length)));
}

void td_cuda_sort_stage(const td_routine *routine, int64_t number, td_cuda_stage *stage) {
  const td_array *x = &routine->operands[0];
  int64_t width = x->type.shape.extents[1], count = td_count_of(x);
  stage->dtype = x->type.dtype;
  stage->stage_count = 1 + td_ceil_log2(td_ceil_div(width, TD_SORT_FIRST_RUN));
  td_sort_params *p = TD_KERNEL(stage, order, td_sort, sort);
  *p = (td_sort_params){td_as_extent(width),
                        (uint64_t)count,
                        (uint64_t)routine->result.type.shape.extents[1],
                        number ? (uint64_t)TD_SORT_FIRST_RUN << (number - 1) : 0,
                        .is_last = number == stage->stage_count - 1,
                        .descending = routine->sort.descending,
                        .gives_positions = routine->sort.gives_positions,
                        .wide_positions = width > UINT32_MAX};
  int64_t position_size = !p->gives_positions ? 0 : p->wide_positions ? 8 : 4;
  int64_t packs = td_ceil_div(count, 16), each = position_size + td_dtype_size(stage->dtype);
  for (int i = 0; i < 2; i++) {
    p->positions_at[i] = (number + i + 1) % 2 ? td_bytes_of(packs, 16 * each) : 0;
    p->values_at[i] = p->positions_at[i] + td_bytes_of(packs, 16 * position_size);
  }
  stage->scratch_bytes = td_bytes_of(packs, 16 * each * TD_MIN(stage->stage_count - 1, 2));
  td_set_threads(stage, count, 64);
}
