/* The replies of a stream that have yet to be sent, in order.
 *
 * A write to the socket costs more than a small request does, so replies share writes. The
 * transport keeps one back only if another is sure to follow, so the latest waits here for the next
 * or for a flush. Only the call's callbacks may use it. */
#ifndef TD_RPC_OUTBOX_H
#define TD_RPC_OUTBOX_H

#include "server/rpc/call.h"

enum { TD_OUTBOX_REPLIES = 64 };

/* It starts as zeros, and rpc. */
typedef struct {
  td_rpc *rpc;
  td_rpc_message replies[TD_OUTBOX_REPLIES]; /* A ring. */
  size_t first, count;
  size_t bytes;     /* Of those. */
  size_t unwritten; /* Replies that the transport was told to keep back. */
  bool sending, flushing;
  size_t sending_bytes;
} td_outbox;

/* False while too many replies or bytes are unsent. Then sent will come. */
bool td_outbox_has_room(const td_outbox *outbox);

/* There must have been room. A flush must follow, unless another reply does. */
void td_outbox_add(td_outbox *outbox, td_rpc_message reply);

/* Holds nothing back of what has been added. */
void td_outbox_flush(td_outbox *outbox);

/* From the method's sent. */
void td_outbox_sent(td_outbox *outbox);

bool td_outbox_is_empty(const td_outbox *outbox);

#endif
