/* The builder from inside, for what drives it, rewrites its nodes and turns them into a program.
 * Translations need only builder.h. One thread at a time may use a builder. */
#ifndef TD_LOWER_SYMBOLS_H
#define TD_LOWER_SYMBOLS_H

#include "kernels/backend/backend.h"
#include "kernels/ops/registry.h"
#include "server/lower/flow.h"

enum {
  TD_SMALL = 4096,       /* Elements of a constant that stays on the host, and is computed with. */
  TD_MAX_READ = 1 << 16, /* Elements of any tensor on the way to one that decides a shape. */
};

typedef struct {
  enum {
    TD_IS_WEAK,
    TD_IS_CONSTANT,
    TD_IS_ARGUMENT,
    TD_IS_TENSOR,
    TD_IS_NODE,
    TD_IS_SEQUENCE
  } kind;
  td_operand operand;
  const void *data;       /* Its row-major elements, if they are at hand. */
  size_t argument;        /* Its number, for TD_IS_ARGUMENT. */
  td_onnx_tensor *tensor; /* For TD_IS_TENSOR. */

  const td_op *op; /* These are for TD_IS_NODE. A sequence has its items as inputs. */
  td_symbol *inputs;
  size_t input_count;
  const td_attr *attrs;
  size_t attr_count;
  const td_signature *signature;
  bool at_full_precision;

  td_symbol order;       /* Its own number, or that of the one for which a rewrite made it. */
  td_symbol replacement; /* What a rewrite has put in its place. */
  uint32_t uses;         /* By nodes and outputs, as of the start of a pass of rewrites. */
  uint32_t visit;        /* The last walk that met it. */
  td_value_id value;     /* Its place in the last program that was made. */
} td_definition;

typedef struct td_frame td_frame;

struct td_builder {
  /* Set these, and then call td_builder_start(). */
  const td_flow *flow;
  td_backend *backend;        /* For what is small. */
  td_symbol *symbols_by_edge; /* Zeroed. */
  /* Copies an argument's elements. If NULL, reading one is TD_ABORTED. */
  void (*read_argument)(void *context, size_t argument, void *out);
  void *context;
  size_t limit; /* Of bytes. */
  td_error *err;

  td_status status;
  td_arena arena;
  size_t used;
  int64_t work_ns;
  td_definition **definitions;
  size_t count, capacity;
  uint32_t visits;
  td_symbol rewriting; /* The node at which a rewrite is being tried. */
  td_frame *frame;     /* Of the layer that is being translated. */
};

/* The builder must not move until it is finished, which gives its status. */
void td_builder_start(td_builder *b);
td_status td_builder_finish(td_builder *b);

/* Counts memory against the limit, or fails. */
bool td_builder_take(td_builder *b, size_t bytes);
/* An arena that counts against the builder's limit. */
void td_builder_open_arena(td_builder *b, td_arena *arena, void *first, size_t first_bytes);
void td_builder_close_arena(td_builder *b, td_arena *arena);
/* Zeroed memory, or NULL after a failure. */
void *td_builder_alloc(td_builder *b, td_arena *arena, size_t count, size_t item_bytes);

/* Counts work, by a guess at its time, against a limit. Gives td_ok(). */
bool td_spend(td_builder *b, int64_t ns);
/* Makes a failure stick, whose text is already in b->err. Gives td_ok(). */
bool td_check(td_builder *b, td_status status);

static inline td_definition *td_definition_of(const td_builder *b, td_symbol symbol) {
  return b->definitions[symbol];
}

td_symbol td_argument_symbol(td_builder *b, size_t argument, const td_type *type);
td_symbol td_sequence_symbol(td_builder *b, td_symbols items);
static inline bool td_stays_on_host(const td_onnx_tensor *tensor) {
  return td_shape_count(&tensor->type.shape) <= TD_SMALL && !tensor->arranged;
}
/* The tensor as the file has it, however it is kept now. */
td_symbol td_tensor_symbol(td_builder *b, td_onnx_tensor *tensor);

/* Layers. */

td_symbol td_edge_symbol(td_builder *b, td_edge_id edge);
/* A failure's message names the layer. */
void td_translate(td_builder *b, const td_layer *layer);

/* Programs. */

/* The outputs and all that they need, in an order in which they can run. Sets their uses. */
td_symbols td_collect(td_builder *b, td_arena *arena, td_symbols outputs);

/* The program lives in arena, and out_inputs, by its inputs, as long as td_collect()'s do. */
void td_emit(td_builder *b, td_arena *arena, td_arena *scratch, td_symbols outputs,
             td_program *out_program, td_symbols *out_inputs);

/* Computes a symbol that needs no argument, from small constants and tensors that are still on the
 * host. Gives what went wrong in the computing itself, such as a division by zero or a time above
 * *allowed_ns, in b->err and without making it stick. It takes its time from *allowed_ns. */
TD_MUST_USE td_status td_evaluate(td_builder *b, td_backend *backend, td_symbol symbol, void *out,
                                  int64_t *allowed_ns);

/* Makes a node whose inputs are all small and at hand a constant, if that works out. */
void td_fold(td_builder *b, td_symbol symbol);

#endif
