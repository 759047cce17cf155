/* What lays out a stage of each kind of routine, for stage.c. Each of those functions is given a
 * stage that has only the result's dtype and a count of 1. serial is the most steps that one thread
 * takes in a stage, and number says which stage is wanted. */
#ifndef TD_CUDA_ROUTINES_STAGE_PARTS_H
#define TD_CUDA_ROUTINES_STAGE_PARTS_H

#include "kernels/cuda/routines/stage.h"

/* network_stages.c */
void td_cuda_product_stage(const td_routine *routine, int64_t serial, int64_t number,
                           td_cuda_stage *stage);
void td_cuda_pool_stage(const td_routine *routine, int64_t serial, int64_t number,
                        td_cuda_stage *stage);
void td_cuda_rows_stage(const td_routine *routine, int64_t number, td_cuda_stage *stage);
void td_cuda_attention_stage(const td_routine *routine, int64_t serial, int64_t number,
                             td_cuda_stage *stage);

/* index_stages.c */
void td_cuda_move_stage(const td_routine *routine, td_cuda_stage *stage);
void td_cuda_pad_stage(const td_routine *routine, td_cuda_stage *stage);
void td_cuda_scatter_stage(const td_routine *routine, int64_t serial, int64_t number,
                           td_cuda_stage *stage);
void td_cuda_filter_stage(const td_routine *routine, int64_t serial, int64_t number,
                          td_cuda_stage *stage);
void td_cuda_scan_stage(const td_routine *routine, int64_t number, td_cuda_stage *stage);
void td_cuda_search_stage(const td_routine *routine, td_cuda_stage *stage);
void td_cuda_sort_stage(const td_routine *routine, int64_t number, td_cuda_stage *stage);

enum { TD_BUSY_BLOCKS = 256 }; /* Enough to fill a GPU. */

/* Names the stage's kernel, and gives its params. */
#define TD_KERNEL(stage, file, name, type)                               \
  ((stage)->source = td_cuda_##file##_source, (stage)->function = #name, \
   (stage)->params_type = "td_" #type "_params", &(stage)->params.type)

static inline td_extent td_as_extent(int64_t count) {
  return (td_extent){(uint64_t)count, td_cuda_magic(count, 64), (uint32_t)td_ceil_log2(count)};
}

static inline int64_t td_count_of(const td_array *array) {
  return td_shape_count(&array->type.shape);
}

/* Of what kernels call the dtype's sum. */
static inline int64_t td_sum_size(td_dtype dtype) {
  return (int64_t)TD_MAX(td_dtype_size(dtype), 4);
}

static inline void td_set_threads(td_cuda_stage *stage, int64_t threads, double bytes_each) {
  stage->blocks = td_ceil_div(threads, TD_CUDA_THREADS);
  stage->block_ns = bytes_each * TD_CUDA_THREADS / TD_CUDA_DEVICE_BYTES_PER_NS;
}

/* Gives each stage its part of a loop. */
static inline td_stint td_take_stint(td_cuda_stage *stage, int64_t count, int64_t each,
                                     int64_t number) {
  stage->stage_count = td_ceil_div(count, each);
  int64_t first = number * each;
  return (td_stint){(uint64_t)first, (uint64_t)(first + TD_MIN(each, count - first)),
                    number == stage->stage_count - 1};
}

/* The axes of shape that are in the mask, merged as far as the arrays allow. Those may be NULL. */
td_space td_cuda_space_of(const td_shape *shape, uint32_t axes, const td_array *const arrays[3]);

#endif
