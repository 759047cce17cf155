/* One durable tensor's file: safetensors, with the rest of what the daemon knows as metadata. Its
 * elements are written and read in order, a piece at a time. One thread at a time may call. */
#ifndef TD_DURABLE_FILE_H
#define TD_DURABLE_FILE_H

#include "server/durable/folder.h"
#include "server/store/store.h"

typedef struct {
  char tenant[TD_MAX_TENANT_NAME + 1];
  char name[TD_MAX_NAME_BYTES + 1];
  char device[32];
  bool shared;
  td_type type;
} td_label;

/* Start from {.fd = -1}. */
typedef struct {
  int fd;
  size_t bytes, at;
  struct evp_md_ctx_st *digest;
  char checksum[TD_SHA256_DIGITS + 1]; /* As the header has it. */
} td_file;

TD_MUST_USE td_status td_file_measure(const td_label *label, size_t *out_bytes, td_error *err);

/* The caller has set fd to an empty file. Finishing syncs it. */
TD_MUST_USE td_status td_file_write_label(td_file *file, const td_label *label, td_error *err);
TD_MUST_USE td_status td_file_write(td_file *file, const void *data, size_t bytes, td_error *err);
TD_MUST_USE td_status td_file_finish(td_file *file, td_error *err);

/* The caller has set fd and bytes. These give TD_DATA_LOSS for a file that is damaged or foreign.
 */
TD_MUST_USE td_status td_file_read_label(td_file *file, td_label *out_label, td_error *err);
TD_MUST_USE td_status td_file_read(td_file *file, void *out, size_t bytes, td_error *err);
TD_MUST_USE td_status td_file_verify(td_file *file, td_error *err);

void td_file_close(td_file *file);

#endif
