/* Recursive descent. Every cycle of calls passes through parse_unary(), which bounds the depth. */
#include <math.h>
#include <string.h>

#include "client/cli/expr/parser.h"
#include "kernels/base/text.h"
#include "kernels/ops/registry.h"

typedef enum { COMPARISON, SUM, PRODUCT, POWER } level;

typedef struct {
  const char *symbol, *op;
  level level;
} binary;

static const binary binaries[] = {
    {"==", "equal", COMPARISON},
    {"!=", "not_equal", COMPARISON},
    {"<", "less", COMPARISON},
    {"<=", "less_equal", COMPARISON},
    {">", "greater", COMPARISON},
    {">=", "greater_equal", COMPARISON},
    {"+", "add", SUM},
    {"-", "sub", SUM},
    {"*", "mul", PRODUCT},
    {"/", "true_div", PRODUCT},
    {"//", "floor_div", PRODUCT},
    {"%", "remainder", PRODUCT},
    {"@", "matmul", PRODUCT},
    {"**", "pow", POWER},
};

static const td_binding constants[] = {
    {"True", true, .number = {TD_KIND_BOOL, .i = 1}},
    {"true", true, .number = {TD_KIND_BOOL, .i = 1}},
    {"False", true, .number = {TD_KIND_BOOL, .i = 0}},
    {"false", true, .number = {TD_KIND_BOOL, .i = 0}},
    {"inf", true, .number = {TD_KIND_FLOAT, .f = INFINITY}},
    {"nan", true, .number = {TD_KIND_FLOAT, .f = NAN}},
};

bool td_is_reserved_name(const char *name) {
  for (size_t i = 0; i < TD_COUNTOF(constants); i++)
    if (!strcmp(name, constants[i].name)) return true;
  return !strcmp(name, "None");
}

/* The index of the binding that the next token names, or count. */
static size_t find_binding(const td_parser *p, const td_binding *bindings, size_t count) {
  size_t i = 0;
  while (i < count && !td_token_is(p, bindings[i].name)) i++;
  return i;
}

/* What follows the next token, without blanks in front. */
static const char *after_token(const td_parser *p) {
  const char *rest = p->text + p->token.place.end;
  return rest + strspn(rest, " \t\r\n\f");
}

static td_status parse_name(td_parser *p, td_piece *out) {
  td_place place = p->token.place;
  size_t constant = find_binding(p, constants, TD_COUNTOF(constants));
  size_t index = find_binding(p, p->bindings, p->binding_count);
  if (constant < TD_COUNTOF(constants)) {
    *out = (td_piece){true, constants[constant].number, .place = place};
  } else if (index < p->binding_count) {
    td_binding *binding = &p->bindings[index];
    binding->used = true;
    *out = (td_piece){true, binding->number, .place = place};
    if (!binding->is_number)
      TD_TRY(td_add_term(p, (td_expr_term){TD_EXPR_TENSOR, place, .binding = index}, out));
  } else if (td_token_is(p, "None")) {
    return td_unexpected(p, "a value");
  } else if (*after_token(p) == '.') {
    TD_TRY(td_next_token(p));
    return td_unexpected(p, "an operator");
  } else {
    int length = (int)TD_MIN(place.end - place.begin, 64);
    return td_syntax_error(p, place, "the name '%.*s' is not bound; add an argument %.*s=INPUT",
                           length, p->text + place.begin, length, p->text + place.begin);
  }
  return td_next_token(p);
}

static td_status parse_number(td_parser *p, td_scalar *out_number) {
  td_piece piece;
  TD_TRY(td_parse_piece(p, &piece));
  *out_number = piece.number;
  if (piece.is_number) return TD_OK;
  return td_syntax_error(p, piece.place, "an attribute cannot be a tensor");
}

/* Parentheses make a tuple if they are empty or hold a comma of their own. */
static bool opens_tuple(const td_parser *p) {
  if (!td_token_is(p, "(")) return false;
  const char *at = after_token(p);
  if (*at == ')') return true;
  for (int depth = 1; *at && depth; at++) {
    if (*at == ',' && depth == 1) return true;
    depth += (*at == '(' || *at == '[') - (*at == ')' || *at == ']');
  }
  return false;
}

static td_status parse_list(td_parser *p, td_attr *attr) {
  bool square = td_token_is(p, "[");
  const char *closer = square ? "]" : ")";
  td_scalar items[TD_MAX_ARGUMENTS];
  size_t count = 0;
  TD_TRY(td_next_token(p));
  for (; !td_token_is(p, closer); count++) {
    td_place place = p->token.place;
    if (count == TD_COUNTOF(items))
      return td_syntax_error(p, place, "a list has at most %zu items", count);
    TD_TRY(parse_number(p, &items[count]));
    place.end = p->taken_end;
    if (items[count].kind == TD_KIND_BOOL || items[count].kind == TD_KIND_UNSIGNED)
      return td_syntax_error(p, place, "a list holds i64 or f64 numbers");
    if (!td_token_is(p, closer))
      TD_TRY(td_expect_symbol(p, ",", square ? "',' or ']'" : "',' or ')'"));
  }
  TD_TRY(td_keep_list(p, attr->name, items, count, attr));
  return td_next_token(p);
}

