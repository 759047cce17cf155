/* What the parts of the expression parser share. */
#ifndef TD_CLI_EXPR_PARSER_H
#define TD_CLI_EXPR_PARSER_H

#include "client/cli/expr/expression.h"

typedef struct {
  enum { TD_TOKEN_END, TD_TOKEN_NUMBER, TD_TOKEN_NAME, TD_TOKEN_STRING, TD_TOKEN_SYMBOL } kind;
  td_place place;
  td_scalar number;
} td_token;

typedef struct {
  const char *text;
  td_token token;   /* The next one. */
  size_t taken_end; /* Where the one before it ended. */
  int depth;
  td_binding *bindings;
  size_t binding_count;
  td_expression *out;
  td_error *err;
} td_parser;

/* A piece that has been read. A number becomes a term only when an op takes it. */
typedef struct {
  bool is_number;
  td_scalar number;
  size_t term;
  td_place place;
} td_piece;

#define td_syntax_error(p, place, ...) \
  ((p)->out->fault = (place), td_fail((p)->err, TD_INVALID_ARGUMENT, __VA_ARGS__))

/* token.c */

TD_MUST_USE td_status td_next_token(td_parser *p);
bool td_token_is(const td_parser *p, const char *text);

/* Reports that the next token is not what was wanted. */
TD_MUST_USE td_status td_unexpected(td_parser *p, const char *wanted);

/* Takes a symbol that must come next. wanted names all that could have come. */
TD_MUST_USE td_status td_expect_symbol(td_parser *p, const char *symbol, const char *wanted);

/* terms.c */

/* A lasting copy. */
TD_MUST_USE td_status td_keep_text(td_parser *p, size_t begin, size_t end, const char **out_text);
TD_MUST_USE td_status td_keep_list(td_parser *p, const char *name, const td_scalar *items,
                                   size_t count, td_attr *out_attr);

/* These make the piece stand for the new term. op has all of the term but its inputs, and its
 * attributes are copied. out_piece may be one of the inputs. */
TD_MUST_USE td_status td_add_term(td_parser *p, td_expr_term term, td_piece *out_piece);
TD_MUST_USE td_status td_add_op(td_parser *p, td_expr_term op, const td_piece *inputs,
                                td_piece *out_piece);

/* Gives a number a term, and leaves any other piece alone. */
TD_MUST_USE td_status td_settle(td_parser *p, td_piece *piece);

/* expression.c */

TD_MUST_USE td_status td_parse_piece(td_parser *p, td_piece *out_piece);

/* subscript.c */

/* Reads "[...]", and applies it to the piece. */
TD_MUST_USE td_status td_parse_subscript(td_parser *p, td_piece *piece);

/* fold.c */

/* What Python gives for the binary operator with this symbol. */
TD_MUST_USE td_status td_fold(const char *symbol, td_scalar a, td_scalar b, td_scalar *out_number,
                              td_error *err);

#endif
