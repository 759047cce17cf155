#include "kernels/cuda/routines/stage.h"

#include <string.h>

_Static_assert((int)TD_CUDA_RANK == TD_MAX_RANK, "a space holds any shape");
_Static_assert((int)TD_CUDA_SILU == TD_ACTIVATION_SILU && (int)TD_CUDA_WRAP == TD_PAD_WRAP &&
                   (int)TD_CUDA_MINIMUM == TD_COMBINE_MINIMUM,
               "kernels number these alike");
_Static_assert(sizeof(td_cuda_stage) + sizeof(td_routine_io) <= 4096, "the arguments fit");

extern const char td_cuda_common_source[], td_cuda_product_source[], td_cuda_pool_source[],
    td_cuda_filter_source[], td_cuda_rows_source[], td_cuda_attention_source[],
    td_cuda_move_source[], td_cuda_order_source[], td_cuda_complex_source[];

enum {
  TERMS_PER_NS = 4000, /* Of our own products. A guess, like those in pass.h. */
  BUSY_BLOCKS = 256,   /* Enough to fill a GPU. */
  ROW_ELEMENTS = 16,   /* For each thread. */
  LONG_ROW_ELEMENTS = 64,
  SCAN_SEGMENT = 32,
  LEAST_PART_TERMS = 64,
};

#define KERNEL(stage, file, name, type)                                  \
  ((stage)->source = td_cuda_##file##_source, (stage)->function = #name, \
   (stage)->params_type = "td_" #type "_params", &(stage)->params.type)

static td_extent extent_of(int64_t count) {
  return (td_extent){(uint64_t)count, td_cuda_magic(count, 64), (uint32_t)td_ceil_log2(count)};
}

static int64_t count_of(const td_array *array) { return td_shape_count(&array->type.shape); }

static size_t bytes_of(int64_t count, int64_t each) {
  size_t bytes;
  return __builtin_mul_overflow(count, each, &bytes) ? SIZE_MAX : bytes;
}

/* Of what kernels call the dtype's sum. */
static int64_t sum_size(td_dtype dtype) { return (int64_t)TD_MAX(td_dtype_size(dtype), 4); }

static void set_threads(td_cuda_stage *stage, int64_t threads, double bytes_each) {
  stage->blocks = td_ceil_div(threads, TD_CUDA_THREADS);
  stage->block_ns = bytes_each * TD_CUDA_THREADS / TD_CUDA_DEVICE_BYTES_PER_NS;
}

static void set_arguments(td_cuda_stage *stage, int count, int first, int second) {
  stage->argument_count = count;
  stage->arguments[0] = first;
  stage->arguments[1] = second;
}

/* Gives each stage its part of a loop. */
static td_stint take_stint(td_cuda_stage *stage, int64_t count, int64_t each, int64_t number) {
  stage->stage_count = td_ceil_div(count, each);
  int64_t first = number * each;
  return (td_stint){(uint64_t)first, (uint64_t)(first + TD_MIN(each, count - first)),
                    number == stage->stage_count - 1};
}

static bool all_aligned(const td_routine *routine, int first_operand, int64_t width) {
  bool aligned = width * (int64_t)td_dtype_size(routine->result.type.dtype) % 16 == 0 &&
                 routine->result.offset == 0;
  for (int i = first_operand; i < TD_ROUTINE_MAX_OPERANDS; i++)
    aligned &= td_cuda_alignment(&routine->operands[i]) >= TD_CUDA_VECTOR_BYTES;
  return aligned;
}

/* The axes of shape that are in the mask, merged as far as the arrays allow. Those may be NULL. */
static td_space space_of(const td_shape *shape, uint32_t axes, const td_array *const arrays[3]) {
  td_space space = {.count = 1};
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    int64_t extent = shape->extents[axis];
    if (!(axes >> axis & 1) || extent == 1) continue;
    int last = space.rank - 1;
    bool merges = last >= 0;
    for (int i = 0; i < 3 && merges; i++)
      merges = !arrays[i] || arrays[i]->strides[axis] ==
                                 space.strides[i][last] * (int64_t)space.extents[last].count;
    if (merges) {
      space.extents[last] = extent_of((int64_t)space.extents[last].count * extent);
    } else {
      for (int i = 0; i < 3; i++)
        space.strides[i][space.rank] = arrays[i] ? arrays[i]->strides[axis] : 0;
      space.extents[space.rank++] = extent_of(extent);
    }
    space.count *= (uint64_t)extent;
  }
  return space;
}

