/* What is checked before the daemon listens. Nothing here listens, connects or changes a file. */
#ifndef TD_DAEMON_CHECK_H
#define TD_DAEMON_CHECK_H

#include "server/daemon/options.h"
#include "server/rpc/tls.h"

/* The listeners, with that of --http last. */
static inline int td_address_count(const td_options *options) {
  return options->listen_count + options->serves_http;
}

static inline const td_address *td_address_at(const td_options *options, int index) {
  return index < options->listen_count ? &options->listen[index] : &options->http;
}

/* Reads the certificates. Gives NULL if there are none. */
TD_MUST_USE td_status td_options_load_tls(const td_options *options, td_tls **out_tls,
                                          td_error *err);

/* An address that other hosts can reach needs TLS and tenants, or --insecure. Tells whether
 * there is one, and logs what is left open. */
TD_MUST_USE td_status td_check_exposure(const td_options *options, bool *out_exposed,
                                        td_error *err);

/* For --check-config: those two, and what a start finds out by trying. A port in use passes, since
 * the daemon that is to take the settings has it. */
TD_MUST_USE td_status td_check_start(const td_options *options, td_error *err);

#endif
