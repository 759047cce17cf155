/* A model's inputs and outputs: how the config's view of them meets the file's, and whether a
 * request fits. Any thread may call. */
#ifndef TD_MODEL_PORTS_H
#define TD_MODEL_PORTS_H

#include "server/model/config.h"
#include "server/model/inference.h"

/* What lies behind a port that clients see. */
typedef struct {
  size_t index; /* Among the network's inputs, or outputs. */
  bool reshapes;
  td_shape shape; /* Then the network's. Its free extents are the port's, in order. */
} td_port_link;

typedef struct {
  td_model_port *ports; /* In the network's order. All of its inputs are here. */
  td_port_link *links;
  size_t *order; /* See td_model_info. */
  size_t count;
} td_ports;

/* Labels are read from folder. The ports point into arena and the network. */
TD_MUST_USE td_status td_ports_make(const td_network_info *network, const td_model_config *config,
                                    const char *folder, td_arena *arena, td_ports *out_inputs,
                                    td_ports *out_outputs, td_error *err);

/* Finds each port's place among the request's inputs, and checks its type. *out_rows is the size of
 * the request's batch axis, or 1 for a model that has none. */
TD_MUST_USE td_status td_ports_match_inputs(const td_model_info *model,
                                            const td_inference *inference, size_t *out_places,
                                            int64_t *out_rows, td_error *err);

/* Sets the port of each output that is asked for. wanted is by port, and starts as false. */
TD_MUST_USE td_status td_ports_match_outputs(const td_model_info *model,
                                             const td_inference *inference, bool *wanted,
                                             td_inference_output *outputs, td_error *err);

/* Turns the type of an input that was matched into the network's. */
void td_ports_to_network(const td_ports *inputs, size_t port, td_type *type);

/* Turns the type of the network's output into the client's, if it is what the config says. rows is
 * 0 for a model with no batch axis. */
TD_MUST_USE td_status td_ports_to_client(const td_ports *outputs, size_t port, int64_t rows,
                                         td_type *type, td_error *err);

#endif
