/* Keeps web pages out. A page that someone on this host or network has open can send requests here,
 * and can read the replies once its own DNS name has been pointed at this address. */
#ifndef TD_HTTP_BROWSER_H
#define TD_HTTP_BROWSER_H

#include "proto/wire/address.h"

/* Each takes the values of headers, with NULL for one that is absent. */

TD_MUST_USE td_status td_http_check_site(const char *origin, const char *fetch_site, td_error *err);

/* For a request that neither a token nor TLS vouches for. Passes the names that a stranger's DNS
 * server cannot answer for. */
TD_MUST_USE td_status td_http_check_host(const char *host, const td_address *listener,
                                         td_error *err);

#endif
