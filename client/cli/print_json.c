/* Written by hand: a JSON library would hold an object for each element, and has no u64. */
#include <math.h>
#include <string.h>

#include "client/cli/print.h"
#include "kernels/base/scalar.h"

static void print_value(FILE *out, td_scalar value) {
  if (value.kind == TD_KIND_COMPLEX) {
    fprintf(out, "\"%s\"", td_format_scalar(value).text);
    return;
  }
  bool is_float = value.kind == TD_KIND_FLOAT;
  if (is_float && !isfinite(value.f)) {
    fputs(isnan(value.f) ? "\"nan\"" : value.f > 0 ? "\"inf\"" : "\"-inf\"", out);
    return;
  }
  td_scalar_text number = td_format_scalar(value);
  fputs(number.text, out);
  /* Parsers read -0 as the integer 0. */
  if (is_float && !strpbrk(number.text, ".e")) fputs(".0", out);
}

void td_print_json_start(FILE *out, const td_type *type) {
  fprintf(out, "{\"dtype\": \"%s\", \"shape\": %s, \"values\": [", td_dtype_name(type->dtype),
          td_format_shape(&type->shape).text);
}

void td_print_json_values(FILE *out, td_dtype dtype, const void *data, size_t count, bool first) {
  for (size_t i = 0; i < count && !ferror(out); i++) {
    if (i || !first) fputc(',', out);
    print_value(out, td_scalar_read(dtype, (const char *)data + i * td_dtype_size(dtype)));
  }
}

void td_print_json_end(FILE *out) { fputs("]}\n", out); }
