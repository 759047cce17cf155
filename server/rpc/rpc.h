/* The inside of a call, which call.c reads into and reply.c sends from. */
#ifndef TD_RPC_RPC_H
#define TD_RPC_RPC_H

#include "server/observe/trace.h"
#include "server/rpc/internal.h"

/* Why td_rpc_abort() ended a call. */
typedef struct {
  td_event event;
  td_rpc *rpc;
  td_status status;
  td_error err;
} td_cutoff;

/* The status is sent by whoever first sets one of the last two. */
enum { TD_SENDING = 1, TD_FINISHED = 2, TD_CUT_OFF = 4 };

struct td_rpc {
  td_rpc_server *server;
  td_network_thread *thread;
  const td_rpc_method *method;
  grpc_call *call;
  td_arrival *arrival; /* While the call begins. */
  td_credential credential;
  int64_t deadline_ns;
  size_t declared_bytes;
  /* One for each batch that gRPC has, and one that passes to the batch with the status. All are
   * dropped on the network thread, so that is where the call ends. */
  atomic_int references;
  bool begun, is_counted_stream, has_had_request, client_gone, headers_sent;
  atomic_bool in_flight; /* Only the network thread writes it. */
  atomic_uint outlet;
  td_cutoff *_Atomic cutoff;
  bool owes_status; /* The cutoff's, once the reply in flight has left. */
  td_vigil vigil;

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

/* So much of what has been written may still lie in the socket. */
#define TD_SOCKET_BUFFER_BYTES (4 * TD_MIB)

static inline bool td_rpc_is_finished(const td_rpc *rpc) { return rpc->outlet & TD_FINISHED; }

/* The most that the next request may have. */
static inline size_t td_rpc_expected_bytes(const td_rpc *rpc) {
  return rpc->declared_bytes ? rpc->declared_bytes : rpc->method->max_message;
}

/* These three only on the network thread. */
void td_rpc_release(td_rpc *rpc);
void td_rpc_lose_client(td_rpc *rpc);
void td_rpc_send_cutoff(td_rpc *rpc);

/* Refuses a call whose token has been revoked. */
TD_MUST_USE td_status td_rpc_recheck(const td_rpc *rpc, td_error *err);

/* Drops what the call has yet to send. The client may get the status, but no trailers. */
void td_rpc_cancel(td_rpc *rpc, td_status status, const td_error *err);

/* Records the outcome and sends it. The call may be gone when this returns. */
void td_rpc_send_status(td_rpc *rpc, bool has_reply, td_status status, const td_error *err,
                        td_event *event);

/* Refuses a request that is over the method's limit. */
TD_MUST_USE td_status td_rpc_check_length(const td_rpc_method *method, size_t bytes, td_error *err);

/* As td_rpc_send(). With more_soon the reply may stay in the transport until the next is sent. */
void td_rpc_send_encoded(td_rpc *rpc, td_rpc_message reply, bool more_soon);

/* event fires once, on the network thread. */
void td_rpc_start_batch(td_rpc *rpc, const grpc_op *ops, size_t count, td_event *event);

#endif
