/* A plugin in C++, whose op probe.affine is a * times + plus in f32 and u8. The variable
 * PROBE_FLAW spoils it in one way. */
#include <stdlib.h>
#include <string.h>
#include <tensord_plugin.h>

static bool has_flaw(const char *name) {
  const char *flaw = getenv("PROBE_FLAW");
  return flaw && !strcmp(flaw, name);
}

template <typename T, bool spoils_tail>
static void affine(void *out, const void *const *operands, size_t count) {
  auto in = reinterpret_cast<const T *const *>(operands);
  for (size_t i = 0; i < count; i++) static_cast<T *>(out)[i] = in[0][i] * in[1][i] + in[2][i];
  if (spoils_tail && count > 1) static_cast<T *>(out)[count - 1] = 77;
}

const tensord_plugin *tensord_plugin_describe(uint64_t) {
  static const tensord_plugin_loop loops[] = {
      {sizeof *loops, "f32", affine<float, false>,
       has_flaw("cuda")   ? "a * b + v0"
       : has_flaw("sign") ? "a * b - c"
                          : "a * b + c"},
      {sizeof *loops, "u8", has_flaw("tail") ? affine<uint8_t, true> : affine<uint8_t, false>,
       nullptr}};
  static const tensord_plugin_attr attrs[] = {
      {sizeof *attrs, "times", "The factor.", TENSORD_PLUGIN_REQUIRED, 0},
      {sizeof *attrs, "plus", "The term.", 0, has_flaw("wide") ? 300. : 3.}};
  static const tensord_plugin_op op = {sizeof op,
                                       has_flaw("built-in") ? "add"
                                       : has_flaw("taken")  ? "example.gcd"
                                                            : "probe.affine",
                                       "a * times + plus.",
                                       1,
                                       attrs,
                                       2,
                                       loops,
                                       2,
                                       0,
                                       0,
                                       nullptr};
  static const tensord_plugin plugin = {sizeof plugin,
                                        TENSORD_PLUGIN_INTERFACE + uint64_t(has_flaw("version")),
                                        "2\"} 7 \\ %s", &op, 1};
  return has_flaw("null") ? nullptr : &plugin;
}
