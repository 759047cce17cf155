/* The state folder: its version mark, its lock, the names of its files, and changes to them that
 * last. These calls wait for the disk. The caller lets one thread at a time install or remove. */
#ifndef TD_DURABLE_FOLDER_H
#define TD_DURABLE_FOLDER_H

#include "kernels/base/status.h"
#include "server/tenant/policy.h"

enum { TD_STATE_FORMAT = 1, TD_SHA256_DIGITS = 64 };

typedef struct td_folder td_folder;

/* Of a file among the tensors. */
typedef struct {
  char text[TD_MAX_TENANT_NAME + TD_SHA256_DIGITS + 48];
} td_file_name;

/* Makes the folder if it is not there. One that is of another format, or in use, is not touched. */
TD_MUST_USE td_status td_folder_open(const char *path, td_folder **out_folder, td_error *err);

/* Refuses a folder of another format. It changes nothing, and passes one that is absent or in use.
 */
TD_MUST_USE td_status td_folder_check(const char *path, td_error *err);

/* Takes NULL too. */
void td_folder_close(td_folder *folder);

/* Where the tensors' files are, for the log. */
const char *td_folder_path(const td_folder *folder);

TD_MUST_USE td_status td_name_file(const char *tenant, const char *name, td_file_name *out_file,
                                   td_error *err);

/* Removes what a crash left unfinished, and calls visit for every other file. */
TD_MUST_USE td_status td_folder_scan(td_folder *folder,
                                     void (*visit)(void *context, const char *file), void *context,
                                     td_error *err);

/* Opens a regular file. */
TD_MUST_USE td_status td_folder_read(td_folder *folder, const char *file, int *out_fd,
                                     size_t *out_bytes, td_error *err);

/* Makes an empty file that a restart would remove. */
TD_MUST_USE td_status td_folder_draft(td_folder *folder, td_file_name *out_draft, int *out_fd,
                                      td_error *err);
void td_folder_discard(td_folder *folder, const td_file_name *draft);

/* Puts a synced draft in the place of file, or after a failure leaves all as it was. If the store
 * does not know a file there, one that is there all the same is kept under another name. */
TD_MUST_USE td_status td_folder_install(td_folder *folder, const td_file_name *draft,
                                        const td_file_name *file, bool known, td_error *err);

/* Removes the files, all or none. */
TD_MUST_USE td_status td_folder_remove(td_folder *folder, const td_file_name *files, size_t count,
                                       td_error *err);

/* A DISK error from errno. action completes "cannot". */
TD_MUST_USE td_status td_disk_failed(const char *action, td_error *err);

/* Writes 64 digits and a NUL. */
void td_format_sha256(const uint8_t digest[32], char *out_text);

#endif
