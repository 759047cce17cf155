/* Writes a file whole or not at all. */
#ifndef TD_FORMATS_OUTPUT_H
#define TD_FORMATS_OUTPUT_H

#include "kernels/base/status.h"

typedef struct td_output td_output;

/* The bytes go to a file aside, which a commit renames into place. A symbolic link is followed, a
 * new file obeys the umask, and a replaced one keeps its permissions. What cannot be replaced
 * (/dev/stdout, a pipe, a device) is written to directly. A process has one output at a time. */
TD_MUST_USE td_status td_output_open(const char *path, td_output **out_output, td_error *err);
TD_MUST_USE td_status td_output_write(td_output *output, const void *data, size_t bytes,
                                      td_error *err);
TD_MUST_USE td_status td_output_commit(td_output *output, td_error *err);

/* What was not committed is gone. Takes NULL too. */
void td_output_close(td_output *output);

/* For a thread that is about to end the process: removes the file aside, and blocks for ever the
 * thread that would make or commit one. */
void td_output_abandon(void);

/* Whether path is written to directly. */
bool td_output_is_stream(const char *path);

#endif
