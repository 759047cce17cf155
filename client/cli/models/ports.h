/* A model's inputs and outputs, as its metadata gives them. */
#ifndef TD_CLI_MODELS_PORTS_H
#define TD_CLI_MODELS_PORTS_H

#include "client/cli/input.h"

/* For a command's table of flags. */
#define TD_MODEL_VERSION_FLAG \
  { "--model-version", "N", .help = "Of the model (the highest that is loaded)" }

/* Its strings last as long as the metadata. */
typedef struct {
  const char *name;
  const char *dtype_name; /* "f32", or the server's own word for a dtype that is not known here. */
  bool has_dtype;
  td_dtype dtype;
  td_shape shape; /* A negative extent is free. Axes past TD_MAX_RANK are left out. */
} td_cli_port;

/* side is "inputs" or "outputs", and index is below their count. */
td_cli_port td_port_at(const tensord_info *metadata, const char *side, size_t index);

/* The error lists the names that there are. */
TD_MUST_USE td_status td_port_find(const tensord_info *metadata, const char *side, const char *name,
                                   size_t *out_index, td_error *err);

bool td_port_fits(const td_cli_port *port, const td_shape *shape);

/* Reads an input for a port whole, unless it is resident. A number or a list with no dtype in front
 * takes the port's. Free the input whether or not this succeeds. */
TD_MUST_USE td_status td_port_read_input(const td_cli_port *port, const char *word,
                                         td_input *out_input, td_error *err);

/* The request borrows the tensor's data. */
void td_add_named_input(tensord_request *request, const char *name, const td_host_tensor *tensor);

#endif
