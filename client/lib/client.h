/* What is behind a tensord_client. */
#ifndef TD_CLIENT_CLIENT_H
#define TD_CLIENT_CLIENT_H

#include "client/lib/pool.h"

struct tensord_client {
  td_channel *channel;
  td_session session;
  td_pool *pool;
  bool may_retry;
  bool may_share;            /* The link and the options allow shared memory. */
  atomic_bool large_replies; /* The latest call had a large output, so the next one may too. */
  _Atomic uint64_t shared_traffic;
  pthread_rwlock_t
      waiters; /* Each blocking function holds it to read, and closing waits for them. */
};

/* Begins a blocking function, or refuses it on the client's own thread. Unless it fails,
 * td_client_leave() must follow. */
TD_MUST_USE tensord_error *td_client_enter(tensord_client *client);

/* Returns the error. */
tensord_error *td_client_leave(tensord_client *client, tensord_error *error);

#endif
