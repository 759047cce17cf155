/* What a client knows of its session, and the timer that renews the lease. Whichever call finds the
 * session closed sends OpenSession itself, which does no harm twice. Any thread may call. */
#ifndef TD_CLIENT_SESSION_H
#define TD_CLIENT_SESSION_H

#include <stdatomic.h>

#include "client/include/tensord.h"
#include "client/lib/channel.h"
#include "client/lib/thread.h"
#include "tensord/v1/compute.pb-c.h"

typedef struct {
  td_channel *channel;
  Tensord__V1__OpenSessionRequest opening;
  td_timer renewal;
  atomic_bool open;              /* As far as the client has heard. */
  atomic_bool asked;             /* The daemon may have it, so it must be closed. */
  _Atomic uint64_t lost_through; /* Handles up to this may have gone with an earlier session. */
  _Atomic int64_t lease_ns;
  atomic_size_t chunk_bytes; /* For a Put. */
} td_session;

TD_MUST_USE td_status td_session_pick_id(char out_id[TD_SESSION_DIGITS + 1], td_error *err);

void td_session_init(td_session *session, td_channel *channel, double lease_seconds);

/* The OpenSession to send, and what to do with its reply. */
ProtobufCMessage *td_session_opening(td_session *session);
TD_MUST_USE tensord_error *td_session_opened(td_session *session, const tensord_reply *reply);

/* Notes that the daemon no longer has the session. */
void td_session_lost(td_session *session);

/* Returns whether the error says that the session is gone, and if so notes that it is closed. */
bool td_session_expired(td_session *session, const tensord_error *error);

/* Takes an error or NULL, and gives it back. But where the daemon does not know a handle because
 * the session that it has is a later one, it gives SESSION_EXPIRED. */
TD_MUST_USE tensord_error *td_session_explain(const td_session *session, tensord_error *error);

/* Stops renewing and starts CloseSession, after the channel has been drained. */
void td_session_close(td_session *session);

#endif
