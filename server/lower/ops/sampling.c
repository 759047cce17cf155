/* Ops that read an image between its pixels, at positions that only the run knows. */
#include "server/lower/ops/windows.h"

enum { MAX_TAPS = 4 };

typedef enum { LINEAR, NEAREST, CUBIC } filter;
typedef enum { ZEROS, BORDER, REFLECTION } padding; /* In the order of padding_mode's choices. */

typedef struct {
  td_symbol image; /* [N, C, ...] */
  filter filter;
  padding padding;
  bool aligns_corners;
  const char *combine; /* The op that joins the weighted pixels. */
} sampler;

/* The pixels along one axis that a position draws on. */
typedef struct {
  int count;
  td_symbol places[MAX_TAPS], weights[MAX_TAPS], inside[MAX_TAPS];
} taps;

static td_symbol clamp(td_builder *b, td_symbol x, double low, double high) {
  return TD_APPLY(b, "clip", x, td_weak_float(b, low), td_weak_float(b, high));
}

static td_symbol within(td_builder *b, td_symbol x, double low, double high) {
  return TD_APPLY(b, "equal", x, clamp(b, x, low, high));
}

/* Brings a position back to the image, as the padding asks. */
static td_symbol folded(td_builder *b, const sampler *s, td_symbol at, int64_t extent) {
  if (s->padding == ZEROS) return at;
  double low = s->aligns_corners ? 0 : -0.5, span = (double)(extent - s->aligns_corners);
  if (s->padding == BORDER) return clamp(b, at, 0, (double)(extent - 1));
  if (span == 0) return clamp(b, at, 0, 0);
  td_symbol phase = td_with_float(b, "remainder", td_with_float(b, "sub", at, low), 2 * span);
  td_symbol back = td_affine(b, phase, -1, 2 * span);
  return td_with_float(b, "add", TD_APPLY(b, "minimum", phase, back), low);
}

/* Keys' cubic with a = -0.75, at a distance that is up to 1 or else from 1 to 2. */
static td_symbol cubic_weight(td_builder *b, td_symbol d, bool near) {
  td_symbol first = near ? td_affine(b, d, 1.25, -2.25) : td_affine(b, d, -0.75, 3.75);
  td_symbol second = td_with_float(b, "add", TD_APPLY(b, "mul", first, d), near ? 0 : -6);
  return td_with_float(b, "add", TD_APPLY(b, "mul", second, d), near ? 1 : 3);
}

static taps taps_at(td_builder *b, const sampler *s, td_symbol at, int64_t extent) {
  taps t = {.count = s->filter == NEAREST ? 1 : s->filter == LINEAR ? 2 : 4};
  if (s->filter != CUBIC) at = folded(b, s, at, extent);
  td_symbol base = TD_APPLY(b, s->filter == NEAREST ? "round" : "floor", at);
  td_symbol fraction = TD_APPLY(b, "sub", at, base);
  for (int i = 0; i < t.count; i++) {
    int offset = s->filter == CUBIC ? i - 1 : i;
    td_symbol place = td_with_float(b, "add", base, offset);
    td_symbol distance = TD_APPLY(b, "abs", td_with_float(b, "sub", fraction, offset));
    if (s->filter == CUBIC) place = folded(b, s, place, extent);
    if (s->filter == CUBIC) t.weights[i] = cubic_weight(b, distance, i == 1 || i == 2);
    if (s->filter == LINEAR) t.weights[i] = td_affine(b, distance, -1, 1);
    if (s->padding == ZEROS) t.inside[i] = within(b, place, 0, (double)(extent - 1));
    t.places[i] = td_cast(b, clamp(b, place, 0, (double)(extent - 1)), TD_I64);
  }
  return t;
}

static td_symbol join(td_builder *b, const char *op, td_symbol x, td_symbol y) {
  return x && y ? TD_APPLY(b, op, x, y) : x ? x : y;
}

/* images holds places along N, and positions has a tensor in pixels for each spatial axis. They all
 * broadcast together, and the result has the channels as one more axis. */
