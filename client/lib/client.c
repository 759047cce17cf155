/* A client's life. It works out where to connect and how, from the options and the environment. */
#include "client/lib/client.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/error.h"
#include "client/lib/options.h"
#include "kernels/base/text.h"

enum { MAX_TOKEN_BYTES = 4096 }; /* All of a call's headers must fit in 8 KiB. */
#define MAX_CA_BYTES (4 * TD_MIB)

const char *tensord_version(void) { return TD_VERSION; }

/* Empty counts as none. */
static const char *setting(const char *given, const char *variable) {
  const char *value = given ? given : getenv(variable);
  return value && *value ? value : NULL;
}

static td_status read_address(const char *given, td_address *out_address, td_error *err) {
  /* An empty address is more likely an unset variable in a script than a wish for the default. */
  const char *text = given ? given : setting(NULL, "TENSORD_ADDR");
  td_status status = td_address_parse(text ? text : TD_DEFAULT_ADDRESS, out_address, err);
  if (status == TD_OK && !out_address->is_unix && out_address->port == 0)
    status = td_fail(err, TD_INVALID_ARGUMENT,
                     "port 0 is for listening; use the port on the daemon's ready line");
  if (status != TD_OK && !given) td_error_prefix(err, "TENSORD_ADDR");
  return status;
}

/* Drops the blanks around it, which "$(cat FILE)" and secret stores bring along. A token is a
 * secret, so no message quotes it. */
static td_status read_token(const char *token, char out_token[MAX_TOKEN_BYTES + 1], td_error *err) {
  static const char blanks[] = " \t\r\n";
  token += strspn(token, blanks);
  size_t length = strlen(token);
  while (length && strchr(blanks, token[length - 1])) length--;
  if (!length) return td_fail(err, TD_INVALID_ARGUMENT, "the token is blank");
  if (length > MAX_TOKEN_BYTES)
    return td_fail(err, TD_INVALID_ARGUMENT, "the token has %zu bytes, over the limit of %d",
                   length, MAX_TOKEN_BYTES);
  for (size_t i = 0; i < length; i++)
    if ((unsigned char)token[i] <= ' ' || (unsigned char)token[i] > '~')
      return td_fail(err, TD_INVALID_ARGUMENT,
                     "byte %zu of the token is a space, a line end or not printable ASCII", i + 1);
  *(char *)mempcpy(out_token, token, length) = '\0';
  return TD_OK;
}

/* gRPC stops at a damaged certificate without a word, and its calls then fail for no clear cause.
 */
static td_status check_certificates(const char *path, const td_text *pem, td_error *err) {
  BIO *stream = BIO_new_mem_buf(pem->data ? pem->data : "", (int)pem->length);
  if (!stream) return td_out_of_memory(err, pem->length);
  size_t count = 0;
  ERR_set_mark();
  /* The empty passphrase keeps OpenSSL from asking for one. */
  for (X509 *each; (each = PEM_read_bio_X509_AUX(stream, NULL, NULL, "")); count++) X509_free(each);
  bool ended = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  ERR_pop_to_mark();
  BIO_free(stream);
  if (!ended)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "certificate %zu in the CA file %s is damaged or cut off", count + 1,
                   td_quote(path).text);
  if (count) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "the CA file %s holds no certificate in PEM form: ASCII text in which -----BEGIN "
                 "CERTIFICATE----- is a whole line, not indented, that ends with LF or CRLF",
                 td_quote(path).text);
}

