#include "proto/wire/reader.h"

#include <string.h>

td_reader td_reader_open(const td_span *spans, size_t span_count) {
  td_reader reader = {.next_span = spans};
  for (size_t i = 0; i < span_count; i++) reader.left += spans[i].bytes;
  return reader;
}

/* At least one byte must be left. */
static void find_bytes(td_reader *reader) {
  while (!reader->in_span) {
    reader->at = reader->next_span->data;
    reader->in_span = reader->next_span->bytes;
    reader->next_span++;
  }
}

void td_reader_take(td_reader *reader, void *out, size_t bytes) {
  TD_ASSERT(bytes <= reader->left);
  reader->left -= bytes;
  for (size_t done = 0; done < bytes;) {
    find_bytes(reader);
    size_t step = TD_MIN(bytes - done, reader->in_span);
    if (out) memcpy((char *)out + done, reader->at, step);
    reader->at += step;
    reader->in_span -= step;
    done += step;
  }
}

bool td_reader_varint(td_reader *reader, uint64_t *out_value) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && reader->left; shift += 7) {
    find_bytes(reader);
    uint8_t byte = *reader->at++;
    reader->in_span--;
    reader->left--;
    value |= (uint64_t)(byte & 0x7f) << shift;
    if (byte < 0x80) {
      *out_value = value;
      return shift < 63 || byte <= 1;
    }
  }
  return false;
}
