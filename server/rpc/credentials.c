#include "server/rpc/credentials.h"

#include <stdlib.h>

/* gRPC keeps the certificates for each port apart, and asks for news at each handshake. */
typedef struct td_tls_listener {
  td_credentials *credentials;
  uint64_t version; /* That it has. */
  struct td_tls_listener *next;
} tls_listener;

void td_credentials_init(td_credentials *credentials, td_tls *tls) {
  *credentials = (td_credentials){.tls = td_tls_retain(tls), .version = 1};
  pthread_mutex_init(&credentials->lock, NULL);
}

void td_credentials_replace(td_credentials *credentials, td_tls *tls) {
  pthread_mutex_lock(&credentials->lock);
  td_tls *old = credentials->tls;
  credentials->tls = td_tls_retain(tls);
  credentials->version++;
  pthread_mutex_unlock(&credentials->lock);
  td_tls_release(old);
}

void td_credentials_destroy(td_credentials *credentials) {
  for (tls_listener *listener = credentials->listeners, *next; listener; listener = next) {
    next = listener->next;
    free(listener);
  }
  td_tls_release(credentials->tls);
  pthread_mutex_destroy(&credentials->lock);
}

static grpc_ssl_certificate_config_reload_status fetch(
    void *context, grpc_ssl_server_certificate_config **out_config) {
  tls_listener *listener = context;
  td_credentials *credentials = listener->credentials;
  pthread_mutex_lock(&credentials->lock);
  bool is_news = listener->version != credentials->version;
  listener->version = credentials->version;
  const td_tls *tls = credentials->tls;
  /* gRPC aborts without roots, even where it asks no client for a certificate and so uses none. */
  const char *roots = tls->client_ca ? tls->client_ca : tls->cert;
  if (is_news)
    *out_config = grpc_ssl_server_certificate_config_create(
        roots, &(grpc_ssl_pem_key_cert_pair){tls->key, tls->cert}, 1);
  pthread_mutex_unlock(&credentials->lock);
  return is_news ? GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW
                 : GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
}

grpc_server_credentials *td_credentials_for_port(td_credentials *credentials) {
  if (!credentials->tls) return grpc_insecure_server_credentials_create();
  tls_listener *listener = malloc(sizeof *listener);
  if (!listener) return NULL;
  *listener = (tls_listener){credentials, .next = credentials->listeners};
  credentials->listeners = listener;
  grpc_ssl_client_certificate_request_type clients =
      credentials->tls->client_ca ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                                  : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE;
  return grpc_ssl_server_credentials_create_with_options(
      grpc_ssl_server_credentials_create_options_using_config_fetcher(clients, fetch, listener));
}
