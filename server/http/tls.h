/* Certificates in the form that the HTTP server uses. Any thread may call. */
#ifndef TD_HTTP_TLS_H
#define TD_HTTP_TLS_H

#include "kernels/base/status.h"

typedef struct td_http_tls td_http_tls;
struct gnutls_session_int;

/* From PEM texts. With a client_ca, every client must show a certificate that it has signed. */
TD_MUST_USE td_status td_http_tls_create(const char *cert, const char *key, const char *client_ca,
                                         td_http_tls **out_tls, td_error *err);

/* Takes NULL too. */
void td_http_tls_release(td_http_tls *tls);

/* Gives a session the certificates before its handshake. Returns a reference, for the caller to
 * release when the session is over. */
td_http_tls *td_http_tls_attach(td_http_tls *tls, struct gnutls_session_int *session);

#endif