static td_symbol sample(td_builder *b, const sampler *s, td_symbol images,
                        const td_symbol *positions) {
  int axes = td_rank_of(b, s->image) - 2, corners = 1;
  if (!td_expect_float(b, s->image, "X")) return TD_NO_SYMBOL;
  taps along[TD_SPATIAL_AXES];
  for (int i = 0; i < axes; i++) {
    along[i] = taps_at(b, s, positions[i], td_extent_of(b, s->image, 2 + i));
    corners *= along[i].count;
  }
  td_symbol pixels = td_move_axis(b, td_to_working(b, s->image), 1, -1), result = TD_NO_SYMBOL;
  pixels = TD_RESHAPE(b, pixels, td_span_of(b, pixels, 0, axes + 1), td_extent_of(b, pixels, -1));
  for (int corner = 0; corner < corners; corner++) {
    td_symbol row = images, weight = TD_NO_SYMBOL, inside = TD_NO_SYMBOL;
    for (int i = 0, rest = corner; i < axes; rest /= along[i++].count) {
      int tap = rest % along[i].count;
      row = td_with_int(b, "mul", row, td_extent_of(b, s->image, 2 + i));
      row = TD_APPLY(b, "add", row, along[i].places[tap]);
      weight = join(b, "mul", weight, along[i].weights[tap]);
      inside = join(b, "logical_and", inside, along[i].inside[tap]);
    }
    td_symbol term = td_take(b, pixels, row, 0);
    if (weight) term = TD_APPLY(b, "mul", term, td_unsqueeze(b, weight, -1));
    if (inside) term = TD_APPLY(b, "where", td_unsqueeze(b, inside, -1), term, td_weak_float(b, 0));
    result = join(b, s->combine, result, term);
  }
  return result;
}

static void grid_sample(td_builder *b) {
  td_symbol x = td_input(b, 0), grid = td_to_working(b, td_input(b, 1));
  sampler s = {x,
               (filter)(td_opset(b) < 20 ? TD_CHOICE(b, "mode", "bilinear", "nearest", "bicubic")
                                         : TD_CHOICE(b, "mode", "linear", "nearest", "cubic")),
               (padding)TD_CHOICE(b, "padding_mode", "zeros", "border", "reflection"),
               td_int_attribute(b, "align_corners", 0), "add"};
  int rank = td_rank_of(b, x), axes = rank - 2;
  if (axes > TD_SPATIAL_AXES) td_decline(b, "it has more than %d spatial axes", TD_SPATIAL_AXES);
  td_expect_rank(b, x, "X", 3, TD_MAX_RANK);
  td_expect_rank(b, grid, "grid", rank, rank);
  if (td_extent_of(b, grid, 0) != td_extent_of(b, x, 0) || td_extent_of(b, grid, -1) != axes)
    td_reject(b, "grid must have X's batch, and a coordinate for each spatial axis");
  if (!td_ok(b)) return;
  td_symbol positions[TD_SPATIAL_AXES];
  for (int i = 0; i < axes; i++) {
    double span = (double)(td_extent_of(b, x, 2 + i) - s.aligns_corners);
    td_symbol from_edge = td_with_float(b, "add", td_pick(b, grid, -1, axes - 1 - i), 1);
    positions[i] = td_affine(b, from_edge, span / 2, s.aligns_corners ? 0 : -0.5);
  }
  td_symbol images = td_along(b, td_iota(b, td_extent_of(b, x, 0)), 0, rank - 1);
  td_output_as_input(b, 0, td_move_axis(b, sample(b, &s, images, positions), -1, 1));
}

