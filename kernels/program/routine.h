/* A routine is a step whose elements depend on many others, so that no group can express it: a
 * matrix product, a softmax, a gather. A backend runs each with a library or a kernel of its own.
 *
 * The planner leaves a backend few cases. No operand and no result is empty. Operands that hold
 * data have the result's dtype, and indices are i64. Whatever does not lie as its routine asks is
 * first copied by a group. No operand shares the result's slot. f16 and bf16 are computed in f32,
 * though a GPU may round attention's probabilities before it applies them. Only the scans and the
 * routines that move elements meet complex numbers. */
#ifndef TD_PROGRAM_ROUTINE_H
#define TD_PROGRAM_ROUTINE_H

#include "kernels/ops/settings.h"

enum { TD_ROUTINE_MAX_OPERANDS = 4 };

/* Of a window over planes: its taps, and how far its last row and column lie from its first. */
enum { TD_PLANE_MAX_TAPS = 1024, TD_PLANE_MAX_DOWN = 32, TD_PLANE_MAX_ACROSS = 256 };

/* Element (i, j, ...) is at offset + i * strides[0] + j * strides[1] + ..., counted in elements.
 * "Dense" below means row-major, at any offset. */
typedef struct {
  bool given; /* False for an optional operand that was left out. */
  uint32_t slot;
  td_type type;
  int64_t offset;
  int64_t strides[TD_MAX_RANK];
  /* If not 0, these are weights that lie in panels (kernels/base/panels.h), and strides are unused.
   * Only a backend with that panel_width meets them. */
  int panel_width;
} td_array;

typedef enum {
  /* activation(a @ b + bias + residual). a is [batch..., M, K], b is [batch..., K, N] and the
   * result is [batch..., M, N], dense. All have one rank, and a batch stride may be 0. Of the last
   * two strides of a or b, one is 1 and the other is at least the extent that it steps over. Where
   * b has no batch and strides allow, the batch is already part of M. b alone may be in panels, and
   * then repeats over any batch. bias is [N] and residual has the result's shape; both are optional
   * and dense. The dtype is a float, or an integer that wraps. */
  TD_ROUTINE_MATMUL,
  /* activation(conv(x, weight) + bias + residual), in floats. x is [N, D, H, W, C], weight is
   * [O, D, H, W, C / groups], and the result and residual are [N, D, H, W, O]. All are dense,
   * though weight may be in panels. Fewer spatial axes come as leading extents of 1.
   *
   * With in_planes, x, the result and the residual are [N * groups, H, W], and weight is
   * [groups, H, W] and not in panels. The window's strides are 1, and it keeps to the limits above.
   */
  TD_ROUTINE_CONV,
  /* x and the result are as for a convolution. Padding never wins a maximum, NaN does, and a window
   * that meets no element gives the dtype's lowest value. An average is in floats. The last window
   * may reach past the padding, and that part never counts. */
  TD_ROUTINE_MAX_POOL,
  TD_ROUTINE_AVG_POOL,
  /* x and the result are [rows, width], dense floats. The norms may also have weight, and the first
   * may have bias, both [width] and dense. Their operand 3, if given, is like x and is added to it
   * first. A row's order of summing depends on its width alone. */
  TD_ROUTINE_SOFTMAX,
  TD_ROUTINE_LOG_SOFTMAX,
  TD_ROUTINE_LAYER_NORM,
  TD_ROUTINE_RMS_NORM,
  /* softmax(q @ k^T * scale + mask) @ v, in floats. q is [B, H, Sq, D], k is [B, Hk, Sk, D], v is
   * [B, Hk, Sk, Dv] and the result is [B, H, Sq, Dv]. Hk divides H, and head h uses h / (H / Hk).
   * Their last strides are 1 and the others not negative, the result's included. The optional mask
   * is [B, H, Sq, Sk] with any such strides: floats to add, or bools where false hides a key. A
   * query all of whose scores are -inf gives zeros, or NaN with hidden_is_nan. Memory does not grow
   * with Sq * Sk. */
  TD_ROUTINE_ATTENTION,
  /* result[p] = x[p + index[p] * indexed.stride], for every position p of the dense result. Both
   * operands have its shape, with any strides. */
  TD_ROUTINE_GATHER,
  /* result[p + index[p] * indexed.stride] takes updates[p], for every p in row-major order.
   * Operands are updates and index. All three have one shape, with any strides. An earlier step has
   * filled the result's slot. Two positions can meet only if they differ in indexed.colliding_axes
   * alone. */
  TD_ROUTINE_SCATTER,
  /* result[p] = x[p], with any strides on both. The result is a part of its slot, and other steps
   * write the rest. */
  TD_ROUTINE_PASTE,
  /* x has any strides, and the result is dense and of its rank. */
  TD_ROUTINE_PAD,
  /* Running sums or products along the middle of x, [outer, count, inner], dense as the result is.
   * With an initial element the result has count + 1. The dtype is i64, u64, a float or complex.
   * The order of working depends on the shape alone. */
  TD_ROUTINE_SCAN,
  /* For each value, how many elements of a sorted vector go before it, in a sort's order. The
   * vector has any stride. The values have its dtype, the result is i64, and both are dense
   * vectors. Every backend bisects alike, so that they agree even on a vector that is not sorted:
   * with n elements left it takes max(n / 2, 1) of them, and counts those if the last goes before
   * the value. */
  TD_ROUTINE_SEARCH,
  /* x is [rows, width] and the result [rows, k], both dense: the first k of each row once it is
   * sorted, or their positions as i64. Equals keep their order, zeros of either sign are equal, and
   * NaN is above every number. */
  TD_ROUTINE_SORT,
  /* Counts the n true elements of a mask, which is dense, and in which any byte but 0 is true. The
   * result has its bound's type, and the whole of a slot. n goes to td_extent_offset() in that, and
   * the rest is dense at its start: either the positions of those elements, [mask's rank, n], or
   * the matching rows of operand 1, which is dense. Rows may have no bytes, and then it is not
   * given. */
  TD_ROUTINE_FILTER,
  TD_ROUTINE_COUNT
} td_routine_kind;

