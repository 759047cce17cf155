#include "client/cli/keys/certificate.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "client/cli/keys/new_files.h"
#include "kernels/base/text.h"

enum { SERIAL_BITS = 127, MAX_COMMON_NAME = 64 };

void td_identity_free(td_identity *identity) {
  X509_free(identity->certificate);
  EVP_PKEY_free(identity->key);
}

static td_status openssl_failed(td_error *err) {
  const char *cause = ERR_reason_error_string(ERR_peek_last_error());
  return td_fail(err, TD_FAILED_PRECONDITION, "OpenSSL cannot make the certificate: %s",
                 cause ? cause : "out of memory");
}

static bool set_serial_and_names(X509 *made, const X509 *issuer, const char *name) {
  BIGNUM *serial = BN_new();
  bool done = serial && BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
              BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(made));
  char common[MAX_COMMON_NAME + 1];
  if (done && !name) /* Verifiers find a CA by its name, and one file may hold those of two labs. */
    snprintf(common, sizeof common, "tensord CA %08lx",
             (unsigned long)BN_mod_word(serial, UINT32_MAX));
  else
    snprintf(common, sizeof common, "%s", name && strlen(name) < sizeof common ? name : "tensord");
  BN_free(serial);
  return done &&
         X509_NAME_add_entry_by_NID(X509_get_subject_name(made), NID_commonName, MBSTRING_ASC,
                                    (unsigned char *)common, -1, -1, 0) &&
         X509_set_issuer_name(made, X509_get_subject_name(issuer));
}

/* It begins a day ago, for machines whose clocks are behind. */
static bool set_validity(X509 *made, const X509 *issuer, int days) {
  if (!X509_time_adj_ex(X509_getm_notBefore(made), -1, 0, NULL) ||
      !X509_time_adj_ex(X509_getm_notAfter(made), days, 0, NULL))
    return false;
  const ASN1_TIME *limit = X509_get0_notAfter(issuer);
  return ASN1_TIME_compare(X509_get0_notAfter(made), limit) <= 0 || X509_set1_notAfter(made, limit);
}

static bool add_extension(X509 *made, X509 *issuer, int id, const char *value) {
  X509V3_CTX context = {0};
  X509V3_set_ctx(&context, issuer, made, NULL, NULL, 0);
  X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, id, value);
  bool added = extension && X509_add_ext(made, extension, -1);
  X509_EXTENSION_free(extension);
  return added;
}

static bool add_hosts(X509 *made, X509 *issuer, const td_identity_spec *spec) {
  td_text list = {0};
  for (size_t i = 0; i < spec->host_count; i++)
    td_text_printf(&list, "%s%s:%s", i ? "," : "", spec->hosts[i].is_ip ? "IP" : "DNS",
                   spec->hosts[i].text);
  bool added = !spec->host_count ||
               (!list.failed && add_extension(made, issuer, NID_subject_alt_name, list.data));
  td_text_free(&list);
  return added;
}

