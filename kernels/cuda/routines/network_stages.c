/* The stages of products, pools, softmax, the norms and attention. */
#include <string.h>

#include "kernels/cuda/routines/stage_parts.h"

extern const char td_cuda_product_source[], td_cuda_pool_source[], td_cuda_rows_source[],
    td_cuda_attention_source[];

enum {
  TERMS_PER_NS = 4000, /* Of our own products. A guess, like those in pass.h. */
  ROW_ELEMENTS = 16,   /* For each thread. */
  LONG_ROW_ELEMENTS = 64,
  LEAST_PART_TERMS = 64,
};

static void set_arguments(td_cuda_stage *stage, int count, int first, int second) {
  stage->argument_count = count;
  stage->arguments[0] = first;
  stage->arguments[1] = second;
}

static bool all_aligned(const td_routine *routine, int first_operand, int64_t width) {
  bool aligned = width * (int64_t)td_dtype_size(routine->result.type.dtype) % 16 == 0 &&
                 routine->result.offset == 0;
  for (int i = first_operand; i < TD_ROUTINE_MAX_OPERANDS; i++)
    aligned &= td_cuda_alignment(&routine->operands[i]) >= TD_CUDA_VECTOR_BYTES;
  return aligned;
}

static td_window_params window_of(const td_routine *routine, int64_t groups) {
  const td_window *window = &routine->product.window;
  const int64_t *x = routine->operands[0].type.shape.extents;
  td_window_params params = {.channels = td_as_extent(x[4] / groups), .pitch = x[4]};
  for (int i = 0; i < TD_SPATIAL_AXES; i++) {
    params.out[i] = td_as_extent(routine->result.type.shape.extents[1 + i]);
    params.taps[i] = td_as_extent(routine->kind == TD_ROUTINE_CONV
                                      ? routine->operands[1].type.shape.extents[1 + i]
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
  return (double)td_count_of(&routine->result) * (double)terms_of(routine);
}

bool td_cuda_finish_stage(const td_routine *routine, bool adds, td_cuda_stage *out_stage) {
  const td_type *type = &routine->result.type;
  int64_t count = td_count_of(&routine->result), pitch = type->shape.extents[type->shape.rank - 1];
  *out_stage = (td_cuda_stage){.dtype = type->dtype, .is_finish = true, .stage_count = 1};
  adds &= routine->operands[2].given || routine->operands[3].given;
  *TD_KERNEL(out_stage, product, td_finish, finish) =
      (td_finish_params){(uint64_t)count,
                         0,
                         td_as_extent(pitch),
                         routine->product.activation,
                         adds,
                         all_aligned(routine, 2, pitch)};
  int64_t lanes = TD_MIN(8, TD_CUDA_VECTOR_BYTES / (int64_t)td_dtype_size(type->dtype));
  td_set_threads(out_stage, td_ceil_div(count, lanes), 3 * TD_CUDA_VECTOR_BYTES);
  return adds || routine->product.activation;
}

static void lay_out_product(const td_routine *routine, td_product_params *p) {
  const td_array *a = &routine->operands[0], *b = &routine->operands[1], *y = &routine->result;
  int last = y->type.shape.rank - 1;
  p->pitch = p->columns = (uint64_t)y->type.shape.extents[last];
  if (routine->kind == TD_ROUTINE_MATMUL) {
    p->batch =
        td_cuda_space_of(&y->type.shape, (1u << (last - 1)) - 1, (const td_array *[]){a, b, y});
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
                        {td_as_extent(groups)},
                        .strides = {{(int64_t)p->window.channels.count},
                                    {(int64_t)(p->columns * p->terms)},
                                    {(int64_t)p->columns}}};
}

/* The terms that one block sums. They are split if they are very many, or the tiles too few. */
static int64_t part_length(const td_routine *routine, int64_t serial) {
  const td_shape *shape = &routine->result.type.shape;
  int64_t columns = shape->extents[shape->rank - 1], terms = terms_of(routine);
  int64_t tiles = td_ceil_div(td_count_of(&routine->result) / columns, TD_PRODUCT_TILE) *
                  td_ceil_div(columns, TD_PRODUCT_TILE);
  int64_t length = TD_MAX(td_ceil_div(terms, TD_MAX(TD_BUSY_BLOCKS / tiles, 1)), LEAST_PART_TERMS);
  return td_ceil_div(TD_MIN(length, serial), TD_PRODUCT_STEP) * TD_PRODUCT_STEP;
}

void td_cuda_product_stage(const td_routine *routine, int64_t serial, int64_t number,
                           td_cuda_stage *stage) {
  int64_t terms = terms_of(routine), length = part_length(routine, serial);
  int64_t count = td_count_of(&routine->result), parts = td_ceil_div(terms, length);
  if (number) {
    td_cuda_finish_stage(routine, true, stage);
    stage->params.finish.parts = (uint64_t)parts;
    stage->block_ns *= (double)parts;
  } else {
    td_product_params *p = TD_KERNEL(stage, product, td_product, product);
    *p = (td_product_params){.parts = td_as_extent(parts),
                             .terms = (uint64_t)terms,
                             .part_terms = (uint64_t)length,
                             .count = (uint64_t)count,
                             .activation = routine->product.activation};
    lay_out_product(routine, p);
    p->across = td_as_extent(td_ceil_div((int64_t)p->columns, TD_PRODUCT_TILE));
    p->down = td_as_extent(td_ceil_div((int64_t)p->rows, TD_PRODUCT_TILE));
    set_arguments(stage, 1, routine->kind == TD_ROUTINE_CONV, 0);
    size_t blocks = td_bytes_of((int64_t)(p->across.count * p->down.count * p->batch.count), parts);
    stage->blocks = (int64_t)TD_MIN(blocks, (size_t)INT64_MAX);
    stage->block_ns = (double)(TD_MIN(terms, length) + 2 * TD_PRODUCT_STEP) * TD_PRODUCT_TILE *
                      TD_PRODUCT_TILE / TERMS_PER_NS * (td_sum_size(stage->dtype) == 8 ? 8 : 1);
  }
  stage->stage_count = 1 + (parts > 1);
  if (parts > 1) stage->scratch_bytes = td_bytes_of(count, parts * td_sum_size(stage->dtype));
}

void td_cuda_pool_stage(const td_routine *routine, int64_t serial, int64_t number,
                        td_cuda_stage *stage) {
  td_pool_params *p = TD_KERNEL(stage, pool, td_pool, pool);
  int64_t count = td_count_of(&routine->result), taps = 1;
  *p = (td_pool_params){window_of(routine, 1), (uint64_t)count,
                        .averages = routine->kind == TD_ROUTINE_AVG_POOL,
                        .counts_padding = routine->product.counts_padding};
  for (int i = 0; i < TD_SPATIAL_AXES; i++)
    taps *= TD_MIN((int64_t)p->window.taps[i].count, p->window.in[i]);
  p->taps = td_take_stint(stage, taps, serial / 4, number);
  if (stage->stage_count > 1) stage->scratch_bytes = td_bytes_of(count, 8);
  td_set_threads(stage, count, 8 + 2 * (double)(p->taps.end - p->taps.first));
}

void td_cuda_rows_stage(const td_routine *routine, int64_t number, td_cuda_stage *stage) {
  int64_t count = routine->result.type.shape.extents[0];
  int64_t width = routine->result.type.shape.extents[1];
  bool is_long = width > ROW_ELEMENTS * TD_CUDA_THREADS &&
                 width <= LONG_ROW_ELEMENTS * TD_CUDA_THREADS && stage->dtype != TD_F64;
  int elements = is_long ? LONG_ROW_ELEMENTS : ROW_ELEMENTS;
  int64_t chunks = td_ceil_div(width, (int64_t)elements * TD_CUDA_THREADS);
  int shift = td_ceil_log2(TD_MIN(td_ceil_div(width, elements), TD_CUDA_THREADS));
  td_rows_params *p = TD_KERNEL(stage, rows, td_normalize, rows);
  *p = (td_rows_params){(uint64_t)count,
                        (uint64_t)width,
                        td_as_extent(chunks),
                        chunks > 1 ? TD_ROWS_MEASURE + (int)number : TD_ROWS_WHOLE,
                        shift,
                        all_aligned(routine, 0, width),
                        routine->kind == TD_ROUTINE_LOG_SOFTMAX,
                        routine->kind == TD_ROUTINE_LAYER_NORM};
  set_arguments(stage, 2, p->centres || routine->kind == TD_ROUTINE_RMS_NORM, elements);
  td_set_threads(stage, (p->phase == TD_ROWS_COMBINE ? count : count * chunks) << shift,
                 2.0 * elements * (double)td_dtype_size(stage->dtype));
  if (chunks == 1) return;
  stage->stage_count = 3;
  stage->scratch_bytes = td_bytes_of(count * (chunks + 1), 2 * td_sum_size(stage->dtype));
}

void td_cuda_attention_stage(const td_routine *routine, int64_t serial, int64_t number,
                             td_cuda_stage *stage) {
  const int64_t *k = routine->operands[1].type.shape.extents;
  const int64_t *y = routine->result.type.shape.extents;
  bool is_f64 = stage->dtype == TD_F64;
  int columns = y[3] <= 32 ? 2 : y[3] <= 64 || is_f64 ? 4 : 8;
  int64_t across = td_ceil_div(y[3], (int64_t)16 * columns), heads = y[0] * y[1];
  /* Tall tiles read less, but there must be enough of them. Either gives the same bits. */
  int height = !is_f64 && y[2] > 32 && heads * td_ceil_div(y[2], 64) >= serial / 64 ? 4 : 1;
  int64_t down = td_ceil_div(y[2], (int64_t)16 * height), terms = k[3] + (int64_t)16 * columns;
  td_attention_params *p = TD_KERNEL(stage, attention, td_attention, attention);
  *p = (td_attention_params){
      td_as_extent(across),
      td_as_extent(down),
      td_as_extent(y[1]),
      td_as_extent(y[1] / k[1]),
      (uint64_t)y[2],
      (uint64_t)k[3],
      (uint64_t)y[3],
      td_take_stint(stage, k[2], TD_MAX(serial / terms, 1) * TD_ATTENTION_KEYS, number),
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
    stage->scratch_bytes = td_bytes_of(
        stage->blocks, td_sum_size(stage->dtype) * TD_CUDA_THREADS * height * (columns + 2));
}
