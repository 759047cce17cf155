/* A network is an ONNX file that has been read and checked: a signature, weights, and a graph that
 * becomes an ordinary program once the shapes of its inputs are known. It knows nothing of tenants,
 * devices or protocols. After it is opened, any thread may call. */
#ifndef TD_NETWORK_NETWORK_H
#define TD_NETWORK_NETWORK_H

#include "kernels/backend/host_pool.h"
#include "kernels/base/arena.h"
#include "kernels/program/program.h"

typedef struct td_network td_network;

typedef struct {
  td_dtype precision; /* TD_F32 runs it as it is. TD_F16 or TD_BF16 stands in for f32 inside. */
  int panel_width;    /* Of the backend that will run it. */
  td_host_pool *pool;
  /* Asked before memory that grows with the file is taken, and told when some is given back. What
   * is still taken when the network is closed is given back then. A weight is given back when its
   * buffer's last reference goes, so these must work until then. */
  td_status (*take)(void *owner, size_t bytes, td_error *err);
  void (*give_back)(void *owner, size_t bytes);
  void *owner;
} td_network_options;

enum { TD_ANY_EXTENT = -1 };

/* An input or an output, as the file declares it. */
typedef struct {
  const char *name; /* UTF-8, with no NUL inside. */
  td_dtype dtype;
  bool any_rank;                       /* The file gives no shape. */
  td_shape shape;                      /* An extent may be TD_ANY_EXTENT. */
  const char *axis_names[TD_MAX_RANK]; /* Or NULL. */
} td_port;

typedef struct {
  const td_port *inputs, *outputs; /* Initializers are not among the inputs. */
  size_t input_count, output_count;
  size_t weight_count;
  size_t weight_bytes;
} td_network_info;

/* Reads file, a name inside folder, and any external data, which must lie in folder too. May take
 * seconds. What we do not implement is TD_UNIMPLEMENTED, and the message names every missing op. */
TD_MUST_USE td_status td_network_open(const char *folder, const char *file,
                                      const td_network_options *options, td_network **out_network,
                                      td_error *err);

/* Every variant must have been freed. Takes NULL too. */
void td_network_close(td_network *network);

const td_network_info *td_network_describe(const td_network *network);

/* Hands over the reference to a weight's host buffer, or NULL for one of no bytes. Call it once for
 * each, before other threads have the network. The network keeps references only to small weights,
 * so one that is copied to a GPU and released leaves the host. */
td_buffer *td_network_take_weight(td_network *network, size_t weight);

/* An input of one request. */
typedef struct {
  td_type type;
  /* Copies its row-major elements. Called only for a small input whose values decide a shape. */
  void (*read)(void *context, size_t input, void *out);
  void *context;
} td_argument;

/* Where one of a program's inputs comes from. */
typedef struct {
  enum { TD_FROM_SCALAR, TD_FROM_ARGUMENT, TD_FROM_WEIGHT, TD_FROM_CONSTANT } kind;
  size_t index;        /* Of the argument or the weight. */
  td_buffer *constant; /* In host memory, and the variant's. NULL for no bytes. */
} td_source;

/* The network for one set of input shapes, with all arithmetic on shapes done. */
typedef struct {
  td_program program;       /* Its outputs are the wanted ones, in the network's order. */
  const td_source *sources; /* By input of the program. */
  /* By argument: its values were read, so the variant serves only requests with the same. */
  const bool *was_read;
  size_t bytes; /* The host memory that it holds. */
  td_arena arena;
} td_variant;

/* arguments has one entry for each input, of the declared dtype. wanted has a flag for each output.
 * Shapes that the graph cannot take are TD_INVALID_ARGUMENT, and the message names the node. It
 * takes milliseconds, so keep it off a network thread. At most limit bytes are used. */
TD_MUST_USE td_status td_network_specialise(const td_network *network, const td_argument *arguments,
                                            const bool *wanted, size_t limit,
                                            td_variant **out_variant, td_error *err);

/* Takes NULL too. */
void td_variant_free(td_variant *variant);

#endif
