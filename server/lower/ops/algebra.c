/* Einsum, as a matmul for each operand after the first, and determinants. */
#include <inttypes.h>
#include <string.h>

#include "server/lower/helpers.h"

/* The axes under an ellipsis have the first labels, aligned at the end. Letters follow, in the
 * order that an implicit output gives them. */
enum { FIRST_LETTER = TD_MAX_RANK, LABELS = FIRST_LETTER + 52, MAX_OPERANDS = 64 };

typedef struct {
  td_symbol value;
  int rank;
  int labels[TD_MAX_RANK];
} term;

static int place_in(const term *t, int label) {
  for (int i = 0; i < t->rank; i++)
    if (t->labels[i] == label) return i;
  return -1;
}

static void append_label(td_builder *b, term *t, int label) {
  if (t->rank < TD_MAX_RANK)
    t->labels[t->rank++] = label;
  else
    td_decline(b, "it needs more than %d axes", TD_MAX_RANK);
}

static void remove_label(term *t, int place) {
  t->rank--;
  memmove(t->labels + place, t->labels + place + 1, (size_t)(t->rank - place) * sizeof(int));
}

static int letter_label(char c) {
  if (c >= 'A' && c <= 'Z') return FIRST_LETTER + c - 'A';
  return c >= 'a' && c <= 'z' ? FIRST_LETTER + 26 + c - 'a' : -1;
}

/* Reads one term's labels, with an ellipsis standing for so many axes. Gives what follows. */
static const char *parse_term(td_builder *b, const char *text, int hidden, term *out_term) {
  for (bool seen = false; td_ok(b); text++) {
    if (letter_label(*text) >= 0) {
      append_label(b, out_term, letter_label(*text));
    } else if (!seen && strncmp(text, "...", 3) == 0) {
      for (int i = hidden; i > 0; i--) append_label(b, out_term, FIRST_LETTER - i);
      seen = true;
      text += 2;
    } else if (*text != ' ') {
      break;
    }
  }
  return text;
}

static void parse_equation(td_builder *b, term *inputs, size_t count, term *out_result) {
  const char *equation = td_string_attribute(b, "equation", ""), *text = equation;
  int uses[LABELS] = {0}, most_hidden = 0;
  for (size_t i = 0; i < count && td_ok(b); i++) {
    if (i > 0 && *text != ',') td_reject(b, "the equation has no term for input %zu", i);
    if (i > 0 && *text == ',') text++;
    term letters = {0};
    parse_term(b, text, 0, &letters);
    inputs[i].value = td_input(b, i);
    int rank = td_rank_of(b, inputs[i].value);
    text = parse_term(b, text, rank - letters.rank, &inputs[i]);
    if (inputs[i].rank != rank) td_reject(b, "the term of input %zu does not fit rank %d", i, rank);
    most_hidden = TD_MAX(most_hidden, rank - letters.rank);
    for (int k = 0; k < inputs[i].rank; k++) uses[inputs[i].labels[k]]++;
  }
  if (strncmp(text, "->", 2) == 0) {
    text = parse_term(b, text + 2, most_hidden, out_result);
  } else {
    for (int label = 0; label < LABELS; label++)
      if (label < FIRST_LETTER ? uses[label] : uses[label] == 1) append_label(b, out_result, label);
  }
  if (*text) td_reject(b, "the equation has a stray character at offset %td", text - equation);
  for (int i = 0; i < out_result->rank; i++)
    if (!uses[out_result->labels[i]] || place_in(out_result, out_result->labels[i]) != i)
      td_reject(b, "the output's labels must be distinct, and come from the inputs");
}

