/* A plugin with two ops: example.huber, in floats on any device, and example.gcd, in some integers
 * on the CPU. Build it with the CMakeLists.txt beside it, or with
 *
 *   cc -O3 -ffp-contract=off -fno-trapping-math -shared -fPIC example.c -o example.so -lm */
#include <math.h>
#include <tensord_plugin.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define TEXT(...) #__VA_ARGS__
#define EXPANDED_TEXT(...) TEXT(__VA_ARGS__)

/* Written once: it is compiled here for the CPU, and its text goes to the GPU. c is delta. */
#define HUBER(abs) (abs(a - b) <= c ? (a - b) * ((a - b) / 2) : c * (abs(a - b) - c / 2))

#define DEFINE_HUBER(name, Type, abs)                                      \
  static void name(void *out, const void *const *operands, size_t count) { \
    typedef Type T;                                                        \
    const T *x = operands[0], *y = operands[1], *delta = operands[2];      \
    for (size_t i = 0; i < count; i++) {                                   \
      T a = x[i], b = y[i], c = delta[i];                                  \
      ((T *)out)[i] = HUBER(abs);                                          \
    }                                                                      \
  }

DEFINE_HUBER(huber_f32, float, fabsf)
DEFINE_HUBER(huber_f64, double, fabs)

static const tensord_plugin_loop huber_loops[] = {
    {sizeof(tensord_plugin_loop), "f32", huber_f32, .cuda = EXPANDED_TEXT(HUBER(fabsf))},
    {sizeof(tensord_plugin_loop), "f64", huber_f64, .cuda = EXPANDED_TEXT(HUBER(fabs))},
};

static const tensord_plugin_attr huber_attrs[] = {
    {sizeof(tensord_plugin_attr), "delta", "Where the square gives way to a line.",
     .default_value = 1},
};

static uint64_t magnitude(int64_t x) { return x < 0 ? 0 - (uint64_t)x : (uint64_t)x; }

static uint64_t gcd(uint64_t a, uint64_t b) {
  while (b) {
    uint64_t rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

#define DEFINE_GCD(name, Type)                                                                   \
  static void name(void *out, const void *const *operands, size_t count) {                       \
    typedef Type T;                                                                              \
    const T *a = operands[0], *b = operands[1];                                                  \
    for (size_t i = 0; i < count; i++) ((T *)out)[i] = (T)gcd(magnitude(a[i]), magnitude(b[i])); \
  }

DEFINE_GCD(gcd_i32, int32_t)
DEFINE_GCD(gcd_i64, int64_t)

static const tensord_plugin_loop gcd_loops[] = {
    {sizeof(tensord_plugin_loop), "i32", .cpu = gcd_i32},
    {sizeof(tensord_plugin_loop), "i64", .cpu = gcd_i64},
};

static const tensord_plugin_op ops[] = {
    {
        .size = sizeof(tensord_plugin_op),
        .name = "example.huber",
        .description = "The Huber loss of a - b: half its square up to delta, and a line beyond.",
        .input_count = 2,
        .attrs = huber_attrs,
        .attr_count = COUNT(huber_attrs),
        .loops = huber_loops,
        .loop_count = COUNT(huber_loops),
        .flags = TENSORD_PLUGIN_GIVES_FLOATS,
        .max_ulp = 5,
        .accuracy = "The bound holds where a - b is finite.",
    },
    {
        .size = sizeof(tensord_plugin_op),
        .name = "example.gcd",
        .description = "The greatest common divisor of a and b. One that does not fit wraps.",
        .input_count = 2,
        .loops = gcd_loops,
        .loop_count = COUNT(gcd_loops),
    },
};

const tensord_plugin *tensord_plugin_describe(uint64_t newest_interface) {
  static const tensord_plugin plugin = {.size = sizeof plugin,
                                        .interface_version = TENSORD_PLUGIN_INTERFACE,
                                        .version = "1.0",
                                        .ops = ops,
                                        .op_count = COUNT(ops)};
  (void)newest_interface;
  return &plugin;
}
