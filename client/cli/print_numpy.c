/* The elements that will be shown are surveyed first, so that they can share one notation and one
 * width. The constants are NumPy's default print options. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/float_digits.h"
#include "client/cli/print.h"
#include "kernels/base/scalar.h"

enum { LINE_WIDTH = 75, PRECISION = 8, SUMMARY_THRESHOLD = 1000, EDGE_ITEMS = 3 };

typedef struct printer {
  FILE *out;
  const td_type *type;
  const char *data;
  int64_t strides[TD_MAX_RANK];
  bool summarised;
  /* Each part of a complex number is shown by a printer of its own. */
  td_dtype dtype; /* Of the part. */
  bool is_imag;
  const struct printer *imag;

  double largest, smallest; /* Of the finite magnitudes that are not zero. */
  bool scientific;
  int whole_width, fraction_width, exponent_width; /* In characters, on each side of the point. */
  int width;                                       /* The least of a whole element. */
} printer;

typedef struct {
  char text[128];
} word;

/* A finite float in parts: "-12", "5" and, in scientific notation, the exponent. */
typedef struct {
  char whole[24], fraction[32];
  int exponent;
} float_parts;

static float_parts split(double value, td_decimal decimal, bool scientific, bool has_plus) {
  float_parts parts = {.exponent = decimal.exponent};
  char *whole = parts.whole, *fraction = parts.fraction;
  if (signbit(value) || has_plus) *whole++ = signbit(value) ? '-' : '+';
  int point = scientific ? 1 : decimal.exponent + 1;
  if (point <= 0) *whole++ = '0';
  for (int i = TD_MIN(point, 0); i < TD_MAX(point, decimal.count); i++)
    *(i < point ? whole++ : fraction++) = i >= 0 && i < decimal.count ? decimal.digits[i] : '0';
  return parts;
}

/* At least least_digits digits follow the point, and they are the value's own and not zeros. */
static float_parts array_parts(const printer *p, double value, int least_digits) {
  td_decimal decimal = td_shortest_decimal(fabs(value), p->dtype);
  int most = PRECISION + 1 + (p->scientific ? 0 : decimal.exponent);
  if (decimal.count > most) decimal = td_rounded_decimal(fabs(value), most);
  if (decimal.count <= least_digits) decimal = td_rounded_decimal(fabs(value), least_digits + 1);
  float_parts parts = split(value, decimal, p->scientific, p->is_imag);
  for (int i = (int)strlen(parts.fraction); i < least_digits; i++) parts.fraction[i] = '0';
  return parts;
}

/* Anything but a finite float. */
static word plain_word(td_scalar value, bool has_plus) {
  word out;
  const char *text = value.kind == TD_KIND_BOOL    ? (value.i ? "True" : "False")
                     : value.kind != TD_KIND_FLOAT ? NULL
                     : isnan(value.f)              ? "nan"
                                                   : (value.f > 0 ? "inf" : "-inf");
  snprintf(out.text, sizeof out.text, "%s%s", has_plus && !(value.f < 0) ? "+" : "",
           text ? text : td_format_scalar(value).text);
  return out;
}

static bool is_finite_float(td_scalar value) {
  return value.kind == TD_KIND_FLOAT && isfinite(value.f);
}

/* The magnitude from which a dtype has too few digits for positional notation. */
static double positional_limit(td_dtype dtype, double f64_limit) {
  return dtype == TD_F64 ? f64_limit : dtype == TD_F32 ? 1e6 : 1e3;
}

static td_scalar element(const printer *p, int64_t index) {
  const char *whole = p->data + (size_t)index * td_dtype_size(p->type->dtype);
  return td_scalar_read(p->dtype, whole + p->is_imag * td_dtype_size(p->dtype));
}

/* Whether the middle of the axis is left out, starting at position. */
static bool is_gap(const printer *p, int axis, int64_t position) {
  return p->summarised && position == EDGE_ITEMS && p->type->shape.extents[axis] > 2 * EDGE_ITEMS;
}

static int64_t next_position(const printer *p, int axis, int64_t position) {
  return is_gap(p, axis, position) ? p->type->shape.extents[axis] - EDGE_ITEMS : position + 1;
}

static void survey(printer *p, int axis, int64_t index, void (*visit)(printer *, td_scalar)) {
  if (axis == p->type->shape.rank) {
    visit(p, element(p, index));
    return;
  }
  for (int64_t i = 0; i < p->type->shape.extents[axis]; i = next_position(p, axis, i))
    if (!is_gap(p, axis, i)) survey(p, axis + 1, index + i * p->strides[axis], visit);
}

static void note_range(printer *p, td_scalar value) {
  if (!is_finite_float(value) || value.f == 0) return;
  p->largest = fmax(p->largest, fabs(value.f));
  p->smallest = fmin(p->smallest, fabs(value.f));
}

static void note_width(printer *p, td_scalar value) {
  if (!is_finite_float(value)) {
    int width =
        (int)strlen(value.kind == TD_KIND_BOOL ? "False" : plain_word(value, p->is_imag).text);
    p->width = TD_MAX(p->width, width);
    return;
  }
  float_parts parts = array_parts(p, value.f, 0);
  p->whole_width = TD_MAX(p->whole_width, (int)strlen(parts.whole));
  p->fraction_width = TD_MAX(p->fraction_width, (int)strlen(parts.fraction));
  p->exponent_width = TD_MAX(p->exponent_width, abs(parts.exponent) >= 100 ? 3 : 2);
}

static word float_word(const printer *p, double value) {
  word out;
  float_parts parts = array_parts(p, value, p->scientific ? p->fraction_width : 0);
  int used = snprintf(out.text, sizeof out.text, "%*s.%-*s", p->whole_width, parts.whole,
                      p->fraction_width, parts.fraction);
  if (p->scientific)
    snprintf(out.text + used, sizeof out.text - (size_t)used, "e%+0*d", p->exponent_width + 1,
             parts.exponent);
  return out;
}