static void take_diagonals(td_builder *b, term *t) {
  for (int i = t->rank - 1; i > 0 && td_ok(b); i--) {
    int first = place_in(t, t->labels[i]);
    if (first == i) continue;
    int64_t extent = td_extent_of(b, t->value, i);
    if (td_extent_of(b, t->value, first) != extent) td_reject(b, "a diagonal needs equal extents");
    td_symbol paired = td_move_axis(b, t->value, i, first + 1);
    td_shape merged = {0};
    td_append_extents(b, &merged, paired, 0, first);
    td_append_extent(b, &merged, td_span_of(b, paired, first, first + 2));
    td_append_extents(b, &merged, paired, first + 2, TD_MAX_RANK);
    t->value = td_slice(b, td_reshape_to(b, paired, &merged), first, 0, INT64_MAX, extent + 1);
    remove_label(t, i);
  }
}

/* An axis of extent 1 broadcasts, which is the same as the term not having its label. */
static void drop_broadcast_axes(td_builder *b, term *terms, size_t count) {
  int64_t extents[LABELS];
  for (int label = 0; label < LABELS; label++) extents[label] = 1;
  for (const term *t = terms; t < terms + count; t++)
    for (int i = 0; i < t->rank; i++) {
      int64_t extent = td_extent_of(b, t->value, i), *known = &extents[t->labels[i]];
      if (*known == 1) *known = extent;
      if (extent != 1 && extent != *known)
        td_reject(b, "one label has extents %" PRId64 " and %" PRId64, *known, extent);
    }
  for (term *t = terms; t < terms + count; t++)
    for (int i = t->rank - 1; i >= 0; i--)
      if (td_extent_of(b, t->value, i) != extents[t->labels[i]]) {
        t->value = td_pick(b, t->value, i, 0);
        remove_label(t, i);
      }
}

static bool used_in(const term *terms, size_t count, int label) {
  for (size_t i = 0; i < count; i++)
    if (place_in(&terms[i], label) >= 0) return true;
  return false;
}

/* Sums over the labels that neither the partner nor a later term has. */
static void sum_unused(td_builder *b, term *t, const term *partner, const term *later,
                       size_t count) {
  td_axis_set axes = 0;
  TD_ASSERT(t->rank >= 0 && t->rank <= TD_MAX_RANK);
  for (int i = t->rank - 1; i >= 0; i--)
    if (place_in(partner, t->labels[i]) < 0 && !used_in(later, count, t->labels[i])) {
      axes |= 1u << i;
      remove_label(t, i);
    }
  td_dtype dtype = td_dtype_of(b, t->value);
  if (axes) t->value = td_cast(b, td_reduce_over(b, "sum", t->value, axes, false), dtype);
}

/* t with an axis for each of three groups of its labels. */
static td_symbol grouped(td_builder *b, const term *t, const term *const groups[3]) {
  int64_t axes[TD_MAX_RANK] = {0}, extents[] = {1, 1, 1};
  size_t count = 0;
  for (int g = 0; g < 3; g++)
    for (int i = 0; i < groups[g]->rank; i++) {
      axes[count] = place_in(t, groups[g]->labels[i]);
      extents[g] = td_times(b, extents[g], td_extent_of(b, t->value, axes[count++]));
    }
  return td_reshape(b, td_permute(b, t->value, axes, count), extents, 3);
}

static term multiply(td_builder *b, term x, term y, const term *later, size_t count) {
  sum_unused(b, &x, &y, later, count);
  sum_unused(b, &y, &x, later, count);
  term batch = {0}, rows = {0}, inner = {0}, columns = {0}, product = {0};
  for (int i = 0; i < x.rank; i++) {
    int label = x.labels[i];
    term *shared = used_in(later, count, label) ? &batch : &inner;
    append_label(b, place_in(&y, label) < 0 ? &rows : shared, label);
  }
  for (int i = 0; i < y.rank; i++)
    if (place_in(&x, y.labels[i]) < 0) append_label(b, &columns, y.labels[i]);

  td_shape shape = {0};
  const term *kept[] = {&batch, &rows, &columns};
  for (int g = 0; g < 3; g++)
    for (int i = 0; i < kept[g]->rank; i++) {
      const term *owner = kept[g] == &columns ? &y : &x;
      int label = kept[g]->labels[i];
      append_label(b, &product, label);
      td_append_extent(b, &shape, td_extent_of(b, owner->value, place_in(owner, label)));
    }
  td_symbol left = grouped(b, &x, (const term *[]){&batch, &rows, &inner});
  td_symbol right = grouped(b, &y, (const term *[]){&batch, &inner, &columns});
  product.value = td_reshape_to(b, TD_APPLY(b, inner.rank ? "matmul" : "mul", left, right), &shape);
  return product;
}

