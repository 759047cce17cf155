/* What the translation of one ONNX op may use: its node's inputs and attributes, and a builder of
 * program nodes. Shapes are always known here. What depends only on shapes and small constants is
 * computed at once, so a translation never asks whether it is folding.
 *
 * Failures stick. After the first, every call does nothing: it gives TD_NO_SYMBOL, a default or
 * false, and the type of TD_NO_SYMBOL is f32 of rank 0. So a translation checks td_ok() only before
 * a loop, a division or an index that relies on what it was given. */
#ifndef TD_LOWER_BUILDER_H
#define TD_LOWER_BUILDER_H

#include "kernels/program/program.h"

typedef struct td_builder td_builder;

/* A tensor or a weak scalar, or a sequence where a call says so. */
typedef uint32_t td_symbol;
#define TD_NO_SYMBOL ((td_symbol)0)

typedef struct {
  td_symbol *items;
  size_t count;
} td_symbols;

/* One ONNX op of the default domain, for opsets 11 on. */
typedef struct {
  const char *name;
  void (*translate)(td_builder *b);
  /* The attributes that it honours, between spaces. A node with any other is refused at load. */
  const char *attributes;
  /* For a function that serves several ops: the registry's op, and any number. */
  const char *op;
  int variant;
  int since; /* The opset that defined it, if that is before 11 and none has changed it. */
} td_translation;

/* Failures. */

bool td_ok(const td_builder *b);
/* The node is not valid for these inputs: TD_INVALID_ARGUMENT. */
void td_reject(td_builder *b, const char *format, ...) TD_PRINTF(2, 3);
/* The node is valid, and we do not implement it: TD_UNIMPLEMENTED. */
void td_decline(td_builder *b, const char *format, ...) TD_PRINTF(2, 3);

/* The node. */

const td_translation *td_row(const td_builder *b);
int td_opset(const td_builder *b);
size_t td_input_count(const td_builder *b);
size_t td_output_count(const td_builder *b);
td_symbol td_input(td_builder *b, size_t index);    /* Rejects one that was left out. */
td_symbol td_optional(td_builder *b, size_t index); /* TD_NO_SYMBOL if it was. */
/* Those two reject a sequence. This takes either, for td_output() or td_run_graph() to pass on. */
td_symbol td_any_input(td_builder *b, size_t index);
bool td_is_sequence(const td_builder *b, td_symbol symbol);
td_symbols td_sequence_input(td_builder *b, size_t index);
void td_output_sequence(td_builder *b, size_t index, td_symbols items);
bool td_has_output(const td_builder *b, size_t index);
/* Does nothing if the node leaves it out. One that it names and never gets is declined. */
void td_output(td_builder *b, size_t index, td_symbol value);

typedef struct {
  const int64_t *items;
  size_t count;
} td_integers;

typedef struct {
  const double *items;
  size_t count;
} td_numbers;

/* An attribute of another type is rejected. An absent list is empty. */
bool td_has_attribute(const td_builder *b, const char *name);
int64_t td_int_attribute(td_builder *b, const char *name, int64_t absent);
double td_float_attribute(td_builder *b, const char *name, double absent);
const char *td_string_attribute(td_builder *b, const char *name, const char *absent);
td_integers td_ints_attribute(td_builder *b, const char *name);
td_numbers td_floats_attribute(td_builder *b, const char *name);
const char *const *td_strings_attribute(td_builder *b, const char *name, size_t *out_count);
td_symbol td_tensor_attribute(td_builder *b, const char *name);
/* An attribute that holds an ONNX data type. */
td_dtype td_dtype_attribute(td_builder *b, const char *name, td_dtype absent);

/* Translates the graph in an attribute, in which the enclosing names can be seen. Gives the count
 * of its outputs, and out_outputs lasts as td_scratch()'s memory does. */
size_t td_run_graph(td_builder *b, const char *name, const td_symbol *inputs, size_t input_count,
                    const td_symbol **out_outputs);

/* Symbols. */

/* The pointer stays good while the node is translated. */
const td_type *td_type_of(const td_builder *b, td_symbol symbol);
static inline int td_rank_of(const td_builder *b, td_symbol symbol) {
  return td_type_of(b, symbol)->shape.rank;
}
static inline td_dtype td_dtype_of(const td_builder *b, td_symbol symbol) {
  return td_type_of(b, symbol)->dtype;
}

/* The elements of a tensor that decides a shape. If they come from a request's inputs, the variant
 * serves only those values. A tensor that is large, or comes from a large one, is declined. */
td_integers td_read_integers(td_builder *b, td_symbol symbol);
td_numbers td_read_numbers(td_builder *b, td_symbol symbol);

/* Whether those would read it without looking at a request's values. */
bool td_is_known(const td_builder *b, td_symbol symbol);

/* Zeroed memory that lasts while the node is translated, or NULL after a failure. */
void *td_scratch(td_builder *b, size_t count, size_t item_bytes);

/* Making symbols. */

td_symbol td_weak_int(td_builder *b, int64_t value);
td_symbol td_weak_float(td_builder *b, double value);
/* Copies the row-major elements. */
td_symbol td_constant(td_builder *b, td_dtype dtype, const int64_t *extents, size_t rank,
                      const void *elements);

/* Adds a node of the registry's op. An input may be TD_NO_SYMBOL where it is optional. Everything
 * is copied, and the op's own refusal becomes the node's. */
td_symbol td_apply(td_builder *b, const char *op, const td_symbol *inputs, size_t input_count,
                   const td_attr *attrs, size_t attr_count);

/* Gives node, which will compute in its own dtype whatever the model's precision. */
td_symbol td_at_full_precision(td_builder *b, td_symbol node);

static inline td_attr td_int_attr(const char *name, int64_t value) {
  return (td_attr){name, TD_VALUE_SCALAR, .scalar = td_scalar_int(value)};
}
static inline td_attr td_float_attr(const char *name, double value) {
  return (td_attr){name, TD_VALUE_SCALAR, .scalar = td_scalar_float(value)};
}
static inline td_attr td_bool_attr(const char *name, bool value) {
  return (td_attr){name, TD_VALUE_SCALAR, .scalar = td_scalar_bool(value)};
}
static inline td_attr td_string_attr(const char *name, const char *value) {
  return (td_attr){name, TD_VALUE_STRING, .string = value};
}
td_attr td_list_attr(td_builder *b, const char *name, const int64_t *items, size_t count);

/* TD_APPLY(b, "add", x, y), and TD_APPLY_WITH(b, "softmax", TD_ATTRS(td_int_attr("axis", 1)), x).
 */
#define TD_LIST_OF(type, ...) \
  (const type[]){__VA_ARGS__}, sizeof((const type[]){__VA_ARGS__}) / sizeof(type)
#define TD_ATTRS(...) TD_LIST_OF(td_attr, __VA_ARGS__)
#define TD_APPLY(b, op, ...) td_apply((b), (op), TD_LIST_OF(td_symbol, __VA_ARGS__), NULL, 0)
#define TD_APPLY_WITH(b, op, attrs, ...) \
  td_apply((b), (op), TD_LIST_OF(td_symbol, __VA_ARGS__), attrs)

#endif
