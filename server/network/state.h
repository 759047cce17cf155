/* A network from inside, and the steps of its loading. Private to server/network. */
#ifndef TD_NETWORK_STATE_H
#define TD_NETWORK_STATE_H

#include "server/lower/symbols.h"
#include "server/network/network.h"

struct td_network {
  td_network_options options;
  td_onnx_model model;
  td_flow flow;
  td_network_info info;
  TD_LIST(td_onnx_tensor *) weights;
  td_backend *reference; /* Computes what is small. */
};

/* Does what depends on weights alone, and drops the tensors that nothing needs after that. */
TD_MUST_USE td_status td_fold_weights(td_network *network, td_error *err);

/* Gives each tensor the layout and the precision in which it will be used, and numbers them. */
TD_MUST_USE td_status td_arrange_weights(td_network *network, td_error *err);

/* Translates the graph once, so that what can never work is refused at load. */
TD_MUST_USE td_status td_try_network(const td_network *network, td_error *err);

/* The most memory for the symbols of any one translation at load. */
#define TD_LOAD_LIMIT (256 * TD_MIB)

#endif
