/* Prints the op reference, docs/ops.md, from the registry. */
#include <stdio.h>
#include <string.h>

#include "kernels/ops/registry.h"
#include "kernels/ops/resolve.h"

static const char introduction[] =
    "# Ops\n\n"
    "<!-- Generated from kernels/ops/ops.def by: cmake --build build --target op_docs -->\n\n"
    "[Semantics](semantics.md) has the rules for types, shapes and contracts. Each table here is "
    "for\n"
    "inputs of one dtype, with the attributes left out (`cast` is to that same dtype).\n"
    "Every op is deterministic, except where it says otherwise. A bound for complex inputs is in\n"
    "ULP of the result's modulus.\n";

/* The cells after the first in a dtype's row of the table. */
typedef struct {
  char text[64];
} cells;

static cells describe(const td_op *op, td_dtype dtype) {
  cells row = {"an error |"};
  td_dtype result;
  td_contracts contracts;
  if (!td_op_describe(op, dtype, &result, &contracts)) return row;
  char error[32] = "no bound in ULP";
  if (contracts.given & TD_CONTRACT_EXACT)
    snprintf(error, sizeof error, "exact");
  else if (contracts.max_ulp == 0.5f)
    snprintf(error, sizeof error, "correctly rounded");
  else if (contracts.given & TD_CONTRACT_MAX_ULP)
    snprintf(error, sizeof error, "%g ULP", (double)contracts.max_ulp);
  snprintf(row.text, sizeof row.text, "%s | %s",
           result == dtype ? "the same" : td_dtype_name(result), error);
  return row;
}

static void print_dtypes(const td_op *op) {
  printf("| %s | Result | Error |\n|---|---|---|\n",
         op->form == TD_FORM_CREATION ? "`dtype`" : "Input");
  bool printed[TD_DTYPE_COUNT] = {false};
  for (int first = 0; first < TD_DTYPE_COUNT; first++) {
    if (printed[first]) continue;
    cells row = describe(op, (td_dtype)first);
    printf("|");
    for (int i = first; i < TD_DTYPE_COUNT; i++) {
      if (strcmp(describe(op, (td_dtype)i).text, row.text) != 0) continue;
      printf(" %s", td_dtype_name((td_dtype)i));
      printed[i] = true;
    }
    printf(" | %s |\n", row.text);
  }
}

/* Formulas are full of asterisks, which Markdown would read as emphasis. */
static void print_prose(const char *text) {
  for (; *text; text++) printf(*text == '*' ? "\\%c" : "%c", *text);
  printf("\n");
}

static void print_op(const td_op *op) {
  printf("\n### `%s`\n\n", op->name);
  print_prose(op->description);
  printf("\n");
  for (const char *const *alias = op->aliases; alias && *alias; alias++)
    printf("- Alias: `%s`\n", *alias);
  for (const td_input_spec *input = op->inputs; input->name; input++)
    printf("- Input `%s`%s: %s\n", input->name,
           input->optional   ? " (optional)"
           : input->variadic ? " (one or more)"
                             : "",
           input->description);
  for (const td_attr_spec *attr = op->attrs; attr && attr->name; attr++) {
    printf("- Attribute `%s` (%s", attr->name, td_attr_type_name(attr->type));
    for (int i = 0; attr->choices && attr->choices[i]; i++)
      printf("%s`%s`", i ? ", " : " of ", attr->choices[i]);
    if (attr->required) printf(", required");
    if (attr->default_text) printf(", default %s", attr->default_text);
    printf("): %s\n", attr->description);
  }
  if (op->extent_bound)
    printf(
        "- The result's axis %d is [not known](programs.md#data-dependent-shapes) until it runs, "
        "and is at most %s.\n",
        op->unknown_axis, op->extent_bound);
  printf("\n");
  print_dtypes(op);
  if (!op->accuracy) return;
  printf("\n");
  print_prose(op->accuracy);
}

int main(void) {
  fputs(introduction, stdout);
  const char *category = "";
  for (const td_op *op = td_ops; op < td_ops + TD_OP_COUNT; op++) {
    if (op->internal) continue;
    if (strcmp(category, op->category) != 0)
      printf("\n## %c%s\n", op->category[0] - 'a' + 'A', op->category + 1);
    category = op->category;
    print_op(op);
  }
  return fflush(stdout) != 0;
}