static void choose_format(printer *p) {
  td_dtype dtype = p->dtype;
  p->smallest = INFINITY;
  survey(p, 0, 0, note_range);
  p->scientific = p->largest > 0 && (p->largest >= positional_limit(dtype, 1e8) ||
                                     p->smallest < td_round_to(1e-4, dtype) ||
                                     td_round_to(p->largest / p->smallest, dtype) > 1000);
  survey(p, 0, 0, note_width);
  if (p->whole_width) p->width = TD_MAX(p->width, (int)strlen(float_word(p, 0).text));
}

/* Padded to the width. The j of an imaginary part goes before the spaces that end it. */
static word element_word(const printer *p, int64_t index) {
  td_scalar value = element(p, index);
  word out, own = is_finite_float(value) ? float_word(p, value.f) : plain_word(value, p->is_imag);
  int end = snprintf(out.text, sizeof out.text, "%*.60s", p->width, own.text);
  if (p->imag)
    snprintf(out.text + end, sizeof out.text - (size_t)end, "%.60s",
             element_word(p->imag, index).text);
  if (!p->is_imag) return out;
  out.text[end + 1] = '\0';
  for (; out.text[end - 1] == ' '; end--) out.text[end] = ' ';
  out.text[end] = 'j';
  return out;
}

static void print_row(const printer *p, int axis, int64_t index) {
  int indent = axis + 1, column = indent, owed = 0; /* Spaces wait, so that none ends a line. */
  for (int64_t i = 0; i < p->type->shape.extents[axis]; i = next_position(p, axis, i)) {
    bool gap = is_gap(p, axis, i);
    word shown = gap ? (word){"..."} : element_word(p, index + i);
    int width = (int)strlen(shown.text);
    if (i && column + width > LINE_WIDTH - indent) {
      fputc('\n', p->out);
      column = owed = indent;
    }
    int visible = width;
    while (shown.text[visible - 1] == ' ') visible--;
    fprintf(p->out, "%*s%.*s", owed, "", visible, shown.text);
    owed = width - visible + 1;
    column += width + 1;
  }
  fprintf(p->out, "%*s", owed - 1, "");
}

static void print_axis(const printer *p, int axis, int64_t index) {
  int inner_axes = p->type->shape.rank - axis - 1;
  fputc('[', p->out);
  if (!inner_axes) print_row(p, axis, index);
  for (int64_t i = 0; inner_axes && i < p->type->shape.extents[axis];
       i = next_position(p, axis, i)) {
    for (int line = 0; i && line < inner_axes; line++) fputc('\n', p->out);
    if (i) fprintf(p->out, "%*s", axis + 1, "");
    if (is_gap(p, axis, i))
      fputs("...", p->out);
    else
      print_axis(p, axis + 1, index + i * p->strides[axis]);
  }
  fputc(']', p->out);
}

/* At rank 0 a float keeps all of its digits, as Python's own do. */
static void print_scalar(const printer *p, bool has_plus) {
  td_scalar value = element(p, 0);
  td_dtype dtype = p->dtype;
  FILE *out = p->out;
  if (!is_finite_float(value)) {
    fputs(plain_word(value, has_plus).text, out);
    return;
  }
  double magnitude = fabs(value.f);
  bool scientific =
      magnitude != 0 && (magnitude < 1e-4 || magnitude >= positional_limit(dtype, 1e16));
  float_parts parts = split(value.f, td_shortest_decimal(magnitude, dtype), scientific, has_plus);
  if (scientific)
    fprintf(out, "%s%s%se%+03d", parts.whole, *parts.fraction ? "." : "", parts.fraction,
            parts.exponent);
  else if (*parts.fraction || !td_is_complex(p->type->dtype))
    fprintf(out, "%s.%s", parts.whole, *parts.fraction ? parts.fraction : "0");
  else
    fputs(parts.whole, out);
}

static void print_complex_scalar(const printer *p) {
  bool has_real = element(p, 0).u != 0;
  if (has_real) {
    fputc('(', p->out);
    print_scalar(p, false);
  }
  print_scalar(p->imag, has_real);
  fputs(has_real ? "j)" : "j", p->out);
}

void td_print_numpy(FILE *out, const td_type *type, const void *data) {
  int64_t count = td_shape_count(&type->shape);
  printer p = {.out = out,
               .type = type,
               .data = data,
               .summarised = count > SUMMARY_THRESHOLD,
               .dtype = td_part_dtype(type->dtype)};
  td_dense_strides(&type->shape, p.strides);
  printer imag = p;
  imag.is_imag = true;
  if (td_is_complex(type->dtype)) p.imag = &imag;
  if (type->shape.rank == 0 && p.imag) {
    print_complex_scalar(&p);
  } else if (type->shape.rank == 0) {
    print_scalar(&p, false);
  } else if (count == 0) {
    fputs("[]", out);
  } else {
    choose_format(&p);
    if (p.imag) choose_format(&imag);
    print_axis(&p, 0, 0);
  }
  fputc('\n', out);
}

size_t td_next_shown(const td_shape *shape, size_t index) {
  size_t stride = (size_t)td_shape_count(shape);
  if (stride <= SUMMARY_THRESHOLD) return index;
  for (int axis = 0; axis < shape->rank; axis++) {
    size_t extent = (size_t)shape->extents[axis], within = index % stride;
    stride /= extent;
    size_t position = within / stride;
    if (position >= EDGE_ITEMS && position + EDGE_ITEMS < extent)
      return index - within + (extent - EDGE_ITEMS) * stride;
  }
  return index;
}
