/* Makes X.509 certificates that strict verifiers accept, on P-256 keys. */
#ifndef TD_KEYS_CERTIFICATE_H
#define TD_KEYS_CERTIFICATE_H

#include <openssl/x509.h>

#include "client/cli/keys/names.h"

/* Start from {0}, and free it whether or not what fills it succeeds. */
typedef struct {
  X509 *certificate;
  EVP_PKEY *key;
} td_identity;

void td_identity_free(td_identity *identity);

typedef enum { TD_ROLE_CA, TD_ROLE_SERVER, TD_ROLE_CLIENT } td_role;

typedef struct {
  td_role role;
  const char *name;     /* NULL for a CA, which gets one that no other has. */
  const td_host *hosts; /* Of a server. */
  size_t host_count;
  int days; /* It ends no later than its CA. */
} td_identity_spec;

/* ca is NULL to make a CA. */
TD_MUST_USE td_status td_identity_make(const td_identity_spec *spec, const td_identity *ca,
                                       td_identity *identity, td_error *err);

typedef struct {
  const char *certificate, *key;
} td_identity_paths;

/* Fails unless the files hold a CA that can sign today. */
TD_MUST_USE td_status td_ca_load(td_identity_paths paths, td_identity *ca, td_error *err);

TD_MUST_USE td_status td_identity_save(const td_identity *identity, td_identity_paths paths,
                                       bool replace, td_error *err);

typedef struct {
  char text[16];
} td_date;

/* "2031-04-09" */
td_date td_identity_expiry(const td_identity *identity);

#endif
