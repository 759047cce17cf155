/* For a tree without server/network: every model fails to load. */
#include "server/network/network.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

td_status td_network_open(const char *folder, const char *file, const td_network_options *options,
                          td_network **out_network, td_error *err) {
  return td_fail(err, TD_UNIMPLEMENTED, "this build cannot read ONNX");
}
td_status td_network_specialise(const td_network *network, const td_argument *arguments,
                                const bool *wanted, size_t limit, td_variant **out_variant,
                                td_error *err) {
  return td_fail(err, TD_UNIMPLEMENTED, "this build cannot read ONNX");
}
const td_network_info *td_network_describe(const td_network *network) { return NULL; }
td_buffer *td_network_take_weight(td_network *network, size_t weight) { return NULL; }
void td_network_close(td_network *network) {}
void td_variant_free(td_variant *variant) {}
