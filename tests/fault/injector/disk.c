/* Calls on files and folders, which fail as on a full disk. */
#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tests/fault/injector/injector.h"

#define OR_FAIL(call) (FAILS(FAULT_DISK) ? -1 : (call))
#define OR_NULL(call) (FAILS(FAULT_DISK) ? NULL : (call))

/* The log, pipes and sockets are left alone. */
static bool is_file(int fd) {
  struct stat info;
  return fd > STDERR_FILENO && !fstat(fd, &info) && S_ISREG(info.st_mode);
}

/* May halve the wrapper's `bytes` before the call. */
#define TRANSFER(call)              \
  (is_file(fd) && FAILS(FAULT_DISK) \
       ? -1                         \
       : (bytes = is_file(fd) && bytes > 1 && FAILS(FAULT_SHORT) ? bytes / 2 : bytes, call))

WRAP(ssize_t, read, int fd, void *data, size_t bytes) {
  return TRANSFER(__real_read(fd, data, bytes));
}
WRAP(ssize_t, pread, int fd, void *data, size_t bytes, off_t at) {
  return TRANSFER(__real_pread(fd, data, bytes, at));
}
WRAP(ssize_t, write, int fd, const void *data, size_t bytes) {
  return TRANSFER(__real_write(fd, data, bytes));
}
WRAP(ssize_t, pwrite, int fd, const void *data, size_t bytes, off_t at) {
  return TRANSFER(__real_pwrite(fd, data, bytes, at));
}
WRAP(ssize_t, writev, int fd, const struct iovec *parts, int count) {
  if (!is_file(fd)) return __real_writev(fd, parts, count);
  return OR_FAIL(__real_writev(fd, parts, count > 1 && FAILS(FAULT_SHORT) ? 1 : count));
}

static mode_t mode_for(int flags, va_list rest) {
  return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
}

WRAP(int, open, const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  mode_t mode = mode_for(flags, rest);
  va_end(rest);
  return OR_FAIL(__real_open(path, flags, mode));
}

WRAP(int, openat, int folder, const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  mode_t mode = mode_for(flags, rest);
  va_end(rest);
  return OR_FAIL(__real_openat(folder, path, flags, mode));
}

/* The control groups' files are many, and on no disk. */
WRAP(FILE *, fopen, const char *path, const char *mode) {
  if (!strncmp(path, "/sys/", 5)) return __real_fopen(path, mode);
  return OR_NULL(__real_fopen(path, mode));
}
WRAP(DIR *, opendir, const char *path) { return OR_NULL(__real_opendir(path)); }
WRAP(DIR *, fdopendir, int fd) { return OR_NULL(__real_fdopendir(fd)); }
WRAP(char *, realpath, const char *path, char *out) { return OR_NULL(__real_realpath(path, out)); }
WRAP(int, mkostemp, char *pattern, int flags) { return OR_FAIL(__real_mkostemp(pattern, flags)); }
WRAP(int, mkdir, const char *path, mode_t mode) { return OR_FAIL(__real_mkdir(path, mode)); }
WRAP(int, mkdirat, int folder, const char *path, mode_t mode) {
  return OR_FAIL(__real_mkdirat(folder, path, mode));
}
WRAP(int, fsync, int fd) { return OR_FAIL(__real_fsync(fd)); }
WRAP(int, fdatasync, int fd) { return OR_FAIL(__real_fdatasync(fd)); }
WRAP(int, sync_file_range, int fd, off_t at, off_t bytes, unsigned flags) {
  return OR_FAIL(__real_sync_file_range(fd, at, bytes, flags));
}
WRAP(int, scandirat, int folder, const char *path, struct dirent ***out_files,
     int (*wanted)(const struct dirent *),
     int (*compare)(const struct dirent **, const struct dirent **)) {
  return OR_FAIL(__real_scandirat(folder, path, out_files, wanted, compare));
}
WRAP(int, ftruncate, int fd, off_t bytes) { return OR_FAIL(__real_ftruncate(fd, bytes)); }
WRAP(int, rename, const char *from, const char *to) { return OR_FAIL(__real_rename(from, to)); }
WRAP(int, renameat, int from_folder, const char *from, int to_folder, const char *to) {
  return OR_FAIL(__real_renameat(from_folder, from, to_folder, to));
}
WRAP(int, linkat, int from_folder, const char *from, int to_folder, const char *to, int flags) {
  return OR_FAIL(__real_linkat(from_folder, from, to_folder, to, flags));
}
WRAP(int, unlink, const char *path) { return OR_FAIL(__real_unlink(path)); }
WRAP(int, unlinkat, int folder, const char *path, int flags) {
  return OR_FAIL(__real_unlinkat(folder, path, flags));
}
