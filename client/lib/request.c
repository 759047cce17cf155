/* A request is a RunRequest that grows in an arena. The daemon judges what is in it, so that an
 * older library can use a newer daemon's ops and dtypes. */
#include "client/lib/request.h"

#include <stdlib.h>
#include <string.h>

#include "client/lib/inference.h"
#include "kernels/base/scalar.h"

typedef Tensord__V1__Node__AttrsEntry attr_entry;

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

/* Returns whether the rule holds and the request is still sound. */
static bool require(tensord_request *request, bool holds, const char *subject, const char *fault) {
  if (!request || request->status != TD_OK) return false;
  if (!holds)
    request->status = td_fail(&request->err, TD_INVALID_ARGUMENT, "%s %s", subject, fault);
  return holds;
}

static bool present(tensord_request *request, bool is_present, const char *what) {
  return require(request, is_present, what, "is NULL");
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

/* Returns a copy of the array with room for one more item. Its capacity is a power of two. */
static void *regrow(tensord_request *request, const void *array, size_t count, size_t item_bytes) {
  size_t capacity = 1;
  while (capacity <= count) capacity *= 2;
  void *grown = allocate(request, capacity, item_bytes);
  if (grown && count) memcpy(grown, array, count * item_bytes);
  return grown;
}

/* The same, unless the array has room already. */
static void *grow(tensord_request *request, void *array, size_t count, size_t item_bytes) {
  return count & (count - 1) ? array : regrow(request, array, count, item_bytes);
}

tensord_request *tensord_request_new_program(void) {
  tensord_request *request = malloc(sizeof *request);
  if (!request) return NULL;
  request->references = 1;
  td_arena_init(&request->arena, NULL, 0, SIZE_MAX);
  tensord__v1__run_request__init(&request->program);
  request->is_op = false;
  request->inference = NULL;
  request->session_use = TD_SESSION_UNUSED;
  request->status = TD_OK;
  return request;
}

tensord_request *tensord_request_new(const char *op) {
  tensord_request *request = tensord_request_new_program();
  tensord_request_add_output(request, tensord_request_add_node(request, op, NULL, 0));
  if (request) request->is_op = true;
  return request;
}

tensord_request *tensord_request_new_inference(const char *model, const char *version) {
  tensord_request *request = tensord_request_new_program();
  Inference__ModelInferRequest *inference =
      new_message(request, &inference__model_infer_request__descriptor);
  if (!inference) return request;
  inference->model_name = duplicate_text(request, model, "the model's name");
  if (version) inference->model_version = duplicate_text(request, version, "the version");
  request->inference = inference;
  return request;
}

static Inference__ModelInferRequest *inference_of(tensord_request *request, const char *what) {
  return require(request, request && request->inference, what,
                 "needs a request from tensord_request_new_inference()")
             ? request->inference
             : NULL;
}

void tensord_request_add_named_tensor(tensord_request *request, const char *name, const char *dtype,
                                      const int64_t *shape, size_t rank, const void *data,
                                      size_t bytes) {
  Inference__ModelInferRequest *inference = inference_of(request, "a named tensor");
  Inference__ModelInferRequest__InferInputTensor *input =
      new_message(request, &inference__model_infer_request__infer_input_tensor__descriptor);
  if (!inference || !input || !present(request, data || !bytes, "a tensor's data")) return;
  input->name = duplicate_text(request, name, "a tensor's name");
  input->datatype =
      duplicate_text(request, dtype ? td_datatype_of(dtype) : NULL, "a tensor's dtype");
  input->shape = duplicate(request, shape, rank, sizeof *shape, "a tensor's shape");
  input->n_shape = rank;
  size_t count = inference->n_inputs;
  inference->inputs = grow(request, inference->inputs, count, sizeof(void *));
  inference->raw_input_contents =
      grow(request, inference->raw_input_contents, count, sizeof(ProtobufCBinaryData));
  if (!inference->inputs || !inference->raw_input_contents) return;
  inference->inputs[count] = input;
  inference->raw_input_contents[count] = (ProtobufCBinaryData){bytes, (uint8_t *)data};
  inference->n_inputs = inference->n_raw_input_contents = count + 1;
}

void tensord_request_add_named_output(tensord_request *request, const char *name) {
  Inference__ModelInferRequest *inference = inference_of(request, "a named output");
  Inference__ModelInferRequest__InferRequestedOutputTensor *output = new_message(
      request, &inference__model_infer_request__infer_requested_output_tensor__descriptor);
  if (!inference || !output) return;
  output->name = duplicate_text(request, name, "an output's name");
  inference->outputs = grow(request, inference->outputs, inference->n_outputs, sizeof(void *));
  if (inference->outputs) inference->outputs[inference->n_outputs++] = output;
}

const tensord_request *td_request_retain(const tensord_request *request) {
  ((tensord_request *)request)->references++;
  return request;
}

void tensord_request_free(tensord_request *request) {
  if (!request || --request->references) return;
  td_arena_free(&request->arena);
  free(request);
}

static bool is_program(tensord_request *request, const char *what) {
  return require(request, request && !request->is_op, what,
                 "needs a request from tensord_request_new_program()");
}

static bool has_value(tensord_request *request, tensord_value value, const char *what) {
  const Tensord__V1__RunRequest *program = &request->program;
  bool known = value < TD_FIRST_NODE_VALUE ? value && value <= program->n_inputs
                                           : value - TD_FIRST_NODE_VALUE < program->n_nodes;
  return require(request, known, what, "is not a value that this request has given");
}

tensord_value tensord_request_add_node(tensord_request *request, const char *op,
                                       const tensord_value *inputs, size_t count) {
  Tensord__V1__Node *node = new_message(request, &tensord__v1__node__descriptor);
  if (!node || !is_program(request, "a node")) return 0;
  node->op = duplicate_text(request, op, "the op's name");
  node->inputs = duplicate(request, inputs, count, sizeof *inputs, "a node's list of inputs");
  node->n_inputs = count;
  Tensord__V1__RunRequest *program = &request->program;
  program->nodes = grow(request, program->nodes, program->n_nodes, sizeof(void *));
  if (!node->inputs || !program->nodes) return 0;
  for (size_t i = 0; i < count; i++) {
    if (node->inputs[i] == TENSORD_NO_VALUE || has_value(request, node->inputs[i], "an input"))
      continue;
    td_error_prefix(&request->err, "node %zu", program->n_nodes);
    return 0;
  }
  program->nodes[program->n_nodes] = node;
  return TD_FIRST_NODE_VALUE + (tensord_value)program->n_nodes++;
}

void tensord_request_add_output(tensord_request *request, tensord_value value) {
  Tensord__V1__Output *output = new_message(request, &tensord__v1__output__descriptor);
  if (!output || !is_program(request, "an output") || !has_value(request, value, "an output"))
    return;
  output->value = value;
  Tensord__V1__RunRequest *program = &request->program;
  program->outputs = grow(request, program->outputs, program->n_outputs, sizeof(void *));
  if (program->outputs) program->outputs[program->n_outputs++] = output;
}

static Tensord__V1__Ref *new_ref(tensord_request *request, tensord_ref given, td_session_use use) {
  if (given.name) given.name = duplicate_text(request, given.name, "a name");
  Tensord__V1__Ref *ref = allocate(request, 1, sizeof *ref);
  if (!ref) return NULL;
  request->status = td_ref_message(given, ref, &request->err);
  if (given.handle) request->session_use = TD_MAX(request->session_use, use);
  return ref;
}

void tensord_request_keep(tensord_request *request, tensord_ref as) {
  Tensord__V1__Ref *ref = new_ref(request, as, TD_SESSION_STORES);
  if (ref &&
      require(request, request->program.n_outputs, "the program", "has no output yet to keep"))
    request->program.outputs[request->program.n_outputs - 1]->keep = ref;
}

void tensord_request_drop(tensord_request *request, uint64_t handle) {
  if (!require(request, handle, "the handle to drop", "is 0")) return;
  Tensord__V1__RunRequest *program = &request->program;
  program->free = grow(request, program->free, program->n_free, sizeof handle);
  if (program->free) program->free[program->n_free++] = handle;
  request->session_use = TD_MAX(request->session_use, TD_SESSION_STORES);
}

static Tensord__V1__Operand *add_operand(tensord_request *request) {
  Tensord__V1__Operand *operand = new_message(request, &tensord__v1__operand__descriptor);
  if (!operand) return NULL;
  Tensord__V1__RunRequest *program = &request->program;
  program->inputs = grow(request, program->inputs, program->n_inputs, sizeof(void *));
  return program->inputs ? program->inputs[program->n_inputs++] = operand : NULL;
}

tensord_value tensord_request_add_ref(tensord_request *request, tensord_ref tensor) {
  Tensord__V1__Operand *operand = add_operand(request);
  if (!operand) return 0;
  operand->value_case = TENSORD__V1__OPERAND__VALUE_RESIDENT;
  operand->resident = new_ref(request, tensor, TD_SESSION_READS);
  return (tensord_value)request->program.n_inputs;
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
  return (tensord_value)request->program.n_inputs;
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

static tensord_value add_scalar(tensord_request *request, Tensord__V1__Scalar *scalar) {
  Tensord__V1__Operand *operand = add_operand(request);
  if (!operand) return 0;
  operand->value_case = TENSORD__V1__OPERAND__VALUE_SCALAR;
  operand->scalar = scalar;
  return (tensord_value)request->program.n_inputs;
}

static tensord_value add_number(tensord_request *request, td_scalar number) {
  return add_scalar(request, new_scalar(request, number));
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

tensord_value tensord_request_add_complex(tensord_request *request, double real, double imag) {
  Tensord__V1__Scalar *scalar = new_message(request, &tensord__v1__scalar__descriptor);
  Tensord__V1__Complex *value = new_message(request, &tensord__v1__complex__descriptor);
  if (!scalar || !value) return 0;
  value->real_part_case = TENSORD__V1__COMPLEX__REAL_PART_REAL;
  value->real = real;
  value->imag_part_case = TENSORD__V1__COMPLEX__IMAG_PART_IMAG;
  value->imag = imag;
  scalar->value_case = TENSORD__V1__SCALAR__VALUE_COMPLEX_VALUE;
  scalar->complex_value = value;
  return add_scalar(request, scalar);
}

static Tensord__V1__Attribute *set_attribute(tensord_request *request, const char *name) {
  char *key = duplicate_text(request, name, "an attribute's name");
  attr_entry *entry = new_message(request, &tensord__v1__node__attrs_entry__descriptor);
  if (!key || !entry ||
      !require(request, request->program.n_nodes, "the program",
               "has no node yet to take an attribute"))
    return NULL;
  Tensord__V1__Node *node = request->program.nodes[request->program.n_nodes - 1];
  size_t place = 0;
  while (place < node->n_attrs && strcmp(node->attrs[place]->key, key) != 0) place++;
  node->attrs = place < node->n_attrs ? regrow(request, node->attrs, node->n_attrs, sizeof(void *))
                                      : grow(request, node->attrs, node->n_attrs++, sizeof(void *));
  if (!node->attrs) return NULL;
  node->attrs[place] = entry;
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
