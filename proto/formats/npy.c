#include "proto/formats/npy.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The magic string and two version bytes come first, and then the header's length. */
enum { MAGIC_BYTES = 6, LENGTH_OFFSET = 8, DATA_ALIGNMENT = 64 };

/* Only a structured dtype has a header of more than a few hundred bytes. */
#define MAX_HEADER_BYTES TD_MIB

td_status td_npy_locate(td_source *source, td_layout *out_layout, td_error *err) {
  unsigned char start[LENGTH_OFFSET];
  TD_TRY(td_source_require(source, sizeof start, "version number", err));
  TD_TRY(td_source_read(source, 0, sizeof start, start, err));
  if (memcmp(start, TD_NPY_MAGIC, MAGIC_BYTES) != 0)
    return td_fail(err, TD_INVALID_ARGUMENT, "it is not in .npy format");
  int major = start[MAGIC_BYTES], minor = start[MAGIC_BYTES + 1];
  if (major < 1 || major > 3 || minor != 0)
    return td_fail(err, TD_INVALID_ARGUMENT, ".npy version %d.%d is unknown; 1.0 to 3.0 are read",
                   major, minor);

  uint32_t length = 0;
  size_t length_bytes = major == 1 ? 2 : 4, header_offset = LENGTH_OFFSET + length_bytes;
  TD_TRY(td_source_require(source, header_offset, "header's length", err));
  TD_TRY(td_source_read(source, LENGTH_OFFSET, length_bytes, &length, err));
  if (length > MAX_HEADER_BYTES)
    return td_fail(err, TD_INVALID_ARGUMENT, "its header of %s is over the limit of %s",
                   td_format_size(length).text, td_format_size(MAX_HEADER_BYTES).text);
  *out_layout = (td_layout){.offset = header_offset + length};
  TD_TRY(td_source_require(source, out_layout->offset, "header", err));

  char *header;
  TD_TRY(td_source_copy(source, header_offset, length, &header, err));
  td_status status = td_npy_parse_header(header, out_layout, err);
  free(header);
  if (status == TD_OK)
    out_layout->source_end = out_layout->offset + td_type_bytes(&out_layout->type);
  return status;
}

td_status td_npy_preamble(const td_type *type, td_text *out_text, td_error *err) {
  if (type->dtype == TD_BF16)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   ".npy has no bf16; write a .safetensors file, or cast to f32 first");
  size_t size = td_dtype_size(type->dtype);
  td_text_append(out_text, TD_NPY_MAGIC "\1\0\0\0", LENGTH_OFFSET + 2);
  td_text_printf(out_text, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
                 size == 1 ? '|' : '<', td_npy_kind_letter(td_dtype_kind(type->dtype)), size);
  for (int i = 0; i < type->shape.rank; i++)
    td_text_printf(out_text, "%s%" PRId64, i ? ", " : "", type->shape.extents[i]);
  td_text_printf(out_text, "%s), }", type->shape.rank == 1 ? "," : "");
  size_t total = td_align_up(out_text->length + 1, DATA_ALIGNMENT);
  td_text_printf(out_text, "%*s\n", (int)(total - out_text->length - 1), "");
  if (out_text->failed) return td_out_of_memory(err, total);
  uint16_t length = (uint16_t)(total - LENGTH_OFFSET - sizeof length);
  memcpy(out_text->data + LENGTH_OFFSET, &length, sizeof length);
  return TD_OK;
}
