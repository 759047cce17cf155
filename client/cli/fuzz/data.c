#include "client/cli/fuzz/data.h"

#include <math.h>
#include <string.h>

#include "kernels/ops/registry.h"

typedef enum {
  FEW,      /* A handful of small values, so that ties and equal operands are common. */
  NEAR_ONE, /* Long products stay finite, and every term of a sum counts. */
  ORDINARY,
  ANY_BITS,
  SPECIAL,
} style;

static bool uses_row(const td_op *op, td_op_id row) {
  const td_term *term = op->integer_recipe ? op->integer_recipe : op->recipe;
  for (; term && term->kind != TD_TERM_END; term++)
    if (term->kind == TD_TERM_OP && term->index == (int)row) return true;
  return op->id == (int)row;
}

td_domain td_domain_of(const td_op *op, td_dtype promoted) {
  if (!td_is_integer(promoted)) return TD_ANY_VALUE;
  if (uses_row(op, TD_OP_div)) return TD_NOT_ZERO;
  return uses_row(op, TD_OP_integer_pow) ? TD_NOT_NEGATIVE : TD_ANY_VALUE;
}

/* Elements travel as the low bytes of a uint64_t. */
static uint64_t bits_of(double value, td_dtype dtype) {
  uint64_t bits;
  memcpy(&bits, td_scalar_cast(td_scalar_float(value), dtype).bytes, sizeof bits);
  return bits;
}

static uint64_t top_bit(td_dtype dtype) { return (uint64_t)1 << (8 * td_dtype_size(dtype) - 1); }
static uint64_t least_normal(td_dtype dtype) {
  return (uint64_t)1 << (td_dtypes[dtype].digits - 1);
}
static uint64_t infinity(td_dtype dtype) { return top_bit(dtype) - least_normal(dtype); }
static uint64_t quiet_nan(td_dtype dtype) { return infinity(dtype) | least_normal(dtype) >> 1; }

static uint64_t special_magnitude(td_dice *dice, td_dtype dtype) {
  /* Where casts saturate or round, and where exp overflows or underflows. */
  static const double landmarks[] = {
      0.5,    1,      1.5,    2,      2.5,    3,     128,  256,  32768, 65504, 65520, 65536, 0x1p24,
      0x1p31, 0x1p32, 0x1p53, 0x1p63, 0x1p64, 11.09, 87.3, 88.7, 103.9, 708.4, 709.8, 745.1};
  uint64_t normal = least_normal(dtype), inf = infinity(dtype), nan = quiet_nan(dtype);
  if (td_chance(dice, 65)) {
    const uint64_t edges[] = {0, 0, nan, nan, inf, inf, inf - 1, 1, normal - 1, normal, normal / 3};
    return TD_ONE_OF(dice, edges);
  }
  uint64_t landmark = bits_of(TD_ONE_OF(dice, landmarks), dtype);
  landmark += (uint64_t)td_between(dice, -1, 1);
  return TD_MIN(landmark, inf);
}

static uint64_t draw_float(td_dice *dice, td_dtype dtype, style how) {
  uint64_t roll = td_roll(dice), sign = roll & 1 ? top_bit(dtype) : 0;
  double fraction = (double)(roll >> 11) * 0x1p-53;
  switch (how) {
    case FEW: return sign | bits_of(floor(fraction * 5) / 2, dtype);
    case NEAR_ONE: return bits_of(1 + (fraction - 0.5) / 16, dtype);
    case ORDINARY: return sign | bits_of(fraction * (1 << (roll >> 1 & 3)) * 2, dtype);
    case SPECIAL: return sign | special_magnitude(dice, dtype);
    case ANY_BITS: break;
  }
  /* Payloads are outside every promise, and a signalling NaN changes what pow gives. */
  uint64_t magnitude = roll >> 1 & (top_bit(dtype) - 1);
  return sign | (magnitude > infinity(dtype) ? quiet_nan(dtype) : magnitude);
}

