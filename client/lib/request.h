/* The part of a request that calls need. */
#ifndef TD_CLIENT_REQUEST_H
#define TD_CLIENT_REQUEST_H

#include "client/lib/ref.h"
#include "inference/v2/inference.pb-c.h"
#include "kernels/base/arena.h"

/* In a program's nodes and outputs, an input is its place counted from 1, and a node's result is
 * its place counted from this. So inputs can be added after nodes, and 0 is never a value. */
#define TD_FIRST_NODE_VALUE (UINT32_C(1) << 31)

/* A program, of one node if it was begun as an op. What a message points to is never changed, so
 * the builders may go on while a call that has started is still using it. */
struct tensord_request {
  _Atomic int references;
  td_arena arena;
  Tensord__V1__RunRequest program;
  bool is_op;
  Inference__ModelInferRequest *inference; /* If set, it is sent in place of the program. */
  td_session_use session_use;
  td_status status; /* Of the first failure. */
  td_error err;
};

/* Gives a reference for tensord_request_free(). */
const tensord_request *td_request_retain(const tensord_request *request);

/* Gives a RunRequest, or if may_be_call and that can say it all a CallRequest or a
 * ModelInferRequest. It lies in the arena with its outputs, and points into the request. Fails if
 * building the request did. */
TD_MUST_USE td_status td_request_message(const tensord_request *request,
                                         const tensord_call_options *options, bool may_be_call,
                                         td_arena *arena, ProtobufCMessage **out_message,
                                         td_error *err);

#endif
