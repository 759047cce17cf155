/* What a request does to the daemon, which decides whether it may be sent twice. */
#ifndef TD_CLIENT_EFFECT_H
#define TD_CLIENT_EFFECT_H

#include "client/lib/channel.h"
#include "kernels/base/arena.h"
#include "tensord/v1/compute.pb-c.h"

/* In rising order. */
typedef enum {
  TD_EFFECT_NONE,    /* Or none that a second time would add to. */
  TD_EFFECT_HANDLES, /* It stores or retires handles, and the daemon refuses to do so twice. */
  TD_EFFECT_NAMES,   /* It changes a name, so a second time could undo what another did between. */
  TD_EFFECT_UNREPEATABLE, /* Not even after a refusal. */
} td_effect;

td_effect td_effect_of(td_method method, const ProtobufCMessage *message);

/* Call it before a request is first sent. Returns whether the process has surely never stored
 * under any of the handles that it keeps. */
bool td_claim_handles(td_method method, const ProtobufCMessage *message);

/* The highest that has been claimed, or 0. */
uint64_t td_highest_handle(void);

/* Whether it computes from the message alone and leaves nothing, so that any replica would do. */
bool td_is_stateless(td_method method, const ProtobufCMessage *message);

/* Whether it retires handles, which a second time would then not find. */
bool td_retires_handles(td_method method, const ProtobufCMessage *message);

/* Gives a request that changes nothing, succeeds only if the handles that this one keeps are there,
 * and is then answered as this one was, but for a dry run's plan. NULL if there is none. */
ProtobufCMessage *td_receipt_request(td_method method, const ProtobufCMessage *message,
                                     td_arena *arena, td_method *out_method);

#endif
