#include "kernels/cpu/routines/product_finish.h"

#include <string.h>

/* The steps of that op's recipe. */
void td_activate_piece(const td_loops *loops, td_activation activation, td_dtype dtype, void *x,
                       int64_t count) {
  static const int rows[] = {[TD_ACTIVATION_GELU] = TD_OP_gelu,
                             [TD_ACTIVATION_GELU_ERF] = TD_OP_gelu_erf,
                             [TD_ACTIVATION_SILU] = TD_OP_silu};
  static const int powers[] = {[TD_ACTIVATION_GELU] = TD_OP_gelu_power,
                               [TD_ACTIVATION_GELU_ERF] = TD_OP_gaussian_power,
                               [TD_ACTIVATION_SILU] = TD_OP_silu_power};
  int gate = activation == TD_ACTIVATION_GELU_ERF ? TD_OP_normal_gate : TD_OP_logistic_gate;
  _Alignas(TD_CACHE_LINE) char scratch[2][TD_PIECE_BYTES];
  td_apply_loop *whole = loops->apply[rows[activation]][dtype];
  if (whole) {
    whole(scratch[0], x, NULL, NULL, (size_t)count);
  } else {
    loops->apply[powers[activation]][dtype](scratch[0], x, NULL, NULL, (size_t)count);
    loops->apply[TD_OP_exp][dtype](scratch[1], scratch[0], NULL, NULL, (size_t)count);
    loops->apply[gate][dtype](scratch[0], x, scratch[1], NULL, (size_t)count);
  }
  memcpy(x, scratch[0], (size_t)count * td_dtype_size(dtype));
}

/* For a 16-bit float or an 8-bit integer, and for the activations that take several steps. */
static void finish_piece(const td_chunk *chunk, td_dtype working, td_finish finish) {
  const td_loops *loops = chunk->loops;
  td_dtype dtype = chunk->routine->result.type.dtype;
  bool widens = td_dtype_size(dtype) != td_dtype_size(working);
  _Alignas(TD_CACHE_LINE) char finished[TD_PIECE_BYTES], scratch[2 * TD_PIECE_BYTES];
  if (widens && finish.bias)
    finish.bias = td_read_as(loops, working, scratch, dtype, finish.bias, finish.columns);
  if (widens && finish.residual) {
    td_pack(loops, working, scratch + TD_PIECE_BYTES, finish.sums_pitch,
            &(td_matrix){finish.residual, dtype, finish.rows, finish.columns, finish.residual_pitch,
                         1});
    finish.residual = scratch + TD_PIECE_BYTES, finish.residual_pitch = finish.sums_pitch;
  }
  char *out = finish.out, *values = (char *)finish.sums;
  int64_t pitch = finish.out_pitch;
  if (finish.bias || finish.residual || finish.rectifies || finish.columns < finish.sums_pitch) {
    finish.out = values = finished, finish.out_pitch = finish.columns;
    loops->product[working].finish(&finish);
  }
  td_activation activation = chunk->routine->product.activation;
  if (activation > TD_ACTIVATION_RELU)
    td_activate_piece(loops, activation, working, values, finish.rows * finish.columns);
  td_pack(loops, dtype, out, pitch,
          &(td_matrix){values, working, finish.rows, finish.columns, finish.columns, 1});
}

void td_finish_sums(const td_chunk *chunk, td_dtype working, const td_finish *finish) {
  if (td_finishes_plainly(chunk->routine, working)) {
    chunk->loops->product[working].finish(finish);
    return;
  }
  int64_t row_bytes = finish->sums_pitch * (int64_t)td_dtype_size(working);
  int64_t size = (int64_t)td_dtype_size(chunk->routine->result.type.dtype);
  for (int64_t row = 0, most = TD_PIECE_BYTES / row_bytes; row < finish->rows; row += most) {
    td_finish piece = *finish;
    piece.rows = TD_MIN(most, finish->rows - row);
    piece.sums += row * row_bytes, piece.out += row * piece.out_pitch * size;
    if (piece.residual) piece.residual += row * piece.residual_pitch * size;
    finish_piece(chunk, working, piece);
  }
}
