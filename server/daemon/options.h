/* What the flags and the config file say. settings.h has the table of them. */
#ifndef TD_DAEMON_OPTIONS_H
#define TD_DAEMON_OPTIONS_H

#include <stdio.h>

#include "kernels/base/arena.h"
#include "proto/wire/address.h"
#include "server/engine/open.h"
#include "server/observe/log.h"

enum { TD_MAX_LISTENERS = 16, TD_MAX_PLUGINS = 32, TD_MAX_SETTINGS = 48 };

typedef struct {
  const char *bytes; /* A NUL follows them. */
  size_t length;
} td_file_text;

/* A text is NULL when it was not given. It lies in the arguments or in the arena. */
typedef struct {
  td_address listen[TD_MAX_LISTENERS];
  int listen_count;
  td_address http;
  bool serves_http;
  const char *tls_cert, *tls_key, *tls_client_ca; /* Paths. */
  td_device_choice devices;
  int threads;               /* 0 when not given, */
  size_t memory, gpu_memory; /* as these are. */
  size_t max_message;
  int max_queued;
  int64_t client_timeout_ns, drain_delay_ns, drain_timeout_ns;
  const char *max_isa, *kernel_cache, *state_dir, *models, *model_name, *config;
  const char *plugins[TD_MAX_PLUGINS]; /* Paths. */
  int plugin_count;
  td_log_level log_level;
  td_log_format log_format;
  bool insecure, check_config, help, version;
  const td_tenant_policy *tenants;
  size_t tenant_count;

  /* What it was read from. */
  char *const *arguments;
  int argument_count;
  td_file_text config_text;
  uint64_t marks[TD_MAX_SETTINGS]; /* A hash of each setting's text, or 0 while it has none. */
  td_arena arena;
} td_options;

/* Reads --name VALUE and --name=VALUE from the arguments after the program's name, then the config
 * file, and gives the rest their defaults. A later value replaces an earlier one, unless the option
 * repeats. config_text, unless it is NULL, stands for the file's contents. No error repeats a
 * token. Free the options after a failure too. */
TD_MUST_USE td_status td_options_parse(int count, char *const *arguments,
                                       const td_file_text *config_text, td_options *out_options,
                                       td_error *err);

void td_options_free(td_options *options);

void td_options_print_help(FILE *out);

#endif