typedef struct {
  td_routine_kind kind;
  uint32_t node; /* The node that it came from, which a fault is reported against. */
  td_array operands[TD_ROUTINE_MAX_OPERANDS], result;
  /* The launch's scalar that holds a norm's epsilon or attention's scale, in f64 for f64 and
   * otherwise in f32, or a pad's constant in the result's dtype. */
  uint32_t scalar;
  union {
    struct { /* Matmul, convolution and pooling. */
      td_window window;
      int64_t groups;
      td_activation activation;
      bool tf32;           /* An f32 product may round its operands to TF32. */
      bool counts_padding; /* In an average's divisor. */
      bool in_planes;      /* Only in a plan's in_planes. */
    } product;
    struct {
      bool causal; /* Query i sees only the keys up to i. */
      bool hidden_is_nan;
    } attention;
    /* An index from -extent to -1 counts from the end. Any other outside the axis is a fault:
     * nothing is read or written through it, and the launch fails with td_plan_index_fault(). */
    struct {
      int64_t extent, stride;
      uint32_t colliding_axes; /* Bit i is axis i. */
      td_combine combine;
    } indexed;
    struct {
      td_pad_mode mode;            /* As NumPy's, also for padding longer than the axis. */
      int64_t before[TD_MAX_RANK]; /* Not negative. */
    } pad;
    struct {
      bool multiplies;
    } scan;
    struct {
      bool right; /* Equal elements go before the value too. */
    } search;
    struct {
      bool descending, gives_positions;
    } sort;
    struct {
      bool gives_positions;
      int64_t row_bytes;
    } filter;
  };
} td_routine;

/* count times bytes. Sticks at SIZE_MAX. */
static inline size_t td_bytes_of(int64_t count, int64_t bytes) {
  size_t product;
  return __builtin_mul_overflow(count, bytes, &product) ? SIZE_MAX : product;
}

/* A value with an unknown extent has a slot with room for its bound, and then for that extent, as
 * an i64 at this offset in bytes. */
static inline size_t td_extent_offset(const td_type *bound) {
  return td_align_up(td_type_bytes(bound), sizeof(int64_t));
}

#endif
