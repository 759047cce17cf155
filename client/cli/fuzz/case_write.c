/* Written by hand, for a line to each input and node, and for no object to each element. */
#include <inttypes.h>

#include "client/cli/fuzz/case.h"
#include "client/cli/fuzz/literals.h"

static void write_text_key(FILE *out, const char *separator, const char *key, const char *text) {
  if (!text) return;
  fprintf(out, "%s\"%s\": ", separator, key);
  td_write_string(out, text);
}

static void write_ids(FILE *out, const td_value_id *ids, size_t count) {
  fputc('[', out);
  for (size_t i = 0; i < count; i++) fprintf(out, "%s%" PRIu32, i ? ", " : "", ids[i]);
  fputc(']', out);
}

static void write_input(FILE *out, const td_operand *input) {
  if (input->weak) {
    fputs(td_spell_number(input->scalar).text, out);
    return;
  }
  td_dtype dtype = input->type.dtype;
  fprintf(out, "{\"dtype\": \"%s\", \"shape\": %s, \"values\": [", td_dtype_name(dtype),
          td_format_shape(&input->type.shape).text);
  dtype = td_part_dtype(dtype);
  size_t size = td_dtype_size(dtype), bytes = td_type_bytes(&input->type);
  for (size_t at = 0; at < bytes; at += size) {
    if (at) fputs(at / size % 8 ? ", " : ",\n      ", out);
    fputs(td_spell_element(dtype, (const char *)input->constant + at).text, out);
  }
  fputs("]}", out);
}

static void write_attr(FILE *out, const td_attr *attr) {
  td_write_string(out, attr->name);
  fputs(": ", out);
  if (attr->form == TD_VALUE_STRING) {
    td_write_string(out, attr->string);
  } else if (attr->form == TD_VALUE_SCALAR) {
    /* A bare string is text. */
    td_scalar_text number = td_spell_number(attr->scalar);
    fprintf(out, number.text[0] == '"' ? "{\"number\": %s}" : "%s", number.text);
  } else {
    fputc('[', out);
    for (size_t i = 0; i < attr->list_count; i++)
      fprintf(out, "%s%s", i ? ", " : "", td_spell_number(attr->list[i]).text);
    fputc(']', out);
  }
}

static void write_node(FILE *out, const td_node *node) {
  write_text_key(out, "{", "op", node->op);
  fputs(", \"inputs\": ", out);
  write_ids(out, node->inputs, node->input_count);
  for (size_t i = 0; i < node->attr_count; i++) {
    fputs(i ? ", " : ", \"attrs\": {", out);
    write_attr(out, &node->attrs[i]);
  }
  fputs(node->attr_count ? "}}" : "}", out);
}

static void write_error(FILE *out, const td_case_error *error) {
  write_text_key(out, ",\n  \"error\": {", "code", td_status_name(error->code));
  write_text_key(out, ", ", "reason", td_reason_name(error->reason));
  write_text_key(out, ", ", "flaw", error->flaw);
  write_text_key(out, ", ", "mention", error->mention);
  fputc('}', out);
}

void td_case_write(const td_case *c, FILE *out) {
  const td_program *program = &c->program;
  fprintf(out, "{\n  \"version\": %d,\n  \"seed\": %s,\n  \"index\": %s", TD_CASE_VERSION,
          td_spell_element(TD_U64, &c->seed).text, td_spell_element(TD_U64, &c->index).text);
  write_text_key(out, ",\n  ", "device", c->device);
  write_text_key(out, ",\n  ", "note", c->note);
  fputs(",\n  \"inputs\": [", out);
  for (size_t i = 0; i < program->input_count; i++) {
    fputs(i ? ",\n    " : "\n    ", out);
    write_input(out, &program->inputs[i].operand);
  }
  fputs("\n  ],\n  \"nodes\": [", out);
  for (size_t i = 0; i < program->node_count; i++) {
    fputs(i ? ",\n    " : "\n    ", out);
    write_node(out, &program->nodes[i]);
  }
  fputs("\n  ],\n  \"outputs\": ", out);
  write_ids(out, program->outputs, program->output_count);
  for (unsigned left = program->require; left; left &= left - 1)
    fprintf(out, "%s\"%s\"%s", left == program->require ? ",\n  \"require\": [" : ", ",
            td_contract_name((td_contract)left), left & (left - 1) ? "" : "]");
  if (c->error.code != TD_OK) write_error(out, &c->error);
  fputs("\n}\n", out);
}
