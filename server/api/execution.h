/* One request of Call, Run or Stream, from its bytes to those of its reply. */
#ifndef TD_API_EXECUTION_H
#define TD_API_EXECUTION_H

#include "server/api/request.h"

typedef enum { TD_FROM_CALL, TD_FROM_RUN, TD_FROM_STREAM } td_origin;

typedef struct td_execution td_execution;

/* Fires exactly once, on any thread and maybe before td_execution_start() returns, and must not
 * block. The execution holds nothing by then. On TD_OK it takes over the reply. */
typedef void td_execution_done(td_execution *execution, td_status status, const td_error *err,
                               td_rpc_message reply);

struct td_execution {
  td_rpc *rpc;
  uint64_t id; /* Of a stream's request. Set for done. */

  /* Its own. */
  td_origin origin;
  td_execution_done *done;
  td_rpc_message message;
  td_request request;
  Tensord__V1__CallReply reply;
  td_arena arena;
  td_job job;
  /* Holds all that describes a small request, which so allocates nothing. */
  _Alignas(16) char first_block[8 * TD_KIB];
};

/* The call's context is its td_compute. The caller must outlive the execution. Once done has fired,
 * the execution may be set up again. */
void td_execution_init(td_execution *execution, td_rpc *rpc, td_origin origin,
                       const td_caller *caller, td_execution_done *done);

/* Reserves memory for a request that has yet to be read. */
TD_MUST_USE td_status td_execution_reserve(td_execution *execution, size_t bytes, td_error *err);

/* Takes over the request. */
void td_execution_start(td_execution *execution, td_rpc_message request);

/* Any thread may call, also after done. */
void td_execution_cancel(td_execution *execution);

/* For one that may never have been started. Does nothing after done. */
void td_execution_abandon(td_execution *execution);

#endif
