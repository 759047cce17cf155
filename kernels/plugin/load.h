/* Loads plugins into the registry, for good. Call before a second thread uses that. */
#ifndef TD_PLUGIN_LOAD_H
#define TD_PLUGIN_LOAD_H

#include "kernels/ops/plugin.h"

/* The path is never searched for. Errors begin with it, and some of the file's ops may stay then.
 *
 * *fd is -1, or the file as an earlier image of this process loaded it, which then counts whatever
 * has become of the path. On success it is that file, open until the caller closes it. */
TD_MUST_USE td_status td_plugin_load(const char *path, int *fd, td_error *err);

/* Checks what a plugin says of itself, and adds its ops. */
TD_MUST_USE td_status td_plugin_add(const tensord_plugin *plugin, const char *file, td_error *err);

#endif
