/* Compute.List and Compute.Free */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/text.h"
#include "server/api/message.h"
#include "server/api/resident.h"

/* The last is more than a TensorInfo or a page token can take on the wire. */
enum { PAGE_TENSORS = 1000, MOST_FREED = 65536, LISTED_BYTES = 480 };
#define FREE_MESSAGE_BYTES (2 * TD_MIB)

/* A token is the last tensor of its page: "n" and the name, or "h" and the handle. */
static td_status read_token(const char *token, td_ref *out_after, td_error *err) {
  *out_after = (td_ref){0, *token == 'n' ? token + 1 : ""};
  if (*token == 'h' && !token[1 + strspn(token + 1, "0123456789")])
    out_after->handle = strtoull(token + 1, NULL, 10);
  if (!*token || out_after->handle || *out_after->name) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "%s is not a page token from List",
                 td_quote(token).text);
}

static td_status send_page(td_rpc *rpc, const Tensord__V1__ListRequest *request, td_listed *listed,
                           size_t room, td_error *err) {
  const td_compute *compute = td_rpc_context(rpc);
  td_ref after;
  TD_TRY(read_token(request->page_token, &after, err));
  size_t found =
      td_store_list(compute->store, td_rpc_state(rpc), request->prefix, after, listed, room + 1);

  Tensord__V1__ListReply reply = TENSORD__V1__LIST_REPLY__INIT;
  td_arena *arena = td_rpc_arena(rpc);
  reply.n_tensors = TD_MIN(found, room);
  reply.tensors = td_new_messages(arena, &tensord__v1__tensor_info__descriptor, reply.n_tensors);
  Tensord__V1__Ref *refs = TD_ARENA_NEW(arena, Tensord__V1__Ref, reply.n_tensors);
  if (!reply.tensors || !refs) return td_out_of_memory(err, reply.n_tensors * sizeof *refs);
  for (size_t i = 0; i < reply.n_tensors; i++)
    td_resident_describe(compute, (td_ref){listed[i].handle, listed[i].name}, &listed[i].tensor,
                         reply.tensors[i], &refs[i]);

  char token[1 + sizeof listed->name] = "";
  const td_listed *last = &listed[room - 1];
  if (found > room && last->handle)
    snprintf(token, sizeof token, "h%" PRIu64, last->handle);
  else if (found > room)
    snprintf(token, sizeof token, "n%s", last->name);
  reply.next_page_token = token;
  td_rpc_reply(rpc, &reply.base, NULL, 0);
  return TD_OK;
}

static void list(td_rpc *rpc, const ProtobufCMessage *request) {
  const td_compute *compute = td_rpc_context(rpc);
  size_t room = TD_MIN(compute->max_message / LISTED_BYTES - 1, (size_t)PAGE_TENSORS);
  td_listed *listed = malloc((room + 1) * sizeof *listed);
  td_error err;
  td_status status = listed ? send_page(rpc, (const void *)request, listed, room, &err)
                            : td_out_of_memory(&err, room * sizeof *listed);
  free(listed);
  if (status != TD_OK) td_rpc_finish(rpc, status, &err);
}

typedef struct {
  td_caller caller;
  td_rpc *rpc;
  td_change change;
} free_state;

static void freed(td_change *change, td_status status, const td_error *err) {
  Tensord__V1__FreeReply reply = TENSORD__V1__FREE_REPLY__INIT;
  td_answer(TD_CONTAINER_OF(change, free_state, change)->rpc, status, err, &reply.base);
}

static void free_tensors(td_rpc *rpc, const ProtobufCMessage *message) {
  const td_compute *compute = td_rpc_context(rpc);
  const Tensord__V1__FreeRequest *request = (const void *)message;
  td_ref *refs = TD_ARENA_NEW(td_rpc_arena(rpc), td_ref, request->n_tensors);
  if (!refs) {
    td_error err;
    td_rpc_finish(rpc, td_out_of_memory(&err, request->n_tensors * sizeof *refs), &err);
    return;
  }
  for (size_t i = 0; i < request->n_tensors; i++) refs[i] = td_ref_read(request->tensors[i]);
  free_state *state = td_rpc_state(rpc);
  state->rpc = rpc;
  state->change =
      (td_change){&state->caller, refs, NULL, request->n_tensors, .missing_ok = request->missing_ok,
                  .done = freed};
  td_change_make(compute->store, compute->durable, &state->change);
}

void td_compute_serve_inventory(td_rpc_server *server, td_compute *compute) {
  td_rpc_method method = td_caller_method("/tensord.v1.Compute/List",
                                          &tensord__v1__list_request__descriptor, list, compute);
  td_rpc_server_add(server, &method);
  method = td_caller_method("/tensord.v1.Compute/Free", &tensord__v1__free_request__descriptor,
                            free_tensors, compute);
  method.state_bytes = sizeof(free_state);
  method.max_message = FREE_MESSAGE_BYTES;
  method.rules = (td_wire_rules){.max_small_bytes = FREE_MESSAGE_BYTES, .max_items = MOST_FREED};
  td_rpc_server_add(server, &method);
}
