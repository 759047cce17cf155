/* A setting of OpenSSL, which gRPC's threads use. */
#ifndef TD_WIRE_OPENSSL_H
#define TD_WIRE_OPENSSL_H

#include <openssl/crypto.h>

/* gRPC's threads may still run at exit, even after its shutdown, and would race with OpenSSL as it
 * frees its state. This has an effect only before the process first uses OpenSSL. */
static inline void td_openssl_skip_cleanup_at_exit(void) {
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
}

#endif
