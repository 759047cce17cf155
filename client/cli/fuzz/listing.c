#include "client/cli/fuzz/listing.h"

#include <inttypes.h>
#include <string.h>

#include "client/cli/terminal.h"

enum { SHOWN_AT_EACH_END = 5 };

td_scalar_text td_format_weak(td_scalar number) {
  td_scalar_text shown = td_format_scalar(number);
  size_t length = strlen(shown.text);
  if (number.kind == TD_KIND_FLOAT && strspn(shown.text, "-0123456789") == length)
    snprintf(shown.text + length, sizeof shown.text - length, ".0");
  return shown;
}

static void list_input(const td_operand *input, FILE *out) {
  if (input->weak) {
    fputs(td_format_weak(input->scalar).text, out);
    return;
  }
  td_dtype dtype = input->type.dtype;
  size_t count = (size_t)td_shape_count(&input->type.shape);
  fprintf(out, "%s {", td_format_type(&input->type).text);
  for (size_t i = 0; i < count; i++) {
    if (i == SHOWN_AT_EACH_END && count - i > SHOWN_AT_EACH_END + 1) {
      fputs(", ...", out);
      i = count - SHOWN_AT_EACH_END;
    }
    td_scalar x = td_scalar_read(dtype, (const char *)input->constant + i * td_dtype_size(dtype));
    fprintf(out, "%s%s", i ? ", " : "", td_format_scalar(x).text);
  }
  fputc('}', out);
}

static void list_values(const td_value_id *ids, size_t count, FILE *out) {
  for (size_t i = 0; i < count; i++) fprintf(out, "%sv%" PRIu32, i ? ", " : "", ids[i]);
}

static void list_attr(const td_attr *attr, FILE *out) {
  td_put_text(out, attr->name, 0);
  fputc('=', out);
  if (attr->form == TD_VALUE_STRING) td_put_text(out, attr->string, 0);
  if (attr->form == TD_VALUE_SCALAR) fputs(td_format_weak(attr->scalar).text, out);
  if (attr->form != TD_VALUE_LIST) return;
  fputc('[', out);
  for (size_t i = 0; i < attr->list_count; i++)
    fprintf(out, "%s%s", i ? "," : "", td_format_scalar(attr->list[i]).text);
  fputc(']', out);
}

static void list_node(const td_node *node, FILE *out) {
  td_put_text(out, node->op, 0);
  fputc('(', out);
  list_values(node->inputs, node->input_count, out);
  for (size_t i = 0; i < node->attr_count; i++) {
    if (i || node->input_count) fputs(", ", out);
    list_attr(&node->attrs[i], out);
  }
  fputc(')', out);
}

void td_list_program(const td_program *program, const char *indent, FILE *out) {
  for (size_t id = 0; id < program->input_count + program->node_count; id++) {
    fprintf(out, "%sv%zu = ", indent, id);
    if (id < program->input_count)
      list_input(&program->inputs[id].operand, out);
    else
      list_node(&program->nodes[id - program->input_count], out);
    fputc('\n', out);
  }
  fprintf(out, "%sreturn ", indent);
  list_values(program->outputs, program->output_count, out);
  fputc('\n', out);
}