static bool names_choice(const char *attribute) {
  for (const td_op *op = td_ops; op < td_ops + TD_OP_COUNT; op++)
    for (const td_attr_spec *spec = op->attrs; spec && spec->name; spec++)
      if (spec->type == TD_ATTR_CHOICE && !strcmp(spec->name, attribute)) return true;
  return false;
}

/* Any word will do as a dtype or a choice, since the daemon knows best what it has. */
static bool is_bare_word(const td_parser *p, const char *attribute) {
  return p->token.kind == TD_TOKEN_NAME &&
         (!strcmp(attribute, "dtype") || names_choice(attribute)) && *after_token(p) != '.';
}

static td_status parse_attribute_value(td_parser *p, td_attr *attr) {
  if (td_token_is(p, "[") || opens_tuple(p)) return parse_list(p, attr);
  size_t quote = p->token.kind == TD_TOKEN_STRING;
  if (!quote && !is_bare_word(p, attr->name)) return parse_number(p, &attr->scalar);
  attr->form = TD_VALUE_STRING;
  TD_TRY(td_keep_text(p, p->token.place.begin + quote, p->token.place.end - quote, &attr->string));
  return td_next_token(p);
}

/* NAME=None is as if it were not there. */
static td_status parse_keyword(td_parser *p, td_attr *attrs, size_t *count) {
  td_place place = p->token.place;
  td_attr attr = {.form = TD_VALUE_SCALAR};
  TD_TRY(td_keep_text(p, place.begin, place.end, &attr.name));
  for (size_t i = 0; i < *count; i++)
    if (!strcmp(attrs[i].name, attr.name))
      return td_syntax_error(p, place, "%s is given twice", td_quote(attr.name).text);
  TD_TRY(td_next_token(p));
  TD_TRY(td_next_token(p));
  if (td_token_is(p, "None")) return td_next_token(p);
  TD_TRY(parse_attribute_value(p, &attr));
  attrs[(*count)++] = attr;
  return TD_OK;
}

static td_status parse_call(td_parser *p, td_piece *out) {
  td_piece inputs[TD_MAX_ARGUMENTS];
  td_attr attrs[TD_MAX_ARGUMENTS];
  td_expr_term call = {.place = p->token.place, .attrs = attrs};
  TD_TRY(td_keep_text(p, call.place.begin, call.place.end, &call.op));
  TD_TRY(td_next_token(p));
  TD_TRY(td_next_token(p));
  for (bool keywords = false; !td_token_is(p, ")");) {
    if (call.input_count + call.attr_count == TD_MAX_ARGUMENTS)
      return td_syntax_error(p, p->token.place, "a call has at most %d arguments",
                             TD_MAX_ARGUMENTS);
    const char *rest = after_token(p);
    if (p->token.kind == TD_TOKEN_NAME && rest[0] == '=' && rest[1] != '=') {
      keywords = true;
      TD_TRY(parse_keyword(p, attrs, &call.attr_count));
    } else if (keywords) {
      return td_unexpected(p, "KEY=VALUE or ')', since inputs come before attributes");
    } else if (td_token_is(p, "None")) {
      inputs[call.input_count++] = (td_piece){.term = TD_NO_TERM};
      TD_TRY(td_next_token(p));
    } else {
      TD_TRY(td_parse_piece(p, &inputs[call.input_count++]));
    }
    if (!td_token_is(p, ")")) TD_TRY(td_expect_symbol(p, ",", "',' or ')'"));
  }
  call.place.end = p->token.place.end;
  TD_TRY(td_add_op(p, call, inputs, out));
  return td_next_token(p);
}

static td_status parse_group(td_parser *p, td_piece *out) {
  size_t begin = p->token.place.begin;
  TD_TRY(td_next_token(p));
  TD_TRY(td_parse_piece(p, out));
  if (td_token_is(p, ","))
    return td_syntax_error(p, p->token.place,
                           "a tuple can only be an attribute, as in shape=(2,3)");
  TD_TRY(td_expect_symbol(p, ")", "an operator or ')'"));
  out->place.begin = begin;
  out->place.end = p->taken_end;
  return TD_OK;
}

/* Makes one token of NAMESPACE.NAME in a call, unless it looks like a method or like NumPy. */
static void take_namespace(td_parser *p) {
  const char *dot = p->text + p->token.place.end;
  size_t length = *dot == '.' ? td_name_length(dot + 1) : 0;
  if (!length || td_token_is(p, "np") || td_token_is(p, "numpy") ||
      find_binding(p, p->bindings, p->binding_count) < p->binding_count)
    return;
  p->token.place.end += 1 + length;
  if (*after_token(p) != '(') p->token.place.end -= 1 + length;
}

