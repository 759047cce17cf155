/* What translations have in common, over builder.h. Failures stick here too, and every argument may
 * come straight from a file. */
#ifndef TD_LOWER_HELPERS_H
#define TD_LOWER_HELPERS_H

#include "server/lower/builder.h"

/* Of a float dtype. */
double td_largest_finite(td_dtype dtype);

/* Numbers. Each rejects what it cannot give, and then gives 0. */

int64_t td_plus(td_builder *b, int64_t x, int64_t y);
int64_t td_minus(td_builder *b, int64_t x, int64_t y);
int64_t td_times(td_builder *b, int64_t x, int64_t y);
/* An axis in [-rank, rank), counted from the front. */
int td_axis(td_builder *b, int64_t axis, int rank);
/* The only element of a tensor. */
int64_t td_read_integer(td_builder *b, td_symbol symbol);
double td_read_number(td_builder *b, td_symbol symbol);
/* The place of a string attribute among choices, which ends with NULL. Absent is the first. */
int td_choice_attribute(td_builder *b, const char *name, const char *const *choices);
#define TD_CHOICE(b, name, ...) \
  td_choice_attribute((b), (name), (const char *[]){__VA_ARGS__, NULL})

/* A list that became an input at opset since, and was the attribute before. Absent is empty. */
td_integers td_moved_list(td_builder *b, const char *attribute, size_t input, int since);

/* The axes that a list names, or else the first count. Gives how many there are. */
size_t td_listed_axes(td_builder *b, td_integers list, size_t count, int rank,
                      int out_axes[TD_MAX_RANK]);

/* Bit i stands for axis i. */
typedef uint32_t td_axis_set;
/* Rejects a repeat. */
td_axis_set td_axis_set_of(td_builder *b, td_integers axes, int rank);
/* [from, to) */
static inline td_axis_set td_axis_range(int from, int to) {
  return from < to ? (1u << to) - (1u << from) : 0;
}

/* The most steps of a loop or a recurrence, each of which becomes nodes of its own. */
enum { TD_MAX_UNROLLED = 4096 };
/* Declines more, and gives td_ok(). */
bool td_can_unroll(td_builder *b, int64_t steps);

/* Shapes. */

static inline const td_shape *td_shape_of(const td_builder *b, td_symbol symbol) {
  return &td_type_of(b, symbol)->shape;
}
static inline int64_t td_count_of(const td_builder *b, td_symbol symbol) {
  return td_shape_count(td_shape_of(b, symbol));
}
/* A negative axis counts from the end. */
int64_t td_extent_of(td_builder *b, td_symbol symbol, int64_t axis);
/* The product of the extents in [from, to), as far as there are any. */
int64_t td_span_of(const td_builder *b, td_symbol symbol, int from, int to);
/* Declines one axis too many. */
void td_append_extent(td_builder *b, td_shape *shape, int64_t extent);
/* Appends the extents in [from, to), as far as there are any. */
void td_append_extents(td_builder *b, td_shape *shape, td_symbol symbol, int from, int to);

/* Checks. Each rejects with a message that has name in it, and gives td_ok(). */

bool td_expect_rank(td_builder *b, td_symbol symbol, const char *name, int least, int most);
bool td_expect_shape(td_builder *b, td_symbol symbol, const char *name, const int64_t *extents,
                     size_t rank);
#define TD_EXPECT_SHAPE(b, symbol, name, ...) \
  td_expect_shape((b), (symbol), (name), TD_LIST_OF(int64_t, __VA_ARGS__))
bool td_expect_like(td_builder *b, td_symbol symbol, const char *name, const td_shape *shape);
bool td_expect_items(td_builder *b, const char *name, size_t count, size_t wanted);
bool td_expect_dtype(td_builder *b, td_symbol symbol, const char *name, td_dtype dtype);
bool td_expect_float(td_builder *b, td_symbol symbol, const char *name);
bool td_expect_integer(td_builder *b, td_symbol symbol, const char *name);

/* Views and conversions. One that would change nothing gives x. */

