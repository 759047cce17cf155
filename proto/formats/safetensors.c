/* A .safetensors file is a 64-bit length, that many bytes of JSON, and the data, which the JSON
 * divides among the keys. */
#include "proto/formats/safetensors.h"

#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "proto/formats/archive.h"

enum { LENGTH_BYTES = 8, MAX_HEADER_BYTES = 100000000 /* The format's own limit. */ };

static const char metadata_key[] = "__metadata__";

typedef struct {
  td_archive base;
  td_source *source;
  json_t *header;
  uint64_t data_offset, data_bytes;
} safetensors;

static td_status damaged(const char *what, td_error *err) {
  return td_fail(err, TD_INVALID_ARGUMENT, "its safetensors header is damaged: %s", what);
}

static td_status read_range(const json_t *entry, uint64_t *out_begin, uint64_t *out_end,
                            td_error *err) {
  const json_t *offsets = json_object_get(entry, "data_offsets");
  const json_t *begin = json_array_get(offsets, 0), *end = json_array_get(offsets, 1);
  if (json_array_size(offsets) != 2 || !json_is_integer(begin) || !json_is_integer(end) ||
      json_integer_value(begin) < 0 || json_integer_value(end) < json_integer_value(begin))
    return damaged("data_offsets is not a range of bytes", err);
  *out_begin = (uint64_t)json_integer_value(begin);
  *out_end = (uint64_t)json_integer_value(end);
  return TD_OK;
}

static td_status read_type(const json_t *entry, td_type *out_type, td_error *err) {
  const char *name = json_string_value(json_object_get(entry, "dtype"));
  const json_t *shape = json_object_get(entry, "shape");
  if (!name || !json_is_array(shape)) return damaged("there is no dtype, or no shape", err);

  /* The format's names are our short ones in capitals. */
  int dtype = 0;
  while (dtype < TD_DTYPE_COUNT && strcasecmp(name, td_dtypes[dtype].name) != 0) dtype++;
  if (dtype == TD_DTYPE_COUNT)
    return td_fail(err, TD_INVALID_ARGUMENT, "its dtype %s is not supported", td_quote(name).text);

  int64_t extents[TD_MAX_RANK];
  for (size_t i = 0; i < TD_MIN(json_array_size(shape), TD_MAX_RANK); i++) {
    if (!json_is_integer(json_array_get(shape, i))) return damaged("an extent is no integer", err);
    extents[i] = json_integer_value(json_array_get(shape, i));
  }
  return td_type_make((td_dtype)dtype, extents, json_array_size(shape), out_type, err);
}

static td_status locate(td_archive *archive, size_t index, td_layout *out_layout,
                        td_source **out_source, td_error *err) {
  safetensors *file = TD_CONTAINER_OF(archive, safetensors, base);
  const json_t *entry = json_object_get(file->header, archive->keys[index]);
  uint64_t begin, end;
  td_type type;
  TD_TRY(read_range(entry, &begin, &end, err));
  TD_TRY(read_type(entry, &type, err));
  if (end - begin != td_type_bytes(&type))
    return td_fail(err, TD_INVALID_ARGUMENT, "%s%s needs %zu bytes, and the header gives %" PRIu64,
                   td_dtype_name(type.dtype), td_format_shape(&type.shape).text,
                   td_type_bytes(&type), end - begin);
  *out_layout = (td_layout){.type = type,
                            .offset = file->data_offset + begin,
                            .source_end = file->data_offset + file->data_bytes};
  *out_source = file->source;
  return TD_OK;
}

static void close_file(td_archive *archive) {
  safetensors *file = TD_CONTAINER_OF(archive, safetensors, base);
  json_decref(file->header);
  free(archive->keys);
  free(file);
}

