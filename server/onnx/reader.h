/* Walks the protobuf fields of a file through a small window, so that a weight goes from the file
 * straight to its buffer. The file is not mapped, as one that shrank would end the process.
 * Private to server/onnx.
 *
 * Failures stick. After the first there are no more fields, and every value is 0 or "". */
#ifndef TD_ONNX_READER_H
#define TD_ONNX_READER_H

#include "server/onnx/model.h"

typedef struct {
  td_onnx_model *model;
  const char *folder; /* In which the file lies. */
  const char *root;   /* Which external data may not leave. */
  const char *file;   /* Its path from root. */
  int fd;
  uint64_t size;
  td_status status;
  td_error *err;
  int depth;
  size_t node_count, port_count, tensor_count, function_count;
  uint64_t window_start;
  size_t window_bytes;
  uint8_t window[16384];
} td_onnx_reader;

/* The part of the file that is still to be read of a message, a string or a packed list. */
typedef struct {
  uint64_t at, end;
} td_range;

typedef enum {
  TD_WIRE_VARINT = 0,
  TD_WIRE_FIXED64 = 1,
  TD_WIRE_BYTES = 2,
  TD_WIRE_FIXED32 = 5,
} td_wire_form;

typedef struct {
  uint64_t number;
  td_wire_form form;
  uint64_t bits;  /* Of a number. */
  td_range range; /* Of the value, whatever its form. */
} td_field;

void td_onnx_init(td_onnx_model *model, const td_onnx_memory *memory);

/* Fails with TD_INVALID_ARGUMENT, unless it has failed already. */
void td_onnx_refuse(td_onnx_reader *reader, const char *format, ...) TD_PRINTF(2, 3);
/* Notes what we do not implement, and reads on. */
void td_onnx_lacks(td_onnx_reader *reader, const char *format, ...) TD_PRINTF(2, 3);
/* Fails if an allocation gave NULL. */
bool td_onnx_got(td_onnx_reader *reader, const void *memory);
/* The same for an item that was appended to a list of count, which may also be too long. */
bool td_onnx_added(td_onnx_reader *reader, const void *item, size_t count);

/* Gives false at the end of the message. */
bool td_next_field(td_onnx_reader *reader, td_range *message, td_field *out_field);

/* These refuse a field of another form. */
uint64_t td_field_number(td_onnx_reader *reader, const td_field *field, td_wire_form form);
td_range td_field_range(td_onnx_reader *reader, const td_field *field);
const char *td_field_text(td_onnx_reader *reader, const td_field *field); /* UTF-8 with no NUL. */

/* Takes the next number from one field of a repeated number, packed or not. */
bool td_next_number(td_onnx_reader *reader, td_field *field, td_wire_form form, uint64_t *out_bits);

void td_read_range(td_onnx_reader *reader, td_range range, void *out);
/* From any file. One that ends too soon is refused. */
TD_MUST_USE td_status td_read_fully(int fd, uint64_t offset, void *out, size_t bytes,
                                    td_error *err);

/* Gives NULL after a failure. */
td_onnx_tensor *td_read_tensor(td_onnx_reader *reader, td_range message);

/* Opens the file of a tensor's external data. */
TD_MUST_USE td_status td_open_external(const td_onnx_reader *reader, const char *location,
                                       int *out_fd, uint64_t *out_size, td_error *err);

/* Refuses what is no regular file, and what git-lfs leaves in place of one. */
TD_MUST_USE td_status td_check_file(int fd, uint64_t *out_size, td_error *err);

#endif
