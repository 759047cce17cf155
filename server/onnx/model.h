/* An ONNX file as it is written: values go by name, and nodes come in any order. Only the framing,
 * the tensors and the limits below have been checked. One thread at a time may change a model. */
#ifndef TD_ONNX_MODEL_H
#define TD_ONNX_MODEL_H

#include "kernels/backend/host_pool.h"
#include "kernels/base/arena.h"
#include "kernels/base/shape.h"

enum {
  TD_ONNX_MAX_DEPTH = 32,      /* Of graphs in graphs, and functions in functions. */
  TD_ONNX_MAX_NODES = 1 << 18, /* And as many tensors, ports and functions. */
  TD_ONNX_MAX_ITEMS = 1 << 22, /* In any one list. */
  TD_ONNX_MAX_ATTRIBUTES = 64, /* Of a node. */
  TD_ONNX_MAX_TEXT = 4096,     /* Bytes in a name or a string attribute. */
};

#define TD_LIST(type) \
  struct {            \
    type *items;      \
    size_t count;     \
  }

typedef TD_LIST(const char *) td_onnx_names;

typedef struct td_onnx_tensor td_onnx_tensor;

struct td_onnx_tensor {
  const char *name;
  td_type type;
  td_buffer *buffer; /* Row-major. NULL for no bytes, and once it has been dropped. */
  td_onnx_tensor *next;

  /* The rest is for whoever prepares weights. */
  size_t uses;
  size_t weight; /* One more than its number among the weights, or 0. */
  /* How its type and elements now differ from the file's. */
  bool arranged;     /* In any of these ways. */
  bool narrowed;     /* It was f32. */
  int last_axis_was; /* One more than the axis that was moved to the end, or 0. */
  int panel_width;
  int wanted_as;    /* What its uses so far agree on. */
  bool makes_angle; /* A sine or a cosine depends on its elements. */
};

/* An input or an output of a graph. */
typedef struct {
  const char *name;
  const char *other_kind; /* "a sequence" or such, if it is no tensor. */
  int64_t data_type;
  bool has_shape;
  td_shape shape; /* An open extent is -1. */
  td_onnx_names axis_names;
} td_onnx_port;

typedef struct td_onnx_graph td_onnx_graph;

typedef enum {
  TD_ONNX_FLOAT = 1,
  TD_ONNX_INT,
  TD_ONNX_STRING,
  TD_ONNX_TENSOR,
  TD_ONNX_GRAPH,
  TD_ONNX_FLOATS,
  TD_ONNX_INTS,
  TD_ONNX_STRINGS,
} td_onnx_attribute_type;

typedef struct {
  const char *name;
  const char *refers_to; /* In a function: the caller's attribute that it stands for, or NULL. */
  int64_t type;          /* A td_onnx_attribute_type, or one that nothing here reads. */
  double number;
  int64_t integer;
  const char *string;
  td_onnx_tensor *tensor;
  td_onnx_graph *graph;
  TD_LIST(double) numbers;
  TD_LIST(int64_t) integers;
  td_onnx_names strings;
} td_onnx_attribute;

typedef TD_LIST(td_onnx_attribute) td_onnx_attributes;

/* No text is NULL. The default domain is "". */
typedef struct {
  const char *name, *op, *domain, *overload;
  td_onnx_names inputs, outputs;
  td_onnx_attributes attributes;
} td_onnx_node;

struct td_onnx_graph {
  TD_LIST(td_onnx_node) nodes;
  TD_LIST(td_onnx_tensor *) initializers;
  TD_LIST(td_onnx_port) inputs, outputs;
};

typedef struct {
  const char *name, *domain, *overload;
  int64_t opset; /* Of the default domain, or 0. */
  td_onnx_names inputs, outputs;
  td_onnx_attributes defaults;
  td_onnx_graph body; /* Only nodes. */
} td_onnx_function;

/* Where a model's memory comes from, and who is charged for it. */
typedef struct {
  td_host_pool *pool;
  td_status (*take)(void *owner, size_t bytes, td_error *err);
  void (*give_back)(void *owner, size_t bytes);
  void *owner;
} td_onnx_memory;

typedef struct {
  int64_t opset; /* Of the default domain, or 0. */
  td_onnx_graph *graph;
  TD_LIST(td_onnx_function) functions;
  td_onnx_tensor *tensors; /* All of them. */
  /* The first thing met that we do not implement, or "". Such a tensor is left empty, so that the
   * missing ops can still be named. */
  char lack[256];

  td_onnx_memory memory;
  td_arena arena;
  size_t charged;
  td_status refusal; /* Why the arena last failed, if that was take(). */
  td_error refusal_text;
} td_onnx_model;

/* Reads file, a name inside folder. The model must not move afterwards, and needs td_onnx_free()
 * whether or not this succeeds. */
TD_MUST_USE td_status td_onnx_read(const char *folder, const char *file,
                                   const td_onnx_memory *memory, td_onnx_model *out_model,
                                   td_error *err);
void td_onnx_free(td_onnx_model *model);

/* Zeroed memory that lasts as the model does. After NULL, td_onnx_no_memory() says why. */
void *td_onnx_alloc(td_onnx_model *model, size_t count, size_t item_bytes);
TD_MUST_USE td_status td_onnx_no_memory(const td_onnx_model *model, td_error *err);

/* Adds a zeroed item to a TD_LIST that only this has filled, and gives it, or NULL. */
#define TD_APPEND(model, list)                                                             \
  ((__typeof__((list).items))td_onnx_append((model), (void *)&(list).items, &(list).count, \
                                            sizeof(__typeof__(*(list).items))))
void *td_onnx_append(td_onnx_model *model, void *items_pointer, size_t *count, size_t item_bytes);

/* A tensor of the model, with bytes that are yet to be written. */
TD_MUST_USE td_status td_onnx_tensor_new(td_onnx_model *model, const td_type *type, size_t bytes,
                                         td_onnx_tensor **out_tensor, td_error *err);
void td_onnx_tensor_drop(td_onnx_tensor *tensor);

/* A data type that we lack is TD_UNIMPLEMENTED. */
TD_MUST_USE td_status td_onnx_dtype(int64_t data_type, td_dtype *out_dtype, td_error *err);

#endif
