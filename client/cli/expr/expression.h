/* The expressions of `tensorctl eval`: Python's syntax, read into a flat list of terms. */
#ifndef TD_CLI_EXPR_EXPRESSION_H
#define TD_CLI_EXPR_EXPRESSION_H

#include <stdio.h>

#include "kernels/base/arena.h"
#include "kernels/ops/resolve.h"

enum { TD_MAX_EXPRESSION_LENGTH = 100000, TD_MAX_NESTING = 200, TD_MAX_ARGUMENTS = 32 };

#define TD_NO_TERM SIZE_MAX

/* Offsets in the text. mark is the place to point at, such as the operator. */
typedef struct {
  size_t begin, mark, end;
} td_place;

/* A name that the expression may use. The parser sets used. */
typedef struct {
  const char *name;
  bool is_number, used;
  td_scalar number;
} td_binding;

typedef struct {
  enum { TD_EXPR_TENSOR, TD_EXPR_NUMBER, TD_EXPR_OP } kind;
  td_place place;
  size_t binding; /* Of a tensor. */
  td_scalar number;
  const char *op;
  const size_t *inputs; /* Earlier terms, or TD_NO_TERM for None. */
  const td_attr *attrs;
  size_t input_count, attr_count;
  const char *failure; /* What it means if the op is refused, where the user did not name it. */
} td_expr_term;

/* The last term is the result. */
typedef struct {
  td_expr_term *terms;
  size_t count, capacity;
  td_place fault; /* Where a failure lies. */
  td_arena arena;
} td_expression;

/* Arithmetic on numbers alone is done here, as Python does it, so that its result is still a weak
 * scalar. Free the expression whether or not this succeeds. */
TD_MUST_USE td_status td_expression_parse(const char *text, td_binding *bindings,
                                          size_t binding_count, td_expression *out_expression,
                                          td_error *err);
void td_expression_free(td_expression *expression);

typedef struct {
  char text[72];
} td_place_text;

/* "column 7", or past the first line "line 2, column 7". */
td_place_text td_describe_place(const char *text, td_place place);

/* The start of the place's text, on one line. The text must have parsed. */
td_place_text td_excerpt(const char *text, td_place place);

/* Prints two lines: the text around the place, and a caret under it. */
void td_point_at(FILE *out, const char *text, td_place place);

/* The length of the name that text begins with, or 0. */
size_t td_name_length(const char *text);

/* Whether the name has a meaning that no binding may take, as True has. */
bool td_is_reserved_name(const char *name);

#endif
