#include "server/http/tls.h"

#include <gnutls/x509.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "server/http/library.h"

struct td_http_tls {
  gnutls_certificate_credentials_t credentials;
  bool checks_clients;
  atomic_int references;
};

static gnutls_datum_t datum(const char *text) {
  return (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
}

/* Negative for a failure. */
static int load(td_http_tls *tls, const char *cert, const char *key, const char *client_ca) {
  int result = td_http.gnutls_certificate_allocate_credentials(&tls->credentials);
  if (result < 0) return result;
  gnutls_datum_t chain = datum(cert), secret = datum(key);
  result = td_http.gnutls_certificate_set_x509_key_mem(tls->credentials, &chain, &secret,
                                                       GNUTLS_X509_FMT_PEM);
  if (result < 0 || !client_ca) return result;
  gnutls_datum_t trusted = datum(client_ca);
  return td_http.gnutls_certificate_set_x509_trust_mem(tls->credentials, &trusted,
                                                       GNUTLS_X509_FMT_PEM);
}

td_status td_http_tls_create(const char *cert, const char *key, const char *client_ca,
                             td_http_tls **out_tls, td_error *err) {
  TD_TRY(td_http_load(err));
  td_http_tls *tls = malloc(sizeof *tls);
  if (!tls) return td_out_of_memory(err, sizeof *tls);
  *tls = (td_http_tls){.checks_clients = client_ca != NULL, .references = 1};
  int result = load(tls, cert, key, client_ca);
  if (result >= 0) {
    *out_tls = tls;
    return TD_OK;
  }
  td_http_tls_release(tls);
  return td_fail(err, TD_INVALID_ARGUMENT, "--http cannot use the certificates: %s",
                 td_http.gnutls_strerror(result));
}

void td_http_tls_release(td_http_tls *tls) {
  if (!tls || --tls->references) return;
  if (tls->credentials) td_http.gnutls_certificate_free_credentials(tls->credentials);
  free(tls);
}

/* A session that could not be given the credentials has no certificate, and fails its handshake. */
td_http_tls *td_http_tls_attach(td_http_tls *tls, gnutls_session_t session) {
  static gnutls_typed_vdata_st for_clients = {GNUTLS_DT_KEY_PURPOSE_OID,
                                              (unsigned char *)GNUTLS_KP_TLS_WWW_CLIENT, 0};
  td_http.gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, tls->credentials);
  if (tls->checks_clients) {
    td_http.gnutls_certificate_server_set_request(session, GNUTLS_CERT_REQUIRE);
    td_http.gnutls_session_set_verify_cert2(session, &for_clients, 1, 0);
  }
  tls->references++;
  return tls;
}