static void affine_grid(td_builder *b) {
  td_symbol theta = td_input(b, 0);
  td_integers size = td_read_integers(b, td_input(b, 1));
  if (size.count != 4 && size.count != 5) {
    td_reject(b, "size needs 4 or 5 items, and has %zu", size.count);
    return;
  }
  int axes = (int)size.count - 2;
  bool aligns = td_int_attribute(b, "align_corners", 0);
  td_expect_float(b, theta, "theta");
  TD_EXPECT_SHAPE(b, theta, "theta", size.items[0], axes, axes + 1);
  theta = td_cast(b, theta, TD_F64); /* The terms may cancel. */
  for (int i = 0; i < axes; i++) theta = td_unsqueeze(b, theta, 1);
  td_symbol grid = td_pick(b, theta, -1, axes);
  for (int i = 0; i < axes; i++) {
    int64_t extent = size.items[2 + i];
    double step = 2 / (aligns && extent > 1 ? (double)extent - 1 : (double)extent);
    td_symbol line =
        td_affine(b, td_cast(b, td_iota(b, extent), TD_F64), step, aligns ? -1 : step / 2 - 1);
    grid = TD_APPLY(b, "add", grid,
                    TD_APPLY(b, "mul", td_along(b, line, 1 + i, axes + 2),
                             td_pick(b, theta, -1, axes - 1 - i)));
  }
  td_output_as_input(b, 0, grid);
}

/* The samples of all bins along one axis, as [regions, bins, samples]. */
static td_symbol bin_samples(td_builder *b, td_symbol regions, int coordinate, int64_t bins,
                             int64_t samples) {
  bool shifts =
      td_has_attribute(b, "coordinate_transformation_mode")
          ? !TD_CHOICE(b, "coordinate_transformation_mode", "half_pixel", "output_half_pixel")
          : td_opset(b) >= 16;
  regions = td_affine(b, regions, td_float_attribute(b, "spatial_scale", 1), shifts ? -0.5 : 0);
  td_symbol start = td_along(b, td_pick(b, regions, 1, coordinate), 0, 3);
  td_symbol end = td_along(b, td_pick(b, regions, 1, coordinate + 2), 0, 3);
  td_symbol length = TD_APPLY(b, "sub", end, start);
  if (!shifts) length = td_with_float(b, "maximum", length, 1);
  int64_t count = td_times(b, bins, samples);
  td_symbol shares =
      td_affine(b, td_cast(b, td_iota(b, count), TD_F64), 1 / (double)count, 0.5 / (double)count);
  shares = TD_RESHAPE(b, td_cast(b, shares, td_dtype_of(b, regions)), bins, samples);
  return TD_APPLY(b, "add", start, TD_APPLY(b, "mul", shares, length));
}

static void roi_align(td_builder *b) {
  td_symbol x = td_input(b, 0), regions = td_to_working(b, td_input(b, 1)), images = td_input(b, 2);
  bool largest = TD_CHOICE(b, "mode", "avg", "max");
  int64_t samples = td_int_attribute(b, "sampling_ratio", 0), count = td_count_of(b, images);
  if (samples < 1) td_decline(b, "with a sampling_ratio of 0, the work depends on the regions");
  td_expect_float(b, regions, "rois");
  TD_EXPECT_SHAPE(b, regions, "rois", count, 4);
  if (!td_expect_rank(b, x, "X", 4, 4)) return;
  td_symbol positions[2], inside = TD_NO_SYMBOL;
  for (int i = 0; i < 2; i++) {
    int64_t bins = td_int_attribute(b, i ? "output_width" : "output_height", 1);
    td_symbol at = bin_samples(b, regions, 1 - i, bins, samples);
    positions[i] = i ? TD_RESHAPE(b, at, count, 1, 1, bins, samples)
                     : TD_RESHAPE(b, at, count, bins, samples, 1, 1);
    inside = join(b, "logical_and", inside,
                  within(b, positions[i], -1, (double)td_extent_of(b, x, 2 + i)));
  }
  images = td_checked_indices(b, td_never_negative(b, images), td_extent_of(b, x, 0));
  sampler s = {x, LINEAR, BORDER, .combine = largest ? "maximum" : "add"};
  td_symbol y = sample(b, &s, td_along(b, images, 0, 5), positions);
  y = TD_APPLY(b, "where", td_unsqueeze(b, inside, -1), y, td_weak_float(b, 0));
  y = td_reduce_over(b, largest ? "max" : "mean", y, 1u << 2 | 1u << 4, false);
  td_output_as_input(b, 0, td_move_axis(b, y, -1, 1));
}

