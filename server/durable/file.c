#include "server/durable/file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Every header begins so. The checksum follows, and covers all that is after it. */
#define OPENING "{\"__metadata__\":{\"sha256\":\""
#define METADATA "__metadata__"

enum {
  LENGTH_BYTES = 8,
  CHECKSUM_AT = LENGTH_BYTES + sizeof OPENING - 1,
  COVERED_FROM = CHECKSUM_AT + TD_SHA256_DIGITS,
  DATA_ALIGNMENT = 64,
  MOST_HEADER_BYTES = 4096,
};

/* So much of a file may be in the page cache. */
#define CACHED_BYTES (32 * TD_MIB)

typedef struct {
  char bytes[MOST_HEADER_BYTES];
  size_t length;
} header;

static td_status damaged(const char *how, td_error *err) {
  return td_fail(err, TD_DATA_LOSS, "%s", how);
}

static const char *key_of(const td_label *label) {
  return strcmp(label->name, METADATA) != 0 ? label->name : "tensor";
}

static td_status make_header(const td_label *label, header *out, td_error *err) {
  char dtype[8] = "", blank[TD_SHA256_DIGITS + 1] = "";
  for (const char *c = td_dtype_name(label->type.dtype); *c; c++)
    dtype[strlen(dtype)] = (char)toupper((unsigned char)*c);
  memset(blank, '0', TD_SHA256_DIGITS);
  json_t *json =
      json_pack("{s:{s:s,s:s,s:s,s:s,s:s},s:{s:s,s:o,s:[i,I]}}", METADATA, "sha256", blank,
                "tenant", label->tenant, "name", label->name, "device", label->device, "shared",
                label->shared ? "true" : "false", key_of(label), "dtype", dtype, "shape",
                json_loads(td_format_shape(&label->type.shape).text, 0, NULL), "data_offsets", 0,
                (json_int_t)td_type_bytes(&label->type));
  memset(out->bytes, ' ', sizeof out->bytes);
  size_t room = sizeof out->bytes - LENGTH_BYTES;
  size_t length = json_dumpb(json, out->bytes + LENGTH_BYTES, room, JSON_COMPACT);
  json_decref(json);
  if (!length) return td_out_of_memory(err, room);
  TD_ASSERT(length <= room && !memcmp(out->bytes + LENGTH_BYTES, OPENING, strlen(OPENING)));
  out->length = td_align_up(LENGTH_BYTES + length, DATA_ALIGNMENT);
  memcpy(out->bytes, &(uint64_t){out->length - LENGTH_BYTES}, LENGTH_BYTES);
  return TD_OK;
}

td_status td_file_measure(const td_label *label, size_t *out_bytes, td_error *err) {
  header made;
  TD_TRY(make_header(label, &made, err));
  *out_bytes = td_add_saturating(made.length, td_type_bytes(&label->type));
  return TD_OK;
}

static td_status add_to_digest(td_file *file, const void *data, size_t bytes, td_error *err) {
  bool begun = file->digest || ((file->digest = EVP_MD_CTX_new()) &&
                                EVP_DigestInit_ex(file->digest, EVP_sha256(), NULL));
  if (begun && EVP_DigestUpdate(file->digest, data, bytes)) return TD_OK;
  return td_refuse(err, OUT_OF_MEMORY, "out of memory for a checksum");
}

static td_status end_digest(td_file *file, char *out_digits, td_error *err) {
  uint8_t digest[EVP_MAX_MD_SIZE];
  if (!EVP_DigestFinal_ex(file->digest, digest, NULL))
    return td_refuse(err, OUT_OF_MEMORY, "out of memory for a checksum");
  td_format_sha256(digest, out_digits);
  return TD_OK;
}

static td_status write_at(const td_file *file, size_t at, const char *data, size_t bytes,
                          td_error *err) {
  for (size_t done = 0; done < bytes;) {
    ssize_t written = pwrite(file->fd, data + done, bytes - done, (off_t)(at + done));
    if (written < 0 && errno == EINTR) continue;
    if (!written) errno = ENOSPC;
    if (written <= 0) return td_disk_failed("write to the state folder", err);
    done += (size_t)written;
  }
  return TD_OK;
}

td_status td_file_write_label(td_file *file, const td_label *label, td_error *err) {
  header made;
  TD_TRY(make_header(label, &made, err));
  TD_TRY(add_to_digest(file, made.bytes + COVERED_FROM, made.length - COVERED_FROM, err));
  file->at = made.length;
  file->bytes = made.length + td_type_bytes(&label->type);
  return write_at(file, 0, made.bytes, made.length, err);
}

/* Keeps the page cache from holding a second copy of the tensor, and the last sync short. A write
 * error is reported only once, so one that is seen here must count. */
static td_status write_behind(const td_file *file, size_t bytes, td_error *err) {
  if (file->bytes <= CACHED_BYTES) return TD_OK;
  int failed = sync_file_range(file->fd, (off_t)file->at, (off_t)bytes, SYNC_FILE_RANGE_WRITE);
  if (!failed && file->at > CACHED_BYTES) {
    off_t settled = (off_t)(file->at - CACHED_BYTES);
    failed = sync_file_range(file->fd, 0, settled, SYNC_FILE_RANGE_WAIT_BEFORE);
    posix_fadvise(file->fd, 0, settled, POSIX_FADV_DONTNEED);
  }
  bool unsupported = errno == ENOSYS || errno == EINVAL || errno == EPERM || errno == EOPNOTSUPP;
  return !failed || unsupported ? TD_OK : td_disk_failed("write to the state folder", err);
}

