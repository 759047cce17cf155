/* Reads certificates and keys from files as people save them: PEM in any text encoding and with any
 * line ends, or DER. A message does not name the file. Any thread may call. */
#ifndef TD_RPC_PEM_H
#define TD_RPC_PEM_H

#include <openssl/x509.h>

#include "kernels/base/status.h"

/* Adds at least one certificate to certificates, and may add some even if it fails. */
TD_MUST_USE td_status td_pem_read_certificates(const char *path, STACK_OF(X509) * certificates,
                                               td_error *err);

TD_MUST_USE td_status td_pem_read_key(const char *path, EVP_PKEY **out_key, td_error *err);

/* Gives the certificates and then the key as text to free(), or NULL if memory ran out. Either may
 * be NULL. */
char *td_pem_write(const STACK_OF(X509) * certificates, const EVP_PKEY *key);

#endif
