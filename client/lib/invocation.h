/* A method of one message each way, with what must come before it: opening the session, sharing
 * memory, and a dry run that tells the size of the outputs. It is retried where that is safe. Each
 * step starts the next, so nothing here waits but where it says so. Any thread may call. */
#ifndef TD_CLIENT_INVOCATION_H
#define TD_CLIENT_INVOCATION_H

#include "client/lib/client.h"
#include "client/lib/request.h"
#include "client/lib/sharing.h"

/* Either a request with its options, or a method with its message. That message must last until
 * the callback. */
typedef struct {
  const tensord_request *request;
  const tensord_call_options *options;
  td_method method;
  ProtobufCMessage *message;
  td_session_use session_use;
  int64_t deadline;
  bool once; /* It is a step of something that is retried as a whole. */
} td_invocation;

/* As tensord_call_async(). */
TD_MUST_USE tensord_error *td_invoke_async(tensord_client *client, const td_invocation *what,
                                           tensord_callback *callback, void *context,
                                           tensord_pending **out_pending);

/* The rest wait, between td_client_enter() and td_client_leave(). */
TD_MUST_USE tensord_error *td_invoke(tensord_client *client, const td_invocation *what,
                                     tensord_reply **out_reply);

/* Asks the daemon even if the session seems open, since it may have restarted. */
TD_MUST_USE tensord_error *td_open_session(tensord_client *client, int64_t deadline);

/* Shares what it can of the inputs, and of the outputs whose length is set, and first opens the
 * session if need be. td_sharing_end() must follow. */
TD_MUST_USE tensord_error *td_share_waiting(tensord_client *client, td_sharing *sharing,
                                            int64_t deadline);

#endif