static td_window_params window_of(const td_routine *routine, int64_t groups) {
  const td_window *window = &routine->product.window;
  const int64_t *x = routine->operands[0].type.shape.extents;
  td_window_params params = {.channels = extent_of(x[4] / groups), .pitch = x[4]};
  for (int i = 0; i < TD_SPATIAL_AXES; i++) {
    params.out[i] = extent_of(routine->result.type.shape.extents[1 + i]);
    params.taps[i] =
        extent_of(routine->kind == TD_ROUTINE_CONV ? routine->operands[1].type.shape.extents[1 + i]
                                                   : window->extents[i]);
    params.in[i] = x[1 + i];
    params.strides[i] = window->strides[i];
    params.dilations[i] = window->dilations[i];
    params.before[i] = window->before[i];
    params.after[i] = window->after[i];
  }
  return params;
}

static int64_t terms_of(const td_routine *routine) {
  const td_shape *b = &routine->operands[1].type.shape;
  return routine->kind == TD_ROUTINE_CONV ? td_shape_count(b) / b->extents[0]
                                          : b->extents[b->rank - 2];
}

double td_cuda_product_terms(const td_routine *routine) {
  return (double)count_of(&routine->result) * (double)terms_of(routine);
}

bool td_cuda_finish_stage(const td_routine *routine, bool adds, td_cuda_stage *out_stage) {
  const td_type *type = &routine->result.type;
  int64_t count = count_of(&routine->result), pitch = type->shape.extents[type->shape.rank - 1];
  *out_stage = (td_cuda_stage){.dtype = type->dtype, .is_finish = true, .stage_count = 1};
  adds &= routine->operands[2].given || routine->operands[3].given;
  *KERNEL(out_stage, product, td_finish, finish) =
      (td_finish_params){(uint64_t)count,
                         0,
                         extent_of(pitch),
                         routine->product.activation,
                         adds,
                         all_aligned(routine, 2, pitch)};
  int64_t lanes = TD_MIN(8, TD_CUDA_VECTOR_BYTES / (int64_t)td_dtype_size(type->dtype));
  set_threads(out_stage, td_ceil_div(count, lanes), 3 * TD_CUDA_VECTOR_BYTES);
  return adds || routine->product.activation;
}

static void lay_out_product(const td_routine *routine, td_product_params *p) {
  const td_array *a = &routine->operands[0], *b = &routine->operands[1], *y = &routine->result;
  int last = y->type.shape.rank - 1;
  p->pitch = p->columns = (uint64_t)y->type.shape.extents[last];
  if (routine->kind == TD_ROUTINE_MATMUL) {
    p->batch = space_of(&y->type.shape, (1u << (last - 1)) - 1, (const td_array *[]){a, b, y});
    p->rows = (uint64_t)y->type.shape.extents[last - 1];
    p->a_row = a->strides[last - 1];
    p->a_term = a->strides[last];
    p->b_term = b->strides[last - 1];
    p->b_column = b->strides[last];
    return;
  }
  int64_t groups = routine->product.groups;
  p->window = window_of(routine, groups);
  p->rows = p->count / p->pitch;
  p->bias_step = p->columns /= (uint64_t)groups;
  p->b_term = 1;
  p->b_column = (int64_t)p->terms;
  p->batch = (td_space){(uint64_t)groups,
                        1,
                        {extent_of(groups)},
                        .strides = {{(int64_t)p->window.channels.count},
                                    {(int64_t)(p->columns * p->terms)},
                                    {(int64_t)p->columns}}};
}