static void einsum(td_builder *b) {
  size_t count = td_input_count(b);
  td_dtype dtype = td_dtype_of(b, td_input(b, 0));
  if (count > MAX_OPERANDS) td_decline(b, "it has more than %d inputs", MAX_OPERANDS);
  term *terms = td_scratch(b, count + 1, sizeof *terms); /* The last is the result. */
  if (!terms) return;
  term *result = &terms[count];
  parse_equation(b, terms, count, result);
  for (size_t i = 0; i < count; i++) take_diagonals(b, &terms[i]);
  if (!td_ok(b)) return;
  drop_broadcast_axes(b, terms, count);
  term y = terms[0];
  for (size_t i = 1; i < count && td_ok(b); i++)
    y = multiply(b, y, terms[i], terms + i + 1, count - i);
  sum_unused(b, &y, result, NULL, 0);
  int64_t axes[TD_MAX_RANK] = {0};
  for (int i = 0; i < result->rank; i++) axes[i] = place_in(&y, result->labels[i]);
  td_output(b, 0, td_cast(b, td_permute(b, y.value, axes, (size_t)result->rank), dtype));
}

/* Gaussian elimination with partial pivoting. Each step leaves a matrix that is one smaller. */
static void determinant(td_builder *b) {
  td_symbol x = td_input(b, 0);
  td_expect_rank(b, x, "X", 2, TD_MAX_RANK);
  td_expect_float(b, x, "X");
  int64_t size = td_extent_of(b, x, -1);
  if (td_extent_of(b, x, -2) != size) td_reject(b, "the matrices must be square");
  if (!td_can_unroll(b, size)) return;
  td_shape shape = *td_shape_of(b, x);
  shape.rank -= 2;
  int64_t count = td_shape_count(&shape);
  td_symbol m = TD_RESHAPE(b, td_to_working(b, x), count, size, size);
  td_symbol product = td_full(b, td_dtype_of(b, m), &(td_shape){3, {count, 1, 1}}, 1);
  td_attr rows = td_int_attr("axis", 1);
  for (; size > 0 && td_ok(b); size--) {
    td_symbol best = TD_APPLY_WITH(b, "argmax", TD_ATTRS(rows, td_bool_attr("keepdims", true)),
                                   TD_APPLY(b, "abs", td_slice(b, m, 2, 0, 1, 1)));
    td_symbol top = TD_APPLY_WITH(b, "take_along_axis", TD_ATTRS(rows), m, best);
    td_symbol swapped = TD_APPLY(b, "equal", TD_RESHAPE(b, td_iota(b, size), size, 1), best);
    td_symbol rest = TD_APPLY(b, "where", swapped, td_slice(b, m, 1, 0, 1, 1), m);
    rest = td_slice(b, rest, 1, 1, size, 1);
    td_symbol pivot = td_slice(b, top, 2, 0, 1, 1);
    product = TD_APPLY(b, "mul", product,
                       TD_APPLY(b, "where", td_with_int(b, "equal", best, 0), pivot,
                                TD_APPLY(b, "negative", pivot)));
    td_symbol ratios = TD_APPLY(b, "div", td_slice(b, rest, 2, 0, 1, 1), td_one_for_zero(b, pivot));
    m = td_slice(b, TD_APPLY(b, "sub", rest, TD_APPLY(b, "mul", ratios, top)), 2, 1, size, 1);
  }
  td_output(b, 0, td_cast(b, td_reshape_to(b, product, &shape), td_dtype_of(b, x)));
}

const td_translation td_translations_algebra[] = {
    {"Einsum", einsum, .attributes = "equation"},
    {"Det", determinant, .attributes = ""},
    {0},
};
