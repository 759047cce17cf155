#include "proto/wire/reader.h"

bool td_reader_long_varint(td_reader *reader, uint64_t *out_value) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && reader->left; shift += 7) {
    td_reader_find_bytes(reader);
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
