/* A server's certificates, read from their files and checked. A td_tls never changes: a reload
 * makes another. Any thread may call. */
#ifndef TD_RPC_TLS_H
#define TD_RPC_TLS_H

#include <stdatomic.h>

#include "kernels/base/status.h"

typedef struct {
  const char *cert, *key;
  const char *client_ca; /* NULL unless clients must show a certificate. */
} td_tls_files;

/* The texts are plain PEM, however the files were saved. cert begins with the key's own. */
typedef struct {
  char *cert, *key, *client_ca;
  atomic_int references;
} td_tls;

/* Reads PEM or DER. A failure names the file and the cause. A certificate that has expired, or is
 * not valid yet, is only logged, so that it does not hold up the rest of a reload. */
TD_MUST_USE td_status td_tls_load(const td_tls_files *files, td_tls **out_tls, td_error *err);

/* Both take NULL too. */
td_tls *td_tls_retain(td_tls *tls);
void td_tls_release(td_tls *tls);

/* Whether listeners that began with one can go on with the other: turning TLS or client
 * certificates on or off takes a restart. NULL stands for plain text. */
TD_MUST_USE td_status td_tls_check_successor(const td_tls *current, const td_tls *next,
                                             td_error *err);

#endif
