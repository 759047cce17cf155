/* Fourier transforms, as products with a matrix, and the windows and filters that go with them. */
#include <inttypes.h>
#include <math.h>

#include "server/lower/helpers.h"

/* The matrix grows with the square of the length. */
enum { MAX_LENGTH = 2048, MAX_BANDS = 1024 };

typedef struct {
  int64_t length;
  bool inverse, one_sided;
} transform;

/* cos(2 pi turn / length), which is exact at the quarters. */
static double cosine(int64_t turn, int64_t length) {
  return 4 * turn == length || 4 * turn == 3 * length
             ? 0
             : cos(2 * M_PI * (double)turn / (double)length);
}

/* [samples, parts in, bins, parts out], where the parts are the real and the imaginary. */
static td_symbol fourier_matrix(td_builder *b, transform how, int64_t samples, int64_t bins) {
  int64_t length = how.length;
  double *turns = td_scratch(b, (size_t)length * 4, sizeof *turns);
  if (!turns) return TD_NO_SYMBOL;
  double scale = how.inverse ? 1 / (double)length : 1;
  for (int64_t i = 0; i < length; i++) {
    double sine = cosine((4 * i + 3 * length) % (4 * length), 4 * length);
    turns[4 * i] = turns[4 * i + 3] = scale * cosine(i, length);
    turns[4 * i + 1] = scale * (how.inverse ? sine : -sine);
    turns[4 * i + 2] = -turns[4 * i + 1];
  }
  td_symbol rotations = td_constant(b, TD_F64, TD_LIST_OF(int64_t, length, 2, 2), turns);
  td_symbol steps = TD_APPLY(b, "mul", td_unsqueeze(b, td_iota(b, samples), 1), td_iota(b, bins));
  steps = td_with_int(b, "remainder", steps, length);
  return TD_PERMUTE(b, td_take(b, rotations, steps, 0), 0, 2, 1, 3);
}

/* x is [..., samples, parts]. Samples past the length are dropped, and missing ones are zeros. */
static td_symbol fourier(td_builder *b, td_symbol x, transform how) {
  int64_t parts = td_extent_of(b, x, -1), half = how.length / 2 + 1;
  bool to_real = how.one_sided && how.inverse;
  if (parts != 1 && parts != 2) td_reject(b, "the last axis must have extent 1 or 2");
  if (how.one_sided && parts != (how.inverse ? 2 : 1))
    td_reject(b, "onesided needs %s input", how.inverse ? "complex" : "real");
  if (how.length < 1) td_reject(b, "the length must be positive, and is %" PRId64, how.length);
  if (how.length > MAX_LENGTH) td_decline(b, "the length is over the limit of %d", MAX_LENGTH);
  if (!td_expect_float(b, x, "the signal")) return TD_NO_SYMBOL;
  /* In f64, so that what should cancel does, in whatever order the product is summed. */
  x = td_cast(b, td_slice(b, x, -2, 0, to_real ? half : how.length, 1), TD_F64);
  int64_t samples = td_extent_of(b, x, -2), parts_out = to_real ? 1 : 2;
  int64_t bins = how.one_sided && !how.inverse ? half : how.length;
  td_symbol matrix = fourier_matrix(b, how, samples, bins);
  matrix = td_slice(b, td_slice(b, matrix, 1, 0, parts, 1), 3, 0, parts_out, 1);
  if (to_real) { /* Each bin stands for its mirror image too, unless it is its own. */
    td_symbol doubled = td_with_int(b, "mul", td_along(b, td_iota(b, samples), 0, 4), 2);
    td_symbol paired = td_cast(b, td_with_int(b, "remainder", doubled, how.length), TD_BOOL);
    matrix = TD_APPLY(b, "where", paired, td_with_float(b, "mul", matrix, 2), matrix);
  }
  td_shape shape = *td_shape_of(b, x);
  if (!td_ok(b)) return TD_NO_SYMBOL;
  td_symbol rows = TD_RESHAPE(b, x, td_span_of(b, x, 0, shape.rank - 2), samples * parts);
  shape.extents[shape.rank - 2] = bins;
  shape.extents[shape.rank - 1] = parts_out;
  matrix = TD_RESHAPE(b, matrix, samples * parts, bins * parts_out);
  return td_reshape_to(b, TD_APPLY(b, "matmul", rows, matrix), &shape);
}

static void dft(td_builder *b) {
  td_symbol x = td_input(b, 0), length = td_optional(b, 1), given = td_optional(b, 2);
  bool moved = td_opset(b) >= 20;
  if (moved ? td_has_attribute(b, "axis") : given != TD_NO_SYMBOL)
    td_reject(b, "axis is an %s in opset %d", moved ? "input" : "attribute", td_opset(b));
  int rank = td_rank_of(b, x);
  int axis = td_axis(
      b, given ? td_read_integer(b, given) : td_int_attribute(b, "axis", moved ? -2 : 1), rank);
  if (axis == rank - 1) td_reject(b, "the last axis holds the parts of a number, not a signal");
  transform how = {td_extent_of(b, x, axis), td_int_attribute(b, "inverse", 0),
                   td_int_attribute(b, "onesided", 0)};
  if (how.inverse && how.one_sided) how.length = td_times(b, how.length - 1, 2);
  if (how.inverse && !how.one_sided && td_dtype_of(b, x) != TD_F64)
    td_decline(b, "a two-sided inverse is supported only in f64");
  if (length) how.length = td_read_integer(b, length);
  td_symbol y = fourier(b, td_move_axis(b, x, axis, -2), how);
  td_output_as_input(b, 0, td_move_axis(b, y, -2, axis));
}

