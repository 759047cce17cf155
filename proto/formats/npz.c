/* An .npz file is a zip archive with a member KEY.npy for each array. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zip.h>

#include "proto/formats/archive.h"
#include "proto/formats/npy.h"

static const char suffix[] = ".npy";

typedef struct {
  td_archive base;
  zip_t *zip;
  zip_uint64_t *members; /* By key. */
  zip_file_t *member_file;
  td_source member;
} npz;

static td_status zip_failed(zip_error_t *problem, td_error *err) {
  int code = zip_error_code_zip(problem);
  if (code == ZIP_ER_NOZIP)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "it is cut off or damaged: the directory that ends a zip archive is missing");
  if (code == ZIP_ER_NOPASSWD) return td_fail(err, TD_INVALID_ARGUMENT, "it is encrypted");
  return td_fail(err, TD_INVALID_ARGUMENT, "the zip archive is %s: %s",
                 code == ZIP_ER_COMPNOTSUPP ? "unreadable" : "damaged",
                 zip_error_strerror(problem));
}

/* libzip checks the CRC when a read meets the member's end, which td_layout_read() makes sure of.
 */
static td_status pull_member(td_source *source, void *out, size_t capacity, size_t *out_count,
                             td_error *err) {
  zip_int64_t count = zip_fread(source->stream, out, capacity);
  if (count < 0) return zip_failed(zip_file_get_error(source->stream), err);
  *out_count = (size_t)count;
  return TD_OK;
}

static td_status locate(td_archive *archive, size_t index, td_layout *out_layout,
                        td_source **out_source, td_error *err) {
  npz *file = TD_CONTAINER_OF(archive, npz, base);
  zip_stat_t info;
  if (zip_stat_index(file->zip, file->members[index], 0, &info) != 0 ||
      !(file->member_file = zip_fopen_index(file->zip, file->members[index], 0)))
    return zip_failed(zip_get_error(file->zip), err);
  td_source_from_stream(&file->member, pull_member, file->member_file);
  TD_TRY(td_npy_locate(&file->member, out_layout, err));
  if (out_layout->source_end != info.size)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "it is cut off or damaged: its header needs %" PRIu64
                   " bytes, and the archive declares %" PRIu64,
                   out_layout->source_end, info.size);
  *out_source = &file->member;
  return TD_OK;
}

static void close_file(td_archive *archive) {
  npz *file = TD_CONTAINER_OF(archive, npz, base);
  td_source_close(&file->member);
  if (file->member_file) zip_fclose(file->member_file);
  if (file->zip) zip_discard(file->zip);
  for (size_t i = 0; i < archive->key_count; i++) free((char *)archive->keys[i]);
  free(archive->keys);
  free(file->members);
  free(file);
}

static zip_source_t *wrap_source(const td_source *source, zip_error_t *problem) {
  if (source->pull) return zip_source_buffer_create(source->buffer, source->size, 0, problem);
  int fd = dup(source->fd);
  FILE *stream = fd < 0 ? NULL : fdopen(fd, "rb");
  zip_source_t *wrapped = stream ? zip_source_filep_create(stream, 0, -1, problem) : NULL;
  if (wrapped) return wrapped;
  zip_error_set(problem, ZIP_ER_OPEN, 0);
  if (stream)
    fclose(stream);
  else if (fd >= 0)
    close(fd);
  return NULL;
}

static td_status open_zip(npz *file, td_source *source, td_error *err) {
  TD_TRY(td_source_reach(source, UINT64_MAX, err)); /* The directory comes last. */
  zip_error_t problem;
  zip_error_init(&problem);
  zip_source_t *wrapped = wrap_source(source, &problem);
  if (wrapped) file->zip = zip_open_from_source(wrapped, ZIP_RDONLY, &problem);
  td_status status = file->zip ? TD_OK : zip_failed(&problem, err);
  if (!file->zip) zip_source_free(wrapped);
  zip_error_fini(&problem);
  return status;
}

static bool ends_with(const char *name, const char *end) {
  return strlen(name) >= strlen(end) && !strcmp(name + strlen(name) - strlen(end), end);
}

static td_status list_keys(npz *file, td_error *err) {
  size_t count = (size_t)zip_get_num_entries(file->zip, 0);
  file->base.keys = calloc(count + 1, sizeof *file->base.keys);
  file->members = calloc(count + 1, sizeof *file->members);
  if (!file->base.keys || !file->members) return td_out_of_memory(err, count * sizeof(char *));
  for (size_t i = 0; i < count; i++) {
    const char *name = zip_get_name(file->zip, i, ZIP_FL_ENC_GUESS);
    if (!name) return zip_failed(zip_get_error(file->zip), err);
    if (ends_with(name, "/data.pkl"))
      return td_fail(err, TD_INVALID_ARGUMENT,
                     "it is a PyTorch checkpoint, whose pickle can run code and is never loaded; "
                     "save it with safetensors.torch.save_file");
    /* The Finder adds a shadow of each file that it zips. */
    if (!ends_with(name, suffix) || strstr(name, "__MACOSX/") == name) continue;
    char *key = strndup(name, strlen(name) - strlen(suffix));
    if (!key) return td_out_of_memory(err, strlen(name));
    file->members[file->base.key_count] = i;
    file->base.keys[file->base.key_count++] = key;
  }
  if (count && !file->base.key_count)
    return td_fail(err, TD_INVALID_ARGUMENT, "it is a zip archive with no .npy member; one is %s",
                   td_quote(zip_get_name(file->zip, 0, ZIP_FL_ENC_GUESS)).text);
  return TD_OK;
}

td_status td_npz_open(td_source *source, td_archive **out_archive, td_error *err) {
  npz *file = malloc(sizeof *file);
  if (!file) return td_out_of_memory(err, sizeof *file);
  *file = (npz){.base = {.locate = locate, .close = close_file}, .member.fd = -1};
  *out_archive = &file->base;
  TD_TRY(open_zip(file, source, err));
  return list_keys(file, err);
}
