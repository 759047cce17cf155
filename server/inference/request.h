/* A request to run a model, as either transport has read it. All of it lies in an arena. */
#ifndef TD_INFERENCE_REQUEST_H
#define TD_INFERENCE_REQUEST_H

#include <protobuf-c/protobuf-c.h>

#include "kernels/base/scalar.h"
#include "server/model/inference.h"

/* Of inputs, and of outputs. */
enum { TD_INFER_MAX_TENSORS = 4096 };

/* Where an input's elements are: in a field that td_wire_decode() found, or else at data. */
typedef struct {
  const ProtobufCBinaryData *field;
  const void *data;
} td_infer_source;

typedef struct {
  const char *name;
  uint64_t classes; /* If not 0, so many of the highest elements are wanted, as text. */
  bool chooses_form, binary;
} td_infer_wish;

typedef struct {
  const char *model, *version; /* The version may be empty. */
  const char *id;              /* Or NULL. */
  td_inference_input *inputs;
  td_infer_source *sources;
  size_t input_count;
  td_infer_wish *wishes; /* None means every output. */
  size_t wish_count;
  bool binary;         /* Over HTTP, for the outputs that choose no form. */
  uint64_t timeout_us; /* 0 for none. */
} td_infer_request;

typedef struct {
  const char *key;
  bool is_scalar;
  td_scalar scalar;
  bool is_blank; /* false, 0 or "". */
} td_parameter;

/* Each takes the parameters that it knows, and ignores the others, except those with which Triton
 * would give another answer. */
TD_MUST_USE td_status td_infer_set_request_parameter(td_infer_request *request,
                                                     const td_parameter *parameter, td_error *err);
TD_MUST_USE td_status td_infer_set_output_parameter(td_infer_wish *wish,
                                                    const td_parameter *parameter, td_error *err);
TD_MUST_USE td_status td_infer_check_input_parameter(const td_parameter *parameter, td_error *err);

/* For a parameter that must be a whole number, and not negative. */
TD_MUST_USE td_status td_parameter_count(const td_parameter *parameter, uint64_t *out_count,
                                         td_error *err);

TD_MUST_USE td_status td_infer_make_type(const char *datatype, const int64_t *extents, size_t rank,
                                         td_type *out_type, td_error *err);

/* Each refuses data that is not of the type's size. */
TD_MUST_USE td_status td_infer_check_bytes(const td_type *type, size_t bytes, td_error *err);
TD_MUST_USE td_status td_infer_check_count(const td_type *type, size_t count, td_error *err);

#endif