static void stft(td_builder *b) {
  td_symbol x = td_input(b, 0), window = td_optional(b, 2), given = td_optional(b, 3);
  if (td_rank_of(b, x) == 2) x = td_unsqueeze(b, x, 2); /* As PyTorch exports a real signal. */
  td_expect_rank(b, x, "the signal", 3, 3);
  int64_t step = td_read_integer(b, td_input(b, 1)), extent = td_extent_of(b, x, 1);
  int64_t length = given ? td_read_integer(b, given) : window ? td_count_of(b, window) : extent;
  if (step < 1 || length < 1 || length > extent) {
    td_reject(b, "frame_step must be positive, and a frame must fit in the signal");
    return;
  }
  td_symbol starts = td_with_int(b, "mul", td_iota(b, (extent - length) / step + 1), step);
  td_symbol places = TD_APPLY(b, "add", td_unsqueeze(b, starts, 1), td_iota(b, length));
  td_symbol frames = td_to_working(b, td_take(b, x, places, 1));
  if (window && TD_EXPECT_SHAPE(b, window, "window", length))
    frames = TD_APPLY(b, "mul", frames, td_unsqueeze(b, window, 1));
  transform how = {length, false, td_int_attribute(b, "onesided", 1)};
  td_output_as_input(b, 0, fourier(b, frames, how));
}

static void output_as_asked(td_builder *b, td_symbol y) {
  td_output(b, 0, td_cast(b, y, td_dtype_attribute(b, "output_datatype", TD_F32)));
}

/* a0 - a1 cos(t) + a2 cos(2 t), over one turn. */
static void cosine_window(td_builder *b, double a0, double a1, double a2) {
  int64_t size = td_read_integer(b, td_input(b, 0));
  double period = (double)size - !td_int_attribute(b, "periodic", 1);
  td_symbol t = td_with_float(b, "mul", td_cast(b, td_iota(b, size), TD_F64), 2 * M_PI / period);
  td_symbol second = TD_APPLY(b, "cos", td_with_float(b, "mul", t, 2));
  output_as_asked(b, TD_APPLY(b, "add", td_affine(b, TD_APPLY(b, "cos", t), -a1, a0),
                              td_with_float(b, "mul", second, a2)));
}

static void hann(td_builder *b) { cosine_window(b, 0.5, 0.5, 0); }

static void blackman(td_builder *b) { cosine_window(b, 0.42, 0.5, 0.08); }

static void hamming(td_builder *b) {
  double alpha = td_opset(b) < 29 ? 25.0 / 46 : 0.54;
  cosine_window(b, td_float_attribute(b, "alpha", alpha), td_float_attribute(b, "beta", 1 - alpha),
                0);
}

/* Triangles whose corners are on whole bins, evenly spaced on the mel scale. */
static void mel_matrix(td_builder *b) {
  int64_t bands = td_read_integer(b, td_input(b, 0)), length = td_read_integer(b, td_input(b, 1));
  int64_t rate = td_read_integer(b, td_input(b, 2));
  double low = td_read_number(b, td_input(b, 3)), high = td_read_number(b, td_input(b, 4));
  if (bands < 0 || length < 0 || rate < 1 || !(low >= 0 && low <= high && high <= (double)rate / 2))
    td_reject(b,
              "the counts must not be negative, and the edges must be in order below half the "
              "sample rate");
  if (bands > MAX_BANDS) td_decline(b, "it has more than %d bands", MAX_BANDS);
  double *corners = td_ok(b) ? td_scratch(b, (size_t)bands + 2, sizeof *corners) : NULL;
  if (!corners) return;
  double first = log1p(low / 700), step = (log1p(high / 700) - first) / (double)(bands + 2);
  for (int64_t i = 0; i < bands + 2; i++)
    corners[i] = floor(((double)length + 1) * 700 * expm1(first + step * (double)i) / (double)rate);
  td_symbol bins = td_unsqueeze(b, td_cast(b, td_iota(b, length / 2 + 1), TD_F64), 1), sides[2];
  td_symbol peaks = td_constant(b, TD_F64, &bands, 1, corners + 1);
  for (size_t i = 0; i < 2; i++) {
    td_symbol feet = td_constant(b, TD_F64, &bands, 1, corners + 2 * i);
    td_symbol run = TD_APPLY(b, "sub", peaks, feet);
    td_symbol slope = TD_APPLY(b, "div", TD_APPLY(b, "sub", bins, feet), run);
    sides[i] = TD_APPLY(b, "where", td_with_int(b, "equal", run, 0), td_weak_float(b, 0), slope);
  }
  td_symbol y = TD_APPLY(b, "where", TD_APPLY(b, "less", bins, peaks), sides[0], sides[1]);
  y = TD_APPLY(b, "where", TD_APPLY(b, "equal", bins, peaks), td_weak_float(b, 1), y);
  output_as_asked(b, TD_APPLY(b, "relu", y));
}

const td_translation td_translations_signal[] = {
    {"DFT", dft, .attributes = "axis inverse onesided"},
    {"STFT", stft, .attributes = "onesided"},
    {"HannWindow", hann, .attributes = "output_datatype periodic"},
    {"BlackmanWindow", blackman, .attributes = "output_datatype periodic"},
    {"HammingWindow", hamming, .attributes = "alpha beta output_datatype periodic"},
    {"MelWeightMatrix", mel_matrix, .attributes = "output_datatype"},
    {0},
};
