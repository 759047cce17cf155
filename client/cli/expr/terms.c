#include <stdlib.h>
#include <string.h>

#include "client/cli/expr/parser.h"

/* Returns NULL if memory has run out. A zero follows the copy. */
static void *keep(td_parser *p, const void *bytes, size_t length) {
  char *copy = TD_ARENA_NEW(&p->out->arena, char, length + 1);
  return copy && length ? memcpy(copy, bytes, length) : copy;
}

td_status td_keep_text(td_parser *p, size_t begin, size_t end, const char **out_text) {
  *out_text = keep(p, p->text + begin, end - begin);
  return *out_text ? TD_OK : td_out_of_memory(p->err, end - begin);
}

td_status td_keep_list(td_parser *p, const char *name, const td_scalar *items, size_t count,
                       td_attr *out_attr) {
  *out_attr = (td_attr){.name = name,
                        .form = TD_VALUE_LIST,
                        .list = keep(p, items, count * sizeof *items),
                        .list_count = count};
  return out_attr->list ? TD_OK : td_out_of_memory(p->err, count * sizeof *items);
}

td_status td_add_term(td_parser *p, td_expr_term term, td_piece *out_piece) {
  td_expression *out = p->out;
  if (out->count == out->capacity) {
    size_t capacity = out->capacity * 2 + 16;
    td_expr_term *terms = realloc(out->terms, capacity * sizeof *terms);
    if (!terms) return td_out_of_memory(p->err, capacity * sizeof *terms);
    out->terms = terms;
    out->capacity = capacity;
  }
  *out_piece = (td_piece){.term = out->count, .place = term.place};
  out->terms[out->count++] = term;
  return TD_OK;
}

td_status td_settle(td_parser *p, td_piece *piece) {
  if (!piece->is_number) return TD_OK;
  td_expr_term term = {.kind = TD_EXPR_NUMBER, .place = piece->place, .number = piece->number};
  return td_add_term(p, term, piece);
}

td_status td_add_op(td_parser *p, td_expr_term op, const td_piece *inputs, td_piece *out_piece) {
  size_t *terms = TD_ARENA_NEW(&p->out->arena, size_t, op.input_count);
  op.kind = TD_EXPR_OP;
  op.inputs = terms;
  op.attrs = keep(p, op.attrs, op.attr_count * sizeof *op.attrs);
  if (!terms || !op.attrs) return td_out_of_memory(p->err, op.attr_count * sizeof *op.attrs);
  for (size_t i = 0; i < op.input_count; i++) {
    td_piece input = inputs[i];
    TD_TRY(td_settle(p, &input));
    terms[i] = input.term;
  }
  return td_add_term(p, op, out_piece);
}

void td_expression_free(td_expression *expression) {
  free(expression->terms);
  td_arena_free(&expression->arena);
}