td_status td_file_write(td_file *file, const void *data, size_t bytes, td_error *err) {
  TD_TRY(add_to_digest(file, data, bytes, err));
  TD_TRY(write_at(file, file->at, data, bytes, err));
  TD_TRY(write_behind(file, bytes, err));
  file->at += bytes;
  return TD_OK;
}

td_status td_file_finish(td_file *file, td_error *err) {
  TD_TRY(end_digest(file, file->checksum, err));
  TD_TRY(write_at(file, CHECKSUM_AT, file->checksum, TD_SHA256_DIGITS, err));
  return fsync(file->fd) ? td_disk_failed("sync a file in the state folder", err) : TD_OK;
}

static td_status read_next(td_file *file, char *out, size_t bytes, td_error *err) {
  for (size_t done = 0; done < bytes;) {
    ssize_t got = pread(file->fd, out + done, bytes - done, (off_t)file->at);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return td_disk_failed("read it", err);
    if (!got) return damaged("it is cut short", err);
    done += (size_t)got;
    file->at += (size_t)got;
  }
  return TD_OK;
}

static bool copy_text(const char *text, char *out, size_t room) {
  return *text && (size_t)snprintf(out, room, "%s", text) < room;
}

static bool read_metadata(json_t *json, td_label *out) {
  const char *tenant, *name, *device, *shared;
  if (json_unpack(json_object_get(json, METADATA), "{s:s,s:s,s:s,s:s}", "tenant", &tenant, "name",
                  &name, "device", &device, "shared", &shared))
    return false;
  out->shared = !strcmp(shared, "true");
  return copy_text(tenant, out->tenant, sizeof out->tenant) &&
         copy_text(name, out->name, sizeof out->name) &&
         copy_text(device, out->device, sizeof out->device);
}

static bool read_type(json_t *entry, td_type *out_type) {
  const char *name;
  json_t *shape;
  if (json_unpack(entry, "{s:s,s:o}", "dtype", &name, "shape", &shape)) return false;
  int64_t extents[TD_MAX_RANK];
  size_t rank = json_array_size(shape);
  for (size_t i = 0; i < TD_MIN(rank, TD_MAX_RANK); i++)
    extents[i] = json_integer_value(json_array_get(shape, i));
  td_dtype dtype;
  td_error ignored;
  return td_dtype_parse(name, &dtype, &ignored) == TD_OK &&
         td_type_make(dtype, extents, rank, out_type, &ignored) == TD_OK;
}

td_status td_file_read_label(td_file *file, td_label *out_label, td_error *err) {
  header found;
  uint64_t length;
  TD_TRY(read_next(file, found.bytes, COVERED_FROM, err));
  memcpy(&length, found.bytes, LENGTH_BYTES);
  if (memcmp(found.bytes + LENGTH_BYTES, OPENING, strlen(OPENING)) != 0 || length < COVERED_FROM ||
      length > sizeof found.bytes - LENGTH_BYTES)
    return damaged("it does not begin as tensord's files do", err);
  memcpy(file->checksum, found.bytes + CHECKSUM_AT, TD_SHA256_DIGITS);
  TD_TRY(td_file_read(file, found.bytes + COVERED_FROM, LENGTH_BYTES + length - COVERED_FROM, err));

  json_t *json = json_loadb(found.bytes + LENGTH_BYTES, length, JSON_REJECT_DUPLICATES, NULL);
  bool valid = read_metadata(json, out_label) &&
               read_type(json_object_get(json, key_of(out_label)), &out_label->type);
  json_decref(json);
  if (!valid) return damaged("its header is damaged", err);
  size_t expected = td_add_saturating(file->at, td_type_bytes(&out_label->type));
  if (expected == file->bytes) return TD_OK;
  return td_fail(err, TD_DATA_LOSS, "it has %zu bytes, and its header says %zu", file->bytes,
                 expected);
}

td_status td_file_read(td_file *file, void *out, size_t bytes, td_error *err) {
  TD_TRY(read_next(file, out, bytes, err));
  if (file->at > CACHED_BYTES)
    posix_fadvise(file->fd, 0, (off_t)(file->at - CACHED_BYTES), POSIX_FADV_DONTNEED);
  return add_to_digest(file, out, bytes, err);
}

td_status td_file_verify(td_file *file, td_error *err) {
  char digits[TD_SHA256_DIGITS + 1];
  TD_TRY(end_digest(file, digits, err));
  if (!strcmp(digits, file->checksum)) return TD_OK;
  return damaged("it is damaged: its checksum does not match", err);
}

void td_file_close(td_file *file) {
  EVP_MD_CTX_free(file->digest);
  if (file->fd >= 0) {
    posix_fadvise(file->fd, 0, 0, POSIX_FADV_DONTNEED);
    close(file->fd);
  }
  *file = (td_file){.fd = -1};
}