static uint64_t draw_integer(td_dice *dice, td_dtype dtype, style how) {
  bool has_sign = td_dtype_kind(dtype) == TD_KIND_SIGNED;
  switch (how) {
    case FEW: return (uint64_t)td_between(dice, has_sign ? -2 : 0, 3);
    case NEAR_ONE: return (uint64_t)td_between(dice, has_sign ? -2 : 0, 2) * 2 + 1;
    case ORDINARY: return (uint64_t)td_between(dice, has_sign ? -100 : 0, 100);
    case ANY_BITS: return td_roll(dice);
    case SPECIAL: break;
  }
  /* Beside zero, the top bit or another power of two. The first two wrap to the extremes. */
  uint64_t base = td_chance(dice, 50) ? top_bit(dtype) : 0;
  if (td_chance(dice, 30)) base = top_bit(dtype) >> td_below(dice, 8 * td_dtype_size(dtype));
  return base + (uint64_t)td_between(dice, -1, 1);
}

static uint64_t draw_bits(td_dice *dice, td_dtype dtype, style how, td_domain domain) {
  if (td_is_float(dtype)) return draw_float(dice, dtype, how);
  uint64_t bits = dtype == TD_BOOL ? td_roll(dice) & 1 : draw_integer(dice, dtype, how);
  bits &= top_bit(dtype) * 2 - 1;
  if (domain == TD_NOT_NEGATIVE && td_dtype_kind(dtype) == TD_KIND_SIGNED && bits & top_bit(dtype))
    bits = ~bits & (top_bit(dtype) - 1);
  return domain == TD_NOT_ZERO && !bits ? 1 : bits;
}

static style draw_style(td_dice *dice) {
  static const style styles[] = {FEW,      FEW,      NEAR_ONE, ORDINARY,
                                 ORDINARY, ORDINARY, ANY_BITS, SPECIAL};
  return TD_ONE_OF(dice, styles);
}

void td_draw_elements(td_dice *dice, td_dtype dtype, td_domain domain, void *elements,
                      int64_t count) {
  count *= (int64_t)td_part_count(dtype);
  dtype = td_part_dtype(dtype);
  size_t size = td_dtype_size(dtype);
  style how = draw_style(dice);
  bool constant = td_chance(dice, dtype == TD_BOOL ? 30 : 5);
  uint64_t bits = 0;
  for (int64_t i = 0; i < count; i++) {
    if (!i || !constant) bits = draw_bits(dice, dtype, how, domain);
    memcpy((char *)elements + (size_t)i * size, &bits, size);
  }
  /* A lone special value shows whether a reduction loses it. Tails are where that happens. */
  while (count && td_chance(dice, 30)) {
    int64_t back = td_below(dice, td_chance(dice, 50) ? TD_MIN(count, 3) : count);
    bits = draw_bits(dice, dtype, SPECIAL, domain);
    memcpy((char *)elements + (size_t)(count - 1 - back) * size, &bits, size);
  }
}

td_scalar td_draw_number(td_dice *dice, td_kind kind, td_dtype promoted, td_domain domain) {
  if (kind == TD_KIND_COMPLEX) {
    double real = td_draw_number(dice, TD_KIND_FLOAT, td_part_dtype(promoted), domain).f;
    return td_scalar_complex(
        real, td_draw_number(dice, TD_KIND_FLOAT, td_part_dtype(promoted), domain).f);
  }
  td_dtype dtype = promoted;
  if (kind == TD_KIND_BOOL)
    dtype = TD_BOOL;
  else if (kind == TD_KIND_FLOAT)
    dtype = td_is_float(promoted) && td_chance(dice, 40) ? promoted : TD_F64;
  else if (!td_is_integer(promoted) || td_chance(dice, 20))
    dtype = td_chance(dice, 80) ? TD_I64 : TD_U64;
  style how = td_chance(dice, 15) ? SPECIAL : draw_style(dice);
  uint64_t bits = draw_bits(dice, dtype, how, domain);
  td_scalar number = td_scalar_read(dtype, &bits);
  if (number.kind == TD_KIND_UNSIGNED && number.u <= INT64_MAX) number.kind = TD_KIND_SIGNED;
  if (number.kind == TD_KIND_FLOAT && isnan(number.f)) number.u = quiet_nan(TD_F64);
  return number;
}
