#include "proto/formats/tensor_file.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "proto/formats/archive.h"
#include "proto/formats/npy.h"
#include "proto/formats/safetensors.h"
#include "proto/formats/sniff.h"

struct td_tensor_file {
  td_source source;
  td_archive *archive; /* NULL for .npy. */
  const char *key;     /* The rest are the picked tensor's. */
  td_source *holder;
  td_layout layout;
  td_layout_cursor cursor;
};

static td_status open_file(td_tensor_file *file, const char *path, td_error *err) {
  td_format format;
  TD_TRY(td_source_open(&file->source, path, err));
  TD_TRY(td_sniff(&file->source, &format, err));
  if (format == TD_FORMAT_NPZ) return td_npz_open(&file->source, &file->archive, err);
  if (format == TD_FORMAT_NPY) return TD_OK;
  return td_safetensors_open(&file->source, &file->archive, err);
}

td_status td_tensor_file_open(const char *path, td_tensor_file **out_file, td_error *err) {
  td_tensor_file *file = calloc(1, sizeof *file);
  if (!file) return td_out_of_memory(err, sizeof *file);
  td_status status = open_file(file, path, err);
  if (status == TD_OK)
    *out_file = file;
  else
    td_tensor_file_close(file);
  return status;
}

void td_tensor_file_close(td_tensor_file *file) {
  if (!file) return;
  if (file->archive) file->archive->close(file->archive);
  td_source_close(&file->source);
  free(file->cursor.whole);
  free(file);
}

const char *const *td_tensor_file_keys(const td_tensor_file *file, size_t *out_count) {
  *out_count = file->archive ? file->archive->key_count : 0;
  return file->archive ? file->archive->keys : NULL;
}

/* People often leave out a prefix, so a key that contains the wrong one beats any other. */
static const char *nearest_key(const td_archive *archive, const char *wrong) {
  const char *nearest = archive->keys[0];
  int least = INT_MAX;
  for (size_t i = 0; i < archive->key_count; i++) {
    const char *key = archive->keys[i];
    int distance = td_edit_distance(key, wrong) - (strcasestr(key, wrong) ? 1000 : 0);
    if (distance >= least) continue;
    least = distance;
    nearest = key;
  }
  return nearest;
}

static td_status find_key(const td_archive *archive, const char *key, size_t *out_index,
                          td_error *err) {
  size_t count = archive->key_count;
  *out_index = 0;
  if (!count) return td_fail(err, TD_INVALID_ARGUMENT, "it holds no tensors");
  if (!key && count == 1) return TD_OK;
  if (!key) return td_fail(err, TD_NOT_FOUND, "it holds %zu tensors; name one as FILE:KEY", count);
  /* A zip archive can repeat a name, and NumPy then reads the last. */
  for (*out_index = count; (*out_index)-- > 0;)
    if (!strcmp(archive->keys[*out_index], key)) return TD_OK;
  return td_fail(err, TD_NOT_FOUND, "it has no tensor %s; the nearest key is %s",
                 td_quote(key).text, td_quote(nearest_key(archive, key)).text);
}

static td_status locate(td_tensor_file *file, const char *key, td_error *err) {
  if (file->archive) {
    size_t index;
    TD_TRY(find_key(file->archive, key, &index, err));
    file->key = file->archive->keys[index];
    TD_TRY(file->archive->locate(file->archive, index, &file->layout, &file->holder, err));
  } else if (key) {
    return td_fail(err, TD_INVALID_ARGUMENT, "a .npy file has one tensor and no keys, so not %s",
                   td_quote(key).text);
  } else {
    file->holder = &file->source;
    TD_TRY(td_npy_locate(&file->source, &file->layout, err));
  }
  /* A stream's length is checked when it is read. */
  return file->holder->ended ? td_source_require_end(file->holder, file->layout.source_end, err)
                             : TD_OK;
}

static td_status name_tensor(const td_tensor_file *file, td_status status, td_error *err) {
  if (status != TD_OK && file->key) td_error_prefix(err, "tensor %s", td_quote(file->key).text);
  return status;
}

td_status td_tensor_file_select(td_tensor_file *file, const char *key, td_type *out_type,
                                td_error *err) {
  TD_TRY(name_tensor(file, locate(file, key, err), err));
  *out_type = file->layout.type;
  return TD_OK;
}

td_status td_tensor_file_read(td_tensor_file *file, void *out, size_t bytes, td_error *err) {
  td_status status = td_layout_read(&file->layout, file->holder, &file->cursor, out, bytes, err);
  return name_tensor(file, status, err);
}

td_status td_tensor_file_preamble(td_save_format format, const char *key, const td_type *type,
                                  td_text *out_text, td_error *err) {
  return format == TD_SAVE_NPY ? td_npy_preamble(type, out_text, err)
                               : td_safetensors_preamble(&key, type, 1, out_text, err);
}
