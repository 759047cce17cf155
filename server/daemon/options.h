/* The daemon's settings. One table gives their names, their parsing and --help. */
#ifndef TD_DAEMON_OPTIONS_H
#define TD_DAEMON_OPTIONS_H

#include <stdio.h>

#include "proto/wire/address.h"
#include "server/engine/open.h"
#include "server/observe/log.h"

enum { TD_MAX_LISTENERS = 16 };

typedef struct {
  td_address listen[TD_MAX_LISTENERS];
  int listen_count;
  td_device_choice devices;
  int threads;               /* 0 when not given, */
  size_t memory, gpu_memory; /* as these are. */
  size_t max_message;
  int max_queued;
  int64_t drain_timeout_ns;
  const char *max_isa, *kernel_cache; /* NULL when not given. They point into the arguments. */
  td_log_level log_level;
  bool insecure, help, version;
} td_options;

/* Reads --name VALUE and --name=VALUE from the arguments after the program's name, and gives the
 * rest their defaults. A later value replaces an earlier one, unless the option repeats. */
TD_MUST_USE td_status td_options_parse(int count, char *const *arguments, td_options *out_options,
                                       td_error *err);

void td_options_print_help(FILE *out);

#endif
