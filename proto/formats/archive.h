/* A file of several tensors under keys. Each format's own struct begins with this one. */
#ifndef TD_FORMATS_ARCHIVE_H
#define TD_FORMATS_ARCHIVE_H

#include "proto/formats/layout.h"

typedef struct td_archive td_archive;

struct td_archive {
  const char **keys;
  size_t key_count;
  /* Finds the tensor of keys[index], once. Its source lasts until the archive is closed. */
  td_status (*locate)(td_archive *, size_t index, td_layout *out_layout, td_source **out_source,
                      td_error *);
  void (*close)(td_archive *);
};

/* These set out_archive as soon as there is something to close, so also when they fail. The source
 * must outlive the archive. */
TD_MUST_USE td_status td_npz_open(td_source *source, td_archive **out_archive, td_error *err);
TD_MUST_USE td_status td_safetensors_open(td_source *source, td_archive **out_archive,
                                          td_error *err);

#endif