/* Samples the image under each tap of each window, and multiplies those columns by the weight. */
static void deform_conv(td_builder *b) {
  td_symbol x = td_input(b, 0), weight = td_input(b, 1), offsets = td_input(b, 2);
  td_symbol bias = td_optional(b, 3), mask = td_optional(b, 4);
  td_sliding window = td_read_window(b, x, weight);
  int64_t batch = td_extent_of(b, x, 0), channels = td_extent_of(b, x, 1);
  int64_t groups = td_int_attribute(b, "group", 1), sets = td_int_attribute(b, "offset_group", 1);
  int64_t outputs = td_extent_of(b, weight, 0), size = td_span_of(b, weight, 2, TD_MAX_RANK);
  if (groups < 1 || sets < 1 || channels % groups || channels % sets || outputs % groups ||
      td_extent_of(b, weight, 1) != channels / groups) {
    td_reject(b, "group and offset_group must divide the channels, and fit the weight");
    return;
  }
  int axes = window.axes;
  int64_t images = td_times(b, batch, sets);
  td_shape result = {2, {batch, td_times(b, sets, size)}}, each = {1, {images}};
  for (int i = 0; i < axes; i++)
    td_append_extent(b, &result, td_window_count(b, &window, i, td_extent_of(b, x, 2 + i)));
  if (mask) td_expect_like(b, mask, "mask", &result);
  result.extents[1] = td_times(b, result.extents[1], axes);
  if (!td_expect_like(b, offsets, "offset", &result)) return;
  int64_t area = td_span_of(b, offsets, 2, TD_MAX_RANK);
  td_append_extents(b, &each, weight, 2, TD_MAX_RANK);
  td_append_extents(b, &each, offsets, 2, TD_MAX_RANK);
  offsets = TD_RESHAPE(b, td_to_working(b, offsets), images, size, axes, area);

  td_symbol positions[TD_SPATIAL_AXES] = {0};
  for (int i = 0; i < axes; i++) {
    td_symbol tap = td_with_int(b, "mul", td_iota(b, window.kernel[i]), window.dilations[i]);
    td_symbol start = td_with_int(b, "mul", td_iota(b, result.extents[2 + i]), window.strides[i]);
    td_symbol regular = TD_APPLY(b, "add", td_along(b, tap, 1 + i, each.rank),
                                 td_along(b, start, 1 + axes + i, each.rank));
    positions[i] = TD_APPLY(b, "add", td_with_int(b, "sub", regular, window.pads[i]),
                            td_reshape_to(b, td_pick(b, offsets, 2, i), &each));
  }
  td_shape split = {2, {images, channels / sets}};
  td_append_extents(b, &split, x, 2, TD_MAX_RANK);
  sampler s = {td_reshape_to(b, x, &split), LINEAR, ZEROS, .combine = "add"};
  td_symbol columns = sample(b, &s, td_along(b, td_iota(b, images), 0, each.rank), positions);
  if (mask)
    columns = TD_APPLY(b, "mul", columns, td_unsqueeze(b, td_reshape_to(b, mask, &each), -1));
  int64_t depth = td_span_of(b, weight, 1, TD_MAX_RANK);
  columns = TD_RESHAPE(b, td_move_axis(b, columns, -1, 1), batch, groups, depth, area);
  td_symbol y =
      TD_APPLY(b, "matmul", TD_RESHAPE(b, weight, groups, outputs / groups, depth), columns);
  result.extents[1] = outputs;
  y = td_reshape_to(b, y, &result);
  if (bias && TD_EXPECT_SHAPE(b, bias, "B", outputs))
    y = TD_APPLY(b, "add", y, td_along(b, bias, 1, result.rank));
  td_output_as_input(b, 0, y);
}

const td_translation td_translations_sampling[] = {
    {"GridSample", grid_sample, .attributes = "align_corners mode padding_mode"},
    {"AffineGrid", affine_grid, .attributes = "align_corners"},
    {"RoiAlign", roi_align,
     .attributes = "coordinate_transformation_mode mode output_height output_width sampling_ratio "
                   "spatial_scale"},
    {"DeformConv", deform_conv,
     .attributes = "dilations group kernel_shape offset_group pads strides"},
    {0},
};
