/* The one table of the daemon's settings. A row is a flag, a key of the config file and a line of
 * --help. */
#ifndef TD_DAEMON_SETTINGS_H
#define TD_DAEMON_SETTINGS_H

#include "server/daemon/options.h"

typedef struct td_setting td_setting;

struct td_setting {
  const char *name;
  const char *value_name; /* NULL for a switch. */
  const char *help;
  td_status (*set)(const td_setting *row, const char *text, void *member, td_error *err);
  size_t offset;
  const char *default_text; /* Parsed when the setting is not given. */
  int64_t least, most;
  /* In the config file a relative path, a socket's too, counts from the file's folder. */
  enum { TD_SETTING_PLAIN, TD_SETTING_PATH, TD_SETTING_ADDRESS } kind;
  bool repeats, flag_only;
  bool reloads; /* SIGHUP takes a new value. */
};

extern const td_setting td_setting_rows[];
extern const size_t td_setting_count;

/* text is NULL for a bare switch, and must last as long as options. */
TD_MUST_USE td_status td_setting_apply(const td_setting *row, const char *text, td_options *options,
                                       td_error *err);

typedef struct {
  char text[32];
} td_setting_key;

/* The name with _ for -. */
td_setting_key td_setting_key_of(const td_setting *row);

#endif
