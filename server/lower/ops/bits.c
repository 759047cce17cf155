/* Ops that see numbers as their bits. */
#include "server/lower/helpers.h"

/* So many codes are the digits of one number, which takes width bits of a row. */
typedef struct {
  int64_t radix, digits, width;
} grouping;

static grouping read_grouping(td_builder *b) {
  int64_t bits = td_int_attribute(b, "bits", 0);
  grouping g = {td_int_attribute(b, "radix", 0), td_int_attribute(b, "group_size", 0), 0};
  if (bits >= 1 && bits <= 8 && !g.radix && !g.digits) return (grouping){1 << bits, 1, bits};
  if (bits || g.radix < 2 || g.radix > 256 || g.digits < 1)
    td_reject(b, "it needs bits from 1 to 8, or else a radix from 2 to 256 and a group_size");
  int64_t values = 1;
  for (int64_t i = 0; i < g.digits && td_ok(b); i++) values = td_times(b, values, g.radix);
  if (!td_ok(b)) return (grouping){2, 1, 1};
  g.width = 64 - __builtin_clzll((uint64_t)values - 1);
  return g;
}

static int64_t word_bits(td_builder *b, td_dtype dtype) {
  if (dtype != TD_U8 && dtype != TD_U32) td_reject(b, "packed words must be u8 or u32");
  return 8 * (int64_t)td_dtype_size(dtype);
}

static td_symbol place_values(td_builder *b, int64_t radix, int64_t digits) {
  return TD_APPLY(b, "pow", td_weak_int(b, radix), td_iota(b, digits));
}

/* The numbers in each row, each as its digits from the lowest. */
static td_symbol to_digits(td_builder *b, td_symbol rows, int64_t radix, int64_t digits) {
  td_symbol all = TD_APPLY(b, "div", td_unsqueeze(b, rows, 2), place_values(b, radix, digits));
  all = td_with_int(b, "remainder", all, radix);
  return TD_RESHAPE(b, all, td_extent_of(b, rows, 0), td_span_of(b, all, 1, 3));
}

/* The reverse. Each row is first cut, or filled with zeros, to the digits of count numbers. */
static td_symbol from_digits(td_builder *b, td_symbol rows, int64_t radix, int64_t digits,
                             int64_t count) {
  int64_t before[TD_MAX_RANK] = {0}, after[TD_MAX_RANK] = {0};
  after[1] = td_times(b, count, digits) - td_extent_of(b, rows, 1);
  rows = td_pad(b, rows, before, after, "constant", TD_NO_SYMBOL);
  rows = TD_RESHAPE(b, rows, td_extent_of(b, rows, 0), count, digits);
  td_symbol terms = TD_APPLY(b, "mul", rows, place_values(b, radix, digits));
  return td_reduce_over(b, "sum", terms, 1u << 2, false);
}

static td_symbol lines_last(td_builder *b) {
  td_symbol x = td_input(b, 0);
  return td_move_axis(b, x, td_axis(b, td_int_attribute(b, "axis", -1), td_rank_of(b, x)), -1);
}

static td_symbol as_rows(td_builder *b, td_symbol x) {
  return TD_RESHAPE(b, td_cast(b, x, TD_I64), td_span_of(b, x, 0, td_rank_of(b, x) - 1),
                    td_extent_of(b, x, -1));
}

static void output_rows(td_builder *b, td_symbol rows, td_symbol like, td_dtype dtype) {
  td_shape shape = {0};
  td_append_extents(b, &shape, like, 0, td_rank_of(b, like) - 1);
  td_append_extent(b, &shape, td_extent_of(b, rows, 1));
  int axis = td_axis(b, td_int_attribute(b, "axis", -1), shape.rank);
  td_output(b, 0, td_move_axis(b, td_reshape_to(b, td_cast(b, rows, dtype), &shape), -1, axis));
}

static void pack(td_builder *b) {
  td_symbol x = lines_last(b);
  grouping g = read_grouping(b);
  td_dtype dtype = td_dtype_attribute(b, "output_type", TD_U8);
  int64_t word = word_bits(b, dtype), groups = td_ceil_div(td_extent_of(b, x, -1), g.digits);
  if (td_dtype_of(b, x) != TD_U8) td_reject(b, "codes must be u8");
  td_symbol bits =
      to_digits(b, from_digits(b, as_rows(b, x), g.radix, g.digits, groups), 2, g.width);
  output_rows(b, from_digits(b, bits, 2, word, td_ceil_div(td_extent_of(b, bits, 1), word)), x,
              dtype);
}

static void unpack(td_builder *b) {
  td_symbol x = lines_last(b);
  grouping g = read_grouping(b);
  int64_t word = word_bits(b, td_dtype_of(b, x)), count = td_read_integer(b, td_input(b, 1));
  int64_t groups = td_ceil_div(count, g.digits);
  if (count < 0 || td_ceil_div(td_times(b, groups, g.width), word) != td_extent_of(b, x, -1))
    td_reject(b, "count does not fit the number of packed words");
  if (!td_ok(b)) return;
  td_symbol numbers = from_digits(b, to_digits(b, as_rows(b, x), 2, word), 2, g.width, groups);
  output_rows(b, td_slice(b, to_digits(b, numbers, g.radix, g.digits), 1, 0, count, 1), x, TD_U8);
}

/* A cast between integers wraps, which keeps the bits. No op shows those of a float. */
static void bit_cast(td_builder *b) {
  td_symbol x = td_input(b, 0);
  td_dtype from = td_dtype_of(b, x), to = td_dtype_attribute(b, "to", from);
  if (!td_has_attribute(b, "to")) td_reject(b, "to is missing");
  if (from != to && (td_is_float(from) || !td_is_integer(to)))
    td_decline(b, "it cannot go from %s to %s", td_dtype_name(from), td_dtype_name(to));
  if (td_dtype_size(from) != td_dtype_size(to)) td_reject(b, "the dtypes differ in size");
  td_output(b, 0, td_cast(b, x, to));
}

const td_translation td_translations_bits[] = {
    {"Pack", pack, .attributes = "axis bits group_size output_type radix"},
    {"Unpack", unpack, .attributes = "axis bits group_size radix"},
    {"BitCast", bit_cast, .attributes = "to"},
    {0},
};
