/* Compute.Call and Compute.Run */
#include "server/api/execution.h"

typedef struct {
  bool set_up;
  td_caller caller;
  td_execution execution;
} call_state;

static td_execution *execution_of(td_rpc *rpc) {
  return &((call_state *)td_rpc_state(rpc))->execution;
}

static void executed(td_execution *execution, td_status status, const td_error *err,
                     td_rpc_message reply) {
  if (status == TD_OK)
    td_rpc_finish_with(execution->rpc, reply);
  else
    td_rpc_finish(execution->rpc, status, err);
}

static td_status begin(td_rpc *rpc, td_origin origin, td_error *err) {
  call_state *call = td_rpc_state(rpc);
  TD_TRY(td_caller_read(rpc, td_rpc_context(rpc), &call->caller, err));
  const td_compute *compute = td_rpc_context(rpc);
  TD_TRY(td_engine_check_room(compute->engine, call->caller.tenant, err));
  td_execution_init(&call->execution, rpc, origin, &call->caller, executed);
  call->set_up = true;
  return td_execution_reserve(&call->execution, td_rpc_declared_bytes(rpc), err);
}

static td_status begin_call(td_rpc *rpc, td_error *err) { return begin(rpc, TD_FROM_CALL, err); }

static td_status begin_run(td_rpc *rpc, td_error *err) { return begin(rpc, TD_FROM_RUN, err); }

static void message(td_rpc *rpc, td_rpc_message request) {
  td_execution_start(execution_of(rpc), request);
}

static void cancelled(td_rpc *rpc) { td_execution_cancel(execution_of(rpc)); }

static void end(td_rpc *rpc) {
  if (((call_state *)td_rpc_state(rpc))->set_up) td_execution_abandon(execution_of(rpc));
}

void td_compute_serve_call(td_rpc_server *server, td_compute *compute) {
  td_rpc_method method = {
      .path = "/tensord.v1.Compute/Call",
      .request_type = &tensord__v1__call_request__descriptor,
      .max_message = compute->max_message,
      .max_message_flag = "--max-message",
      .state_bytes = sizeof(call_state),
      .unset_bytes = sizeof(td_execution),
      .context = compute,
      .counts = &compute->calls,
      .frequent = true,
      .begin = begin_call,
      .message = message,
      .cancelled = cancelled,
      .end = end,
  };
  td_rpc_server_add(server, &method);

  method.path = "/tensord.v1.Compute/Run";
  method.request_type = &tensord__v1__run_request__descriptor;
  method.begin = begin_run;
  td_rpc_server_add(server, &method);
}
