#include "server/rpc/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

#include "server/observe/log.h"
#include "server/rpc/pem.h"

typedef struct {
  STACK_OF(X509) * chain, *authorities;
  EVP_PKEY *key;
} parsed_files;

static td_status in_file(td_status status, const char *role, const char *path, td_error *err) {
  if (status != TD_OK) td_error_prefix(err, "the TLS %s %s", role, path);
  return status;
}

/* TLS wants the key's own certificate first, and chains are often saved the other way round. */
static bool put_own_first(STACK_OF(X509) * chain, const EVP_PKEY *key) {
  for (int i = 0; i < sk_X509_num(chain); i++) {
    X509 *own = sk_X509_value(chain, i);
    if (!X509_check_private_key(own, key)) continue;
    sk_X509_set(chain, i, sk_X509_value(chain, 0));
    sk_X509_set(chain, 0, own);
    return true;
  }
  return false;
}

/* gRPC would find a key too short, or a signature too weak, only when a client connects. */
static td_status check_usable(const parsed_files *parsed, td_error *err) {
  ERR_clear_error();
  SSL_CTX *context = SSL_CTX_new(TLS_server_method());
  bool usable = context && SSL_CTX_use_certificate(context, sk_X509_value(parsed->chain, 0)) &&
                SSL_CTX_use_PrivateKey(context, parsed->key);
  for (int i = 1; usable && i < sk_X509_num(parsed->chain); i++)
    usable = SSL_CTX_add1_chain_cert(context, sk_X509_value(parsed->chain, i));
  SSL_CTX_free(context);
  if (usable) return TD_OK;
  const char *cause = ERR_reason_error_string(ERR_peek_last_error());
  return td_fail(err, TD_INVALID_ARGUMENT, "OpenSSL refuses it: %s", cause ? cause : "no memory");
}

static void warn_of_dates(const X509 *certificate, const char *path) {
  if (X509_cmp_current_time(X509_get0_notAfter(certificate)) < 0)
    td_log(TD_LOG_WARNING, "the TLS certificate %s has expired, so clients will refuse it", path);
  else if (X509_cmp_current_time(X509_get0_notBefore(certificate)) > 0)
    td_log(TD_LOG_WARNING, "the TLS certificate %s is not valid yet by this host's clock", path);
}

static td_status parse(const td_tls_files *files, parsed_files *parsed, td_error *err) {
  if (!files->cert || !files->key)
    return td_fail(err, TD_INVALID_ARGUMENT, "TLS needs both a certificate and a key");
  TD_TRY(in_file(td_pem_read_certificates(files->cert, parsed->chain, err), "certificate",
                 files->cert, err));
  TD_TRY(in_file(td_pem_read_key(files->key, &parsed->key, err), "key", files->key, err));
  if (!put_own_first(parsed->chain, parsed->key))
    return td_fail(err, TD_INVALID_ARGUMENT, "the TLS key %s does not match the certificate %s",
                   files->key, files->cert);
  TD_TRY(in_file(check_usable(parsed, err), "certificate", files->cert, err));
  warn_of_dates(sk_X509_value(parsed->chain, 0), files->cert);
  if (!files->client_ca) return TD_OK;
  return in_file(td_pem_read_certificates(files->client_ca, parsed->authorities, err), "client CA",
                 files->client_ca, err);
}

static void discard(td_tls *tls) {
  if (tls->key) OPENSSL_cleanse(tls->key, strlen(tls->key));
  free(tls->cert);
  free(tls->key);
  free(tls->client_ca);
  free(tls);
}

static td_status write_texts(const parsed_files *parsed, td_tls **out_tls, td_error *err) {
  td_tls *tls = malloc(sizeof *tls);
  if (!tls) return td_out_of_memory(err, sizeof *tls);
  bool mutual = sk_X509_num(parsed->authorities) > 0;
  *tls = (td_tls){.cert = td_pem_write(parsed->chain, NULL),
                  .key = td_pem_write(NULL, parsed->key),
                  .client_ca = mutual ? td_pem_write(parsed->authorities, NULL) : NULL,
                  .references = 1};
  if (tls->cert && tls->key && (tls->client_ca || !mutual)) {
    *out_tls = tls;
    return TD_OK;
  }
  discard(tls);
  return td_refuse(err, OUT_OF_MEMORY, "out of memory for the TLS certificates");
}

td_status td_tls_load(const td_tls_files *files, td_tls **out_tls, td_error *err) {
  parsed_files parsed = {.chain = sk_X509_new_null(), .authorities = sk_X509_new_null()};
  td_status status = parsed.chain && parsed.authorities ? parse(files, &parsed, err)
                                                        : td_out_of_memory(err, sizeof parsed);
  if (status == TD_OK) status = write_texts(&parsed, out_tls, err);
  sk_X509_pop_free(parsed.chain, X509_free);
  sk_X509_pop_free(parsed.authorities, X509_free);
  EVP_PKEY_free(parsed.key);
  ERR_clear_error();
  return status;
}

td_tls *td_tls_retain(td_tls *tls) {
  if (tls) tls->references++;
  return tls;
}

void td_tls_release(td_tls *tls) {
  if (tls && !--tls->references) discard(tls);
}

td_status td_tls_check_successor(const td_tls *current, const td_tls *next, td_error *err) {
  if (!current != !next)
    return td_fail(err, TD_FAILED_PRECONDITION, "turning TLS %s needs a restart",
                   next ? "on" : "off");
  if (next && !current->client_ca != !next->client_ca)
    return td_fail(err, TD_FAILED_PRECONDITION, "%s client_ca needs a restart",
                   next->client_ca ? "adding" : "removing");
  return TD_OK;
}
