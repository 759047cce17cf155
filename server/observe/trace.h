/* What the log and the meter know of one request, whichever transport brought it. One thread at a
 * time may use a trace. Nothing here allocates, and a success makes no system call unless the log
 * is at its debug level. */
#ifndef TD_OBSERVE_TRACE_H
#define TD_OBSERVE_TRACE_H

#include "server/observe/meter.h"

enum { TD_MAX_REQUEST_ID = 64 };

/* Starts as zeros but for the first two. */
typedef struct {
  int method;       /* From td_meter_add_method(). */
  int64_t began_ns; /* By td_now_ns(). */
  char id[TD_MAX_REQUEST_ID + 1];
} td_trace;

/* Takes the client's x-request-id as the id, if it is short printable ASCII. */
void td_trace_offer_id(td_trace *trace, const void *text, size_t length);

/* The client's id, or else one that is made now and kept. */
const char *td_trace_id(td_trace *trace);

/* Counts and logs one outcome. tenant_name is NULL with TD_METER_NO_TENANT, and err is read only
 * after a failure. */
void td_trace_record(td_trace *trace, int tenant, const char *tenant_name, td_status status,
                     const td_error *err);

#endif
