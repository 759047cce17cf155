/* Turns the project's statuses into the library's errors. */
#ifndef TD_CLIENT_ERROR_H
#define TD_CLIENT_ERROR_H

#include "client/include/tensord.h"
#include "client/lib/channel.h"

/* Never NULL: with no memory left, it gives a constant error that says so. An empty reason stands
 * for the code's general one. */
tensord_error *td_client_error_new(td_status code, const char *reason, const char *message);

/* Of an exchange that has failed. Any other error's fate is TD_FATE_FINAL. */
tensord_error *td_outcome_error(const td_outcome *outcome);
td_fate td_error_fate(const tensord_error *error);
void td_error_set_fate(tensord_error *error, td_fate fate);

/* NULL for TD_OK. */
tensord_error *td_client_error(td_status status, const td_error *err);

tensord_error *td_null_error(const char *what);
tensord_error *td_memory_error(size_t bytes);
tensord_error *td_no_room_error(uint64_t bytes, size_t capacity);

/* For an answer that breaks the protocol. */
tensord_error *td_bad_reply(const char *fault);

/* False for NULL. */
bool td_error_is(const tensord_error *error, td_reason reason);

#endif
