/* The folder that failures are saved in. A process may save from one thread at a time. */
#ifndef TD_CLI_FUZZ_FOLDER_H
#define TD_CLI_FUZZ_FOLDER_H

#include "client/cli/fuzz/case.h"
#include "kernels/base/text.h"

typedef struct {
  td_text json, script;
} td_saved_paths;

/* Whether the folder can be written to, or made. It makes nothing. */
TD_MUST_USE td_status td_folder_check(const char *folder, td_error *err);

/* Saves a case that names its device, and its script, and makes the folder and those above it if
 * need be. A file that holds something else is kept, and the new names get a number. Start the
 * paths from {0}, and free them whether or not this succeeds. */
TD_MUST_USE td_status td_folder_save(const char *folder, const td_case *c,
                                     td_saved_paths *out_paths, td_error *err);
void td_saved_paths_free(td_saved_paths *paths);

#endif
