/* Preloaded, it says whether OpenSSL still works once a program's exit handlers have run. */
#include <openssl/crypto.h>
#include <stdbool.h>
#include <stdio.h>

__attribute__((destructor)) static void report(void) {
  bool works = OPENSSL_init_crypto(OPENSSL_INIT_ADD_ALL_DIGESTS, NULL);
  fprintf(stderr, "OpenSSL %s\n", works ? "is whole" : "has been freed");
}
