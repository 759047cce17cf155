/* libmicrohttpd and its GnuTLS. Linking them would cost every daemon 2.4 MiB of memory, so they are
 * loaded only by one that serves HTTP. */
#ifndef TD_HTTP_LIBRARY_H
#define TD_HTTP_LIBRARY_H

#include <gnutls/gnutls.h>
#include <microhttpd.h>

#include "kernels/base/status.h"

#define TD_HTTP_FUNCTIONS(X)                 \
  X(MHD_add_connection)                      \
  X(MHD_add_response_header)                 \
  X(MHD_create_response_from_buffer)         \
  X(MHD_create_response_from_iovec)          \
  X(MHD_destroy_response)                    \
  X(MHD_get_connection_info)                 \
  X(MHD_get_daemon_info)                     \
  X(MHD_get_timeout)                         \
  X(MHD_http_unescape)                       \
  X(MHD_lookup_connection_value)             \
  X(MHD_queue_response)                      \
  X(MHD_resume_connection)                   \
  X(MHD_run)                                 \
  X(MHD_start_daemon)                        \
  X(MHD_stop_daemon)                         \
  X(MHD_suspend_connection)                  \
  X(gnutls_certificate_allocate_credentials) \
  X(gnutls_certificate_free_credentials)     \
  X(gnutls_certificate_server_set_request)   \
  X(gnutls_certificate_set_x509_key_mem)     \
  X(gnutls_certificate_set_x509_trust_mem)   \
  X(gnutls_credentials_set)                  \
  X(gnutls_session_set_verify_cert2)         \
  X(gnutls_strerror)

typedef struct {
#define TD_POINTER_TO(name) __typeof__(name) *(name);
  TD_HTTP_FUNCTIONS(TD_POINTER_TO)
#undef TD_POINTER_TO
} td_http_functions;

/* Good once td_http_load() has succeeded. */
extern td_http_functions td_http;

/* From one thread. A second call does nothing. */
TD_MUST_USE td_status td_http_load(td_error *err);

#endif
