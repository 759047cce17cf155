/* The rows that plugins add to the registry; kernels/plugin makes them. They are added before a
 * second thread uses the registry, and never removed. After that any thread may call.
 *
 * Such a row is an expression whose id is past the built-in ones. Its operands are its inputs and
 * then its attributes. The CUDA module has its own copy of the registry, with no such rows, so a
 * backend asks only about the row that an instruction points to. */
#ifndef TD_OPS_PLUGIN_H
#define TD_OPS_PLUGIN_H

#include "kernels/include/tensord_plugin.h"
#include "kernels/ops/registry.h"

enum { TD_MAX_PLUGIN_OPS = 256, TD_MAX_ALL_OPS = TD_OP_COUNT + TD_MAX_PLUGIN_OPS };

typedef struct {
  td_op op;
  const char *file, *version;
  /* By working dtype, and NULL where there is none. */
  tensord_plugin_function *loops[TD_DTYPE_COUNT];
  const char *cuda[TD_DTYPE_COUNT];
} td_plugin_op;

/* NULL for a built-in row. */
static inline const td_plugin_op *td_as_plugin(const td_op *op) {
  return op->id >= TD_OP_COUNT ? (const td_plugin_op *)op : NULL;
}

/* Sets the row's id and rules, and keeps it. Its name must be free, and there must be room. */
void td_plugin_op_add(td_plugin_op *row, bool gives_floats);

/* Every row by its id: those of td_ops, then those of plugins. NULL past the last. */
const td_op *td_op_at(int id);
int td_op_count(void);

#endif
