/* The text of /metrics. Names are kept for ever, and no label comes from a client. */
#ifndef TD_API_METRICS_H
#define TD_API_METRICS_H

#include "kernels/base/text.h"
#include "server/api/compute.h"

/* An admin gets everything, and any other viewer only what is its own. Any thread may call. */
void td_write_metrics(td_compute *compute, bool serving, td_tenant *viewer, td_text *out);

#endif