static td_status read_header(safetensors *file, td_error *err) {
  uint64_t length;
  TD_TRY(td_source_read(file->source, 0, LENGTH_BYTES, &length, err));
  if (length > MAX_HEADER_BYTES)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "its header of %" PRIu64 " bytes is over the safetensors limit of %d", length,
                   MAX_HEADER_BYTES);
  file->data_offset = LENGTH_BYTES + length;
  TD_TRY(td_source_require(file->source, file->data_offset, "header", err));
  char *text;
  TD_TRY(td_source_copy(file->source, LENGTH_BYTES, length, &text, err));
  json_error_t problem;
  file->header = json_loadb(text, length, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &problem);
  free(text);
  return file->header ? TD_OK : damaged(td_quote(problem.text).text, err);
}

static td_status list_keys(safetensors *file, td_error *err) {
  size_t most = json_object_size(file->header) + 1;
  file->base.keys = calloc(most, sizeof *file->base.keys);
  if (!file->base.keys) return td_out_of_memory(err, most * sizeof *file->base.keys);
  size_t total = 0;
  const char *key;
  json_t *entry;
  json_object_foreach(file->header, key, entry) {
    if (!strcmp(key, metadata_key)) continue;
    uint64_t begin, end;
    TD_TRY(read_range(entry, &begin, &end, err));
    total = td_add_saturating(total, end - begin);
    file->data_bytes = TD_MAX(file->data_bytes, end);
    file->base.keys[file->base.key_count++] = key;
  }
  return total == file->data_bytes ? TD_OK : damaged("the tensors overlap or leave gaps", err);
}

td_status td_safetensors_open(td_source *source, td_archive **out_archive, td_error *err) {
  safetensors *file = malloc(sizeof *file);
  if (!file) return td_out_of_memory(err, sizeof *file);
  *file = (safetensors){.base = {.locate = locate, .close = close_file}, .source = source};
  *out_archive = &file->base;
  TD_TRY(read_header(file, err));
  return list_keys(file, err);
}

static td_status add_entry(json_t *entries, const char *key, const td_type *type, size_t offset,
                           td_error *err) {
  char dtype[8] = "";
  for (const char *c = td_dtype_name(type->dtype); *c; c++)
    dtype[strlen(dtype)] = (char)toupper((unsigned char)*c);
  if (type->dtype == TD_C128)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "safetensors has no dtype for c128; write .npy, or cast to c64");
  if (json_object_get(entries, key))
    return td_fail(err, TD_INVALID_ARGUMENT, "two tensors have the key %s", td_quote(key).text);
  if (strcmp(key, metadata_key) != 0 &&
      json_object_set_new(
          entries, key,
          json_pack("{s:s,s:o,s:[I,I]}", "dtype", dtype, "shape",
                    json_loads(td_format_shape(&type->shape).text, 0, NULL), "data_offsets",
                    (json_int_t)offset, (json_int_t)offset + (json_int_t)td_type_bytes(type))) == 0)
    return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "%s cannot be a key: a key is UTF-8, and not %s",
                 td_quote(key).text, metadata_key);
}

td_status td_safetensors_preamble(const char *const *keys, const td_type *types, size_t count,
                                  td_text *out_text, td_error *err) {
  json_t *entries = json_object();
  td_status status = entries ? TD_OK : td_out_of_memory(err, count);
  for (size_t i = 0, offset = 0; i < count && status == TD_OK; offset += td_type_bytes(&types[i++]))
    status = add_entry(entries, keys[i], &types[i], offset, err);
  char *header = status == TD_OK ? json_dumps(entries, JSON_COMPACT) : NULL;
  json_decref(entries);
  TD_TRY(status);
  if (!header) return td_out_of_memory(err, count);
  uint64_t length = td_align_up(strlen(header), LENGTH_BYTES);
  td_text_append(out_text, (const char *)&length, LENGTH_BYTES);
  td_text_printf(out_text, "%-*s", (int)length, header);
  free(header);
  return out_text->failed ? td_out_of_memory(err, length) : TD_OK;
}
