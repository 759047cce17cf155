/* Resize. It is separable, so each axis in turn is a weighted sum of gathers, by tables that are
 * worked out while translating. */
#include <inttypes.h>
#include <math.h>

#include "server/lower/helpers.h"

enum { MAX_TABLE = 1 << 22, UNROLLED_TAPS = 4 };

/* Each is in the order of its attribute's choices. */
typedef enum { NEAREST, LINEAR, CUBIC } filter;
typedef enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL } rounding;
typedef enum { HALF, HALF_SYMMETRIC, HALF_PYTORCH, HALF_TF, CORNERS, ASYMMETRIC, CROP } mapping;
typedef enum { STRETCH, NOT_LARGER, NOT_SMALLER } aspect;

typedef struct {
  filter filter;
  rounding rounding;
  mapping mapping;
  bool antialias, excludes_outside;
  double cubic_a, extrapolation;
} method;

typedef struct {
  int axis;
  int64_t from, to;
  double scale, roi_start, roi_end;
  bool from_sizes;
} stretch;

/* Where an output position lies in the input. */
static double source_of(const method *how, const stretch *s, int64_t position) {
  double at = (double)position, from = (double)s->from, to = (double)s->to;
  double centered = (at + 0.5) / s->scale - 0.5;
  switch (how->mapping) {
    case HALF: return centered;
    case HALF_SYMMETRIC: return centered + (from - to / s->scale) / 2;
    case HALF_PYTORCH: return s->to > 1 ? centered : 0;
    case HALF_TF: return centered + 0.5;
    case CORNERS: return s->to > 1 ? at * (from - 1) / (to - 1) : 0;
    case ASYMMETRIC: return at / s->scale;
    case CROP:
      return (from - 1) *
             (s->roi_start + (s->roi_end - s->roi_start) * (s->to > 1 ? at / (to - 1) : 0.5));
  }
  return 0;
}

static int64_t clamped(double position, int64_t extent) {
  return position >= (double)(extent - 1) ? extent - 1 : position > 0 ? (int64_t)position : 0;
}

static double rounded(const method *how, const stretch *s, double position) {
  /* A position that is this close to a boundary is meant to be on it. Scales and a roi are f32. */
  double slack = s->from_sizes && how->mapping != CROP ? 0x1p-40 : 0x1p-23;
  double halves = rint(2 * position);
  if (fabs(2 * position - halves) <= slack * (fabs(halves) + 1)) position = halves / 2;
  switch (how->rounding) {
    case PREFER_FLOOR: return ceil(position - 0.5);
    case PREFER_CEIL: return floor(position + 0.5);
    case FLOOR: return floor(position);
    case CEIL: return ceil(position);
  }
  return position;
}

static void *table(td_builder *b, const stretch *s, double taps, size_t item_bytes) {
  if (!(taps * (double)s->to <= MAX_TABLE))
    td_decline(b, "axis %d needs a table of more than %d weights", s->axis, MAX_TABLE);
  return td_ok(b) ? td_scratch(b, (size_t)taps * (size_t)s->to, item_bytes) : NULL;
}

static td_symbol nearest(td_builder *b, const method *how, const stretch *s, td_symbol x) {
  int64_t *sources = table(b, s, 1, sizeof *sources), times = s->to / s->from;
  if (!sources) return TD_NO_SYMBOL;
  bool repeats = s->to % s->from == 0;
  for (int64_t i = 0; i < s->to; i++) {
    sources[i] = clamped(rounded(how, s, source_of(how, s, i)), s->from);
    repeats = repeats && sources[i] == i / times;
  }
  if (repeats) return td_repeat(b, x, s->axis, times);
  return td_take(b, x, td_constant(b, TD_I64, &s->to, 1, sources), s->axis);
}

