/* Whether, and when, one call is sent again. docs/retries.md gives the rules. */
#ifndef TD_CLIENT_RETRY_H
#define TD_CLIENT_RETRY_H

#include "client/lib/client.h"
#include "client/lib/effect.h"

/* Start from {0}. */
typedef struct {
  int64_t give_up_at, pause_ns;
  tensord_error *doubt; /* Of a try that may have stored or retired handles. */
} td_retry;

/* Takes the error of a try. Returns NULL and the time for the next one, or else the error to
 * report, which nothing will retry. deadline is the call's, or 0. */
TD_MUST_USE tensord_error *td_retry_plan(td_retry *retry, tensord_client *client, td_effect effect,
                                         int64_t deadline, tensord_error *error, int64_t *out_time);

/* The same, but it waits until then. Closing the client ends the wait. */
TD_MUST_USE tensord_error *td_retry_wait(td_retry *retry, tensord_client *client, td_effect effect,
                                         int64_t deadline, tensord_error *error);

/* Whether this is how the daemon would refuse the request if a lost try had taken effect. */
bool td_retry_met_itself(const td_retry *retry, td_method method, const ProtobufCMessage *message,
                         const tensord_error *error);

/* Frees the error, and gives one which says that the lost try may have taken effect. */
TD_MUST_USE tensord_error *td_retry_doubt(td_retry *retry, tensord_error *error);

void td_retry_end(td_retry *retry);

#endif