/* No extent may be negative. */
td_symbol td_reshape(td_builder *b, td_symbol x, const int64_t *extents, size_t rank);
#define TD_RESHAPE(b, x, ...) td_reshape((b), (x), TD_LIST_OF(int64_t, __VA_ARGS__))
td_symbol td_reshape_to(td_builder *b, td_symbol x, const td_shape *shape);
td_symbol td_permute(td_builder *b, td_symbol x, const int64_t *axes, size_t count);
#define TD_PERMUTE(b, x, ...) td_permute((b), (x), TD_LIST_OF(int64_t, __VA_ARGS__))
td_symbol td_move_axis(td_builder *b, td_symbol x, int from, int to);
td_symbol td_broadcast(td_builder *b, td_symbol x, const td_shape *shape);
/* A new axis of extent 1, which is axis in the result. */
td_symbol td_unsqueeze(td_builder *b, td_symbol x, int axis);
/* The elements of x along one axis of rank, all others having extent 1. */
td_symbol td_along(td_builder *b, td_symbol x, int axis, int rank);
/* A tensor of one element, with rank 0. */
td_symbol td_only(td_builder *b, td_symbol x);
/* x[start:stop:step] along an axis, as in Python. */
td_symbol td_slice(td_builder *b, td_symbol x, int axis, int64_t start, int64_t stop, int64_t step);
/* x[index] along an axis, which is dropped. */
td_symbol td_pick(td_builder *b, td_symbol x, int axis, int64_t index);
td_symbol td_flip(td_builder *b, td_symbol x, int axis);
td_symbol td_cast(td_builder *b, td_symbol x, td_dtype dtype);
/* f16 and bf16 as f32, so that a formula of several steps rounds once. */
td_symbol td_to_working(td_builder *b, td_symbol x);
/* That, and integers as f64. */
td_symbol td_as_float(td_builder *b, td_symbol x);
/* Each element so many times in a row along an axis. */
td_symbol td_repeat(td_builder *b, td_symbol x, int axis, int64_t times);
/* td_output(), in the dtype of the node's first input. */
void td_output_as_input(td_builder *b, size_t index, td_symbol value);

/* New tensors. */

td_symbol td_full(td_builder *b, td_dtype dtype, const td_shape *shape, double value);
/* 0 to count - 1, in i64. */
td_symbol td_iota(td_builder *b, int64_t count);

/* Ops. */

/* A binary op whose second operand is a weak scalar. */
td_symbol td_with_float(td_builder *b, const char *op, td_symbol x, double number);
td_symbol td_with_int(td_builder *b, const char *op, td_symbol x, int64_t number);
/* x * factor + offset */
td_symbol td_affine(td_builder *b, td_symbol x, double factor, double offset);
/* sum + term, where sum starts as TD_NO_SYMBOL. */
td_symbol td_accumulate(td_builder *b, td_symbol sum, td_symbol term);
/* Makes a divisor safe. */
td_symbol td_one_for_zero(td_builder *b, td_symbol x);
/* A reduction of the registry, with its rules for the dtype. */
td_symbol td_reduce_over(td_builder *b, const char *op, td_symbol x, td_axis_set axes, bool keep);
td_symbol td_take(td_builder *b, td_symbol x, td_symbol indices, int axis);
/* Indices in [-extent, extent), counted from the front, in i64. Any other fails the run. */
td_symbol td_checked_indices(td_builder *b, td_symbol indices, int64_t extent);
/* Makes a negative index one that fails its check, where it would have counted from the end. */
td_symbol td_never_negative(td_builder *b, td_symbol indices);
/* Any number of parts above 0. */
td_symbol td_concat(td_builder *b, const td_symbol *parts, size_t count, int axis);
/* before and after have an item for each axis, and a negative one crops. value may be
 * TD_NO_SYMBOL. */
td_symbol td_pad(td_builder *b, td_symbol x, const int64_t *before, const int64_t *after,
                 const char *mode, td_symbol value);

#endif
