#include "server/onnx/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "kernels/base/text.h"

void td_onnx_refuse(td_onnx_reader *reader, const char *format, ...) {
  if (reader->status != TD_OK) return;
  char text[sizeof reader->err->text];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  reader->status = td_fail(reader->err, TD_INVALID_ARGUMENT, "%s", text);
}

void td_onnx_lacks(td_onnx_reader *reader, const char *format, ...) {
  if (reader->model->lack[0]) return;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(reader->model->lack, sizeof reader->model->lack, format, arguments);
  va_end(arguments);
}

bool td_onnx_got(td_onnx_reader *reader, const void *memory) {
  if (!memory && reader->status == TD_OK)
    reader->status = td_onnx_no_memory(reader->model, reader->err);
  return reader->status == TD_OK;
}

bool td_onnx_added(td_onnx_reader *reader, const void *item, size_t count) {
  if (count > TD_ONNX_MAX_ITEMS)
    td_onnx_refuse(reader, "a list has more than %d items, the limit", TD_ONNX_MAX_ITEMS);
  return td_onnx_got(reader, item);
}

static void corrupt(td_onnx_reader *reader, const char *what, uint64_t at) {
  td_onnx_refuse(reader, "the file is corrupt, or is not ONNX: %s at byte %" PRIu64, what, at);
}

td_status td_read_fully(int fd, uint64_t offset, void *out, size_t bytes, td_error *err) {
  for (size_t done = 0; done < bytes;) {
    ssize_t got = pread(fd, (char *)out + done, bytes - done, (off_t)(offset + done));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return td_fail(err, TD_DATA_LOSS, "cannot read the file: %s", strerror(errno));
    if (!got) return td_fail(err, TD_DATA_LOSS, "the file was truncated while it was read");
    done += (size_t)got;
  }
  return TD_OK;
}

/* The bytes lie in the file, and fit the window. */
static const uint8_t *peek(td_onnx_reader *reader, uint64_t at, size_t bytes) {
  if (reader->status != TD_OK) return NULL;
  if (at < reader->window_start || at + bytes > reader->window_start + reader->window_bytes) {
    reader->window_start = at;
    reader->window_bytes = TD_MIN(sizeof reader->window, reader->size - at);
    reader->status =
        td_read_fully(reader->fd, at, reader->window, reader->window_bytes, reader->err);
    if (reader->status != TD_OK) return NULL;
  }
  return reader->window + (at - reader->window_start);
}

void td_read_range(td_onnx_reader *reader, td_range range, void *out) {
  size_t bytes = range.end - range.at;
  if (reader->status != TD_OK || !bytes) return;
  if (bytes > sizeof reader->window) {
    reader->status = td_read_fully(reader->fd, range.at, out, bytes, reader->err);
    return;
  }
  const uint8_t *data = peek(reader, range.at, bytes);
  if (data) memcpy(out, data, bytes);
}

static void overrun(td_onnx_reader *reader, const td_range *range) {
  if (range->end < reader->size)
    corrupt(reader, "a field runs past its message", range->at);
  else
    td_onnx_refuse(reader,
                   "the file is truncated, or is not ONNX: it ends after %" PRIu64
                   " bytes, inside a field that begins at byte %" PRIu64,
                   reader->size, range->at);
}

static uint64_t take_number(td_onnx_reader *reader, td_range *range, td_wire_form form) {
  size_t most = form == TD_WIRE_VARINT ? 10 : form == TD_WIRE_FIXED64 ? 8 : 4;
  size_t bytes = TD_MIN(most, range->end - range->at);
  const uint8_t *data = peek(reader, range->at, bytes);
  if (!data) return 0;
  uint64_t bits = 0;
  if (form != TD_WIRE_VARINT && bytes == most) {
    range->at += bytes;
    memcpy(&bits, data, bytes);
    return bits;
  }
  for (size_t i = 0; form == TD_WIRE_VARINT && i < bytes; i++) {
    bits |= (uint64_t)(data[i] & 0x7f) << 7 * i;
    if (data[i] & 0x80) continue;
    range->at += i + 1;
    return bits;
  }
  if (bytes == most) corrupt(reader, "a number has no end", range->at);
  overrun(reader, range);
  return 0;
}

bool td_next_field(td_onnx_reader *reader, td_range *message, td_field *out_field) {
  if (reader->status != TD_OK || message->at == message->end) return false;
  uint64_t start = message->at, tag = take_number(reader, message, TD_WIRE_VARINT), form = tag & 7;
  if (tag < 8 || (form > TD_WIRE_BYTES && form != TD_WIRE_FIXED32)) {
    corrupt(reader, "no field begins", start);
    return false;
  }
  *out_field = (td_field){.number = tag >> 3, .form = (td_wire_form)form, .range.at = message->at};
  out_field->bits =
      take_number(reader, message, form == TD_WIRE_BYTES ? TD_WIRE_VARINT : out_field->form);
  if (form == TD_WIRE_BYTES) {
    if (out_field->bits > message->end - message->at) {
      overrun(reader, &(td_range){start, message->end});
      return false;
    }
    out_field->range.at = message->at;
    message->at += out_field->bits;
  }
  out_field->range.end = message->at;
  return reader->status == TD_OK;
}

uint64_t td_field_number(td_onnx_reader *reader, const td_field *field, td_wire_form form) {
  if (field->form == form) return field->bits;
  corrupt(reader, "a field has the wrong type", field->range.at);
  return 0;
}

td_range td_field_range(td_onnx_reader *reader, const td_field *field) {
  return td_field_number(reader, field, TD_WIRE_BYTES) ? field->range : (td_range){0};
}

bool td_next_number(td_onnx_reader *reader, td_field *field, td_wire_form form,
                    uint64_t *out_bits) {
  if (field->form != TD_WIRE_BYTES) (void)td_field_number(reader, field, form);
  if (reader->status != TD_OK || field->range.at == field->range.end) return false;
  *out_bits = take_number(reader, &field->range, form);
  return reader->status == TD_OK;
}

const char *td_field_text(td_onnx_reader *reader, const td_field *field) {
  td_range range = td_field_range(reader, field);
  size_t bytes = range.end - range.at;
  if (bytes > TD_ONNX_MAX_TEXT) {
    td_onnx_lacks(reader, "a name or a string has %zu bytes, and the limit is %d", bytes,
                  TD_ONNX_MAX_TEXT);
    return "";
  }
  if (!bytes) return "";
  char *text = td_onnx_alloc(reader->model, bytes + 1, 1);
  if (!td_onnx_got(reader, text)) return "";
  td_read_range(reader, range, text);
  if (strlen(text) == bytes && td_is_utf8(text)) return text;
  td_onnx_lacks(reader, "the name or string %s is not UTF-8 text",
                td_quote_bytes(text, bytes).text);
  return "";
}
