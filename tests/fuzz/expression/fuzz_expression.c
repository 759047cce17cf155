/* Any text gives either terms that can be sent as a program, or an error that can be pointed at. */
#include <stdlib.h>
#include <string.h>

#include "client/cli/expr/expression.h"

static void check_place(const char *text, td_place place) {
  TD_ASSERT(place.begin <= place.mark && place.mark <= place.end && place.end <= strlen(text));
  TD_ASSERT(strstr(td_describe_place(text, place).text, "column "));
  char shown[256] = "";
  FILE *out = fmemopen(shown, sizeof shown - 1, "w");
  td_point_at(out, text, place);
  TD_ASSERT(fclose(out) == 0 && strchr(shown, '^'));
  for (const char *c = shown; *c; c++) TD_ASSERT(*c == '\n' || (*c >= ' ' && *c <= '~'));
}

static void check_terms(const td_expression *expression, const td_binding *bindings) {
  TD_ASSERT(expression->count > 0);
  for (size_t i = 0; i < expression->count; i++) {
    const td_expr_term *term = &expression->terms[i];
    TD_ASSERT(term->input_count <= TD_MAX_ARGUMENTS);
    TD_ASSERT((term->kind == TD_EXPR_OP) == (term->op && *term->op));
    for (size_t j = 0; j < term->input_count; j++)
      TD_ASSERT(term->inputs[j] < i || term->inputs[j] == TD_NO_TERM);
    for (size_t j = 0; j < term->attr_count; j++) TD_ASSERT(*term->attrs[j].name);
    if (term->kind == TD_EXPR_TENSOR)
      TD_ASSERT(bindings[term->binding].used && !bindings[term->binding].is_number);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  char *text = strndup((const char *)bytes, size);
  TD_ASSERT(text);
  td_binding bindings[] = {{.name = "a"}, {.name = "b"}, {"k", true, .number = td_scalar_int(2)}};
  td_expression expression;
  td_error err = {0};
  td_status status = td_expression_parse(text, bindings, TD_COUNTOF(bindings), &expression, &err);
  TD_ASSERT(status == TD_OK || (status == TD_INVALID_ARGUMENT && *err.text));
  if (status == TD_OK) check_terms(&expression, bindings);
  check_place(text,
              status == TD_OK ? expression.terms[expression.count - 1].place : expression.fault);
  td_expression_free(&expression);
  free(text);
  return 0;
}
