/* Turns what a plugin says of itself into rows of the registry. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/text.h"
#include "kernels/plugin/load.h"
#include "kernels/plugin/texts.h"

#define REFUSE(...) td_fail(err, TD_INVALID_ARGUMENT, __VA_ARGS__)

enum { MOST_OPERANDS = 3, MOST_STRUCT_BYTES = 4096 };

/* Half a ULP of f16, so that a result in 16 bits keeps the bound of 1 that it is given. */
enum { MOST_ULP = 4096 };

/* A row, with what it points to outside the plugin. */
typedef struct {
  td_plugin_op row;
  td_input_spec inputs[MOST_OPERANDS + 1];
  td_attr_spec attrs[MOST_OPERANDS];
  td_scalar_text defaults[MOST_OPERANDS];
  char file[];
} whole_row;

/* The size of a struct as it was first released, when this member was its last. */
#define FIRST_SIZE(item, last) (offsetof(__typeof__(item), last) + sizeof((item).last))

/* Copies an item of an array of structs that begin with their size. One from an earlier header may
 * be as short as least, and is filled up with zeros. */
static td_status read_item(const void *array, size_t index, void *out, size_t least, size_t known,
                           td_error *err) {
  if (!array) return REFUSE("its array is NULL");
  size_t size = *(const size_t *)array;
  if (size < least || size > MOST_STRUCT_BYTES || size % sizeof size)
    return REFUSE("its size is %zu; set that member to the struct's sizeof", size);
  const char *item = (const char *)array + index * size;
  if (memcmp(item, &size, sizeof size) != 0)
    return REFUSE("its size is not that of the first in its array; set it, and check the count");
  for (size_t i = known; i < size; i++)
    if (item[i]) return REFUSE("it sets a member that needs a later tensord than " TD_VERSION);
  memset(out, 0, known);
  memcpy(out, item, TD_MIN(size, known));
  return TD_OK;
}

static td_status check_flags(uint64_t flags, uint64_t known, td_error *err) {
  if (!(flags & ~known)) return TD_OK;
  return REFUSE("it has the flags %#" PRIx64 ", which tensord " TD_VERSION " does not know",
                flags & ~known);
}

static td_status read_attr(const tensord_plugin_op *op, size_t index, whole_row *out,
                           td_error *err) {
  tensord_plugin_attr attr;
  TD_TRY(read_item(op->attrs, index, &attr, FIRST_SIZE(attr, default_value), sizeof attr, err));
  TD_TRY(td_check_attr_name(attr.name, err));
  TD_TRY(td_check_prose("description", attr.description, err));
  TD_TRY(check_flags(attr.flags, TENSORD_PLUGIN_REQUIRED, err));
  for (size_t i = 0; i < index; i++)
    if (!strcmp(out->attrs[i].name, attr.name)) return REFUSE("'%s' comes twice", attr.name);
  td_attr_spec *spec = &out->attrs[index];
  *spec = (td_attr_spec){attr.name, attr.description, TD_ATTR_NUMBER,
                         .required = attr.flags & TENSORD_PLUGIN_REQUIRED};
  if (spec->required) return TD_OK;

  double value = spec->default_number = attr.default_value;
  if (!(fabs(value) < 0x1p63)) return REFUSE("its default is not between -2^63 and 2^63");
  /* Clients that type an op themselves count on a default never to change the dtype. */
  if (value != trunc(value) && !(op->flags & TENSORD_PLUGIN_GIVES_FLOATS))
    return REFUSE("its default is not whole, so the op needs TENSORD_PLUGIN_GIVES_FLOATS");
  out->defaults[index] = td_format_scalar(td_scalar_float(value));
  spec->default_text = out->defaults[index].text;
  return TD_OK;
}

static td_status read_loop(const tensord_plugin_op *op, size_t index, whole_row *out,
                           td_error *err) {
  tensord_plugin_loop loop;
  td_dtype dtype;
  TD_TRY(read_item(op->loops, index, &loop, FIRST_SIZE(loop, cuda), sizeof loop, err));
  if (!loop.dtype) return REFUSE("it has no dtype");
  TD_TRY(td_dtype_parse(loop.dtype, &dtype, err));
  const char *name = td_dtype_name(dtype);
  if (dtype != td_working_dtype(dtype))
    return REFUSE("%s has no loop of its own, since that for f32 serves it", name);
  if (!td_is_float(dtype) && !td_is_integer(dtype))
    return REFUSE("a plugin computes in floats and integers, and not in %s", name);
  if (!td_is_float(dtype) && op->flags & TENSORD_PLUGIN_GIVES_FLOATS)
    return REFUSE("an op with TENSORD_PLUGIN_GIVES_FLOATS never computes in %s", name);
  if (out->row.loops[dtype]) return REFUSE("%s comes twice", name);
  if (!loop.cpu) return REFUSE("%s has no CPU function", name);
  if (loop.cuda) TD_TRY(td_check_cuda(loop.cuda, err));
  out->row.loops[dtype] = loop.cpu;
  out->row.cuda[dtype] = loop.cuda;
  return TD_OK;
}