static td_status read_ca(const char *path, td_text *out_pem, td_error *err) {
  FILE *file = fopen(path, "re");
  char block[4096];
  for (size_t count; file && out_pem->length <= MAX_CA_BYTES && !out_pem->failed &&
                     (count = fread(block, 1, sizeof block, file));)
    td_text_append(out_pem, block, count);
  int cause = !file || ferror(file) ? errno : 0;
  if (file) fclose(file);
  if (cause)
    return td_fail(err, TD_INVALID_ARGUMENT, "cannot read the CA file %s: %s", td_quote(path).text,
                   strerror(cause));
  if (out_pem->failed) return td_out_of_memory(err, out_pem->length);
  if (out_pem->length > MAX_CA_BYTES)
    return td_fail(err, TD_INVALID_ARGUMENT, "the CA file %s is over the limit of %s",
                   td_quote(path).text, td_format_size(MAX_CA_BYTES).text);
  return check_certificates(path, out_pem, err);
}

static td_status set_up(tensord_client *client, const tensord_connect_options *given,
                        td_error *err) {
  tensord_connect_options options;
  TD_TRY(td_read_connect_options(given, &options, err));
  const char *given_token = setting(options.token, "TENSORD_TOKEN");
  char token[MAX_TOKEN_BYTES + 1];
  td_channel_settings settings = {.token = given_token ? token : NULL};
  TD_TRY(read_address(options.address, &settings.address, err));
  TD_TRY(td_session_pick_id(settings.session, err));
  if (given_token) TD_TRY(read_token(given_token, token, err));

  const char *ca_file = setting(options.ca_file, "TENSORD_CA");
  settings.tls = !(options.flags & TENSORD_CONNECT_INSECURE) &&
                 (ca_file || !td_address_is_loopback(&settings.address));
  td_text pem = {0};
  td_status status = settings.tls && ca_file ? read_ca(ca_file, &pem, err) : TD_OK;
  settings.ca_pem = pem.data;
  if (status == TD_OK) status = td_channel_open(&settings, &client->channel, err);
  td_text_free(&pem);
  TD_TRY(status);

  td_session_init(&client->session, client->channel, options.lease);
  pthread_rwlock_init(&client->waiters, NULL);
  client->may_share =
      settings.address.is_unix && !(options.flags & TENSORD_CONNECT_NO_SHARED_MEMORY);
  client->pool = td_pool_new(&settings, client->may_share, &client->session);
  if (client->pool) return TD_OK;
  td_channel_close(client->channel);
  return td_out_of_memory(err, sizeof *client);
}

tensord_error *tensord_connect(const tensord_connect_options *options,
                               tensord_client **out_client) {
  td_error err;
  tensord_client *client = calloc(1, sizeof *client);
  td_status status =
      client ? set_up(client, options, &err) : td_out_of_memory(&err, sizeof *client);
  *out_client = status == TD_OK ? client : NULL;
  if (status != TD_OK) free(client);
  return td_client_error(status, &err);
}

void tensord_close(tensord_client *client) {
  if (!client) return;
  td_channel_drain(client->channel);
  pthread_rwlock_wrlock(&client->waiters);
  pthread_rwlock_unlock(&client->waiters);
  pthread_rwlock_destroy(&client->waiters);
  td_pool_close(client->pool);
  td_session_close(&client->session);
  td_channel_close(client->channel);
  free(client);
}

tensord_error *td_client_enter(tensord_client *client) {
  if (td_channel_is_own_thread(client->channel))
    return td_client_error_new(TD_FAILED_PRECONDITION, "",
                               "a blocking call from a callback would wait for ever; use "
                               "tensord_call_async()");
  pthread_rwlock_rdlock(&client->waiters);
  return NULL;
}

tensord_error *td_client_leave(tensord_client *client, tensord_error *error) {
  pthread_rwlock_unlock(&client->waiters);
  return error;
}

tensord_error *tensord_shared_alloc(tensord_client *client, size_t bytes, void **out_memory) {
  *out_memory = td_pool_alloc(client->pool, bytes);
  return *out_memory ? NULL : td_memory_error(bytes);
}

void tensord_shared_free(tensord_client *client, void *memory) {
  if (memory) td_pool_free(client->pool, memory);
}

uint64_t tensord_shared_traffic(const tensord_client *client) { return client->shared_traffic; }
