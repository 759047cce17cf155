#include "server/daemon/settings.h"

#include <string.h>

#include "proto/wire/units.h"

static td_status set_switch(const td_setting *row, const char *text, void *member, td_error *err) {
  (void)row;
  *(bool *)member = !text || !strcmp(text, "true");
  if (*(bool *)member || !strcmp(text, "false")) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "%s is neither true nor false", td_quote(text).text);
}

static td_status set_count(const td_setting *row, const char *text, void *member, td_error *err) {
  int64_t count;
  TD_TRY(td_parse_count(text, row->least, row->most, &count, err));
  *(int *)member = (int)count;
  return TD_OK;
}

static td_status set_size(const td_setting *row, const char *text, void *member, td_error *err) {
  size_t *bytes = member;
  TD_TRY(td_parse_size(text, bytes, err));
  if (*bytes < (size_t)row->least)
    return td_fail(err, TD_INVALID_ARGUMENT, "%s is under the least, %s; a bare number is bytes",
                   td_quote(text).text, td_format_size((uint64_t)row->least).text);
  if (*bytes > (size_t)row->most)
    return td_fail(err, TD_INVALID_ARGUMENT, "%s is over the most, %s", td_quote(text).text,
                   td_format_size((uint64_t)row->most).text);
  return TD_OK;
}

/* protobuf stops one byte short of 2 GiB, and people type the round number. */
static td_status set_message_size(const td_setting *row, const char *text, void *member,
                                  td_error *err) {
  TD_TRY(set_size(row, text, member, err));
  *(size_t *)member = TD_MIN(*(size_t *)member, (size_t)INT32_MAX);
  return TD_OK;
}

static td_status set_duration(const td_setting *row, const char *text, void *member,
                              td_error *err) {
  TD_TRY(td_parse_duration(text, member, err));
  if (*(int64_t *)member >= row->least) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "it must be longer than 0");
}

static td_status set_text(const td_setting *row, const char *text, void *member, td_error *err) {
  if (!*text) return td_fail(err, TD_INVALID_ARGUMENT, "%s is empty", row->value_name);
  *(const char **)member = text;
  return TD_OK;
}

static td_status set_isa(const td_setting *row, const char *text, void *member, td_error *err) {
  TD_TRY(set_text(row, text, member, err));
  return td_cpu_check_isa(text, err);
}

static td_status set_log_level(const td_setting *row, const char *text, void *member,
                               td_error *err) {
  (void)row;
  return td_log_level_parse(text, member, err);
}

static td_status set_log_format(const td_setting *row, const char *text, void *member,
                                td_error *err) {
  (void)row;
  return td_log_format_parse(text, member, err);
}

static td_status set_http(const td_setting *row, const char *text, void *member, td_error *err) {
  (void)row;
  TD_CONTAINER_OF(member, td_options, http)->serves_http = true;
  return td_address_parse(text, member, err);
}

static td_status add_device(const td_setting *row, const char *text, void *member, td_error *err) {
  (void)row;
  return td_device_choice_add(member, text, err);
}

static td_status add_listener(const td_setting *row, const char *text, void *member,
                              td_error *err) {
  (void)row;
  td_options *options = TD_CONTAINER_OF(member, td_options, listen);
  if (options->listen_count == TD_MAX_LISTENERS)
    return td_fail(err, TD_INVALID_ARGUMENT, "the limit is %d addresses", TD_MAX_LISTENERS);
  return td_address_parse(text, &options->listen[options->listen_count++], err);
}

static td_status add_plugin(const td_setting *row, const char *text, void *member, td_error *err) {
  td_options *options = TD_CONTAINER_OF(member, td_options, plugins);
  if (options->plugin_count == TD_MAX_PLUGINS)
    return td_fail(err, TD_INVALID_ARGUMENT, "the limit is %d plugins", TD_MAX_PLUGINS);
  return set_text(row, text, &options->plugins[options->plugin_count++], err);
}

#define AT(member) offsetof(td_options, member)