/* The terms that one block sums. They are split if they are very many, or the tiles too few. */
static int64_t part_length(const td_routine *routine, int64_t serial) {
  const td_shape *shape = &routine->result.type.shape;
  int64_t columns = shape->extents[shape->rank - 1], terms = terms_of(routine);
  int64_t tiles = td_ceil_div(count_of(&routine->result) / columns, TD_PRODUCT_TILE) *
                  td_ceil_div(columns, TD_PRODUCT_TILE);
  int64_t length = TD_MAX(td_ceil_div(terms, TD_MAX(BUSY_BLOCKS / tiles, 1)), LEAST_PART_TERMS);
  return td_ceil_div(TD_MIN(length, serial), TD_PRODUCT_STEP) * TD_PRODUCT_STEP;
}

static void product(const td_routine *routine, int64_t serial, int64_t number,
                    td_cuda_stage *stage) {
  int64_t terms = terms_of(routine), length = part_length(routine, serial);
  int64_t count = count_of(&routine->result), parts = td_ceil_div(terms, length);
  if (number) {
    td_cuda_finish_stage(routine, true, stage);
    stage->params.finish.parts = (uint64_t)parts;
    stage->block_ns *= (double)parts;
  } else {
    td_product_params *p = KERNEL(stage, product, td_product, product);
    *p = (td_product_params){.parts = extent_of(parts),
                             .terms = (uint64_t)terms,
                             .part_terms = (uint64_t)length,
                             .count = (uint64_t)count,
                             .activation = routine->product.activation};
    lay_out_product(routine, p);
    p->across = extent_of(td_ceil_div((int64_t)p->columns, TD_PRODUCT_TILE));
    p->down = extent_of(td_ceil_div((int64_t)p->rows, TD_PRODUCT_TILE));
    set_arguments(stage, 1, routine->kind == TD_ROUTINE_CONV, 0);
    size_t blocks = bytes_of((int64_t)(p->across.count * p->down.count * p->batch.count), parts);
    stage->blocks = (int64_t)TD_MIN(blocks, (size_t)INT64_MAX);
    stage->block_ns = (double)(TD_MIN(terms, length) + 2 * TD_PRODUCT_STEP) * TD_PRODUCT_TILE *
                      TD_PRODUCT_TILE / TERMS_PER_NS * (sum_size(stage->dtype) == 8 ? 8 : 1);
  }
  stage->stage_count = 1 + (parts > 1);
  if (parts > 1) stage->scratch_bytes = bytes_of(count, parts * sum_size(stage->dtype));
}

static void pool(const td_routine *routine, int64_t serial, int64_t number, td_cuda_stage *stage) {
  td_pool_params *p = KERNEL(stage, pool, td_pool, pool);
  int64_t count = count_of(&routine->result), taps = 1;
  *p = (td_pool_params){window_of(routine, 1), (uint64_t)count,
                        .averages = routine->kind == TD_ROUTINE_AVG_POOL,
                        .counts_padding = routine->product.counts_padding};
  for (int i = 0; i < TD_SPATIAL_AXES; i++)
    taps *= TD_MIN((int64_t)p->window.taps[i].count, p->window.in[i]);
  p->taps = take_stint(stage, taps, serial / 4, number);
  if (stage->stage_count > 1) stage->scratch_bytes = bytes_of(count, 8);
  set_threads(stage, count, 8 + 2 * (double)(p->taps.end - p->taps.first));
}

