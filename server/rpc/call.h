/* One gRPC call, unary or streaming, as the code that answers it sees it.
 *
 * A method's callbacks for one call all run on one network thread, one at a time, and must not
 * block. Sending and finishing are open to any thread, one at a time, and so is reading. Every call
 * that was begun must be finished exactly once, a cancelled one too. */
#ifndef TD_RPC_CALL_H
#define TD_RPC_CALL_H

#include "kernels/backend/buffer.h"
#include "proto/wire/decode.h"
#include "server/tenant/tenant.h"

typedef struct td_rpc td_rpc;

/* An encoded request or reply, in the transport's memory. Whoever has it must drop or send it
 * before the call's end returns, and may do so on any thread. */
typedef struct {
  struct grpc_byte_buffer *bytes; /* NULL for no message. */
  size_t length;
  size_t intake_share;
} td_rpc_message;

typedef struct {
  const char *path; /* "/tensord.v1.Compute/Call" */
  const ProtobufCMessageDescriptor *request_type;
  td_wire_rules rules;
  size_t max_message;
  const char *max_message_flag; /* What raises it, or NULL. */
  size_t state_bytes;           /* See td_rpc_state(). */
  size_t unset_bytes;           /* So many at the end of the state need not start as zeros. */
  void *context;
  td_call_counts *counts; /* May be NULL. */
  /* It describes the daemon and does no work: a drain neither refuses it nor waits for it. */
  bool passive;
  bool frequent; /* Its calls are small and many, so more are awaited at once. */
  /* Its calls are awaited along with those of unknown methods, at no cost to the others. */
  bool rare;
  /* The client sends any number of requests. Otherwise it is an error if it sends none. */
  bool streams_requests;
  /* It holds nothing while it waits for a request, so the client need not send one. */
  bool may_idle;
  bool needs_no_token;
  bool inflates; /* Its message callback takes compressed requests. Others refuse them. */

  /* Optional. The headers are in and the first request is not yet read. A failure ends the call. */
  td_status (*begin)(td_rpc *rpc, td_error *err);
  /* A request is in. It lives in the call's arena. The first is read unasked, and each later one
   * after td_rpc_read(). Each read leads to this or to requests_ended, unless the call is finished
   * first; either may cross with a finish on another thread. */
  void (*request)(td_rpc *rpc, const ProtobufCMessage *request);
  /* In place of request, for a method that decodes when and where it likes. Such a call has no
   * arena, and its requests outlast the next read. */
  void (*message)(td_rpc *rpc, td_rpc_message request);
  /* Optional. A read gave no request, and the call is still to be finished. The status is TD_OK if
   * the client ended its stream, though gRPC may report a reset so too. Otherwise the request could
   * not be decoded, was over the limit, or was cancelled. Without this callback the call is
   * finished with that status. */
  void (*requests_ended)(td_rpc *rpc, td_status status, const td_error *err);
  /* For methods that use td_rpc_send(): that reply has left, or the call is cancelled. */
  void (*sent)(td_rpc *rpc);
  /* Optional. The client is gone, the deadline has passed, or the call was aborted. Comes at most
   * once, after request, and may cross with a finish on another thread. */
  void (*cancelled)(td_rpc *rpc);
  /* Optional. The last callback of a call that was begun. */
  void (*end)(td_rpc *rpc);
} td_rpc_method;

void *td_rpc_context(const td_rpc *rpc);

/* Whose call it is. NULL if the method needs no token. */
td_tenant *td_rpc_tenant(const td_rpc *rpc);

/* The method's state_bytes, zeroed at first. They last until end returns. */
void *td_rpc_state(td_rpc *rpc);

/* For what describes the current request and its reply. td_rpc_read() empties it. */
td_arena *td_rpc_arena(td_rpc *rpc);

/* By td_now_ns(); INT64_MAX for none. */
int64_t td_rpc_deadline(const td_rpc *rpc);

/* A header's value, with no NUL at its end. False if it is absent. Only from begin, and the bytes
 * last only that long. name is in lower case. */
bool td_rpc_header(const td_rpc *rpc, const char *name, td_span *out_value);

/* The length that the tensord-bytes header gives, which is within max_message; 0 without one. */
size_t td_rpc_declared_bytes(const td_rpc *rpc);

/* Asks for the next request of a stream, once nobody uses the last one. Any thread may call, until
 * the call is finished, and the callback may come before this returns. */
void td_rpc_read(td_rpc *rpc);

/* True if the request that was asked for has arrived, so that its callback is about to come. It may
 * be false of one that has only just. Only from a callback. */
