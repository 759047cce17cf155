/* Unpacks gzip or zlib, as HTTP and gRPC compress a request. Any thread may call. */
#ifndef TD_WIRE_INFLATE_H
#define TD_WIRE_INFLATE_H

#include "kernels/base/status.h"
#include "proto/wire/reader.h"

/* Takes the next piece, which is never empty. Its failure ends the unpacking, so it sets the limit.
 */
typedef td_status td_inflate_sink(void *context, td_span piece, td_error *err);

/* One stream may follow another, as in a gzip file. What is neither is MALFORMED, and the message
 * begins with complaint. */
TD_MUST_USE td_status td_inflate(const td_span *spans, size_t span_count, const char *complaint,
                                 td_inflate_sink *sink, void *context, td_error *err);

#endif
