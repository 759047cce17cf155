/* Draws programs backward: first the type of the result, then an op of the registry that can give
 * it, then inputs from which the op does give it, and so on to a depth. */
#ifndef TD_CLI_FUZZ_DRAW_H
#define TD_CLI_FUZZ_DRAW_H

#include "client/cli/fuzz/case.h"
#include "kernels/ops/registry.h"

enum { TD_DRAW_MAX_DEPTH = 64, TD_DRAW_MAX_ELEMENTS = 1 << 22 };

typedef struct {
  int depth;            /* The most ops between an input and the result, from 1. */
  int64_t max_elements; /* Of any one value, from 1. */
  int invalid_percent;  /* The share of programs that are made invalid. */
  /* The ops to draw, or NULL for all the public rows, plugins' too. */
  const td_op *const *ops;
  size_t op_count;
} td_draw_options;

#define TD_DRAW_DEFAULTS \
  ((td_draw_options){.depth = 6, .max_elements = 300000, .invalid_percent = 8})

/* What each op can give, asked of the registry once. Any thread may draw from it. */
typedef struct td_drawer td_drawer;

/* Fails if an option is out of range, or if none of the ops can be drawn. */
TD_MUST_USE td_status td_drawer_create(const td_draw_options *options, td_drawer **out_drawer,
                                       td_error *err);
void td_drawer_destroy(td_drawer *drawer);

/* The case depends on the options, seed and index alone, and is the same on every machine. Every
 * node of a valid one is needed by an output, and its last node is the first output. */
TD_MUST_USE td_status td_draw(const td_drawer *drawer, uint64_t seed, uint64_t index,
                              td_case *out_case, td_error *err);

/* The drawer's ops in order, and NULL past the last. */
const td_op *td_drawer_op(const td_drawer *drawer, size_t place);

/* Whether op can be drawn with an input of this dtype. An op with a shape rule or a required
 * attribute that the drawer does not know takes none. */
bool td_drawer_takes(const td_drawer *drawer, const td_op *op, td_dtype dtype);

#endif
