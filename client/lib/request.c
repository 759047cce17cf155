/* A request is a CallRequest that grows in an arena. The daemon judges what is in it, so that an
 * older library can use a newer daemon's ops and dtypes. */
#include "client/lib/request.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/base/scalar.h"

typedef Tensord__V1__CallRequest__AttrsEntry attr_entry;

struct tensord_request {
  td_arena arena;
  Tensord__V1__CallRequest message;
  td_status status; /* Of the first failure. */
  td_error err;
};

/* Every builder goes through here, so that none does anything to a NULL or failed request. */
static void *allocate(tensord_request *request, size_t count, size_t item_bytes) {
  if (!request || request->status != TD_OK) return NULL;
  void *items = td_arena_alloc(&request->arena, count, item_bytes);
  if (!items) request->status = td_out_of_memory(&request->err, count * item_bytes);
  return items;
}

static void *new_message(tensord_request *request, const ProtobufCMessageDescriptor *descriptor) {
  void *message = allocate(request, 1, descriptor->sizeof_message);
  if (message) protobuf_c_message_init(descriptor, message);
  return message;
}

static bool present(tensord_request *request, bool is_present, const char *what) {
  if (!is_present && request && request->status == TD_OK)
    request->status = td_fail(&request->err, TD_INVALID_ARGUMENT, "%s is NULL", what);
  return is_present;
}

static void *duplicate(tensord_request *request, const void *items, size_t count, size_t item_bytes,
                       const char *what) {
  void *copy =
      present(request, items || !count, what) ? allocate(request, count, item_bytes) : NULL;
  if (copy && items) memcpy(copy, items, count * item_bytes);
  return copy;
}

static char *duplicate_text(tensord_request *request, const char *text, const char *what) {
  return duplicate(request, text, text ? strlen(text) + 1 : 1, 1, what);
}

/* Returns an array of count pointers with room for one more. Its capacity is a power of two. */
static void *grow(tensord_request *request, void *array, size_t count) {
  if (count & (count - 1)) return array;
  void *grown = allocate(request, count ? 2 * count : 1, sizeof(void *));
  if (grown && count) memcpy(grown, array, count * sizeof(void *));
  return grown;
}

tensord_request *tensord_request_new(const char *op) {
  tensord_request *request = malloc(sizeof *request);
  if (!request) return NULL;
  td_arena_init(&request->arena, NULL, 0, SIZE_MAX);
  tensord__v1__call_request__init(&request->message);
  request->status = TD_OK;
  request->message.op = duplicate_text(request, op, "the op's name");
  return request;
}

void tensord_request_free(tensord_request *request) {
  if (!request) return;
  td_arena_free(&request->arena);
  free(request);
}

static Tensord__V1__Operand *add_operand(tensord_request *request) {
  Tensord__V1__Operand *operand = new_message(request, &tensord__v1__operand__descriptor);
  if (!operand) return NULL;
  Tensord__V1__CallRequest *message = &request->message;
  message->inputs = grow(request, message->inputs, message->n_inputs);
  return message->inputs ? message->inputs[message->n_inputs++] = operand : NULL;
}

tensord_value tensord_request_add_tensor(tensord_request *request, const char *dtype,
                                         const int64_t *shape, size_t rank, const void *data,
                                         size_t bytes) {
  Tensord__V1__Tensor *tensor = new_message(request, &tensord__v1__tensor__descriptor);
  Tensord__V1__Operand *operand = add_operand(request);
  if (!tensor || !operand || !present(request, data || !bytes, "a tensor's data")) return 0;
  tensor->dtype = duplicate_text(request, dtype, "a tensor's dtype");
  tensor->shape = duplicate(request, shape, rank, sizeof *shape, "a tensor's shape");
  tensor->n_shape = rank;
  tensor->data = (ProtobufCBinaryData){bytes, (uint8_t *)data};
  operand->value_case = TENSORD__V1__OPERAND__VALUE_TENSOR;
  operand->tensor = tensor;
  return (tensord_value)request->message.n_inputs;
}

/* Scalar and Attribute begin their oneofs with the same four fields, under the same numbers. */
#define SET_NUMBER(message, number)               \
  do {                                            \
    (message)->value_case = number_field(number); \
    if ((number).kind == TD_KIND_BOOL)            \
      (message)->bool_value = (number).i != 0;    \
    else                                          \
      (message)->uint_value = (number).u;         \
  } while (0)

static unsigned number_field(td_scalar number) {
  static const unsigned fields[TD_KIND_COUNT] = {
      [TD_KIND_BOOL] = TENSORD__V1__SCALAR__VALUE_BOOL_VALUE,
      [TD_KIND_SIGNED] = TENSORD__V1__SCALAR__VALUE_INT_VALUE,
      [TD_KIND_UNSIGNED] = TENSORD__V1__SCALAR__VALUE_UINT_VALUE,
      [TD_KIND_FLOAT] = TENSORD__V1__SCALAR__VALUE_FLOAT_VALUE,
  };
  return fields[number.kind];
}

static Tensord__V1__Scalar *new_scalar(tensord_request *request, td_scalar number) {
  Tensord__V1__Scalar *scalar = new_message(request, &tensord__v1__scalar__descriptor);
  if (scalar) SET_NUMBER(scalar, number);
  return scalar;
}

