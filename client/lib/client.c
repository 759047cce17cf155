/* A client's life. It works out where to connect and how, from the options and the environment. */
#include "client/lib/client.h"

#include <stdlib.h>

#include "client/lib/credentials.h"
#include "client/lib/error.h"
#include "client/lib/options.h"
#include "proto/wire/openssl.h"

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

static td_status set_up(tensord_client *client, const tensord_connect_options *given,
                        td_error *err) {
  tensord_connect_options options;
  TD_TRY(td_read_connect_options(given, &options, err));
  const char *given_token = setting(options.token, "TENSORD_TOKEN");
  char token[TD_MAX_TOKEN_BYTES + 1];
  td_channel_settings settings = {.token = given_token ? token : NULL};
  TD_TRY(read_address(options.address, &settings.address, err));
  TD_TRY(td_session_pick_id(settings.session, err));
  if (given_token) TD_TRY(td_trim_token(given_token, token, err));

  td_openssl_skip_cleanup_at_exit();
  const char *ca_file = setting(options.ca_file, "TENSORD_CA");
  settings.tls = !(options.flags & TENSORD_CONNECT_INSECURE) &&
                 (ca_file || !td_address_is_loopback(&settings.address));
  td_tls_files files = {0};
  td_status status = TD_OK;
  if (settings.tls)
    status = td_tls_files_read(ca_file, setting(options.cert_file, "TENSORD_CERT"),
                               setting(options.key_file, "TENSORD_KEY"), &files, err);
  settings.ca_pem = files.ca.data;
  settings.cert_pem = files.cert.data;
  settings.key_pem = files.key.data;
  if (status == TD_OK) status = td_channel_open(&settings, &client->channel, err);
  td_tls_files_free(&files);
  TD_TRY(status);

  td_session_init(&client->session, client->channel, options.lease);
  pthread_rwlock_init(&client->waiters, NULL);
  client->may_retry = !(options.flags & TENSORD_CONNECT_NO_RETRY);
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
