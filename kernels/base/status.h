/* How failures travel: a code as the return value, and a message in the caller's td_error.
 * Codes equal gRPC's. Reporting a failure never allocates. */
#ifndef TD_BASE_STATUS_H
#define TD_BASE_STATUS_H

#include "kernels/base/macros.h"

typedef enum {
  TD_OK = 0,
  TD_CANCELLED = 1,
  TD_UNKNOWN = 2,
  TD_INVALID_ARGUMENT = 3,
  TD_DEADLINE_EXCEEDED = 4,
  TD_NOT_FOUND = 5,
  TD_ALREADY_EXISTS = 6,
  TD_PERMISSION_DENIED = 7,
  TD_RESOURCE_EXHAUSTED = 8,
  TD_FAILED_PRECONDITION = 9,
  TD_ABORTED = 10,
  TD_OUT_OF_RANGE = 11,
  TD_UNIMPLEMENTED = 12,
  TD_INTERNAL = 13,
  TD_UNAVAILABLE = 14,
  TD_DATA_LOSS = 15,
  TD_UNAUTHENTICATED = 16,
} td_status;

/* Finer than a code, and as stable: clients decide from it whether a retry can help. */
typedef enum {
#define TD_REASON(name, code) TD_REASON_##name,
#include "kernels/base/reasons.def"
#undef TD_REASON
  TD_REASON_COUNT
} td_reason;

typedef struct {
  td_reason reason;
  char text[1024]; /* gRPC drops a status whose text is much longer. */
} td_error;

/* Writes the message to err, and yields code. The reason is the code's general one. These are
 * macros so that static analysis sees which code comes back. */
#define td_fail(err, code, ...) \
  (td_error_set((err), td_general_reason(code), __VA_ARGS__), (td_status)(code))

/* The same for a finer reason, given by its bare name: td_refuse(err, TOO_LARGE, "..."). */
#define td_refuse(err, reason, ...) \
  (td_error_set((err), TD_REASON_##reason, __VA_ARGS__), (td_status)TD_CODE_OF_##reason)

enum {
#define TD_REASON(name, code) TD_CODE_OF_##name = TD_##code,
#include "kernels/base/reasons.def"
#undef TD_REASON
};

#define td_out_of_memory(err, bytes) \
  td_refuse((err), OUT_OF_MEMORY, "out of memory: could not allocate %zu bytes", (size_t)(bytes))

#define TD_TRY(call)                      \
  do {                                    \
    td_status status_ = (call);           \
    if (status_ != TD_OK) return status_; \
  } while (0)

void td_error_set(td_error *err, td_reason reason, const char *format, ...) TD_PRINTF(3, 4);

/* Puts "CONTEXT: " in front of the message. */
void td_error_prefix(td_error *err, const char *format, ...) TD_PRINTF(2, 3);

td_reason td_general_reason(td_status code);
const char *td_status_name(td_status code);   /* "INVALID_ARGUMENT" */
const char *td_reason_name(td_reason reason); /* "QUEUE_FULL" */

#endif
