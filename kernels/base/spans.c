#include "kernels/base/spans.h"

#include <string.h>

td_reader td_reader_open(const struct td_byte_span *spans, size_t span_count) {
  td_reader reader = {.next_span = spans};
  for (size_t i = 0; i < span_count; i++) reader.left += spans[i].bytes;
  return reader;
}

void td_reader_take(td_reader *reader, void *out, size_t bytes) {
  TD_ASSERT(bytes <= reader->left);
  reader->left -= bytes;
  for (size_t done = 0; done < bytes;) {
    td_reader_find_bytes(reader);
    size_t step = TD_MIN(bytes - done, reader->in_span);
    if (out) memcpy((char *)out + done, reader->at, step);
    reader->at += step;
    reader->in_span -= step;
    done += step;
  }
}

void td_marks_fill(td_reader start, td_reader *out_marks) {
  *out_marks = start;
  while (start.left >= TD_BYTES_PER_MARK) {
    td_reader_take(&start, NULL, TD_BYTES_PER_MARK);
    *++out_marks = start;
  }
}

td_reader td_marks_seek(const td_reader *marks, size_t offset) {
  TD_ASSERT(offset <= marks->left);
  td_reader reader = marks[offset / TD_BYTES_PER_MARK];
  td_reader_take(&reader, NULL, offset % TD_BYTES_PER_MARK);
  return reader;
}
