/* Turns the project's statuses into the library's errors. */
#ifndef TD_CLIENT_ERROR_H
#define TD_CLIENT_ERROR_H

#include "client/include/tensord.h"
#include "kernels/base/status.h"

/* Never NULL: with no memory left, it gives a constant error that says so. An empty reason stands
 * for the code's general one. */
tensord_error *td_client_error_new(td_status code, const char *reason, const char *message);

/* NULL for TD_OK. */
tensord_error *td_client_error(td_status status, const td_error *err);

#endif
