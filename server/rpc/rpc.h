/* The inside of a call, which call.c reads into and reply.c sends from. */
#ifndef TD_RPC_RPC_H
#define TD_RPC_RPC_H

#include "server/observe/trace.h"
#include "server/rpc/internal.h"

struct td_rpc {
  td_rpc_server *server;
  td_network_thread *thread;
  const td_rpc_method *method;
  grpc_call *call;
  const grpc_metadata_array *headers; /* While the call begins. */
  td_credential credential;
  int64_t deadline_ns;
  size_t declared_bytes;
  /* One for each batch that gRPC has, and one that passes to the batch with the status. All are
   * dropped on the network thread, so that is where the call ends. */
  atomic_int references;
  bool begun, in_flight, has_had_request, client_gone, headers_sent;
  atomic_bool finished;

  td_event read_event, close_event, send_event, finish_event;
  int was_cancelled;
  grpc_byte_buffer *arriving;
  size_t intake_share;    /* For what is arriving. */
  td_rpc_message request; /* What was decoded into the arena. */
  td_rpc_message reply;   /* What a batch in flight is sending. */
  grpc_metadata trailers[2];
  grpc_slice details;
  td_trace trace;

  td_arena arena;
  /* The method's state, and then the arena's first block. */
  _Alignas(16) char memory[];
};

/* A smaller message is not worth accounting for. */
#define TD_NOTABLE_MESSAGE_BYTES (64 * TD_KIB)

/* Refuses a request that is over the method's limit. */
TD_MUST_USE td_status td_rpc_check_length(const td_rpc_method *method, size_t bytes, td_error *err);

/* As td_rpc_send(). With more_soon the reply may stay in the transport until the next is sent. */
void td_rpc_send_encoded(td_rpc *rpc, td_rpc_message reply, bool more_soon);

/* event fires once, on the network thread. */
void td_rpc_start_batch(td_rpc *rpc, const grpc_op *ops, size_t count, td_event *event);

#endif
