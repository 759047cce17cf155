/* The interface of a tensord plugin: a shared library that adds elementwise ops to the daemon.
 *
 * A plugin defines tensord_plugin_describe(), and links no library of tensord's. All that the
 * function gives must stay unchanged for as long as the process runs. Text is UTF-8 on one line.
 *
 * Each struct begins with its size. Set that to its sizeof, and leave unused members zero. Later
 * releases only add members at the end, so a built plugin goes on working. An older daemon takes a
 * newer plugin as long as the members that it does not know are zero. */
#ifndef TENSORD_PLUGIN_H
#define TENSORD_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The version of this interface. Adding a member or a flag does not change it. */
#define TENSORD_PLUGIN_INTERFACE 1

/* Computes count elements, at least one. An op's operands are its inputs and then its attributes.
 * Each is an array of count elements, as out is, and all have the loop's dtype and its alignment.
 * out overlaps no operand.
 *
 * Many threads call it at once. Element i of out must depend on element i of the operands alone,
 * and every value needs a result: a loop cannot fail, block, or throw. */
typedef void tensord_plugin_function(void *out, const void *const *operands, size_t count);

/* An op's arithmetic in one dtype. */
typedef struct tensord_plugin_loop {
  size_t size;
  /* "f32", "f64", "i8" to "i64", or "u8" to "u64". The loop for f32 also serves f16 and bf16. */
  const char *dtype;
  tensord_plugin_function *cpu;
  /* The same for one element, as an expression of CUDA C++ over the operands a, b and c, whose type
   * is T. With NULL the op runs only on the CPU in this dtype. */
  const char *cuda;
} tensord_plugin_loop;

/* A flag of an attribute: it has no default. */
#define TENSORD_PLUGIN_REQUIRED 1u

/* A number that a caller gives by name. It is promoted as a weak scalar is. */
typedef struct tensord_plugin_attr {
  size_t size;
  const char *name, *description;
  uint64_t flags;
  double default_value; /* A whole number, unless the op has TENSORD_PLUGIN_GIVES_FLOATS. */
} tensord_plugin_attr;

/* Flags of an op. */
#define TENSORD_PLUGIN_GIVES_FLOATS 1u /* Integers and bools become floats first, as for exp. */
#define TENSORD_PLUGIN_EXACT 2u        /* It never rounds, even in floats, as maximum does not. */

typedef struct tensord_plugin_op {
  size_t size;
  /* NAMESPACE.NAME, such as "acme.huber". No built-in op will ever take a name in your namespace.
   */
  const char *name;
  const char *description;
  size_t input_count; /* They broadcast and promote together. With the attributes, at most 3. */
  const tensord_plugin_attr *attrs;
  size_t attr_count;
  const tensord_plugin_loop *loops;
  size_t loop_count;
  uint64_t flags;
  double max_ulp;       /* The bound on its error in f32 and f64, up to 4096. 0 states none. */
  const char *accuracy; /* What max_ulp leaves unsaid, or NULL. */
} tensord_plugin_op;

typedef struct tensord_plugin {
  size_t size;
  uint64_t interface_version; /* TENSORD_PLUGIN_INTERFACE */
  const char *version;        /* The plugin's own, for the log and the metrics. May be NULL. */
  const tensord_plugin_op *ops;
  size_t op_count;
} tensord_plugin;

/* Called once, at start-up, with the newest interface that the caller knows. It may look at the
 * processor to choose among loops. Returning NULL stops the daemon from starting. */
#if defined(__GNUC__)
__attribute__((visibility("default")))
#endif
const tensord_plugin *
tensord_plugin_describe(uint64_t newest_interface);

#ifdef __cplusplus
}
#endif

#endif
