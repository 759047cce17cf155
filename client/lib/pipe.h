/* A call of many messages, for one thread that waits at each step. */
#ifndef TD_CLIENT_PIPE_H
#define TD_CLIENT_PIPE_H

#include "client/lib/client.h"

typedef struct {
  tensord_client *client;
  td_method method;
  td_exchange *exchange;
  sem_t news;           /* Posted for each reply, and at the end. */
  td_received *waiting; /* NULL at the end. */
  tensord_error *error; /* What the call ended with. */
  bool ended;
} td_pipe;

/* Unless it fails, td_pipe_close() must follow. */
TD_MUST_USE tensord_error *td_pipe_open(td_pipe *pipe, tensord_client *client, td_method method,
                                        int64_t deadline);

/* returned is as in td_duplex_queue(). Sets *out_ended if the call takes no more. */
TD_MUST_USE tensord_error *td_pipe_send(td_pipe *pipe, const ProtobufCMessage *message,
                                        sem_t *returned, bool *out_ended);

/* Gives the next reply, or NULL after the last. The one after it is read meanwhile. */
TD_MUST_USE tensord_error *td_pipe_receive(td_pipe *pipe, tensord_reply **out_reply);

/* With an error of the caller's own, cancels the call and returns that. Otherwise it waits for the
 * end and returns the call's. */
TD_MUST_USE tensord_error *td_pipe_close(td_pipe *pipe, tensord_error *error);

#endif