bool td_rpc_next_is_in(const td_rpc *rpc);

bool td_rpc_is_compressed(const td_rpc_message *request);

/* Replaces a compressed request by what it stands for, within max_message. hold grows by that
 * length first, also on failure. It may take a while, and arena is for scratch. */
TD_MUST_USE td_status td_rpc_inflate(td_rpc *rpc, td_rpc_message *request, td_hold *hold,
                                     td_arena *arena, td_error *err);

/* As td_wire_decode(), for a message of the method's request_type, which may be over its limit. */
TD_MUST_USE td_status td_rpc_decode(const td_rpc *rpc, const td_rpc_message *request,
                                    const td_wire_rules *rules, td_arena *arena,
                                    ProtobufCMessage **out_request, td_error *err);

/* As td_wire_peek(), for a request that may not be fit to decode. */
uint64_t td_rpc_peek(const td_rpc_message *request, uint32_t field);

/* Leaves no message, and takes that too. */
void td_rpc_drop(td_rpc *rpc, td_rpc_message *message);

/* The tag of everything that is posted to a completion queue. */
typedef struct td_event {
  void (*handle)(struct td_event *event, bool ok);
  struct td_event *next; /* While it waits after a yield. */
} td_event;

/* It lies in the call's state, and the method sets woken. */
typedef struct {
  void (*woken)(td_rpc *rpc);
  td_rpc *rpc;
  td_event event;
} td_rpc_waker;

/* Has woken called on the network thread, after all that is already waiting there, unless the call
 * is finished first. Any thread may call until then, but not again before woken. */
void td_rpc_wake(td_rpc *rpc, td_rpc_waker *waker);

/* The same, after the network thread has looked at its sockets. It does that only when it has
 * nothing else to do, so a call that always has must yield now and then. Only from a callback. */
void td_rpc_yield(td_rpc *rpc, td_rpc_waker *waker);

/* A drain does not wait for a call that rests. To take on work, rested or not, a long call first
 * asks to resume, which is refused with DRAINING once a drain has begun. Only from callbacks. */
void td_rpc_rest(td_rpc *rpc);
TD_MUST_USE td_status td_rpc_resume(td_rpc *rpc, td_error *err);

/* Sends one reply of a stream. A large bytes field that lies inside buffer is sent from there, and
 * the transport keeps a reference of its own for as long as it reads it, which may be after sent.
 * The rest is copied, and buffer may be NULL. The next reply must wait for sent. After a failure
 * sent does not come, and the call is still to be finished. */
TD_MUST_USE td_status td_rpc_send(td_rpc *rpc, const ProtobufCMessage *reply, td_buffer *buffer,
                                  td_error *err);

/* Finishes with a reply and OK. Takes over one reference to each buffer, of which some may be NULL.
 * A large bytes field that lies inside a buffer is sent from where it lies, and the buffer is
 * released when the transport is done with it. Give them in the order of the fields. */
void td_rpc_reply(td_rpc *rpc, const ProtobufCMessage *reply, td_buffer *const *buffers,
                  size_t buffer_count);

/* The two halves of td_rpc_reply(), except that the caller keeps its references. Between them the
 * reply needs nothing of what it was made from. */
TD_MUST_USE td_status td_rpc_encode(td_rpc *rpc, const ProtobufCMessage *reply,
                                    td_buffer *const *buffers, size_t buffer_count,
                                    td_rpc_message *out_reply, td_error *err);
void td_rpc_finish_with(td_rpc *rpc, td_rpc_message reply);

/* Counts and logs one outcome. Finishing does so for the call; a stream may for each request. */
void td_rpc_record(td_rpc *rpc, td_status status, const td_error *err);

/* The next outcome is timed from now, and not from the call's arrival. */
void td_rpc_restart_clock(td_rpc *rpc);

/* The same, from an earlier td_now_ns(). */
void td_rpc_set_clock(td_rpc *rpc, int64_t began_ns);

/* Finishes with a status. An error carries err's text, its reason as tensord-reason, and the
 * call's id as tensord-request-id. */
void td_rpc_finish(td_rpc *rpc, td_status status, const td_error *err);

/* From requests_ended with TD_OK: whether the stream was in fact reset, and not ended. */
bool td_rpc_was_reset(const td_rpc *rpc);

/* Ends the call with this status, and the method sees a cancellation. A client that is not reading
 * may get no trailers. Any thread may call until end returns, and the call is still to be finished.
 */
void td_rpc_abort(td_rpc *rpc, td_status status, const td_error *err);

#endif
