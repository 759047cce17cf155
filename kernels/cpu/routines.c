#include "kernels/cpu/routines.h"

#include <math.h>
#include <string.h>

static void cut_convolution(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  if (routine->product.in_planes)
    td_cut_planes(routine, loops, cut);
  else
    (td_winograd_suits(routine, loops) ? td_cut_winograd : td_cut_product)(routine, loops, cut);
}

static void run_convolution(td_chunk *chunk) {
  if (chunk->routine->product.in_planes)
    td_run_planes(chunk);
  else
    (td_winograd_suits(chunk->routine, chunk->loops) ? td_run_winograd : td_run_product)(chunk);
}

static const struct {
  td_cutter *cut;
  td_runner *run;
} kinds[TD_ROUTINE_COUNT] = {
    [TD_ROUTINE_MATMUL] = {td_cut_product, td_run_product},
    [TD_ROUTINE_CONV] = {cut_convolution, run_convolution},
    [TD_ROUTINE_MAX_POOL] = {td_cut_pooling, td_run_pooling},
    [TD_ROUTINE_AVG_POOL] = {td_cut_pooling, td_run_pooling},
    [TD_ROUTINE_SOFTMAX] = {td_cut_rows, td_run_rows},
    [TD_ROUTINE_LOG_SOFTMAX] = {td_cut_rows, td_run_rows},
    [TD_ROUTINE_LAYER_NORM] = {td_cut_rows, td_run_rows},
    [TD_ROUTINE_RMS_NORM] = {td_cut_rows, td_run_rows},
    [TD_ROUTINE_ATTENTION] = {td_cut_attention, td_run_attention},
    [TD_ROUTINE_GATHER] = {td_cut_move, td_run_gather},
    [TD_ROUTINE_SCATTER] = {td_cut_scatter, td_run_scatter},
    [TD_ROUTINE_PASTE] = {td_cut_move, td_run_paste},
    [TD_ROUTINE_FILTER] = {td_cut_filter, td_run_filter},
    [TD_ROUTINE_PAD] = {td_cut_move, td_run_pad},
    [TD_ROUTINE_SCAN] = {td_cut_scan, td_run_scan},
    [TD_ROUTINE_SEARCH] = {td_cut_search, td_run_search},
    [TD_ROUTINE_SORT] = {td_cut_sort, td_run_sort},
};

void td_routine_cut(const td_routine *routine, const td_loops *loops, td_cut *out_cut) {
  td_cut cut = {.pass_count = 1};
  kinds[routine->kind].cut(routine, loops, &cut);
  double unit_ns = cut.ns / (double)cut.pass_count / (double)cut.unit_count;
  if (!cut.units_per_chunk) cut.units_per_chunk = (int64_t)fmax(TD_CHUNK_NS / unit_ns, 1);
  cut.chunk_count = td_ceil_div(cut.unit_count, cut.units_per_chunk);
  *out_cut = cut;
}

static char *first_element(const td_array *array, const td_bindings *bindings) {
  return td_host_slot(&bindings->slots, array->slot) +
         array->offset * (int64_t)td_dtype_size(array->type.dtype);
}

bool td_routine_run(const td_routine *routine, const td_loops *loops, const td_cut *cut,
                    const td_bindings *bindings, char *workspace, int64_t pass, int64_t chunk,
                    int64_t *out_bad_index) {
  td_chunk work; /* Clearing it would take as long as a small routine. */
  work.routine = routine, work.loops = loops, work.cut = cut;
  work.result = first_element(&routine->result, bindings);
  work.workspace = workspace;
  work.scalars = bindings->scalars;
  work.pass = pass;
  work.first = chunk * cut->units_per_chunk;
  work.end = work.first + TD_MIN(cut->units_per_chunk, cut->unit_count - work.first);
  work.faulted = false, work.bad_index = 0;
  for (int i = 0; i < TD_ROUTINE_MAX_OPERANDS; i++)
    work.operands[i] =
        routine->operands[i].given ? first_element(&routine->operands[i], bindings) : NULL;
  kinds[routine->kind].run(&work);
  *out_bad_index = work.bad_index;
  return !work.faulted;
}

void td_copy_as(const td_loops *loops, td_dtype to, void *out, td_dtype from, const void *elements,
                int64_t count) {
  if (to != from)
    loops->cast[from](to, out, elements, (size_t)count);
  else if (out != elements)
    memcpy(out, elements, (size_t)count * td_dtype_size(to));
}

const void *td_read_as(const td_loops *loops, td_dtype to, void *scratch, td_dtype from,
                       const void *elements, int64_t count) {
  if (to == from) return elements;
  loops->cast[from](to, scratch, elements, (size_t)count);
  return scratch;
}

double td_chunk_number(const td_chunk *chunk) {
  td_dtype dtype = td_working_dtype(chunk->routine->result.type.dtype);
  return td_scalar_read(dtype, chunk->scalars[chunk->routine->scalar].bytes).f;
}

static void pack_rows(const td_loops *loops, td_dtype to, char *out, int64_t pitch,
                      const td_matrix *from) {
  int64_t size = (int64_t)td_dtype_size(from->dtype), out_size = (int64_t)td_dtype_size(to);
  if (to == from->dtype && from->columns * size % loops->vector_bytes == 0)
    loops->copy_rows(out, pitch * size, from->data, from->row_stride * size, from->rows,
                     from->columns * size);
  else if (pitch == from->columns && from->row_stride == pitch)
    td_copy_as(loops, to, out, from->dtype, from->data, from->rows * pitch);
  else
    for (int64_t row = 0; row < from->rows; row++)
      td_copy_as(loops, to, out + row * pitch * out_size, from->dtype,
                 from->data + row * from->row_stride * size, from->columns);
}

void td_pack(const td_loops *loops, td_dtype to, char *out, int64_t pitch, const td_matrix *from) {
  enum { PIECE_BYTES = 8192, PIECE_COLUMNS = 64 };
  if (from->column_stride == 1 || from->columns == 1) {
    pack_rows(loops, to, out, pitch, from);
    return;
  }
  int64_t size = (int64_t)td_dtype_size(from->dtype), out_size = (int64_t)td_dtype_size(to);
  td_block block = {(size_t)from->rows, (size_t)from->columns, from->row_stride * size,
                    from->column_stride * size};
  if (to == from->dtype && pitch == from->columns) {
    loops->gather(out, from->data, &block, (size_t)size);
    return;
  }
  _Alignas(TD_CACHE_LINE) char gathered[PIECE_BYTES];
  td_matrix piece = {gathered, from->dtype, .column_stride = 1};
  for (int64_t column = 0; column < from->columns; column += piece.columns) {
    piece.columns = piece.row_stride = TD_MIN(PIECE_COLUMNS, from->columns - column);
    int64_t most_rows = PIECE_BYTES / size / piece.columns;
    for (int64_t row = 0; row < from->rows; row += piece.rows) {
      piece.rows = TD_MIN(most_rows, from->rows - row);
      block.rows = (size_t)piece.rows, block.columns = (size_t)piece.columns;
      loops->gather(gathered, from->data + row * block.row_stride + column * block.column_stride,
                    &block, (size_t)size);
      pack_rows(loops, to, out + (row * pitch + column) * out_size, pitch, &piece);
    }
  }
}

void td_pack_panel(const td_loops *loops, td_dtype to, char *out, int64_t pitch,
                   const td_matrix *from) {
  int64_t size = (int64_t)td_dtype_size(to);
  if (from->columns * size % loops->vector_bytes)
    memset(out, 0, (size_t)(from->rows * pitch * size));
  td_pack(loops, to, out, pitch, from);
}
