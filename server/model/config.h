/* What a model's config.pbtxt says. Each of Triton's settings is honoured, ignored because it
 * cannot change a result, or refused. Any thread may call. */
#ifndef TD_MODEL_CONFIG_H
#define TD_MODEL_CONFIG_H

#include "kernels/base/arena.h"
#include "kernels/base/shape.h"

#define TD_MODEL_CONFIG_FILE "config.pbtxt"

enum { TD_MOST_MODEL_PARAMETERS = 1024 };

/* Its values are the protocol's. */
typedef enum { TD_IMAGE_NONE, TD_IMAGE_NHWC, TD_IMAGE_NCHW } td_image_format;

typedef struct {
  const char *key, *value;
} td_model_parameter;

/* Shapes leave out the batch axis, and an extent may be -1. */
typedef struct {
  const char *name;
  size_t line;
  bool has_dtype, has_dims, reshapes;
  td_dtype dtype;
  td_shape dims, reshape;
  td_image_format format;
  const char *label_filename; /* Or NULL. */
} td_port_config;

typedef struct {
  const char *name; /* Or NULL. */
  const char *filename;
  td_dtype precision;
  int64_t max_batch_size, max_queue_delay_us;
  bool batches;
  td_port_config *inputs, *outputs;
  size_t input_count, output_count;
  td_model_parameter *parameters; /* All but the precision. */
  size_t parameter_count;

  enum { TD_VERSIONS_LATEST, TD_VERSIONS_ALL, TD_VERSIONS_LISTED } policy;
  int64_t latest_count;
  int64_t *versions;
  size_t version_count;

  bool wants_cpu, wants_gpu;
  uint32_t gpus; /* Bit N is cuda:N. */

  char ignored[512]; /* "model_warmup, instance_group.count", in ASCII. */
} td_model_config;

/* text is from td_text_file_read(), and an empty one gives the defaults. The config points into
 * arena. A setting that we do not implement is TD_UNIMPLEMENTED. */
TD_MUST_USE td_status td_model_config_parse(const char *text, td_arena *arena,
                                            td_model_config *out_config, td_error *err);

#endif
