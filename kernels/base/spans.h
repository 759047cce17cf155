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

/* Marks are readers that stand evenly apart, the first at the start. With them a place is found
 * without passing every span before it. */
enum { TD_BYTES_PER_MARK = 256 * 1024 };

static inline size_t td_mark_count(size_t bytes) { return bytes / TD_BYTES_PER_MARK + 1; }
void td_marks_fill(td_reader start, td_reader *out_marks);
td_reader td_marks_seek(const td_reader *marks, size_t offset);

#endif
