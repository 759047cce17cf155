/* Bytes to parse: a regular file, which is read where it is needed, or a stream (a pipe, a zip
 * member), which is buffered as far as it has been reached. A stream's buffer grows with the bytes
 * that arrive and never by what a header claims. */
#ifndef TD_FORMATS_SOURCE_H
#define TD_FORMATS_SOURCE_H

#include "kernels/base/status.h"

typedef struct td_source td_source;

/* Reads up to capacity bytes of a stream. A count of 0 is its end. */
typedef td_status td_source_pull(td_source *source, void *out, size_t capacity, size_t *out_count,
                                 td_error *err);

struct td_source {
  int fd;               /* Or -1. */
  td_source_pull *pull; /* NULL for a regular file. */
  void *stream;         /* For pull's own use. */
  uint64_t size;        /* Bytes known to be there. */
  bool ended;           /* size is final. */
  char *buffer;
  size_t capacity;
  uint64_t passed; /* Bytes of a stream that have been read past the buffer. */
};

/* Close the source whether or not this succeeds. */
TD_MUST_USE td_status td_source_open(td_source *source, const char *path, td_error *err);
void td_source_from_stream(td_source *source, td_source_pull *pull, void *stream);
void td_source_close(td_source *source);

/* Reads on until size is at least end, or final. */
TD_MUST_USE td_status td_source_reach(td_source *source, uint64_t end, td_error *err);

/* The same, but a source that is too short is an error. what is the part that ends at end. */
TD_MUST_USE td_status td_source_require(td_source *source, uint64_t end, const char *what,
                                        td_error *err);

/* Fails unless the source ends exactly at end. */
TD_MUST_USE td_status td_source_require_end(td_source *source, uint64_t end, td_error *err);

/* These three take a range that has been reached. */
TD_MUST_USE td_status td_source_read(td_source *source, uint64_t offset, size_t bytes, void *out,
                                     td_error *err);

/* Gives a copy for the caller to free(), followed by a NUL. */
TD_MUST_USE td_status td_source_copy(td_source *source, uint64_t offset, size_t bytes,
                                     char **out_copy, td_error *err);

/* Gives the bytes for the caller to free(). A stream hands over its buffer, so only closing may
 * follow. */
TD_MUST_USE td_status td_source_take(td_source *source, uint64_t offset, size_t bytes,
                                     char **out_bytes, td_error *err);

/* These two go on through a stream without keeping its bytes. They only go forward, and nothing but
 * closing may follow them. data_end is where the source must end, and a regular file does. */
TD_MUST_USE td_status td_source_pass(td_source *source, uint64_t offset, size_t bytes, void *out,
                                     uint64_t data_end, td_error *err);
TD_MUST_USE td_status td_source_pass_rest(td_source *source, uint64_t data_end, td_error *err);

#endif
