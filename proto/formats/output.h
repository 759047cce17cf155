/* Writes a file whole or not at all. */
#ifndef TD_FORMATS_OUTPUT_H
#define TD_FORMATS_OUTPUT_H

#include <sys/uio.h>

#include "kernels/base/status.h"

/* Writes the parts aside and renames the result into place. A symbolic link is followed, a new file
 * obeys the umask, and a replaced one keeps its permissions. What cannot be replaced (/dev/stdout,
 * a pipe, a device) is written to directly.
 *
 * While the file aside has a name, the calling thread holds back SIGINT, SIGTERM, SIGHUP and
 * SIGQUIT. A program with other threads should block those in them. */
TD_MUST_USE td_status td_output_write(const char *path, const struct iovec *parts, size_t count,
                                      td_error *err);

/* Whether path is written to directly. */
bool td_output_is_stream(const char *path);

#endif
