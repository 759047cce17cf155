#include "client/lib/credentials.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdio.h>
#include <string.h>

#define MAX_PEM_BYTES (4 * TD_MIB)

/* Drops the blanks around it, which "$(cat FILE)" and secret stores bring along. A token is a
 * secret, so no message quotes it. */
td_status td_trim_token(const char *token, char out_token[TD_MAX_TOKEN_BYTES + 1], td_error *err) {
  static const char blanks[] = " \t\r\n";
  token += strspn(token, blanks);
  size_t length = strlen(token);
  while (length && strchr(blanks, token[length - 1])) length--;
  if (!length) return td_fail(err, TD_INVALID_ARGUMENT, "the token is blank");
  if (length > TD_MAX_TOKEN_BYTES)
    return td_fail(err, TD_INVALID_ARGUMENT, "the token has %zu bytes, over the limit of %d",
                   length, TD_MAX_TOKEN_BYTES);
  for (size_t i = 0; i < length; i++)
    if ((unsigned char)token[i] <= ' ' || (unsigned char)token[i] > '~')
      return td_fail(err, TD_INVALID_ARGUMENT,
                     "byte %zu of the token is a space, a line end or not printable ASCII", i + 1);
  *(char *)mempcpy(out_token, token, length) = '\0';
  return TD_OK;
}

/* kind is "CA", "certificate" or "key". */
static td_status read_file(const char *kind, const char *path, td_text *out_pem, td_error *err) {
  FILE *file = fopen(path, "re");
  char block[4096];
  for (size_t count; file && out_pem->length <= MAX_PEM_BYTES && !out_pem->failed &&
                     (count = fread(block, 1, sizeof block, file));)
    td_text_append(out_pem, block, count);
  int cause = !file || ferror(file) ? errno : 0;
  if (file) fclose(file);
  explicit_bzero(block, sizeof block);
  if (cause)
    return td_fail(err, TD_INVALID_ARGUMENT, "cannot read the %s file %s: %s", kind,
                   td_quote(path).text, strerror(cause));
  if (out_pem->failed) return td_out_of_memory(err, out_pem->length);
  if (out_pem->length <= MAX_PEM_BYTES) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "the %s file %s is over the limit of %s", kind,
                 td_quote(path).text, td_format_size(MAX_PEM_BYTES).text);
}

/* gRPC takes the text as a C string. */
static BIO *open_text(const td_text *pem) {
  return BIO_new_mem_buf(pem->data ? pem->data : "", -1);
}

/* gRPC stops at a damaged certificate without a word, and its calls then fail for no clear cause.
 * The caller frees *out_first, also on failure. */
static td_status read_certificates(const char *kind, const char *path, td_text *out_pem,
                                   X509 **out_first, td_error *err) {
  TD_TRY(read_file(kind, path, out_pem, err));
  BIO *stream = open_text(out_pem);
  if (!stream) return td_out_of_memory(err, out_pem->length);
  size_t count = 0;
  /* The empty passphrase keeps OpenSSL from asking for one. */
  for (X509 *each; (each = PEM_read_bio_X509_AUX(stream, NULL, NULL, "")); count++) {
    if (!count && out_first)
      *out_first = each;
    else
      X509_free(each);
  }
  bool ended = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  BIO_free(stream);
  if (!ended)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "certificate %zu in the %s file %s is damaged or cut off", count + 1, kind,
                   td_quote(path).text);
  if (count) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "the %s file %s holds no certificate in PEM form: ASCII text in which -----BEGIN "
                 "CERTIFICATE----- is a whole line, not indented, that ends with LF or CRLF",
                 kind, td_quote(path).text);
}

static td_status read_key(const char *path, const char *cert_path, const X509 *certificate,
                          td_text *out_pem, td_error *err) {
  TD_TRY(read_file("key", path, out_pem, err));
  BIO *stream = open_text(out_pem);
  if (!stream) return td_out_of_memory(err, out_pem->length);
  EVP_PKEY *key = PEM_read_bio_PrivateKey(stream, NULL, NULL, "");
  bool found = key != NULL, matches = found && X509_check_private_key(certificate, key) == 1;
  EVP_PKEY_free(key);
  BIO_free(stream);
  if (matches) return TD_OK;
  if (found)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "the key in %s does not belong to the certificate in %s", td_quote(path).text,
                   td_quote(cert_path).text);
  if (out_pem->data && strstr(out_pem->data, "ENCRYPTED"))
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "the key in %s has a passphrase; `openssl pkey` writes a copy without one",
                   td_quote(path).text);
  return td_fail(err, TD_INVALID_ARGUMENT, "%s holds no private key in PEM form%s",
                 td_quote(path).text,
                 path == cert_path ? "; give the key's file too (--key or TENSORD_KEY)" : "");
}

static td_status read_identity(const char *cert_path, const char *key_path, td_tls_files *files,
                               td_error *err) {
  if (!cert_path)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "a key was given without its certificate (--cert or TENSORD_CERT)");
  X509 *certificate = NULL;
  td_status status = read_certificates("certificate", cert_path, &files->cert, &certificate, err);
  if (status == TD_OK)
    status = read_key(key_path ? key_path : cert_path, cert_path, certificate, &files->key, err);
  X509_free(certificate);
  return status;
}

td_status td_tls_files_read(const char *ca_path, const char *cert_path, const char *key_path,
                            td_tls_files *files, td_error *err) {
  ERR_set_mark(); /* The program may have errors of its own there. */
  td_status status = ca_path ? read_certificates("CA", ca_path, &files->ca, NULL, err) : TD_OK;
  if (status == TD_OK && (cert_path || key_path))
    status = read_identity(cert_path, key_path, files, err);
  ERR_pop_to_mark();
  return status;
}

void td_tls_files_free(td_tls_files *files) {
  if (files->key.data) explicit_bzero(files->key.data, files->key.length);
  td_text_free(&files->ca);
  td_text_free(&files->cert);
  td_text_free(&files->key);
}
