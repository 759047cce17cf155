/* Compute.OpenSession, RenewSession and CloseSession */
#include "server/api/resident.h"
#include "server/engine/transfer.h"

static void answer_with_terms(td_rpc *rpc, td_status status, const td_error *err,
                              const td_session_terms *terms) {
  const td_compute *compute = td_rpc_context(rpc);
  Tensord__V1__Limits limits = td_compute_limits(compute);
  Tensord__V1__Session reply = TENSORD__V1__SESSION__INIT;
  reply.lease_seconds = (double)terms->lease_ns / 1e9;
  reply.device = (char *)td_engine_memory_name(compute->engine, terms->memory);
  reply.limits = &limits;
  td_answer(rpc, status, err, &reply.base);
}

static td_status grant(td_rpc *rpc, const Tensord__V1__OpenSessionRequest *request,
                       td_session_terms *out_terms, td_error *err) {
  const td_compute *compute = td_rpc_context(rpc);
  double asked_ns = request->lease_seconds * 1e9;
  if (!(asked_ns >= 0))
    return td_fail(err, TD_INVALID_ARGUMENT, "the lease is %g seconds, and must be 0 or more",
                   request->lease_seconds);
  if (asked_ns == 0) asked_ns = (double)TD_DEFAULT_LEASE_NS;
  asked_ns = TD_MAX(asked_ns, (double)TD_SHORTEST_LEASE_NS);
  out_terms->lease_ns = (int64_t)TD_MIN(asked_ns + 0.5, (double)TD_LONGEST_LEASE_NS);
  TD_TRY(td_engine_find_memory(compute->engine, request->device, &out_terms->memory, err));
  return td_session_open(compute->store, td_rpc_state(rpc), !*request->device, out_terms, err);
}

static void open_session(td_rpc *rpc, const ProtobufCMessage *request) {
  td_session_terms terms = {0};
  td_error err;
  answer_with_terms(rpc, grant(rpc, (const void *)request, &terms, &err), &err, &terms);
}

static void renew_session(td_rpc *rpc, const ProtobufCMessage *request) {
  (void)request;
  const td_compute *compute = td_rpc_context(rpc);
  td_session_terms terms = {0};
  td_error err;
  answer_with_terms(rpc, td_session_renew(compute->store, td_rpc_state(rpc), &terms, &err), &err,
                    &terms);
}

static void close_session(td_rpc *rpc, const ProtobufCMessage *request) {
  (void)request;
  const td_compute *compute = td_rpc_context(rpc);
  Tensord__V1__CloseSessionReply reply = TENSORD__V1__CLOSE_SESSION_REPLY__INIT;
  td_error err;
  td_answer(rpc, td_session_close(compute->store, td_rpc_state(rpc), &err), &err, &reply.base);
}

void td_compute_serve_sessions(td_rpc_server *server, td_compute *compute) {
  td_rpc_method methods[] = {
      td_caller_method("/tensord.v1.Compute/OpenSession",
                       &tensord__v1__open_session_request__descriptor, open_session, compute),
      td_caller_method("/tensord.v1.Compute/RenewSession",
                       &tensord__v1__renew_session_request__descriptor, renew_session, compute),
      td_caller_method("/tensord.v1.Compute/CloseSession",
                       &tensord__v1__close_session_request__descriptor, close_session, compute),
  };
  methods[0].passive = false; /* A drain lets sessions go on, and begins none. */
  for (size_t i = 0; i < TD_COUNTOF(methods); i++) td_rpc_server_add(server, &methods[i]);
}
