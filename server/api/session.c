/* Compute.OpenSession, RenewSession, CloseSession, ListSessions and EvictSession */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/text.h"
#include "server/api/message.h"
#include "server/api/resident.h"
#include "server/engine/transfer.h"
#include "server/observe/log.h"

/* The second is more than a SessionInfo or a page token can take on the wire. */
enum { PAGE_SESSIONS = 1000, LISTED_BYTES = 200 };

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

static void describe(const td_compute *compute, const td_session_report *report,
                     Tensord__V1__SessionInfo *info) {
  info->number = report->number;
  info->tenant = (char *)report->tenant->name;
  info->device = (char *)td_engine_memory_name(compute->engine, report->terms.memory);
  info->age_seconds = (double)report->age_ns / 1e9;
  info->idle_seconds = (double)report->idle_ns / 1e9;
  info->lease_seconds = (double)report->terms.lease_ns / 1e9;
  info->tensors = report->handles;
  info->tensor_bytes = report->handle_bytes;
  info->shared_memory_bytes = report->region_bytes;
}

/* A token is the number of the last session of its page. */
static td_status send_page(td_rpc *rpc, const char *token, td_error *err) {
  if (token[strspn(token, "0123456789")])
    return td_fail(err, TD_INVALID_ARGUMENT, "%s is not a page token from ListSessions",
                   td_quote(token).text);
  const td_compute *compute = td_rpc_context(rpc);
  const td_tenant *tenant = ((const td_caller *)td_rpc_state(rpc))->tenant;
  size_t room = TD_MIN(compute->max_message / LISTED_BYTES - 1, (size_t)PAGE_SESSIONS);
  td_arena *arena = td_rpc_arena(rpc);
  td_session_report *reports = TD_ARENA_NEW(arena, td_session_report, room + 1);
  if (!reports) return td_out_of_memory(err, room * sizeof *reports);
  size_t found = td_session_list(compute->store, tenant->admin ? NULL : tenant,
                                 strtoull(token, NULL, 10), reports, room + 1);

  Tensord__V1__ListSessionsReply reply = TENSORD__V1__LIST_SESSIONS_REPLY__INIT;
  reply.n_sessions = TD_MIN(found, room);
  reply.sessions = td_new_messages(arena, &tensord__v1__session_info__descriptor, reply.n_sessions);
  if (!reply.sessions) return td_out_of_memory(err, found * sizeof **reply.sessions);
  for (size_t i = 0; i < reply.n_sessions; i++) describe(compute, &reports[i], reply.sessions[i]);
  char next[24] = "";
  if (found > room) snprintf(next, sizeof next, "%" PRIu64, reports[room - 1].number);
  reply.next_page_token = next;
  td_rpc_reply(rpc, &reply.base, NULL, 0);
  return TD_OK;
}

static void list_sessions(td_rpc *rpc, const ProtobufCMessage *message) {
  const Tensord__V1__ListSessionsRequest *request = (const void *)message;
  td_error err;
  td_status status = send_page(rpc, request->page_token, &err);
  if (status != TD_OK) td_rpc_finish(rpc, status, &err);
}

static td_status evict(td_rpc *rpc, uint64_t number, td_error *err) {
  const td_compute *compute = td_rpc_context(rpc);
  const td_tenant *asker = ((const td_caller *)td_rpc_state(rpc))->tenant, *owner;
  if (!asker->admin)
    return td_refuse(err, FORBIDDEN, "only an admin may evict a session, and %s is not one",
                     td_quote(asker->name).text);
  TD_TRY(td_session_evict(compute->store, number, &owner, err));
  td_log(TD_LOG_INFO, "%s evicted session %" PRIu64 " of %s", asker->name, number, owner->name);
  return TD_OK;
}

static void evict_session(td_rpc *rpc, const ProtobufCMessage *message) {
  const Tensord__V1__EvictSessionRequest *request = (const void *)message;
  Tensord__V1__EvictSessionReply reply = TENSORD__V1__EVICT_SESSION_REPLY__INIT;
  td_error err;
  td_answer(rpc, evict(rpc, request->number, &err), &err, &reply.base);
}

void td_compute_serve_sessions(td_rpc_server *server, td_compute *compute) {
  td_rpc_method methods[] = {
      td_caller_method("/tensord.v1.Compute/OpenSession",
                       &tensord__v1__open_session_request__descriptor, open_session, compute),
      td_caller_method("/tensord.v1.Compute/RenewSession",
                       &tensord__v1__renew_session_request__descriptor, renew_session, compute),
      td_caller_method("/tensord.v1.Compute/CloseSession",
                       &tensord__v1__close_session_request__descriptor, close_session, compute),
      td_caller_method("/tensord.v1.Compute/ListSessions",
                       &tensord__v1__list_sessions_request__descriptor, list_sessions, compute),
      td_caller_method("/tensord.v1.Compute/EvictSession",
                       &tensord__v1__evict_session_request__descriptor, evict_session, compute),
  };
  methods[0].passive = false; /* A drain lets sessions go on, and begins none. */
  for (size_t i = 0; i < TD_COUNTOF(methods); i++) td_rpc_server_add(server, &methods[i]);
}
