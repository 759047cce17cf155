/* Where a tensor from the daemon goes, piece by piece: to stdout as text, or to a file. */
#ifndef TD_CLI_SINK_H
#define TD_CLI_SINK_H

#include <limits.h>

#include "client/cli/command.h"
#include "kernels/base/scalar.h"
#include "proto/formats/output.h"
#include "proto/formats/tensor_file.h"

/* For a command's table of flags. */
#define TD_OUTPUT_FLAG \
  { "--output", "FILE", "Write a .npy or .safetensors[:KEY] file; - is stdout", .alias = "-o" }
#define TD_FORMAT_FLAG \
  { "--format", "FORMAT", .help = "npy or safetensors, if the file's name does not say" }

typedef struct {
  char path[PATH_MAX]; /* Empty for text. */
  const char *key;
  td_save_format format;
  bool json;

  td_type type;
  size_t done; /* Bytes. */
  td_output *output;
  td_element split; /* The start of an element that the last piece ended in. */
  char *shown;      /* As long as the tensor, but only the elements to print take memory. */
  bool line_open;
} td_sink;

/* output is PATH, PATH.safetensors:KEY or "-", and format "npy" or "safetensors". Either may be
 * NULL. Both must outlive the sink. A failure is wrong usage. */
TD_MUST_USE td_status td_sink_init(td_sink *sink, const char *output, const char *format, bool json,
                                   td_error *err);

/* Finds out, before any time is spent on the tensor, whether it could be written. */
TD_MUST_USE td_status td_sink_check(td_sink *sink, const td_type *type, td_error *err);

/* A tensor is a begin, all of its bytes in pieces of any size, and an end. */
TD_MUST_USE td_status td_sink_begin(td_sink *sink, const td_type *type, td_error *err);
TD_MUST_USE td_status td_sink_write(td_sink *sink, const void *data, size_t bytes, td_error *err);
TD_MUST_USE td_status td_sink_end(td_sink *sink, td_error *err);

/* Gives up a tensor that has not ended. The sink may then take another. */
void td_sink_reset(td_sink *sink);

#endif