static bool add_extensions(X509 *made, X509 *issuer, const td_identity_spec *spec) {
  if (!add_extension(made, issuer, NID_subject_key_identifier, "hash")) return false;
  if (spec->role == TD_ROLE_CA)
    return add_extension(made, issuer, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
           add_extension(made, issuer, NID_key_usage, "critical,keyCertSign,cRLSign");
  return add_extension(made, issuer, NID_basic_constraints, "critical,CA:FALSE") &&
         add_extension(made, issuer, NID_key_usage, "critical,digitalSignature") &&
         add_extension(made, issuer, NID_ext_key_usage,
                       spec->role == TD_ROLE_SERVER ? "serverAuth" : "clientAuth") &&
         add_extension(made, issuer, NID_authority_key_identifier, "keyid,issuer") &&
         add_hosts(made, issuer, spec);
}

td_status td_identity_make(const td_identity_spec *spec, const td_identity *ca,
                           td_identity *identity, td_error *err) {
  X509 *made = identity->certificate = X509_new();
  identity->key = EVP_EC_gen("P-256");
  if (!ca) ca = identity;
  /* With no digest named, OpenSSL takes the one that suits the CA's key: SHA-256 for ours. */
  bool done = made && identity->key && X509_set_version(made, X509_VERSION_3) &&
              X509_set_pubkey(made, identity->key) &&
              set_serial_and_names(made, ca->certificate, spec->name) &&
              set_validity(made, ca->certificate, spec->days) &&
              add_extensions(made, ca->certificate, spec) && X509_sign(made, ca->key, NULL);
  return done ? TD_OK : openssl_failed(err);
}

static td_status open_part(const char *part, const char *path, FILE **out_file, td_error *err) {
  if ((*out_file = fopen(path, "re"))) return TD_OK;
  return td_fail(err, TD_FAILED_PRECONDITION, "cannot read the CA's %s %s: %s", part,
                 td_quote(path).text, strerror(errno));
}

static td_status load(td_identity_paths paths, td_identity *ca, td_error *err) {
  FILE *file;
  /* The empty passphrase keeps OpenSSL from asking for one. */
  TD_TRY(open_part("certificate", paths.certificate, &file, err));
  ca->certificate = PEM_read_X509(file, NULL, NULL, "");
  fclose(file);
  TD_TRY(open_part("key", paths.key, &file, err));
  ca->key = PEM_read_PrivateKey(file, NULL, NULL, "");
  fclose(file);
  const char *fault = !ca->certificate                  ? "holds no certificate in PEM form"
                      : !X509_check_ca(ca->certificate) ? "is not the certificate of a CA"
                      : X509_cmp_current_time(X509_get0_notAfter(ca->certificate)) <= 0
                          ? "has expired"
                          : NULL;
  if (fault)
    return td_fail(err, TD_FAILED_PRECONDITION, "%s %s", td_quote(paths.certificate).text, fault);
  fault = !ca->key ? "holds no private key in PEM form without a passphrase"
          : X509_check_private_key(ca->certificate, ca->key) != 1
              ? "is not the key of the CA beside it"
              : NULL;
  return fault ? td_fail(err, TD_FAILED_PRECONDITION, "%s %s", td_quote(paths.key).text, fault)
               : TD_OK;
}

td_status td_ca_load(td_identity_paths paths, td_identity *ca, td_error *err) {
  td_status status = load(paths, ca, err);
  if (status == TD_OK) return TD_OK;
  const td_error cause = *err;
  return td_fail(err, status,
                 "%s. A CA is never replaced; for a new one, name another folder with --dir",
                 cause.text);
}

static const char *text_of(BIO *memory) {
  char *text = NULL;
  if (BIO_write(memory, "", 1) == 1) BIO_get_mem_data(memory, &text);
  return text;
}

td_status td_identity_save(const td_identity *identity, td_identity_paths paths, bool replace,
                           td_error *err) {
  BIO *key = BIO_new(BIO_s_mem()), *certificate = BIO_new(BIO_s_mem());
  td_new_file files[] = {{paths.key, .secret = true}, {paths.certificate, .secret = false}};
  bool written = key && certificate &&
                 PEM_write_bio_PrivateKey(key, identity->key, NULL, NULL, 0, NULL, NULL) &&
                 PEM_write_bio_X509(certificate, identity->certificate) &&
                 (files[0].text = text_of(key)) && (files[1].text = text_of(certificate));
  td_status status =
      written ? td_write_new_files(files, TD_COUNTOF(files), replace, err) : openssl_failed(err);
  BIO_free(key);
  BIO_free(certificate);
  return status;
}

td_date td_identity_expiry(const td_identity *identity) {
  struct tm time;
  td_date date = {""};
  if (ASN1_TIME_to_tm(X509_get0_notAfter(identity->certificate), &time))
    strftime(date.text, sizeof date.text, "%F", &time);
  return date;
}
