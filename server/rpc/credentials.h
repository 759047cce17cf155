/* Gives gRPC's listeners the latest certificates. Any thread may call. */
#ifndef TD_RPC_CREDENTIALS_H
#define TD_RPC_CREDENTIALS_H

#include <grpc/grpc_security.h>
#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#endif
#include <pthread.h>

#include "server/rpc/tls.h"

typedef struct {
  pthread_mutex_t lock;
  td_tls *tls;      /* NULL for plain text. */
  uint64_t version; /* Of tls. */
  struct td_tls_listener *listeners;
} td_credentials;

/* These two take a reference of their own. */
void td_credentials_init(td_credentials *credentials, td_tls *tls);
void td_credentials_replace(td_credentials *credentials, td_tls *tls);

/* After the listeners are gone. */
void td_credentials_destroy(td_credentials *credentials);

/* For one port, before the server starts. NULL if memory ran out. */
grpc_server_credentials *td_credentials_for_port(td_credentials *credentials);

#endif