static void rows(const td_routine *routine, int64_t number, td_cuda_stage *stage) {
  int64_t count = routine->result.type.shape.extents[0];
  int64_t width = routine->result.type.shape.extents[1];
  bool is_long = width > ROW_ELEMENTS * TD_CUDA_THREADS &&
                 width <= LONG_ROW_ELEMENTS * TD_CUDA_THREADS && stage->dtype != TD_F64;
  int elements = is_long ? LONG_ROW_ELEMENTS : ROW_ELEMENTS;
  int64_t chunks = td_ceil_div(width, (int64_t)elements * TD_CUDA_THREADS);
  int shift = td_ceil_log2(TD_MIN(td_ceil_div(width, elements), TD_CUDA_THREADS));
  td_rows_params *p = KERNEL(stage, rows, td_normalize, rows);
  *p = (td_rows_params){(uint64_t)count,
                        (uint64_t)width,
                        extent_of(chunks),
                        chunks > 1 ? TD_ROWS_MEASURE + (int)number : TD_ROWS_WHOLE,
                        shift,
                        all_aligned(routine, 0, width),
                        routine->kind == TD_ROUTINE_LOG_SOFTMAX,
                        routine->kind == TD_ROUTINE_LAYER_NORM};
  set_arguments(stage, 2, p->centres || routine->kind == TD_ROUTINE_RMS_NORM, elements);
  set_threads(stage, (p->phase == TD_ROWS_COMBINE ? count : count * chunks) << shift,
              2.0 * elements * (double)td_dtype_size(stage->dtype));
  if (chunks == 1) return;
  stage->stage_count = 3;
  stage->scratch_bytes = bytes_of(count * (chunks + 1), 2 * sum_size(stage->dtype));
}

static void attention(const td_routine *routine, int64_t serial, int64_t number,
                      td_cuda_stage *stage) {
  const int64_t *k = routine->operands[1].type.shape.extents;
  const int64_t *y = routine->result.type.shape.extents;
  bool is_f64 = stage->dtype == TD_F64;
  int columns = y[3] <= 32 ? 2 : y[3] <= 64 || is_f64 ? 4 : 8;
  int64_t across = td_ceil_div(y[3], (int64_t)16 * columns), heads = y[0] * y[1];
  /* Tall tiles read less, but there must be enough of them. Either gives the same bits. */
  int height = !is_f64 && y[2] > 32 && heads * td_ceil_div(y[2], 64) >= serial / 64 ? 4 : 1;
  int64_t down = td_ceil_div(y[2], (int64_t)16 * height), terms = k[3] + (int64_t)16 * columns;
  td_attention_params *p = KERNEL(stage, attention, td_attention, attention);
  *p = (td_attention_params){
      extent_of(across),
      extent_of(down),
      extent_of(y[1]),
      extent_of(y[1] / k[1]),
      (uint64_t)y[2],
      (uint64_t)k[3],
      (uint64_t)y[3],
      take_stint(stage, k[2], TD_MAX(serial / terms, 1) * TD_ATTENTION_KEYS, number),
      .causal = routine->attention.causal,
      .hidden_is_nan = routine->attention.hidden_is_nan,
      .mask_is_bool = routine->operands[3].type.dtype == TD_BOOL};
  for (int i = 0; i < 5; i++)
    memcpy(p->strides[i], (i < 4 ? &routine->operands[i] : &routine->result)->strides,
           sizeof p->strides[i]);
  set_arguments(stage, 2, height, columns);
  stage->blocks = heads * down * across;
  stage->block_ns = (double)(p->keys.end - p->keys.first + TD_ATTENTION_KEYS) * (double)terms * 16 *
                    height / TERMS_PER_NS * (is_f64 ? 8 : 1);
  if (stage->stage_count > 1)
    stage->scratch_bytes =
        bytes_of(stage->blocks, sum_size(stage->dtype) * TD_CUDA_THREADS * height * (columns + 2));
}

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
  space->extents[0] = extent_of((int64_t)space->extents[0].count / 2);
  space->count /= 2;
  p->stride /= 2;
  p->word_bytes *= 2;
  return true;
}

