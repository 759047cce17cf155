/* --http. Without it, each of these does nothing. */
#include "server/daemon/state.h"

td_status td_daemon_convert_tls(const td_daemon *d, const td_tls *tls, td_http_tls **out_tls,
                                td_error *err) {
  *out_tls = NULL;
  if (!tls || !d->http) return TD_OK;
  return td_http_tls_create(tls->cert, tls->key, tls->client_ca, out_tls, err);
}

td_status td_daemon_open_http(td_daemon *d, int network_threads, td_error *err) {
  td_options *options = d->options;
  if (!options->serves_http) return TD_OK;
  td_http_options http = {.threads = 1, .max_connections = 128, options->client_timeout_ns};
  if (options->models) http.threads = network_threads, http.max_connections = 4096;
  TD_TRY(td_http_server_create(&options->http, &http, &d->http, err));
  td_http_tls *tls;
  TD_TRY(td_daemon_convert_tls(d, d->tls, &tls, err));
  td_http_server_use_tls(d->http, tls);
  return TD_OK;
}

td_status td_daemon_serve_http(td_daemon *d, td_error *err) {
  if (!d->http) return TD_OK;
  d->monitoring = (td_monitoring){&d->compute, &d->health};
  td_monitoring_serve(d->http, &d->monitoring);
  td_inference_serve_http(d->http, &d->inference);
  return td_http_server_start(d->http, td_engine_directory(d->engine), err);
}
