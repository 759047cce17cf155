/* SIGHUP. Whatever can fail comes before the first change, so a bad file changes nothing. */
#include <sys/stat.h>

#include "server/daemon/check.h"
#include "server/daemon/settings.h"
#include "server/daemon/state.h"

static td_status read_again(const td_options *first, td_options *fresh, td_error *err) {
  struct stat info;
  /* Opening a named pipe would stop the loop. */
  if (first->config && !stat(first->config, &info) && S_ISFIFO(info.st_mode))
    return td_fail(err, TD_FAILED_PRECONDITION, "%s is a pipe, which can be read only once",
                   td_quote(first->config).text);
  return td_options_parse(first->argument_count, first->arguments, NULL, fresh, err);
}

static td_status adopt(td_daemon *d, const td_options *fresh, td_tls *tls, td_error *err) {
  /* A file that was cut short looks the same, and a proxy may bring anyone to loopback. */
  if (d->latest->tenant_count && !fresh->tenant_count)
    return td_fail(err, TD_FAILED_PRECONDITION,
                   "the file has no tenants, which would make every client an admin; doing without "
                   "tenants needs a restart");
  TD_TRY(td_tls_check_successor(d->tls, tls, err));
  td_http_tls *http_tls;
  TD_TRY(td_daemon_convert_tls(d, tls, &http_tls, err));
  td_status status =
      td_directory_apply(td_engine_directory(d->engine), fresh->tenants, fresh->tenant_count, err);
  if (status != TD_OK) {
    td_http_tls_release(http_tls);
    return status;
  }

  td_http_server_use_tls(d->http, http_tls);
  td_store_follow(d->store, td_engine_directory(d->engine));
  for (int i = 0; i < TD_MAX_LISTENERS; i++) td_shm_socket_drop_revoked(d->shm_sockets[i]);
  td_durable_retry(d->compute.durable);
  if (tls) td_rpc_server_set_tls(d->server, tls);
  td_tls_release(d->tls);
  d->tls = td_tls_retain(tls);
  for (size_t i = 0; i < td_setting_count; i++)
    if (!td_setting_rows[i].reloads && fresh->marks[i] != d->options->marks[i])
      td_log(TD_LOG_WARNING, "%s has changed, which needs a restart",
             td_setting_key_of(&td_setting_rows[i]).text);
  return TD_OK;
}

void td_daemon_reload(td_daemon *d) {
  td_options fresh = {0};
  td_tls *tls = NULL;
  td_error err;
  td_status status = read_again(d->options, &fresh, &err);
  if (status == TD_OK) status = td_options_load_tls(&fresh, &tls, &err);
  if (status == TD_OK) status = adopt(d, &fresh, tls, &err);
  td_tls_release(tls);
  if (status != TD_OK) {
    td_log(TD_LOG_ERROR, "SIGHUP: kept the old settings: %s", err.text);
    td_options_free(&fresh);
    return;
  }
  /* The line is written if either level shows it. */
  td_log_set_level(TD_MAX(fresh.log_level, d->latest->log_level));
  td_log(TD_LOG_INFO, "SIGHUP: reloaded the settings, with %zu tenant%s", fresh.tenant_count,
         fresh.tenant_count == 1 ? "" : "s");
  td_log_set_level(fresh.log_level);
  td_options_free(&d->reloaded);
  d->reloaded = fresh;
  d->latest = &d->reloaded;
}
