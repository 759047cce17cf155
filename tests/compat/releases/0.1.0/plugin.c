/* A user's plugin, written against this release's header. Each of its lists has two items, so a
 * daemon that steps by its own sizes would misread them. */
#ifdef TODAYS_HEADER
#include <tensord_plugin.h>
#else
#include "tensord_plugin.h"
#endif

#define LOOP(name, T, expression)                                          \
  static void name(void *out, const void *const *operands, size_t count) { \
    const T *a = operands[0], *b = operands[1];                            \
    for (size_t i = 0; i < count; i++) ((T *)out)[i] = (expression);       \
  }

LOOP(affine_f32, float, a[i] * b[i] + ((const float *)operands[2])[i])
LOOP(affine_f64, double, a[i] * b[i] + ((const double *)operands[2])[i])
LOOP(larger_i32, int32_t, a[i] > b[i] ? a[i] : b[i])
LOOP(larger_f32, float, a[i] > b[i] ? a[i] : b[i])

static const tensord_plugin_loop loops[] = {
    {sizeof *loops, "f32", affine_f32, "a * b + c"},
    {sizeof *loops, "f64", affine_f64, NULL},
    {sizeof *loops, "i32", larger_i32, NULL},
    {sizeof *loops, "f32", larger_f32, NULL},
};

static const tensord_plugin_attr attrs[] = {
    {sizeof *attrs, "gain", "The factor.", TENSORD_PLUGIN_REQUIRED, 0},
    {sizeof *attrs, "offset", "The term.", 0, 0.5},
};

static const tensord_plugin_op ops[] = {
    {sizeof *ops, "sample.affine", "a * gain + offset.", 1, attrs, 2, loops, 2,
     TENSORD_PLUGIN_GIVES_FLOATS, 2, "Unless the terms cancel."},
    {sizeof *ops, "sample.larger", "The larger.", 2, NULL, 0, loops + 2, 2, TENSORD_PLUGIN_EXACT, 0,
     NULL},
};

const tensord_plugin *tensord_plugin_describe(uint64_t newest_interface) {
  static const tensord_plugin plugin = {sizeof plugin, TENSORD_PLUGIN_INTERFACE, "1.2", ops, 2};
  return newest_interface >= TENSORD_PLUGIN_INTERFACE ? &plugin : NULL;
}
