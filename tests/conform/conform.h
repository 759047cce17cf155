/* The conformance suite: every op, dtype and layout on one backend, against the ref backend.
 * The cases come from the registry, so only a new routine op needs a change here. ref shares the
 * rows, so the formulas themselves are judged by NumPy, in the Python files of this folder. */
#ifndef TD_CONFORM_CONFORM_H
#define TD_CONFORM_CONFORM_H

#include "kernels/backend/backend.h"
#include "kernels/ops/registry.h"
#include "kernels/ops/resolve.h"

typedef enum {
  LAYOUT_DENSE,
  LAYOUT_OFFSET,     /* Dense, but one element into its buffer. */
  LAYOUT_PADDED,     /* With a gap after each row. */
  LAYOUT_STRIDED,    /* Every third element. */
  LAYOUT_REVERSED,   /* Every stride negative. */
  LAYOUT_TRANSPOSED, /* Column-major. */
  LAYOUT_WEAK,       /* An untyped number. */
  LAYOUT_ABSENT,
  LAYOUT_PANELS, /* Or dense, on a backend that has none. */
} layout;

typedef enum {
  DATA_SPECIAL, /* Edge values. Sums and products of them are the same in any order. */
  DATA_ROUNDED, /* Ordinary floats, whose sum depends on the order. */
  DATA_PLAIN,   /* No edge values, so that loops may take their shortcuts. A routine gets small
                   integers. */
  DATA_FAULT,   /* The same, and the last divisor is 0, exponent -1 or index outside. */
} data_kind;

typedef struct {
  char name[96]; /* "add/f32/tail" */
  const td_op *op;
  td_dtype dtype;      /* Of most inputs. */
  int64_t index_limit; /* The extent of the axis that indices pick from. */
  size_t input_count;
  td_type types[TD_MAX_OP_INPUTS];
  layout layouts[TD_MAX_OP_INPUTS];
  data_kind data;
  uint32_t axes;                       /* Of a reduction. 0 leaves the attribute out. */
  td_dtype named_dtype;                /* The dtype attribute, or TD_DTYPE_COUNT. */
  td_scalar numbers[TD_MAX_OP_INPUTS]; /* The inputs of an op that reads no tensor. */
  const td_attr *attrs;                /* NULL, or a list that ends with a NULL name. */
  int family; /* Cases with one op and first dtype share it, and so share kernels. */
} conform_case;

typedef void conform_visitor(const conform_case *, void *context);

/* Calls visit for every case, always in the same order. */
void conform_each_case(conform_visitor *visit, void *context);

/* The part of that for one routine op or op that reads no tensor, and one dtype, which base has. */
void conform_each_routine_case(const conform_case *base, conform_visitor *visit, void *context);

uint64_t conform_seed(const conform_case *test, size_t input);

/* Fills one input, row-major. The case's name seeds it. */
void conform_fill(const conform_case *test, size_t input, void *out_elements);

/* A buffer whose data has poisoned guard bytes at both ends. Release it as any other. */
td_buffer *conform_buffer(size_t bytes);
bool conform_guards_hold(const td_buffer *buffer);

/* Lays row-major elements out anew. out_input->strides points to strides. */
td_buffer *conform_lay_out(const td_type *type, const void *elements, layout how,
                           int64_t strides[TD_MAX_RANK], td_program_input *out_input);

/* Whether two results agree within ulps units in the last place, or else within absolute. Any NaN
 * equals any other. With both 0, zeros must have the same sign. */
bool conform_agree(td_dtype dtype, const void *got, const void *want, double ulps, double absolute);

/* Runs one case on each of backends, which ends with NULL. They share ref's result, since that
 * takes most of the time. Returns NULL, or the first that differs, with the difference in err. */
td_backend *conform_check(const conform_case *test, td_backend *const *backends, td_backend *ref,
                          td_error *err);
bool conform_check_routine(const conform_case *test, td_backend *backend, td_error *err);

#endif
