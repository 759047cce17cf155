#include "server/daemon/settings.h"
#include "server/daemon/state.h"

static td_status adopt(td_daemon *d, const td_options *fresh, td_error *err) {
  TD_TRY(
      td_directory_apply(td_engine_directory(d->engine), fresh->tenants, fresh->tenant_count, err));
  td_log_set_level(fresh->log_level);
  for (size_t i = 0; i < td_setting_count; i++)
    if (!td_settings[i].reloads && fresh->marks[i] != d->options->marks[i])
      td_log(TD_LOG_WARNING, "%s has changed, which needs a restart",
             td_setting_key_of(&td_settings[i]).text);
  return TD_OK;
}

void td_daemon_reload(td_daemon *d) {
  td_options fresh;
  td_error err;
  td_status status =
      td_options_parse(d->options->argument_count, d->options->arguments, NULL, &fresh, &err);
  if (status == TD_OK) status = adopt(d, &fresh, &err);
  if (status == TD_OK)
    td_log(TD_LOG_INFO, "SIGHUP: reloaded the settings, with %zu tenants", fresh.tenant_count);
  else
    td_log(TD_LOG_ERROR, "SIGHUP: kept the old settings: %s", err.text);
  td_options_free(&fresh);
}
