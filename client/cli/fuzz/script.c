/* The script is the modules of prelude/, which hold all the logic, and then the case as data. */
#include "client/cli/fuzz/script.h"

#include <inttypes.h>
#include <string.h>

#include "client/cli/fuzz/literals.h"
#include "kernels/ops/plugin.h"

extern const char td_script_prelude[];

enum { VALUES_PER_LINE = 4 };

static void write_literal(FILE *out, td_scalar number, td_scalar_text json) {
  if (number.kind == TD_KIND_BOOL)
    fputs(number.i ? "True" : "False", out);
  else if (json.text[0] == '"')
    fputs(td_format_scalar(number).text, out); /* The prelude defines nan and inf. */
  else
    fputs(json.text, out);
}

static void write_number(FILE *out, td_scalar number) {
  if (number.kind != TD_KIND_COMPLEX) {
    write_literal(out, number, td_spell_number(number));
    return;
  }
  fputs("complex(", out);
  write_number(out, td_scalar_float(number.f));
  fputs(", ", out);
  write_number(out, td_scalar_float(number.imag));
  fputc(')', out);
}

static void write_input(FILE *out, const td_operand *input) {
  if (input->weak) {
    write_number(out, input->scalar);
    return;
  }
  td_dtype dtype = input->type.dtype;
  fprintf(out, "tensor(\"%s\", %s, [", td_dtype_name(dtype),
          td_format_shape(&input->type.shape).text);
  dtype = td_part_dtype(dtype);
  size_t size = td_dtype_size(dtype), count = td_type_bytes(&input->type) / size;
  for (size_t i = 0; i < count; i++) {
    const char *element = (const char *)input->constant + i * size;
    if (count > VALUES_PER_LINE && i % VALUES_PER_LINE == 0)
      fputs(i ? ",\n        " : "\n        ", out);
    else if (i)
      fputs(", ", out);
    write_literal(out, td_scalar_read(dtype, element), td_spell_element(dtype, element));
  }
  fputs("])", out);
}

static void write_attr(FILE *out, const td_attr *attr) {
  td_write_string(out, attr->name);
  fputs(": ", out);
  if (attr->form == TD_VALUE_STRING) td_write_string(out, attr->string);
  if (attr->form == TD_VALUE_SCALAR) write_number(out, attr->scalar);
  if (attr->form != TD_VALUE_LIST) return;
  fputc('[', out);
  for (size_t i = 0; i < attr->list_count; i++) {
    if (i) fputs(", ", out);
    write_number(out, attr->list[i]);
  }
  fputc(']', out);
}

static void write_node(FILE *out, const td_node *node) {
  fputs("Node(", out);
  td_write_string(out, node->op);
  fputs(", [", out);
  for (size_t i = 0; i < node->input_count; i++)
    fprintf(out, "%s%" PRIu32, i ? ", " : "", node->inputs[i]);
  fputs("], {", out);
  for (size_t i = 0; i < node->attr_count; i++) {
    if (i) fputs(", ", out);
    write_attr(out, &node->attrs[i]);
  }
  fputs("})", out);
}

/* Each spelling of an op that the program uses, once. */
static void write_rows(FILE *out, const td_program *program) {
  fputs("ROWS = {\n", out);
  for (int id = 0; id < td_op_count(); id++) {
    const td_op *op = td_op_at(id);
    const char *name = op->internal ? NULL : op->name;
    for (int alias = 0; name; name = op->aliases ? op->aliases[alias++] : NULL) {
      size_t i = 0;
      while (i < program->node_count && strcmp(program->nodes[i].op, name) != 0) i++;
      if (i < program->node_count)
        fprintf(out, "    \"%s\": Row(\"%s\", type_rule=\"%s\", max_ulp=%g),\n", name, op->name,
                td_op_type_rule_name(op), op->max_ulp);
    }
  }
  fputs("}\n", out);
}

static void write_text(FILE *out, const char *before, const char *text) {
  fputs(before, out);
  if (text)
    td_write_string(out, text);
  else
    fputs("None", out);
}

/* The modules become one, so their imports from each other are left out. */
static void write_prelude(FILE *out) {
  fputs("#!/usr/bin/env python3\n", out);
  const char *rest = td_script_prelude;
  for (const char *import; (import = strstr(rest, "\nfrom ."));) {
    fwrite(rest, 1, (size_t)(import - rest), out);
    rest = import + 1 + strcspn(import + 1, "(\n");
    if (*rest == '(') rest = strchr(rest, ')') + 1;
  }
  fputs(rest, out);
}

td_status td_case_write_script(const td_case *c, FILE *out, td_error *err) {
  const td_program *program = &c->program;
  write_prelude(out);
  fprintf(out, "\n\n# Program %" PRIu64 " of seed %" PRIu64 ".\n# fmt: off\n", c->index, c->seed);
  write_rows(out, program);
  write_text(out, "CASE = Case(\n  note=", c->note);
  write_text(out, ",\n  device=", c->device);
  fputs(",\n  inputs=[\n", out);
  for (size_t i = 0; i < program->input_count; i++) {
    fputs("    ", out);
    write_input(out, &program->inputs[i].operand);
    fprintf(out, ",  # v%zu\n", i);
  }
  fputs("  ],\n  nodes=[\n", out);
  for (size_t i = 0; i < program->node_count; i++) {
    fputs("    ", out);
    write_node(out, &program->nodes[i]);
    fprintf(out, ",  # v%zu\n", program->input_count + i);
  }
  fputs("  ],\n  outputs=[", out);
  for (size_t i = 0; i < program->output_count; i++)
    fprintf(out, "%s%" PRIu32, i ? ", " : "", program->outputs[i]);
  fputs("],\n  require=[", out);
  for (unsigned left = program->require; left; left &= left - 1)
    fprintf(out, "\"%s\"%s", td_contract_name((td_contract)left), left & (left - 1) ? ", " : "");
  fputs("],\n  error=", out);
  if (c->error.code == TD_OK) {
    fputs("None", out);
  } else {
    write_text(out, "Refusal(", c->error.flaw);
    write_text(out, ", ", td_status_name(c->error.code));
    write_text(out, ", ", td_reason_name(c->error.reason));
    write_text(out, ", ", c->error.mention);
    fputc(')', out);
  }
  fputs(",\n)\n\nif __name__ == \"__main__\":\n    sys.exit(main(CASE, ROWS))\n", out);
  return ferror(out) ? td_fail(err, TD_INTERNAL, "could not write the script") : TD_OK;
}
