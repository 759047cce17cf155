#include "proto/formats/source.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/formats/path.h"

static td_status cannot_read(td_error *err) {
  return td_fail(err, TD_INVALID_ARGUMENT, "cannot read it: %s", strerror(errno));
}

static td_status pull_descriptor(td_source *source, void *out, size_t capacity, size_t *out_count,
                                 td_error *err) {
  ssize_t count;
  while ((count = read(source->fd, out, capacity)) < 0)
    if (!td_wait_to_retry(source->fd, POLLIN)) return cannot_read(err);
  *out_count = (size_t)count;
  return TD_OK;
}

td_status td_source_open(td_source *source, const char *path, td_error *err) {
  int inherited = td_path_descriptor(path);
  int fd = inherited < 0 ? open(path, O_RDONLY | O_CLOEXEC) : fcntl(inherited, F_DUPFD_CLOEXEC, 0);
  *source = (td_source){.fd = fd};
  struct stat info;
  if (fd < 0 || fstat(fd, &info) != 0) return cannot_read(err);
  if (S_ISDIR(info.st_mode)) return td_fail(err, TD_INVALID_ARGUMENT, "it is a directory");
  if (S_ISREG(info.st_mode)) {
    source->size = (uint64_t)info.st_size;
    source->ended = true;
  } else {
    source->pull = pull_descriptor;
  }
  return TD_OK;
}

void td_source_from_stream(td_source *source, td_source_pull *pull, void *stream) {
  *source = (td_source){.fd = -1, .pull = pull, .stream = stream};
}

void td_source_close(td_source *source) {
  if (source->fd >= 0) close(source->fd);
  free(source->buffer);
  *source = (td_source){.fd = -1};
}

td_status td_source_reach(td_source *source, uint64_t end, td_error *err) {
  while (!source->ended && source->size < end) {
    if (source->size == source->capacity) {
      size_t capacity = TD_MIN(source->capacity * 2 + 4 * TD_KIB, end);
      char *buffer = realloc(source->buffer, capacity);
      if (!buffer) return td_out_of_memory(err, capacity);
      source->buffer = buffer;
      source->capacity = capacity;
    }
    size_t count, room = TD_MIN(source->capacity - source->size, TD_GIB);
    TD_TRY(source->pull(source, source->buffer + source->size, room, &count, err));
    source->size += count;
    source->ended = count == 0;
  }
  return TD_OK;
}

static td_status cut_off(uint64_t size, uint64_t end, const char *what, td_error *err) {
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "it is cut off: it has %" PRIu64 " bytes, and its %s ends at byte %" PRIu64, size,
                 what, end);
}

static td_status too_long(uint64_t end, td_error *err) {
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "more bytes follow the data, which ends at byte %" PRIu64
                 "; was it saved to twice, or copied as text?",
                 end);
}

td_status td_source_require(td_source *source, uint64_t end, const char *what, td_error *err) {
  TD_TRY(td_source_reach(source, end, err));
  return source->size >= end ? TD_OK : cut_off(source->size, end, what, err);
}

td_status td_source_require_end(td_source *source, uint64_t end, td_error *err) {
  TD_TRY(td_source_require(source, end, "data", err));
  TD_TRY(td_source_reach(source, end + 1, err));
  return source->size == end ? TD_OK : too_long(end, err);
}

td_status td_source_read(td_source *source, uint64_t offset, size_t bytes, void *out,
                         td_error *err) {
  TD_ASSERT(offset <= source->size && bytes <= source->size - offset);
  if (source->pull) {
    if (bytes) memcpy(out, source->buffer + offset, bytes);
    return TD_OK;
  }
  for (size_t done = 0; done < bytes;) {
    ssize_t count = pread(source->fd, (char *)out + done, bytes - done, (off_t)(offset + done));
    if (count == 0) return td_fail(err, TD_INVALID_ARGUMENT, "it was cut off while being read");
    if (count < 0 && errno != EINTR) return cannot_read(err);
    if (count > 0) done += (size_t)count;
  }
  return TD_OK;
}

td_status td_source_copy(td_source *source, uint64_t offset, size_t bytes, char **out_copy,
                         td_error *err) {
  char *copy = malloc(bytes + 1);
  if (!copy) return td_out_of_memory(err, bytes);
  td_status status = td_source_read(source, offset, bytes, copy, err);
  if (status != TD_OK) {
    free(copy);
    return status;
  }
  copy[bytes] = '\0';
  *out_copy = copy;
  return TD_OK;
}

td_status td_source_take(td_source *source, uint64_t offset, size_t bytes, char **out_bytes,
                         td_error *err) {
  /* A small part of a large buffer is copied, so that the rest can be freed. */
  if (!source->pull || bytes <= source->capacity / 2)
    return td_source_copy(source, offset, bytes, out_bytes, err);
  *out_bytes = memmove(source->buffer, source->buffer + offset, bytes);
  source->buffer = NULL;
  source->size = source->capacity = 0;
  return TD_OK;
}

static uint64_t position(const td_source *source) { return source->size + source->passed; }

/* Reads on to end, or to the stream's own, into out or if that is NULL into nothing. */
static td_status pass_to(td_source *source, uint64_t end, char *out, td_error *err) {
  char scratch[16 * TD_KIB];
  while (!source->ended && position(source) < end) {
    size_t count, room = TD_MIN(end - position(source), out ? TD_GIB : sizeof scratch);
    TD_TRY(source->pull(source, out ? out : scratch, room, &count, err));
    if (out) out += count;
    source->passed += count;
    source->ended = count == 0;
  }
  return TD_OK;
}

td_status td_source_pass(td_source *source, uint64_t offset, size_t bytes, void *out,
                         uint64_t data_end, td_error *err) {
  size_t at_hand = offset < source->size ? TD_MIN(bytes, source->size - offset) : 0;
  if (at_hand) TD_TRY(td_source_read(source, offset, at_hand, out, err));
  if (at_hand == bytes) return TD_OK;
  TD_TRY(pass_to(source, offset, NULL, err));
  TD_TRY(pass_to(source, offset + bytes, (char *)out + at_hand, err));
  if (position(source) >= offset + bytes) return TD_OK;
  return cut_off(position(source), data_end, "data", err);
}

td_status td_source_pass_rest(td_source *source, uint64_t data_end, td_error *err) {
  TD_TRY(pass_to(source, data_end + 1, NULL, err));
  if (position(source) < data_end) return cut_off(position(source), data_end, "data", err);
  return position(source) == data_end ? TD_OK : too_long(data_end, err);
}