const td_setting td_setting_rows[] = {
    {"config", "FILE", "Reads settings and tenants from a YAML file. A flag wins.", set_text,
     AT(config), .flag_only = true},
    {"check-config", NULL, "Checks the settings, and exits without listening.", set_switch,
     AT(check_config), .flag_only = true},
    {"listen", "ADDR", "HOST:PORT or unix:PATH. Port 0 picks a free one.", add_listener, AT(listen),
     .default_text = TD_DEFAULT_ADDRESS, .repeats = true, .kind = TD_SETTING_ADDRESS},
    {"http", "ADDR", "Serves /metrics and health over HTTP. Default: off.", set_http, AT(http),
     .kind = TD_SETTING_ADDRESS},
    {"models", "DIR", "Serves the ONNX models in this folder. Default: none.", set_text, AT(models),
     .kind = TD_SETTING_PATH},
    {"model-name", "NAME", "The model's name, if --models is one model's own folder.", set_text,
     .offset = AT(model_name)},
    {"plugin", "FILE", "Adds the ops of this shared library. Default: none.", add_plugin,
     AT(plugins), .repeats = true, .kind = TD_SETTING_PATH},
    {"tls-cert", "FILE", "The certificate, in PEM. Turns TLS on for every TCP address.", set_text,
     AT(tls_cert), .kind = TD_SETTING_PATH, .reloads = true},
    {"tls-key", "FILE", "Its private key, in PEM.", set_text, AT(tls_key), .kind = TD_SETTING_PATH,
     .reloads = true},
    {"tls-client-ca", "FILE", "Admits only clients with a certificate from this CA.", set_text,
     AT(tls_client_ca), .kind = TD_SETTING_PATH, .reloads = true},
    {"insecure", NULL, "Lets other hosts in without TLS or without tenants.", set_switch,
     .offset = AT(insecure)},
    {"device", "NAME", "auto, cpu, cuda:N, or cuda for every usable GPU.", add_device, AT(devices),
     .default_text = "auto", .repeats = true},
    {"threads", "N", "Compute threads. Default: the processors that it may use.", set_count,
     AT(threads), .least = 1, .most = TD_CPU_MAX_THREADS},
    {"memory", "SIZE", "Host memory for tensors. Default: half of what it may use.", set_size,
     AT(memory), .least = TD_KIB, .most = INT64_MAX},
    {"gpu-memory", "SIZE", "Memory of each GPU. Default: most of what is free.", set_size,
     AT(gpu_memory), .least = TD_KIB, .most = INT64_MAX},
    {"max-message", "SIZE", "The largest request, and the largest reply.", set_message_size,
     AT(max_message), .default_text = "128MiB", .least = TD_KIB, .most = 2 * TD_GIB},
    {"max-queued", "N", "Jobs that may wait for one device.", set_count, AT(max_queued),
     .default_text = "1024", .least = 1, .most = 8192},
    {"max-isa", "NAME", "baseline, avx2 or avx512. Default: the best that there is.", set_isa,
     .offset = AT(max_isa)},
    {"kernel-cache", "DIR", "Keeps compiled GPU kernels between starts. Default: off.", set_text,
     AT(kernel_cache), .kind = TD_SETTING_PATH},
    {"state-dir", "DIR", "Keeps durable tensors. Default: off.", set_text, AT(state_dir),
     .kind = TD_SETTING_PATH},
    {"client-timeout", "TIME", "How long a call waits for a stalled client.", set_duration,
     AT(client_timeout_ns), .default_text = "60s", .least = 1},
    {"drain-delay", "TIME", "How long it serves on after SIGTERM, as not ready.", set_duration,
     AT(drain_delay_ns), .default_text = "0s"},
    {"drain-timeout", "TIME", "How long SIGTERM waits for calls in flight.", set_duration,
     AT(drain_timeout_ns), .default_text = "25s"},
    {"log-level", "LEVEL", "error, warning, info or debug.", set_log_level, AT(log_level),
     .default_text = "info", .reloads = true},
    {"log-format", "FORM", "text or json.", set_log_format, AT(log_format), .default_text = "text"},
    {"help", NULL, "Prints this text.", set_switch, AT(help), .flag_only = true},
    {"version", NULL, "Prints the version.", set_switch, AT(version), .flag_only = true},
};

const size_t td_setting_count = TD_COUNTOF(td_setting_rows);
_Static_assert(TD_COUNTOF(td_setting_rows) <= TD_MAX_SETTINGS,
               "td_options has a mark for each row");

td_status td_setting_apply(const td_setting *row, const char *text, td_options *options,
                           td_error *err) {
  TD_TRY(row->set(row, text, (char *)options + row->offset, err));
  uint64_t *mark = &options->marks[row - td_setting_rows];
  *mark = row->repeats ? *mark * 31 + 1 : 1;
  for (const char *c = text ? text : "true"; *c; c++) *mark = *mark * 131 + (uint8_t)*c;
  return TD_OK;
}

td_setting_key td_setting_key_of(const td_setting *row) {
  td_setting_key key;
  snprintf(key.text, sizeof key.text, "%s", row->name);
  for (char *dash = key.text; (dash = strchr(dash, '-'));) *dash = '_';
  return key;
}
