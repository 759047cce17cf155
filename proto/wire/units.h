/* Sizes, durations and counts as people type them. Errors quote the text and give examples. */
#ifndef TD_WIRE_UNITS_H
#define TD_WIRE_UNITS_H

#include "kernels/base/status.h"

/* "4096", "512M", "512MiB", "2 GB" or "1.5g", in any case. K, Ki and KiB are binary and KB is
 * decimal; likewise M, G and T. A fraction of a byte is dropped. */
TD_MUST_USE td_status td_parse_size(const char *text, size_t *out_bytes, td_error *err);

/* "250ms", "1.5 s", "2min" or "1h30m", in ns, us, ms, s, m, h or d. A bare number is seconds. */
TD_MUST_USE td_status td_parse_duration(const char *text, int64_t *out_ns, td_error *err);

/* A whole number in decimal, from least to most. */
TD_MUST_USE td_status td_parse_count(const char *text, int64_t least, int64_t most,
                                     int64_t *out_count, td_error *err);

#endif
