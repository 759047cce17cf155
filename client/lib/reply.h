/* A decoded answer of any method. Tensor data stays in the buffers that it arrived in. */
#ifndef TD_CLIENT_REPLY_H
#define TD_CLIENT_REPLY_H

#include "client/include/tensord.h"
#include "client/lib/channel.h"

struct tensord_reply {
  const ProtobufCMessageDescriptor *descriptor;
  tensord_callback *callback;
  void *context;

  td_received *received;
  ProtobufCMessage *message;
  tensord_tensor *outputs; /* Of a CallReply. */
  size_t output_count;
  td_arena arena;
  _Alignas(16) char first_block[832]; /* Holds a small reply, and keeps all this under 1 KiB. */
};

/* Makes an empty reply that waits for a message of this type, or returns NULL. */
tensord_reply *td_reply_new(const ProtobufCMessageDescriptor *descriptor,
                            tensord_callback *callback, void *context);

/* An exchange's done, with the reply as its context. Passes the reply or an error to the callback.
 */
void td_reply_arrived(void *context, const td_outcome *outcome);

#endif
