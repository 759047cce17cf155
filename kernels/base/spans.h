/* Bytes that lie in scattered spans, as a transport delivers them. A reader is a plain value: a
 * copy of it remembers a place. */
#ifndef TD_BASE_SPANS_H
#define TD_BASE_SPANS_H

#include "kernels/base/macros.h"

/* bytes may be 0. */
struct td_byte_span {
  const void *data;
  size_t bytes;
};

typedef struct td_reader {
  const struct td_byte_span *next_span;
  const uint8_t *at;
  size_t in_span; /* Bytes at at. */
  size_t left;    /* Bytes that may still be read. Lowering it confines the reader. */
} td_reader;

/* The array and its bytes must outlive the reader. */
td_reader td_reader_open(const struct td_byte_span *spans, size_t span_count);

/* Makes at point to the next byte, which must be there. */
static inline void td_reader_find_bytes(td_reader *reader) {
  while (!reader->in_span) {
    reader->at = reader->next_span->data;
    reader->in_span = reader->next_span->bytes;
    reader->next_span++;
  }
}

/* Copies the next bytes to out, or skips them if out is NULL. They must be there. */
void td_reader_take(td_reader *reader, void *out, size_t bytes);

#endif
