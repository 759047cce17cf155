/* Reads varints from a message that lies in scattered spans. */
#ifndef TD_WIRE_READER_H
#define TD_WIRE_READER_H

#include "kernels/base/spans.h"

typedef struct td_byte_span td_span;

/* Returns false if the varint is cut off or does not fit in 64 bits. */
TD_MUST_USE bool td_reader_long_varint(td_reader *reader, uint64_t *out_value);

/* The same, and quick for a single byte, which is what most tags and lengths have. */
TD_MUST_USE static inline bool td_reader_varint(td_reader *reader, uint64_t *out_value) {
  if (!reader->left || !reader->in_span || *reader->at >= 0x80)
    return td_reader_long_varint(reader, out_value);
  reader->in_span--;
  reader->left--;
  *out_value = *reader->at++;
  return true;
}

#endif