static td_status read_each(const char *what, size_t count, __typeof__(read_loop) *read,
                           const tensord_plugin_op *op, whole_row *out, td_error *err) {
  for (size_t i = 0; i < count; i++) {
    td_status status = read(op, i, out, err);
    if (status == TD_OK) continue;
    td_error_prefix(err, "%s %zu", what, i);
    return status;
  }
  return TD_OK;
}

static td_status check_op(const tensord_plugin_op *op, td_error *err) {
  TD_TRY(td_check_op_name(op->name, err));
  TD_TRY(td_check_prose("description", op->description, err));
  if (op->accuracy) TD_TRY(td_check_prose("accuracy", op->accuracy, err));
  TD_TRY(check_flags(op->flags, TENSORD_PLUGIN_GIVES_FLOATS | TENSORD_PLUGIN_EXACT, err));
  if (!op->input_count || op->input_count > MOST_OPERANDS ||
      op->attr_count > MOST_OPERANDS - op->input_count)
    return REFUSE(
        "it has %zu inputs and %zu attributes; an op needs an input, and has at most %d in all",
        op->input_count, op->attr_count, MOST_OPERANDS);
  if (op->max_ulp != 0 && !(op->max_ulp >= 0.5 && op->max_ulp <= MOST_ULP))
    return REFUSE("its max_ulp is %g, and must be 0, or from 0.5 to %d", op->max_ulp, MOST_ULP);
  if (op->max_ulp != 0 && op->flags & TENSORD_PLUGIN_EXACT)
    return REFUSE("it has both TENSORD_PLUGIN_EXACT and a max_ulp");
  return op->loop_count ? TD_OK : REFUSE("it has no loop");
}

static td_status fill_row(const tensord_plugin_op *op, whole_row *out, td_error *err) {
  static const td_input_spec inputs[MOST_OPERANDS] = {
      {"a", .description = "Any tensor or weak scalar."},
      {"b", .description = "A tensor that broadcasts with a, or a weak scalar."},
      {"c", .description = "A tensor that broadcasts with a and b, or a weak scalar."}};
  memcpy(out->inputs, inputs, op->input_count * sizeof *inputs);
  out->row.op = (td_op){
      .name = op->name,
      .category = "plugin",
      .description = op->description,
      .inputs = out->inputs,
      .attrs = op->attr_count ? out->attrs : NULL,
      .exactness = op->flags & TENSORD_PLUGIN_EXACT ? TD_EXACT_ALWAYS : TD_EXACT_UNLESS_FLOAT,
      .max_ulp = (float)op->max_ulp,
      .accuracy = op->accuracy,
      .form = TD_FORM_EXPRESSION,
      .arity = (int)(op->input_count + op->attr_count),
      .costly = true, /* For all that is known. */
  };
  TD_TRY(read_each("attribute", op->attr_count, read_attr, op, out, err));
  return read_each("loop", op->loop_count, read_loop, op, out, err);
}

static td_status add_op(const tensord_plugin_op *op, const char *file, const char *version,
                        td_error *err) {
  TD_TRY(check_op(op, err));
  if (td_op_count() == TD_MAX_ALL_OPS)
    return REFUSE("all plugins together may have at most %d ops", TD_MAX_PLUGIN_OPS);
  size_t file_bytes = strlen(file) + 1;
  whole_row *whole = calloc(1, sizeof *whole + file_bytes);
  if (!whole) return td_out_of_memory(err, sizeof *whole);
  whole->row.file = memcpy(whole->file, file, file_bytes);
  whole->row.version = version ? version : "";
  td_status status = fill_row(op, whole, err);
  if (status == TD_OK)
    td_plugin_op_add(&whole->row, op->flags & TENSORD_PLUGIN_GIVES_FLOATS);
  else
    free(whole);
  return status;
}

td_status td_plugin_add(const tensord_plugin *plugin, const char *file, td_error *err) {
  /* Every interface begins with these two members. */
  if (plugin->interface_version != TENSORD_PLUGIN_INTERFACE)
    return REFUSE("it was built for version %" PRIu64
                  " of the plugin interface, and tensord " TD_VERSION " has version %d",
                  plugin->interface_version, TENSORD_PLUGIN_INTERFACE);
  tensord_plugin known;
  TD_TRY(read_item(plugin, 0, &known, FIRST_SIZE(known, op_count), sizeof known, err));
  if (known.version) TD_TRY(td_check_prose("version", known.version, err));
  if (!known.op_count) return REFUSE("it has no ops");
  for (size_t i = 0; i < known.op_count; i++) {
    tensord_plugin_op op = {0};
    td_status status = read_item(known.ops, i, &op, FIRST_SIZE(op, accuracy), sizeof op, err);
    if (status == TD_OK) status = add_op(&op, file, known.version, err);
    if (status == TD_OK) continue;
    if (op.name)
      td_error_prefix(err, "op %s", td_quote(op.name).text);
    else
      td_error_prefix(err, "op %zu", i);
    return status;
  }
  return TD_OK;
}
