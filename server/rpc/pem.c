#include "server/rpc/pem.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_FILE_BYTES (4 * TD_MIB)
#define BEGIN "-----BEGIN "
#define refuse(err, ...) td_fail(err, TD_INVALID_ARGUMENT, __VA_ARGS__)

typedef struct {
  uint8_t *bytes; /* As saved. text lies in the same block. */
  long length;
  char *text;
  size_t block_bytes;
} contents;

/* Keeps the ASCII, which undoes byte order marks and UTF-16. Lines lose their indentation and end
 * with \n, and a block gets a line of its own even if files were joined without one. */
static void tidy(const uint8_t *bytes, long length, char *text) {
  char *end = text;
  uint8_t previous = '\n';
  for (long i = 0; i < length; i++) {
    uint8_t c = bytes[i];
    bool starts_line = end == text || end[-1] == '\n';
    if (!c || c > '~' || (starts_line && (c == ' ' || c == '\t'))) continue;
    if (c != '\n' || previous != '\r') *end++ = (char)(c == '\r' ? '\n' : c);
    previous = c;
    char *mark = end - TD_MIN((size_t)(end - text), strlen(BEGIN));
    if (mark > text && mark[-1] != '\n' && !memcmp(mark, BEGIN, strlen(BEGIN)))
      end = stpcpy(mark, "\n" BEGIN);
  }
  *end = '\0';
}

static td_status read_open_file(int fd, contents *file, td_error *err) {
  struct stat info;
  if (fstat(fd, &info)) return refuse(err, "%s", strerror(errno));
  if (!S_ISREG(info.st_mode)) return refuse(err, "it is not a regular file");
  size_t size = (size_t)info.st_size;
  if (!size) return refuse(err, "it is empty");
  if (size > MOST_FILE_BYTES) return refuse(err, "it has %zu bytes, and the limit is 4 MiB", size);
  file->block_bytes = 3 * size + 1;
  file->bytes = malloc(file->block_bytes);
  if (!file->bytes) return td_out_of_memory(err, file->block_bytes);
  for (ssize_t got = 1; got && (size_t)file->length < size; file->length += got)
    if ((got = read(fd, file->bytes + file->length, size - (size_t)file->length)) < 0)
      return refuse(err, "%s", strerror(errno));
  file->text = (char *)file->bytes + size;
  tidy(file->bytes, file->length, file->text);
  return TD_OK;
}

/* The file is to be forgotten even after a failure. */
static td_status read_file(const char *path, contents *file, td_error *err) {
  *file = (contents){0};
  int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd < 0) return refuse(err, "%s", strerror(errno));
  td_status status = read_open_file(fd, file, err);
  close(fd);
  return status;
}

static void forget(contents *file) {
  if (file->bytes) OPENSSL_cleanse(file->bytes, file->block_bytes);
  free(file->bytes);
  ERR_clear_error();
}

static td_status refuse_contents(const contents *file, const char *wanted, td_error *err) {
  const uint8_t *at = file->bytes;
  PKCS12 *bundle = d2i_PKCS12(NULL, &at, file->length);
  bool is_bundle = bundle;
  PKCS12_free(bundle);
  if (is_bundle)
    return refuse(err, "it is a PKCS#12 bundle; turn it into PEM with `openssl pkcs12 -nodes`");
  const char *block = strstr(file->text, BEGIN);
  if (!block) return refuse(err, "it holds no %s, in PEM or in DER", wanted);
  block += strlen(BEGIN);
  int length = (int)TD_MIN(strspn(block, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 "), 40);
  return refuse(err, "it holds no %s; its first block is marked %.*s", wanted, length, block);
}

static int count_of(const char *text, const char *part) {
  int count = 0;
  for (; (text = strstr(text, part)); text++) count++;
  return count;
}

/* Without this, OpenSSL would ask at the terminal. The types are OpenSSL's. */
// NOLINTNEXTLINE(readability-non-const-parameter)
static int give_no_password(char *buffer, int size, int writing, void *asked) {
  (void)buffer, (void)size, (void)writing;
  *(bool *)asked = true;
  return -1;
}

static bool add(STACK_OF(X509) * certificates, X509 *certificate) {
  if (certificate && sk_X509_push(certificates, certificate) > 0) return true;
  X509_free(certificate);
  return false;
}

static td_status parse_certificates(const contents *file, STACK_OF(X509) * certificates,
                                    td_error *err) {
  int blocks = count_of(file->text, BEGIN "CERTIFICATE-"), parsed = 0;
  if (!blocks) {
    const uint8_t *at = file->bytes, *end = at + file->length;
    while (at < end && add(certificates, d2i_X509(NULL, &at, end - at))) parsed++;
    return parsed ? TD_OK : refuse_contents(file, "certificate", err);
  }
  bool asked;
  BIO *in = BIO_new_mem_buf(file->text, -1);
  if (!in) return td_out_of_memory(err, file->length);
  while (add(certificates, PEM_read_bio_X509(in, NULL, give_no_password, &asked))) parsed++;
  BIO_free(in);
  if (parsed >= blocks) return TD_OK;
  return refuse(err, "certificate %d of %d is damaged or cut short", parsed + 1, blocks);
}

td_status td_pem_read_certificates(const char *path, STACK_OF(X509) * certificates, td_error *err) {
  contents file;
  td_status status = read_file(path, &file, err);
  if (status == TD_OK) status = parse_certificates(&file, certificates, err);
  forget(&file);
  return status;
}

static td_status parse_key(const contents *file, EVP_PKEY **out_key, td_error *err) {
  bool encrypted = false;
  BIO *in = BIO_new_mem_buf(file->text, -1);
  if (!in) return td_out_of_memory(err, file->length);
  *out_key = PEM_read_bio_PrivateKey(in, NULL, give_no_password, &encrypted);
  BIO_free(in);
  const uint8_t *at = file->bytes;
  if (!*out_key) *out_key = d2i_AutoPrivateKey(NULL, &at, file->length);
  if (*out_key) return TD_OK;
  at = file->bytes;
  X509_SIG *sealed = d2i_X509_SIG(NULL, &at, file->length);
  encrypted |= sealed != NULL;
  X509_SIG_free(sealed);
  if (encrypted)
    return refuse(err, "the key is encrypted; remove its passphrase with `openssl pkey`");
  if (strstr(file->text, BEGIN "OPENSSH")) return refuse(err, "it is an SSH key, not one for TLS");
  if (strstr(file->text, "PRIVATE KEY-")) return refuse(err, "the key is damaged or cut short");
  return refuse_contents(file, "private key", err);
}

td_status td_pem_read_key(const char *path, EVP_PKEY **out_key, td_error *err) {
  contents file;
  td_status status = read_file(path, &file, err);
  if (status == TD_OK) status = parse_key(&file, out_key, err);
  forget(&file);
  return status;
}

char *td_pem_write(const STACK_OF(X509) * certificates, const EVP_PKEY *key) {
  BIO *out = BIO_new(BIO_s_secmem());
  bool written = out;
  for (int i = 0; written && i < sk_X509_num(certificates); i++)
    written = PEM_write_bio_X509(out, sk_X509_value(certificates, i));
  if (written && key) written = PEM_write_bio_PrivateKey(out, key, NULL, NULL, 0, NULL, NULL);
  char *data = NULL;
  long length = written ? BIO_get_mem_data(out, &data) : 0;
  char *text = data ? strndup(data, (size_t)length) : NULL;
  BIO_free(out);
  return text;
}
