#include "proto/wire/inflate.h"

#include <limits.h>
#define ZLIB_CONST
#include <zlib.h>

/* Returns whether the stream has input. */
static bool feed(z_stream *stream, const td_span **next, const td_span *end) {
  for (; !stream->avail_in && *next < end; ++*next) {
    TD_ASSERT((*next)->bytes <= UINT_MAX);
    stream->next_in = (*next)->data;
    stream->avail_in = (unsigned)(*next)->bytes;
  }
  return stream->avail_in;
}

td_status td_inflate(const td_span *spans, size_t span_count, const char *complaint,
                     td_inflate_sink *sink, void *context, td_error *err) {
  enum { GZIP_OR_ZLIB = 32 };
  unsigned char piece[32 * TD_KIB];
  z_stream stream = {.next_out = piece, .avail_out = sizeof piece};
  if (inflateInit2(&stream, MAX_WBITS + GZIP_OR_ZLIB) != Z_OK)
    return td_out_of_memory(err, 1 << MAX_WBITS);
  const td_span *end = span_count ? spans + span_count : spans;
  td_status status = TD_OK;
  for (bool over = false; status == TD_OK && !over;) {
    feed(&stream, &spans, end);
    int result = inflate(&stream, Z_NO_FLUSH);
    over = result == Z_STREAM_END && !feed(&stream, &spans, end);
    size_t bytes = sizeof piece - stream.avail_out;
    if (result == Z_MEM_ERROR) {
      status = td_out_of_memory(err, sizeof piece);
    } else if (result != Z_OK && result != Z_STREAM_END) {
      status =
          td_refuse(err, MALFORMED, "%s: %s", complaint, stream.msg ? stream.msg : "it is cut off");
    } else if (bytes && (over || !stream.avail_out)) {
      status = sink(context, (td_span){piece, bytes}, err);
      stream.next_out = piece;
      stream.avail_out = sizeof piece;
    }
    if (result == Z_STREAM_END) inflateReset(&stream);
  }
  inflateEnd(&stream);
  return status;
}
