/* No shape is known here, so the axes after "..." are counted from the end. */
#include "client/cli/expr/parser.h"

enum { START, STOP, STEP, AXIS, LIST_COUNT };

typedef struct {
  td_scalar lists[LIST_COUNT][TD_MAX_RANK];
  bool is_index[TD_MAX_RANK];
  size_t count, before_ellipsis;
  bool has_ellipsis;
} subscript;

typedef struct {
  bool given;
  int64_t value;
  td_place place;
} bound;

static td_status parse_bound(td_parser *p, bound *out) {
  *out = (bound){.place = p->token.place};
  if (td_token_is(p, "None")) return td_next_token(p);
  if (td_token_is(p, ":") || td_token_is(p, ",") || td_token_is(p, "]")) return TD_OK;
  td_piece piece;
  TD_TRY(td_parse_piece(p, &piece));
  td_kind kind = piece.number.kind;
  if (!piece.is_number || (kind != TD_KIND_SIGNED && kind != TD_KIND_UNSIGNED))
    return td_syntax_error(p, piece.place, "a subscript holds only integers, slices and '...'");
  *out = (bound){true, kind == TD_KIND_UNSIGNED ? INT64_MAX : piece.number.i, piece.place};
  return TD_OK;
}

static td_status parse_axis(td_parser *p, subscript *s) {
  if (td_token_is(p, ",") || td_token_is(p, "]")) return td_unexpected(p, "an index or a slice");
  if (s->count == TD_MAX_RANK)
    return td_syntax_error(p, p->token.place, "a tensor has at most %d axes", TD_MAX_RANK);
  bound parts[3] = {0};
  TD_TRY(parse_bound(p, &parts[START]));
  bool is_index = !td_token_is(p, ":");
  for (int i = STOP; i <= STEP && td_token_is(p, ":"); i++) {
    TD_TRY(td_next_token(p));
    TD_TRY(parse_bound(p, &parts[i]));
  }
  int64_t start = parts[START].value, step = parts[STEP].given ? parts[STEP].value : 1;
  if (!step) return td_syntax_error(p, parts[STEP].place, "the step of a slice cannot be zero");
  if (is_index && !parts[START].given)
    return td_syntax_error(p, parts[START].place,
                           "a subscript cannot add an axis; use reshape, or keepdims=True");
  if (is_index && start != -1 && start != INT64_MAX)
    parts[STOP] = (bound){true, .value = start + 1};

  int64_t first = step > 0 ? INT64_MIN : INT64_MAX, last = step > 0 ? INT64_MAX : INT64_MIN;
  s->lists[START][s->count] = td_scalar_int(parts[START].given ? start : first);
  s->lists[STOP][s->count] = td_scalar_int(parts[STOP].given ? parts[STOP].value : last);
  s->lists[STEP][s->count] = td_scalar_int(step);
  s->is_index[s->count++] = is_index;
  return TD_OK;
}

static td_status parse_item(td_parser *p, subscript *s) {
  if (!td_token_is(p, "...")) return parse_axis(p, s);
  if (s->has_ellipsis) return td_syntax_error(p, p->token.place, "a subscript has only one '...'");
  s->has_ellipsis = true;
  s->before_ellipsis = s->count;
  return td_next_token(p);
}

/* An index is a slice of one element, whose axis a maximum then drops. That keeps the dtype and the
 * value, and is refused if the slice came out empty. */
static td_status apply(td_parser *p, subscript *s, td_place place, td_piece *piece) {
  static const char *const names[LIST_COUNT] = {"start", "stop", "step", "axis"};
  td_scalar dropped[TD_MAX_RANK];
  size_t dropped_count = 0;
  for (size_t i = 0; i < s->count; i++) {
    bool from_end = s->has_ellipsis && i >= s->before_ellipsis;
    s->lists[AXIS][i] = td_scalar_int((int64_t)i - (from_end ? (int64_t)s->count : 0));
    if (s->is_index[i]) dropped[dropped_count++] = s->lists[AXIS][i];
  }
  td_attr attrs[LIST_COUNT];
  for (int i = 0; i < LIST_COUNT; i++)
    TD_TRY(td_keep_list(p, names[i], s->lists[i], s->count, &attrs[i]));
  td_expr_term op = {
      .op = "slice", .place = place, .input_count = 1, .attrs = attrs, .attr_count = LIST_COUNT};
  TD_TRY(td_add_op(p, op, piece, piece));
  if (!dropped_count) return TD_OK;

  TD_TRY(td_keep_list(p, "axis", dropped, dropped_count, &attrs[0]));
  op.op = "max";
  op.attr_count = 1;
  op.failure = "an index is out of range";
  return td_add_op(p, op, piece, piece);
}

td_status td_parse_subscript(td_parser *p, td_piece *piece) {
  td_place place = {.begin = piece->place.begin, .mark = p->token.place.begin};
  if (piece->is_number) return td_syntax_error(p, p->token.place, "a number has no axes");
  subscript s = {0};
  TD_TRY(td_next_token(p));
  do {
    TD_TRY(parse_item(p, &s));
    if (!td_token_is(p, "]")) TD_TRY(td_expect_symbol(p, ",", "',' or ']'"));
  } while (!td_token_is(p, "]"));
  TD_TRY(td_next_token(p));
  place.end = p->taken_end;
  piece->place = place;
  return s.count ? apply(p, &s, place, piece) : TD_OK;
}
