/* The names that go into certificates and into the daemon's config. */
#ifndef TD_KEYS_NAMES_H
#define TD_KEYS_NAMES_H

#include "kernels/base/status.h"

/* Of a tenant, or of a client's certificate. It needs no quoting in a path. */
TD_MUST_USE td_status td_check_user_name(const char *name, td_error *err);

typedef struct {
  char text[256]; /* In its one usual spelling. */
  bool is_ip;
} td_host;

/* A DNS name, which may begin with "*.", or an IP address. */
TD_MUST_USE td_status td_host_parse(const char *word, td_host *out_host, td_error *err);

#endif