static td_status parse_atom(td_parser *p, td_piece *out) {
  if (td_token_is(p, "(")) return parse_group(p, out);
  if (p->token.kind == TD_TOKEN_NAME) take_namespace(p);
  if (p->token.kind == TD_TOKEN_NAME)
    return *after_token(p) == '(' ? parse_call(p, out) : parse_name(p, out);
  if (p->token.kind != TD_TOKEN_NUMBER) return td_unexpected(p, "a value");
  *out = (td_piece){true, p->token.number, .place = p->token.place};
  return td_next_token(p);
}

static const binary *find_binary(const td_parser *p, level wanted) {
  for (size_t i = 0; i < TD_COUNTOF(binaries); i++)
    if (binaries[i].level == wanted && td_token_is(p, binaries[i].symbol)) return &binaries[i];
  return NULL;
}

static td_status fold(td_parser *p, const char *symbol, td_scalar a, td_scalar b, td_place place,
                      td_piece *out) {
  *out = (td_piece){.is_number = true, .place = place};
  td_status status = td_fold(symbol, a, b, &out->number, p->err);
  if (status != TD_OK) p->out->fault = place;
  return status;
}

static td_status parse_level(td_parser *p, level at, td_piece *out);

/* Takes the operator and its right operand. */
static td_status apply_binary(td_parser *p, const binary *row, td_piece *left) {
  td_place place = {.begin = left->place.begin, .mark = p->token.place.begin};
  td_piece both[2] = {*left};
  TD_TRY(td_next_token(p));
  TD_TRY(parse_level(p, TD_MIN(row->level + 1, POWER), &both[1]));
  place.end = p->taken_end;
  if (both[0].is_number && both[1].is_number && *row->symbol != '@')
    return fold(p, row->symbol, both[0].number, both[1].number, place, left);
  return td_add_op(p, (td_expr_term){.op = row->op, .place = place, .input_count = 2}, both, left);
}

static td_status parse_signed(td_parser *p, td_piece *out) {
  td_place place = p->token.place;
  bool minus = td_token_is(p, "-");
  TD_TRY(td_next_token(p));
  TD_TRY(parse_level(p, POWER, out));
  place.end = p->taken_end;
  if (out->is_number) return fold(p, "*", td_scalar_int(minus ? -1 : 1), out->number, place, out);
  out->place = place;
  if (!minus) return TD_OK;
  return td_add_op(p, (td_expr_term){.op = "negative", .place = place, .input_count = 1}, out, out);
}

static td_status parse_power(td_parser *p, td_piece *out) {
  TD_TRY(parse_atom(p, out));
  while (td_token_is(p, "[")) TD_TRY(td_parse_subscript(p, out));
  const binary *row = find_binary(p, POWER);
  return row ? apply_binary(p, row, out) : TD_OK;
}

static td_status parse_unary(td_parser *p, td_piece *out) {
  if (p->depth > TD_MAX_NESTING)
    return td_syntax_error(p, p->token.place, "the expression is nested more than %d deep",
                           TD_MAX_NESTING);
  p->depth++;
  bool has_sign = td_token_is(p, "-") || td_token_is(p, "+");
  td_status status = has_sign ? parse_signed(p, out) : parse_power(p, out);
  p->depth--;
  return status;
}

static td_status parse_level(td_parser *p, level at, td_piece *out) {
  if (at == POWER) return parse_unary(p, out);
  TD_TRY(parse_level(p, at + 1, out));
  for (const binary *row; (row = find_binary(p, at));) {
    TD_TRY(apply_binary(p, row, out));
    if (at == COMPARISON && find_binary(p, at))
      return td_syntax_error(p, p->token.place,
                             "comparisons cannot be chained; write minimum(a < b, b < c)");
  }
  return TD_OK;
}

td_status td_parse_piece(td_parser *p, td_piece *out_piece) {
  return parse_level(p, COMPARISON, out_piece);
}

td_status td_expression_parse(const char *text, td_binding *bindings, size_t binding_count,
                              td_expression *out_expression, td_error *err) {
  *out_expression = (td_expression){0};
  td_arena_init(&out_expression->arena, NULL, 0, SIZE_MAX);
  td_parser p = {.text = text,
                 .bindings = bindings,
                 .binding_count = binding_count,
                 .out = out_expression,
                 .err = err};
  enum { MOST = TD_MAX_EXPRESSION_LENGTH };
  if (strlen(text) > MOST)
    return td_syntax_error(&p, ((td_place){MOST, MOST, MOST + 1}),
                           "the expression is longer than %d characters", MOST);
  td_piece whole;
  TD_TRY(td_next_token(&p));
  TD_TRY(td_parse_piece(&p, &whole));
  if (p.token.kind != TD_TOKEN_END) return td_unexpected(&p, "an operator");
  return td_settle(&p, &whole);
}
