/* The three changes of basis in Winograd's F(2 x 2, 3 x 3). Each goes along the rows of a small
 * square and then down its columns, for a vector of channels at once. */
#include "kernels/cpu/loops.h"
#include "kernels/cpu/loops/vector.h"

TD_INLINE void change_pixels(vector_f32 out[4], vector_f32 a, vector_f32 b, vector_f32 c,
                             vector_f32 d) {
  out[0] = a - c, out[1] = b + c, out[2] = c - b, out[3] = b - d;
}

static void pixels(float *out, int64_t plane, const float *const *x, int64_t first, int64_t count) {
  for (int64_t at = first; at < first + count; at += LANES_f32, out += LANES_f32) {
    vector_f32 rows[4][4], column[4];
    TD_UNROLL for (int i = 0; i < 4; i++) {
      const float *const *row = x + 4 * i;
      change_pixels(rows[i], load_f32(row[0] + at), load_f32(row[1] + at), load_f32(row[2] + at),
                    load_f32(row[3] + at));
    }
    TD_UNROLL for (int j = 0; j < 4; j++) {
      change_pixels(column, rows[0][j], rows[1][j], rows[2][j], rows[3][j]);
      TD_UNROLL for (int i = 0; i < 4; i++) store_f32(out + (4 * i + j) * plane, column[i]);
    }
  }
}

/* The middle two should be halved, which is left to change_sums(). */
TD_INLINE void change_taps(vector_f32 out[4], vector_f32 a, vector_f32 b, vector_f32 c) {
  out[0] = a, out[1] = (a + c) + b, out[2] = (a + c) - b, out[3] = c;
}

static void taps(float *out, int64_t plane, const float *weights, int64_t tap, int64_t count) {
  for (int64_t at = 0; at < count; at += LANES_f32) {
    vector_f32 rows[3][4], column[4];
    TD_UNROLL for (int i = 0; i < 3; i++) {
      const float *row = weights + 3 * i * tap + at;
      change_taps(rows[i], load_f32(row), load_f32(row + tap), load_f32(row + 2 * tap));
    }
    TD_UNROLL for (int j = 0; j < 4; j++) {
      change_taps(column, rows[0][j], rows[1][j], rows[2][j]);
      TD_UNROLL for (int i = 0; i < 4; i++) store_f32(out + (4 * i + j) * plane + at, column[i]);
    }
  }
}

TD_INLINE void change_sums(vector_f32 out[2], vector_f32 a, vector_f32 b, vector_f32 c,
                           vector_f32 d) {
  out[0] = TD_FMA_f32(b + c, splat_f32(0.5f), a), out[1] = TD_FMA_f32(b - c, splat_f32(0.5f), -d);
}

static bool sums(const td_square *from) {
  td_square square = *from;
  vector_f32 zero_if_finite = {0};
  for (int64_t at = 0, plane = square.plane; at < square.count; at += LANES_f32) {
    vector_f32 rows[4][2], column[2], bias = {0};
    if (square.bias) bias = load_f32(square.bias + at);
    TD_UNROLL for (int i = 0; i < 4; i++) {
      const float *row = square.sums + 4 * i * plane + at;
      change_sums(rows[i], load_f32(row), load_f32(row + plane), load_f32(row + 2 * plane),
                  load_f32(row + 3 * plane));
    }
    TD_UNROLL for (int j = 0; j < 2; j++) {
      change_sums(column, rows[0][j], rows[1][j], rows[2][j], rows[3][j]);
      TD_UNROLL for (int i = 0; i < 2; i++) {
        int64_t position = square.positions[2 * i + j];
        if (position < 0) continue;
        zero_if_finite += column[i] * 0;
        vector_f32 x = column[i] + bias;
        if (square.residual) x += load_f32(square.residual + position + at);
        store_f32(square.out + position + at, square.rectifies ? rectify_f32(x) : x);
      }
    }
  }
  return total_f32(zero_if_finite) == 0;
}

TD_DEFINE_FILL(winograd) { loops->winograd = (td_winograd_loops){pixels, taps, sums}; }
