/* Translates a request into a program, and finds what its inputs name. */
#ifndef TD_API_REQUEST_H
#define TD_API_REQUEST_H

#include "kernels/program/program.h"
#include "server/api/resident.h"
#include "server/engine/job.h"

/* What may be decoded on a network thread, for a Call and for a program, and what on a worker. */
extern const td_wire_rules td_call_rules, td_small_program_rules, td_program_rules;

/* The owner starts from zeros and fills in the first part. The rest lives in the arena, and points
 * into the message. */
typedef struct {
  const td_compute *compute;
  const td_caller *caller;
  td_arena *arena;
  const Tensord__V1__RunRequest *run;
  bool is_call; /* Messages then speak of the op, and count its inputs from 1. */

  td_program program;
  td_binding *bindings; /* The inputs', and then the outputs'. */
  td_ref *keeps;        /* Of the outputs that are kept, in order. */
  size_t keep_count;
  size_t reply_bytes;  /* The most that the reply takes, as far as is known. */
  td_session *session; /* Pinned, if the request has a use for it. */
} td_request;

/* The same request as a program of one node. It lives in arena and points into call. */
TD_MUST_USE td_status td_call_as_run(const Tensord__V1__CallRequest *call, td_arena *arena,
                                     const Tensord__V1__RunRequest **out_run, td_error *err);

/* Also checks that the outputs can be kept, before it looks for the inputs. */
TD_MUST_USE td_status td_request_translate(td_request *request, td_error *err);

/* Lets go of the tensors, the shared memory and the session, also after a failure. A second call
 * does nothing. */
void td_request_release(td_request *request);

#endif
