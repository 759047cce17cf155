#include "kernels/cuda/routines/stage.h"

#include "kernels/cuda/routines/stage_parts.h"

_Static_assert((int)TD_CUDA_RANK == TD_MAX_RANK, "a space holds any shape");
_Static_assert((int)TD_CUDA_SILU == TD_ACTIVATION_SILU && (int)TD_CUDA_WRAP == TD_PAD_WRAP &&
                   (int)TD_CUDA_MINIMUM == TD_COMBINE_MINIMUM,
               "kernels number these alike");
_Static_assert(sizeof(td_cuda_stage) + sizeof(td_routine_io) <= 4096, "the arguments fit");

extern const char td_cuda_common_source[], td_cuda_complex_source[];

td_space td_cuda_space_of(const td_shape *shape, uint32_t axes, const td_array *const arrays[3]) {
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
      space.extents[last] = td_as_extent((int64_t)space.extents[last].count * extent);
    } else {
      for (int i = 0; i < 3; i++)
        space.strides[i][space.rank] = arrays[i] ? arrays[i]->strides[axis] : 0;
      space.extents[space.rank++] = td_as_extent(extent);
    }
    space.count *= (uint64_t)extent;
  }
  return space;
}

void td_cuda_stage_at(const td_routine *routine, td_cuda_thresholds thresholds, int64_t number,
                      td_cuda_stage *out_stage) {
  int64_t serial = thresholds.serial_count;
  *out_stage = (td_cuda_stage){.dtype = routine->result.type.dtype, .stage_count = 1};
  switch (routine->kind) {
    case TD_ROUTINE_MATMUL:
    case TD_ROUTINE_CONV: td_cuda_product_stage(routine, serial, number, out_stage); break;
    case TD_ROUTINE_MAX_POOL:
    case TD_ROUTINE_AVG_POOL: td_cuda_pool_stage(routine, serial, number, out_stage); break;
    case TD_ROUTINE_SOFTMAX:
    case TD_ROUTINE_LOG_SOFTMAX:
    case TD_ROUTINE_LAYER_NORM:
    case TD_ROUTINE_RMS_NORM: td_cuda_rows_stage(routine, number, out_stage); break;
    case TD_ROUTINE_ATTENTION: td_cuda_attention_stage(routine, serial, number, out_stage); break;
    case TD_ROUTINE_GATHER:
    case TD_ROUTINE_PASTE: td_cuda_move_stage(routine, out_stage); break;
    case TD_ROUTINE_SCATTER: td_cuda_scatter_stage(routine, serial, number, out_stage); break;
    case TD_ROUTINE_FILTER: td_cuda_filter_stage(routine, serial, number, out_stage); break;
    case TD_ROUTINE_PAD: td_cuda_pad_stage(routine, out_stage); break;
    case TD_ROUTINE_SCAN: td_cuda_scan_stage(routine, number, out_stage); break;
    case TD_ROUTINE_SEARCH: td_cuda_search_stage(routine, out_stage); break;
    case TD_ROUTINE_SORT: td_cuda_sort_stage(routine, number, out_stage); break;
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
