/* The part of a request that calls need. */
#ifndef TD_CLIENT_REQUEST_H
#define TD_CLIENT_REQUEST_H

#include "client/include/tensord.h"
#include "kernels/base/arena.h"
#include "kernels/base/status.h"
#include "tensord/v1/compute.pb-c.h"

/* Gives the message for one call, which points into the request, the options and the arena. Fails
 * if building the request did. */
TD_MUST_USE td_status td_request_message(const tensord_request *request,
                                         const tensord_call_options *options, td_arena *arena,
                                         Tensord__V1__CallRequest *out_message, td_error *err);

#endif