static double weight_at(const method *how, double distance) {
  double d = fabs(distance), a = how->cubic_a;
  if (how->filter == LINEAR) return d < 1 ? 1 - d : 0;
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

static td_symbol interpolated(td_builder *b, const method *how, const stretch *s, td_symbol x) {
  double narrowing = how->antialias && s->scale < 1 ? s->scale : 1;
  double reach = ceil((how->filter == LINEAR ? 1 : 2) / narrowing);
  int64_t *sources = table(b, s, 2 * reach, sizeof *sources);
  double *weights = table(b, s, 2 * reach, sizeof *weights);
  if (!sources || !weights) return TD_NO_SYMBOL;
  int64_t taps = 2 * (int64_t)reach, extents[] = {taps, s->to};
  for (int64_t i = 0; i < s->to; i++) {
    double center = source_of(how, s, i), total = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
      double at = floor(center) - reach + 1 + (double)tap;
      bool excluded = how->excludes_outside && (at < 0 || at >= (double)s->from);
      sources[tap * s->to + i] = clamped(at, s->from);
      total += weights[tap * s->to + i] = excluded ? 0 : weight_at(how, (at - center) * narrowing);
    }
    for (int64_t tap = 0; tap < taps && total != 0; tap++) weights[tap * s->to + i] /= total;
  }

  int rank = td_rank_of(b, x);
  td_symbol places = td_constant(b, TD_I64, extents, 2, sources), sum = TD_NO_SYMBOL;
  td_symbol factors = td_cast(b, td_constant(b, TD_F64, extents, 2, weights), td_dtype_of(b, x));
  if (taps > UNROLLED_TAPS) {
    for (int i = s->axis + 1; i < rank; i++) factors = td_unsqueeze(b, factors, -1);
    td_symbol terms = TD_APPLY(b, "mul", td_take(b, x, places, s->axis), factors);
    return td_reduce_over(b, "sum", terms, 1u << s->axis, false);
  }
  for (int64_t tap = 0; tap < taps; tap++) {
    td_symbol picked = td_take(b, x, td_pick(b, places, 0, tap), s->axis);
    td_symbol factor = td_along(b, td_pick(b, factors, 0, tap), s->axis, rank);
    sum = td_accumulate(b, sum, TD_APPLY(b, "mul", picked, factor));
  }
  return sum;
}

static td_symbol extrapolated(td_builder *b, const method *how, const stretch *s, td_symbol y) {
  uint8_t *outside = table(b, s, 1, sizeof *outside);
  if (!outside) return TD_NO_SYMBOL;
  for (int64_t i = 0; i < s->to; i++) {
    double at = (float)source_of(how, s, i); /* The roi has no more digits. */
    outside[i] = at < 0 || at > (double)(s->from - 1);
  }
  td_symbol mask = td_constant(b, TD_BOOL, &s->to, 1, outside);
  return TD_APPLY(b, "where", td_along(b, mask, s->axis, td_rank_of(b, y)),
                  td_full(b, td_dtype_of(b, y), &(td_shape){0}, how->extrapolation), y);
}

static method read_method(td_builder *b) {
  method how = {.filter = (filter)TD_CHOICE(b, "mode", "nearest", "linear", "cubic"),
                .rounding = (rounding)TD_CHOICE(b, "nearest_mode", "round_prefer_floor",
                                                "round_prefer_ceil", "floor", "ceil"),
                .mapping = (mapping)TD_CHOICE(b, "coordinate_transformation_mode", "half_pixel",
                                              "half_pixel_symmetric", "pytorch_half_pixel",
                                              "tf_half_pixel_for_nn", "align_corners", "asymmetric",
                                              "tf_crop_and_resize"),
                .antialias = td_int_attribute(b, "antialias", 0),
                .excludes_outside = td_int_attribute(b, "exclude_outside", 0),
                .cubic_a = td_float_attribute(b, "cubic_coeff_a", -0.75),
                .extrapolation = td_float_attribute(b, "extrapolation_value", 0)};
  if (how.antialias && how.filter == NEAREST) td_reject(b, "antialias needs mode linear or cubic");
  return how;
}

/* An empty tensor is as good as none. */
static td_symbol filled_input(td_builder *b, size_t index) {
  td_symbol given = td_optional(b, index);
  return given && td_count_of(b, given) ? given : TD_NO_SYMBOL;
}

static int64_t whole_extent(td_builder *b, double extent) {
  if (extent >= 0 && extent < 0x1p62) return (int64_t)extent;
  td_reject(b, "an extent would be %g", extent);
  return 0;
}

