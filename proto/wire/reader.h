/* Reads bytes and varints from a message that lies in scattered spans, as a transport delivers it.
 * A reader is a plain value: a copy of it remembers a place. */
#ifndef TD_WIRE_READER_H
#define TD_WIRE_READER_H

#include "kernels/base/macros.h"

/* bytes may be 0. */
typedef struct {
  const void *data;
  size_t bytes;
} td_span;

typedef struct {
  const td_span *next_span;
  const uint8_t *at;
  size_t in_span; /* Bytes at at. */
  size_t left;    /* Bytes that may still be read. Lowering it confines the reader. */
} td_reader;

/* The array and its bytes must outlive the reader. */
td_reader td_reader_open(const td_span *spans, size_t span_count);

/* Copies the next bytes to out, or skips them if out is NULL. They must be there. */
void td_reader_take(td_reader *reader, void *out, size_t bytes);

/* Returns false if the varint is cut off or does not fit in 64 bits. */
TD_MUST_USE bool td_reader_varint(td_reader *reader, uint64_t *out_value);

#endif
