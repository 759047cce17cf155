/* Cuts a routine into stages, each one launch of one of our own kernels. A block's work is bounded,
 * so a stage can be launched in slices. Any thread may call. */
#ifndef TD_CUDA_ROUTINES_STAGE_H
#define TD_CUDA_ROUTINES_STAGE_H

#include "kernels/cuda/pass.h"
#include "kernels/cuda/queue.h"
#include "kernels/cuda/routines/params.h"

typedef struct {
  /* The kernel: a function in source, the type of its params, and its template's arguments. It
   * holds no size, and only a product's finish differs from the routine's first stage. */
  const char *source, *function, *params_type;
  td_dtype dtype;
  int argument_count, arguments[2]; /* After the dtype; -1 for a function that is no template. */
  bool is_finish;

  int64_t stage_count;  /* Of the routine. */
  size_t scratch_bytes; /* The same. Sticks at SIZE_MAX. */
  int64_t blocks;
  double block_ns; /* A block's share of the whole GPU's time, by the guesses in pass.h. */
  union {
    td_product_params product;
    td_finish_params finish;
    td_pool_params pool;
    td_rows_params rows;
    td_attention_params attention;
    td_move_params move;
    td_pad_params pad;
    td_filter_params filter;
    td_scatter_params scatter;
    td_scan_params scan;
    td_search_params search;
    td_sort_params sort;
  } params;
} td_cuda_stage;

/* There is always a stage 0. */
void td_cuda_stage_at(const td_routine *routine, td_cuda_thresholds thresholds, int64_t number,
                      td_cuda_stage *out_stage);

/* The stage that applies a product's activation to its result, after the bias and the residual if
 * it adds. Returns false if that is nothing. */
bool td_cuda_finish_stage(const td_routine *routine, bool adds, td_cuda_stage *out_stage);

/* Appends the stage's kernel, with this name. Its arguments are a td_routine_io and the params. */
void td_cuda_emit_stage(const td_cuda_stage *stage, const char *name, td_text *text);

typedef struct {
  const td_cuda_kernel *first, *finish; /* Only a product has the second. */
} td_cuda_routine_kernels;

/* These queue one stage, and all of a routine's. */
TD_MUST_USE td_status td_cuda_launch_stage(td_cuda_stage *stage, const td_cuda_kernel *kernel,
                                           td_routine_io io, td_cuda_queue *queue, td_error *err);
TD_MUST_USE td_status td_cuda_launch_stages(const td_routine *routine,
                                            td_cuda_thresholds thresholds,
                                            const td_cuda_routine_kernels *kernels,
                                            const td_routine_io *io, td_cuda_queue *queue,
                                            td_error *err);

static inline bool td_cuda_multiplies(const td_routine *routine) {
  return routine->kind == TD_ROUTINE_MATMUL || routine->kind == TD_ROUTINE_CONV;
}

/* Of a matmul's array. One that is not has its columns together. */
static inline bool td_cuda_is_row_major(const td_array *array) {
  int last = array->type.shape.rank - 1;
  const int64_t *extents = array->type.shape.extents;
  return (array->strides[last] == 1 || extents[last] == 1) &&
         (array->strides[last - 1] >= extents[last] || extents[last - 1] == 1);
}

/* The multiplications of a matmul or a convolution. */
double td_cuda_product_terms(const td_routine *routine);

/* The largest power of two, up to 256, that an array's address is a multiple of. */
static inline uint32_t td_cuda_alignment(const td_array *array) {
  uint64_t bytes = (uint64_t)array->offset * td_dtype_size(array->type.dtype) | 256;
  return array->given ? (uint32_t)(bytes & -bytes) : 256;
}

#endif
