#include "client/lib/session.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "client/lib/effect.h"
#include "client/lib/error.h"
#include "client/lib/reply.h"
#include "kernels/base/clock.h"

#define CHUNK_BYTES TD_MIB

/* A daemon that does not hear of the close frees the session when its lease runs out. */
#define CLOSE_TIMEOUT_NS (2 * TD_SECOND_NS)

uint64_t tensord_new_handle(void) {
  /* One count for all clients, so that a handle given to the wrong one never finds other data. */
  static _Atomic uint64_t last;
  return ++last;
}

td_status td_session_pick_id(char out_id[TD_SESSION_DIGITS + 1], td_error *err) {
  unsigned char bytes[TD_SESSION_DIGITS / 2];
  if (getentropy(bytes, sizeof bytes) != 0)
    return td_fail(err, TD_INTERNAL, "no random bytes for a session id: %s", strerror(errno));
  for (size_t i = 0; i < sizeof bytes; i++) snprintf(out_id + 2 * i, 3, "%02x", bytes[i]);
  return TD_OK;
}

static void send_empty(td_session *session, td_method method, int64_t timeout_ns,
                       void (*done)(void *context, const td_outcome *outcome)) {
  const td_exchange_spec spec = {method, td_now_ns() + timeout_ns, done, .context = session};
  td_error err;
  if (td_exchange_start(session->channel, &spec, &(td_wire_encoding){0}, NULL, &err) != TD_OK)
    done(session, &(td_outcome){TD_UNAVAILABLE, NULL, "", err.text, TD_FATE_FINAL});
}

void td_session_lost(td_session *session) {
  if (atomic_exchange(&session->open, false)) session->lost_through = td_highest_handle();
}

static void renewed(void *context, const td_outcome *outcome) {
  td_session *session = context;
  td_received_free(outcome->received);
  if (outcome->code == TD_NOT_FOUND)
    td_session_lost(session);
  else if (outcome->code != TD_OK) /* The link may be back before the lease runs out. */
    td_timer_set(&session->renewal, session->lease_ns / 20);
}

/* Sets the next time at once, so that a slow callback on the channel's thread costs no lease. */
static void renew(void *context) {
  td_session *session = context;
  if (!session->open) return;
  td_timer_set(&session->renewal, session->lease_ns / 3);
  send_empty(session, TD_METHOD_RENEW_SESSION, session->lease_ns, renewed);
}

void td_session_init(td_session *session, td_channel *channel, double lease_seconds) {
  *session =
      (td_session){channel, TENSORD__V1__OPEN_SESSION_REQUEST__INIT, .chunk_bytes = CHUNK_BYTES};
  session->opening.lease_seconds = lease_seconds;
  td_timer_init(&session->renewal, renew, session);
}

ProtobufCMessage *td_session_opening(td_session *session) {
  session->asked = true;
  return &session->opening.base;
}

tensord_error *td_session_opened(td_session *session, const tensord_reply *reply) {
  const Tensord__V1__Session *granted = (const Tensord__V1__Session *)reply->message;
  double seconds = granted->lease_seconds > 0.03 ? TD_MIN(granted->lease_seconds, 1e6) : 0.03;
  session->lease_ns = (int64_t)(seconds * 1e9);
  uint64_t limit = granted->limits ? granted->limits->max_message_bytes : 0;
  session->chunk_bytes = limit > 1 ? TD_MIN(CHUNK_BYTES, limit / 2) : CHUNK_BYTES;
  session->open = true;
  if (td_timer_set(&session->renewal, session->lease_ns / 3)) return NULL;
  session->open = false;
  return td_client_error_new(TD_RESOURCE_EXHAUSTED, "OUT_OF_MEMORY",
                             "cannot start the thread that renews the session");
}

bool td_session_expired(td_session *session, const tensord_error *error) {
  bool expired = td_error_is(error, TD_REASON_SESSION_EXPIRED);
  if (expired) td_session_lost(session);
  return expired;
}

tensord_error *td_session_explain(const td_session *session, tensord_error *error) {
  static const char missing[] = "the session has no handle "; /* Only the text says which. */
  if (!td_error_is(error, TD_REASON_UNKNOWN_TENSOR)) return error;
  const char *found = strstr(tensord_error_message(error), missing);
  uint64_t handle = found ? strtoull(found + strlen(missing), NULL, 10) : 0;
  if (!handle || handle > session->lost_through) return error;
  tensord_error_free(error);
  td_error text;
  td_error_set(&text, 0,
               "handle %" PRIu64
               " is from before the session was lost: its lease ran out, it was evicted, or its "
               "daemon stopped. Store the tensor again",
               handle);
  return td_client_error_new(TD_NOT_FOUND, td_reason_name(TD_REASON_SESSION_EXPIRED), text.text);
}

static void closed(void *context, const td_outcome *outcome) {
  (void)context;
  td_received_free(outcome->received);
}

void td_session_close(td_session *session) {
  td_timer_stop(&session->renewal);
  if (session->asked) send_empty(session, TD_METHOD_CLOSE_SESSION, CLOSE_TIMEOUT_NS, closed);
}