static void set_moves(td_cuda_stage *stage, uint64_t count, int word_bytes) {
  stage->argument_count = -1;
  set_threads(stage, td_ceil_div((int64_t)count, TD_MOVES_PER_THREAD),
              2.0 * TD_MOVES_PER_THREAD * TD_MAX(word_bytes, 8));
}

static void move(const td_routine *routine, td_cuda_stage *stage) {
  bool gathers = routine->kind == TD_ROUTINE_GATHER;
  const td_array *arrays[] = {&routine->operands[0], gathers ? &routine->operands[1] : NULL,
                              &routine->result};
  td_move_params *p = KERNEL(stage, move, td_move, move);
  *p =
      (td_move_params){space_of(&routine->result.type.shape, UINT32_MAX, arrays),
                       gathers ? routine->indexed.extent : 0, gathers ? routine->indexed.stride : 0,
                       (int32_t)td_dtype_size(stage->dtype)};
  while (widen_words(routine, p)) continue;
  set_moves(stage, p->space.count, p->word_bytes);
}

static void pad(const td_routine *routine, td_cuda_stage *stage) {
  const td_array *x = &routine->operands[0];
  const td_shape *shape = &routine->result.type.shape;
  td_pad_params *p = KERNEL(stage, move, td_pad, pad);
  *p = (td_pad_params){{.count = (uint64_t)td_shape_count(shape), .rank = shape->rank},
                       (int32_t)td_dtype_size(stage->dtype),
                       routine->pad.mode};
  for (int i = 0, axis = shape->rank - 1; axis >= 0; i++, axis--) {
    p->space.extents[i] = extent_of(shape->extents[axis]);
    p->space.strides[0][i] = x->strides[axis];
    p->space.strides[1][i] = routine->pad.before[axis];
    p->space.strides[2][i] = x->type.shape.extents[axis];
  }
  set_moves(stage, p->space.count, p->word_bytes);
}

static void scatter(const td_routine *routine, int64_t serial, int64_t number,
                    td_cuda_stage *stage) {
  const td_array *arrays[] = {&routine->operands[0], &routine->operands[1], &routine->result};
  const td_shape *shape = &routine->operands[1].type.shape;
  uint32_t axes = routine->indexed.colliding_axes;
  td_scatter_params *p = KERNEL(stage, move, td_scatter, scatter);
  *p = (td_scatter_params){space_of(shape, ~axes, arrays), space_of(shape, axes, arrays),
                           .extent = routine->indexed.extent, .stride = routine->indexed.stride,
                           .combine = routine->indexed.combine};
  int64_t apart = (int64_t)p->apart.count, turns = (int64_t)p->colliding.count;
  p->turns = take_stint(stage, turns, serial / 4, number);
  int64_t owners = TD_MIN(TD_MIN(turns / 8, p->extent), BUSY_BLOCKS * 32 / apart);
  p->owner_shift = td_ceil_log2(owners);
  set_threads(stage, apart << p->owner_shift, 16 * (double)(p->turns.end - p->turns.first));
}

