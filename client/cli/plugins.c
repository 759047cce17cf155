#include "client/cli/plugins.h"

#include <string.h>
#include <unistd.h>

#include "kernels/plugin/load.h"

td_status td_load_plugin_flag(char *paths, td_error *err) {
  for (const char *path; (path = strsep(&paths, "\n"));) {
    if (!*path) return td_fail(err, TD_INVALID_ARGUMENT, "--plugin needs a file");
    int fd = -1;
    TD_TRY(td_plugin_load(path, &fd, err));
    close(fd);
  }
  return TD_OK;
}
