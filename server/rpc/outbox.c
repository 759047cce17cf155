#include "server/rpc/outbox.h"

#include "server/rpc/rpc.h"

enum { REPLIES_PER_WRITE = 32 };
#define MOST_UNSENT_BYTES (4 * TD_MIB)

static td_rpc_message take_first(td_outbox *outbox) {
  td_rpc_message reply = outbox->replies[outbox->first];
  outbox->first = (outbox->first + 1) % TD_OUTBOX_REPLIES;
  outbox->count--;
  outbox->bytes -= reply.length;
  return reply;
}

static void send_next(td_outbox *outbox) {
  if (outbox->sending || !outbox->count) return;
  if (outbox->count == 1 && !outbox->flushing && td_outbox_has_room(outbox)) return;
  td_rpc_message reply = take_first(outbox);
  bool more_soon = outbox->count && ++outbox->unwritten < REPLIES_PER_WRITE;
  if (!more_soon) outbox->unwritten = 0;
  outbox->sending = true;
  outbox->sending_bytes = reply.length;
  td_rpc_send_encoded(outbox->rpc, reply, more_soon);
}

bool td_outbox_has_room(const td_outbox *outbox) {
  return outbox->count < TD_OUTBOX_REPLIES &&
         outbox->bytes + outbox->sending_bytes < MOST_UNSENT_BYTES;
}

void td_outbox_add(td_outbox *outbox, td_rpc_message reply) {
  TD_ASSERT(outbox->count < TD_OUTBOX_REPLIES);
  outbox->replies[(outbox->first + outbox->count++) % TD_OUTBOX_REPLIES] = reply;
  outbox->bytes += reply.length;
  outbox->flushing = false;
  send_next(outbox);
}

void td_outbox_flush(td_outbox *outbox) {
  outbox->flushing = true;
  send_next(outbox);
}

void td_outbox_sent(td_outbox *outbox) {
  outbox->sending = false;
  outbox->sending_bytes = 0;
  send_next(outbox);
}

bool td_outbox_is_empty(const td_outbox *outbox) { return !outbox->count && !outbox->sending; }