static tensord_value add_number(tensord_request *request, td_scalar number) {
  Tensord__V1__Operand *operand = add_operand(request);
  if (!operand) return 0;
  operand->value_case = TENSORD__V1__OPERAND__VALUE_SCALAR;
  operand->scalar = new_scalar(request, number);
  return (tensord_value)request->message.n_inputs;
}

tensord_value tensord_request_add_bool(tensord_request *request, bool value) {
  return add_number(request, td_scalar_bool(value));
}

tensord_value tensord_request_add_int(tensord_request *request, int64_t value) {
  return add_number(request, td_scalar_int(value));
}

tensord_value tensord_request_add_uint(tensord_request *request, uint64_t value) {
  return add_number(request, td_scalar_uint(value));
}

tensord_value tensord_request_add_float(tensord_request *request, double value) {
  return add_number(request, td_scalar_float(value));
}

static Tensord__V1__Attribute *set_attribute(tensord_request *request, const char *name) {
  char *key = duplicate_text(request, name, "an attribute's name");
  attr_entry *entry = new_message(request, &tensord__v1__call_request__attrs_entry__descriptor);
  if (!key || !entry) return NULL;
  Tensord__V1__CallRequest *message = &request->message;
  size_t place = 0;
  while (place < message->n_attrs && strcmp(message->attrs[place]->key, key) != 0) place++;
  if (place == message->n_attrs) {
    message->attrs = grow(request, message->attrs, message->n_attrs++);
    if (!message->attrs) return NULL;
  }
  message->attrs[place] = entry;
  entry->key = key;
  return entry->value = new_message(request, &tensord__v1__attribute__descriptor);
}

static void set_number(tensord_request *request, const char *name, td_scalar number) {
  Tensord__V1__Attribute *attribute = set_attribute(request, name);
  if (attribute) SET_NUMBER(attribute, number);
}

void tensord_request_set_bool(tensord_request *request, const char *name, bool value) {
  set_number(request, name, td_scalar_bool(value));
}

void tensord_request_set_int(tensord_request *request, const char *name, int64_t value) {
  set_number(request, name, td_scalar_int(value));
}

void tensord_request_set_uint(tensord_request *request, const char *name, uint64_t value) {
  set_number(request, name, td_scalar_uint(value));
}

void tensord_request_set_float(tensord_request *request, const char *name, double value) {
  set_number(request, name, td_scalar_float(value));
}

void tensord_request_set_string(tensord_request *request, const char *name, const char *value) {
  Tensord__V1__Attribute *attribute = set_attribute(request, name);
  if (!attribute) return;
  attribute->value_case = TENSORD__V1__ATTRIBUTE__VALUE_STRING_VALUE;
  attribute->string_value = duplicate_text(request, value, "an attribute's string");
}

static void set_list(tensord_request *request, const char *name, td_dtype dtype, const void *values,
                     size_t count) {
  Tensord__V1__Attribute *attribute = set_attribute(request, name);
  Tensord__V1__ScalarList *list = new_message(request, &tensord__v1__scalar_list__descriptor);
  if (!attribute || !list || !present(request, values || !count, "an attribute's list")) return;
  attribute->value_case = TENSORD__V1__ATTRIBUTE__VALUE_LIST_VALUE;
  attribute->list_value = list;
  list->items = allocate(request, count, sizeof *list->items);
  for (; list->items && list->n_items < count; list->n_items++) {
    const char *value = (const char *)values + list->n_items * td_dtype_size(dtype);
    list->items[list->n_items] = new_scalar(request, td_scalar_read(dtype, value));
  }
}

void tensord_request_set_ints(tensord_request *request, const char *name, const int64_t *values,
                              size_t count) {
  set_list(request, name, TD_I64, values, count);
}

void tensord_request_set_floats(tensord_request *request, const char *name, const double *values,
                                size_t count) {
  set_list(request, name, TD_F64, values, count);
}

static td_status split_contracts(const char *text, td_arena *arena,
                                 Tensord__V1__CallRequest *message, td_error *err) {
  size_t bytes = strlen(text) + 1;
  char *rest = TD_ARENA_NEW(arena, char, bytes);
  message->require = TD_ARENA_NEW(arena, char *, bytes / 2);
  if (!rest || !message->require) return td_out_of_memory(err, bytes);
  memcpy(rest, text, bytes);
  for (char *name; (name = strsep(&rest, ", "));)
    if (*name) message->require[message->n_require++] = name;
  return TD_OK;
}

td_status td_request_message(const tensord_request *request, const tensord_call_options *options,
                             td_arena *arena, Tensord__V1__CallRequest *out_message,
                             td_error *err) {
  if (!request) return td_out_of_memory(err, sizeof *request);
  if (request->status != TD_OK) {
    *err = request->err;
    return request->status;
  }
  *out_message = request->message;
  out_message->dry_run = (options->flags & TENSORD_CALL_DRY_RUN) != 0;
  if (options->device) out_message->device = (char *)options->device;
  return options->require ? split_contracts(options->require, arena, out_message, err) : TD_OK;
}
