/* mix.h takes the place of this and of check.h. */
/* One request with random inputs, to be sent over and over. It is constant once made. */
#ifndef TD_BENCH_WORKLOAD_H
#define TD_BENCH_WORKLOAD_H

#include "client/cli/attributes.h"
#include "client/cli/literal.h"

typedef struct {
  const td_op *op;
  const td_attributes *attributes;
  td_host_tensor inputs[TD_MAX_OP_INPUTS];
  size_t input_count, input_bytes;
  td_signature signature;
  tensord_request *request;
} td_workload;

/* Every required input has this type, except that one which the op wants as a scalar has rank 0.
 * No element is zero, and the same arguments give the same elements. The attributes must outlive
 * the workload. Free it whether or not this succeeds. */
TD_MUST_USE td_status td_workload_make(const char *op, const td_type *type,
                                       td_attributes *attributes, td_workload *out_workload,
                                       td_error *err);
void td_workload_free(td_workload *workload);

/* How many elements of the first input go into each element of the result. */
int64_t td_workload_reduced_count(const td_workload *workload);

#endif