/* Counting takes the grid of writing, so that no stage is larger than the first. */
static void filter(const td_routine *routine, int64_t serial, int64_t number,
                   td_cuda_stage *stage) {
  enum { TILE = TD_FILTERED_PER_THREAD * TD_CUDA_THREADS, BLOCK_WORDS = 16 * TILE };
  const td_shape *mask = &routine->operands[0].type.shape;
  int64_t count = td_shape_count(mask), tiles = td_ceil_div(count, TILE);
  int64_t sizes =
      routine->filter.row_bytes | td_cuda_alignment(&routine->operands[1]) | TD_CUDA_VECTOR_BYTES;
  int64_t word_bytes = sizes & -sizes, words = routine->filter.row_bytes / word_bytes;
  int64_t slab_words = TD_MIN(TD_MAX(words, 1), BLOCK_WORDS / TD_MIN(count, TILE));
  int64_t slabs = td_ceil_div(TD_MAX(words, 1), slab_words), stints = td_ceil_div(tiles, serial);
  td_filter_params *p = KERNEL(stage, filter, td_filter, filter);
  *p = (td_filter_params){(uint64_t)count,
                          (uint64_t)tiles,
                          extent_of(slabs),
                          extent_of(slab_words),
                          (uint64_t)words,
                          td_extent_offset(&routine->result.type),
                          .phase = number > stints ? TD_FILTER_WRITE
                                   : number        ? TD_FILTER_ADD_UP
                                                   : TD_FILTER_COUNT,
                          .word_bytes = (int32_t)word_bytes,
                          .rank = routine->filter.gives_positions ? mask->rank : 0};
  for (int axis = 0; axis < p->rank; axis++) p->extents[axis] = extent_of(mask->extents[axis]);
  if (p->phase == TD_FILTER_ADD_UP) p->added = take_stint(stage, tiles, serial, number - 1);
  stage->argument_count = -1;
  stage->stage_count = stints + 2;
  stage->scratch_bytes = bytes_of(tiles + 1, sizeof(uint64_t));
  stage->blocks = p->phase == TD_FILTER_ADD_UP ? 1 : tiles * slabs;
  stage->block_ns = (double)(TD_MIN(count, TILE) * (8 + 8 * p->rank + slab_words * word_bytes)) /
                    TD_CUDA_DEVICE_BYTES_PER_NS;
}

static void scan(const td_routine *routine, int64_t number, td_cuda_stage *stage) {
  const int64_t *x = routine->operands[0].type.shape.extents;
  int64_t lines = x[0] * x[2], counts[16] = {x[1]}, places[16] = {-1}, used = 0;
  /* Enough lines need no second pass to fill the GPU. */
  int64_t length = lines >= BUSY_BLOCKS * TD_CUDA_THREADS ? 32 * SCAN_SEGMENT : SCAN_SEGMENT;
  int top = 0;
  for (; counts[top] > length; top++) {
    counts[top + 1] = td_ceil_div(counts[top], length);
    places[top + 1] = used;
    used += lines * counts[top + 1];
  }
  int64_t level = number < top ? number : 2 * top - number;
  int64_t segments = td_ceil_div(counts[level], length);
  *KERNEL(stage, order, td_scan, scan) =
      (td_scan_params){extent_of(x[2]),
                       extent_of(segments),
                       (uint64_t)(lines * segments),
                       (uint64_t)counts[level],
                       (uint64_t)length,
                       places[level],
                       level < top ? places[level + 1] : -1,
                       number<top, routine->scan.multiplies, routine->result.type.shape.extents[1]>
                           x[1]};
  stage->stage_count = 2 * top + 1;
  stage->scratch_bytes = bytes_of(used, sum_size(stage->dtype));
  set_threads(stage, lines * segments, 16 * (double)TD_MIN(length, counts[level]));
}

static void search(const td_routine *routine, td_cuda_stage *stage) {
  const td_array *sorted = &routine->operands[0];
  int64_t count = count_of(&routine->result), length = count_of(sorted);
  stage->dtype = sorted->type.dtype;
  *KERNEL(stage, order, td_search, search) =
      (td_search_params){(uint64_t)count, length, sorted->strides[0], routine->search.right};
  set_threads(stage, count, 16.0 * (1 + td_ceil_log2(length)));
}

static void sort(const td_routine *routine, int64_t number, td_cuda_stage *stage) {
  const td_array *x = &routine->operands[0];
  int64_t width = x->type.shape.extents[1], count = count_of(x);
  stage->dtype = x->type.dtype;
  stage->stage_count = 1 + td_ceil_log2(td_ceil_div(width, TD_SORT_FIRST_RUN));
  td_sort_params *p = KERNEL(stage, order, td_sort, sort);
  *p = (td_sort_params){extent_of(width),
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
    p->positions_at[i] = (number + i + 1) % 2 ? bytes_of(packs, 16 * each) : 0;
    p->values_at[i] = p->positions_at[i] + bytes_of(packs, 16 * position_size);
  }
  stage->scratch_bytes = bytes_of(packs, 16 * each * TD_MIN(stage->stage_count - 1, 2));
  set_threads(stage, count, 64);
}

