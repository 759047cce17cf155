/* Writes small files that belong together, such as a key and its certificate. */
#ifndef TD_KEYS_NEW_FILES_H
#define TD_KEYS_NEW_FILES_H

#include "kernels/base/status.h"

enum { TD_MAX_NEW_FILES = 2 };

typedef struct {
  const char *path, *text;
  bool secret; /* Only its owner can read it, from its first byte on. */
} td_new_file;

/* All are on the disk when this succeeds, and none has changed if one could not be written. Unless
 * replace is set, a file or a link that is in the way is ALREADY_EXISTS. */
TD_MUST_USE td_status td_write_new_files(const td_new_file *files, size_t count, bool replace,
                                         td_error *err);

/* Fails as that would. */
TD_MUST_USE td_status td_check_absent(const char *path, td_error *err);

#endif