static void apply_scales(td_builder *b, td_symbol given, stretch *all, size_t count) {
  td_numbers scales = td_read_numbers(b, given);
  if (!td_expect_items(b, "scales", scales.count, count)) return;
  for (size_t i = 0; i < count; i++) {
    if (!(scales.items[i] > 0)) td_reject(b, "a scale must be above 0, and is %g", scales.items[i]);
    all[i].scale = scales.items[i];
    /* In f32, so that 0.7 of 10 is 7. */
    if (all[i].scale != 1) all[i].to = whole_extent(b, (float)all[i].scale * (float)all[i].from);
  }
}

static void apply_sizes(td_builder *b, td_symbol given, stretch *all, size_t count) {
  td_integers sizes = td_read_integers(b, given);
  aspect policy =
      (aspect)TD_CHOICE(b, "keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller");
  if (!td_expect_items(b, "sizes", sizes.count, count)) return;
  double common = policy == NOT_LARGER ? INFINITY : 0;
  for (size_t i = 0; i < count; i++) {
    all[i].to = whole_extent(b, (double)sizes.items[i]);
    all[i].scale = all[i].from ? (double)all[i].to / (double)all[i].from : 1;
    common = policy == NOT_LARGER ? fmin(common, all[i].scale) : fmax(common, all[i].scale);
  }
  for (size_t i = 0; i < count && policy != STRETCH; i++) {
    all[i].scale = common;
    all[i].to = whole_extent(b, common * (double)all[i].from + 0.5);
  }
}

static size_t read_stretches(td_builder *b, const method *how, td_symbol x, stretch *out_all) {
  int rank = td_rank_of(b, x), axes[TD_MAX_RANK];
  size_t count = td_listed_axes(b, td_ints_attribute(b, "axes"), (size_t)rank, rank, axes);
  td_symbol roi = filled_input(b, 1), scales = filled_input(b, 2), sizes = filled_input(b, 3);
  td_numbers bounds = roi && how->mapping == CROP ? td_read_numbers(b, roi) : (td_numbers){0};
  if (!scales == !sizes) td_reject(b, "it needs either scales or sizes");
  if (bounds.count) td_expect_items(b, "roi", bounds.count, 2 * count);
  if (!td_ok(b)) return 0;
  for (size_t i = 0; i < count; i++) {
    int64_t extent = td_extent_of(b, x, axes[i]);
    out_all[i] = (stretch){axes[i],
                           extent,
                           extent,
                           1,
                           bounds.count ? bounds.items[i] : 0,
                           bounds.count ? bounds.items[count + i] : 1,
                           !scales};
  }
  if (scales)
    apply_scales(b, scales, out_all, count);
  else
    apply_sizes(b, sizes, out_all, count);
  return td_ok(b) ? count : 0;
}

static td_symbol resized(td_builder *b, const method *how, const stretch *s, td_symbol x) {
  if (s->from == s->to && s->scale == 1 && s->roi_start == 0 && s->roi_end == 1) return x;
  if (s->to == 0) return td_slice(b, x, s->axis, 0, 0, 1);
  if (s->from == 0) {
    td_reject(b, "axis %d is empty, and cannot grow to %" PRId64, s->axis, s->to);
    return TD_NO_SYMBOL;
  }
  x = how->filter == NEAREST ? nearest(b, how, s, x) : interpolated(b, how, s, td_as_float(b, x));
  return how->mapping == CROP ? extrapolated(b, how, s, x) : x;
}

static void resize(td_builder *b) {
  td_symbol x = td_input(b, 0), y = x;
  method how = read_method(b);
  stretch all[TD_MAX_RANK];
  size_t count = read_stretches(b, &how, x, all);
  /* Inner axes are the slowest to gather along, so they go where the tensor is smallest. */
  for (size_t i = 0; i < count; i++)
    if (all[i].to < all[i].from) y = resized(b, &how, &all[i], y);
  for (size_t i = count; i-- > 0;)
    if (all[i].to >= all[i].from) y = resized(b, &how, &all[i], y);
  td_dtype dtype = td_dtype_of(b, x);
  if (!td_is_float(dtype) && td_dtype_of(b, y) != dtype) y = TD_APPLY(b, "round", y);
  td_output(b, 0, td_cast(b, y, dtype));
}

const td_translation td_translations_resize[] = {
    {"Resize", resize,
     .attributes = "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
                   "extrapolation_value keep_aspect_ratio_policy mode nearest_mode"},
    {0},
};