void td_cuda_stage_at(const td_routine *routine, td_cuda_thresholds thresholds, int64_t number,
                      td_cuda_stage *out_stage) {
  int64_t serial = thresholds.serial_count;
  *out_stage = (td_cuda_stage){.dtype = routine->result.type.dtype, .stage_count = 1};
  switch (routine->kind) {
    case TD_ROUTINE_MATMUL:
    case TD_ROUTINE_CONV: product(routine, serial, number, out_stage); break;
    case TD_ROUTINE_MAX_POOL:
    case TD_ROUTINE_AVG_POOL: pool(routine, serial, number, out_stage); break;
    case TD_ROUTINE_SOFTMAX:
    case TD_ROUTINE_LOG_SOFTMAX:
    case TD_ROUTINE_LAYER_NORM:
    case TD_ROUTINE_RMS_NORM: rows(routine, number, out_stage); break;
    case TD_ROUTINE_ATTENTION: attention(routine, serial, number, out_stage); break;
    case TD_ROUTINE_GATHER:
    case TD_ROUTINE_PASTE: move(routine, out_stage); break;
    case TD_ROUTINE_SCATTER: scatter(routine, serial, number, out_stage); break;
    case TD_ROUTINE_FILTER: filter(routine, serial, number, out_stage); break;
    case TD_ROUTINE_PAD: pad(routine, out_stage); break;
    case TD_ROUTINE_SCAN: scan(routine, number, out_stage); break;
    case TD_ROUTINE_SEARCH: search(routine, out_stage); break;
    case TD_ROUTINE_SORT: sort(routine, number, out_stage); break;
    case TD_ROUTINE_COUNT: TD_ASSERT(false);
  }
}

void td_cuda_emit_stage(const td_cuda_stage *stage, const char *name, td_text *text) {
  if (stage->argument_count >= 0 && td_is_complex(stage->dtype))
    td_text_printf(text, "%s", td_cuda_complex_source);
  td_text_printf(text, "%s%s", td_cuda_common_source, stage->source);
  td_text_printf(text,
                 "extern \"C\" __global__ void __launch_bounds__(TD_CUDA_THREADS) %s(\n"
                 "    const __grid_constant__ td_routine_io io, const __grid_constant__ %s p) {\n"
                 "  %s",
                 name, stage->params_type, stage->function);
  if (stage->argument_count >= 0) td_text_printf(text, "<td_%s_type", td_dtype_name(stage->dtype));
  for (int i = 0; i < stage->argument_count; i++) td_text_printf(text, ", %d", stage->arguments[i]);
  td_text_printf(text, "%s(io, p);\n}\n", stage->argument_count >= 0 ? ">" : "");
}

td_status td_cuda_launch_stage(td_cuda_stage *stage, const td_cuda_kernel *kernel, td_routine_io io,
                               td_cuda_queue *queue, td_error *err) {
  td_cuda_grid grid = {
      kernel, {&io, &stage->params}, &io.first_block, stage->blocks, stage->block_ns};
  return td_cuda_launch_grid(queue, grid, err);
}

td_status td_cuda_launch_stages(const td_routine *routine, td_cuda_thresholds thresholds,
                                const td_cuda_routine_kernels *kernels, const td_routine_io *io,
                                td_cuda_queue *queue, td_error *err) {
  td_cuda_stage stage;
  int64_t number = 0;
  do {
    td_cuda_stage_at(routine, thresholds, number, &stage);
    TD_TRY(td_cuda_launch_stage(&stage, stage.is_finish ? kernels->finish : kernels->first, *io,
                                queue, err));
  } while (++number < stage.stage_count);
  return TD_OK;
}
