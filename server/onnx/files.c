/* Opens files, and keeps external data inside the model's folder. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/onnx/reader.h"

static td_status cannot_open(td_error *err) {
  return td_fail(err, errno == ENOENT ? TD_NOT_FOUND : TD_FAILED_PRECONDITION, "cannot open it: %s",
                 strerror(errno));
}

td_status td_check_file(int fd, uint64_t *out_size, td_error *err) {
  struct stat about;
  if (fd < 0 || fstat(fd, &about) != 0) return cannot_open(err);
  if (!S_ISREG(about.st_mode))
    return td_fail(err, TD_INVALID_ARGUMENT, "it is %s",
                   S_ISDIR(about.st_mode) ? "a folder, not a file" : "not a regular file");
  *out_size = (uint64_t)about.st_size;
  char start[64] = "";
  TD_TRY(td_read_fully(fd, 0, start, TD_MIN(sizeof start - 1, *out_size), err));
  if (*out_size < 1024 && strstr(start, "version https://git-lfs"))
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "it is a git-lfs pointer, not the file itself; run 'git lfs pull'");
  return TD_OK;
}

static bool climbs(const char *path) {
  for (const char *at = path; (at = strstr(at, "..")); at += 2)
    if ((at == path || at[-1] == '/') && (!at[2] || at[2] == '/')) return true;
  return false;
}

/* Follows no link, so one that is put in after the path was resolved leads nowhere. */
static int open_beneath(const char *root, char *path) {
  int fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
  while (fd >= 0 && path) {
    const char *part = strsep(&path, "/");
    int how = path ? O_PATH | O_DIRECTORY : O_RDONLY | O_NONBLOCK | O_NOCTTY;
    int next = openat(fd, part, how | O_NOFOLLOW | O_CLOEXEC), cause = errno;
    close(fd);
    fd = next;
    errno = cause;
  }
  return fd;
}

/* realpath() takes /proc/PID/root, by which KServe shows a model's image, for our own root. What it
 * gives may then be another file, outside the model's folder. */
static bool is_same_file(const char *path, const char *resolved) {
  struct stat a, b;
  return stat(path, &a) == 0 && stat(resolved, &b) == 0 && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

/* Hugging Face's cache makes every file of a model a link into one folder of blobs. That is the
 * folder in which the model's file really lies, so what is next to it there is allowed too. */
static bool lies_by_the_model(const td_onnx_reader *reader, const char *resolved, char *out_root) {
  char path[PATH_MAX];
  if (snprintf(path, sizeof path, "%s/%s", reader->root, reader->file) >= (int)sizeof path ||
      !realpath(path, out_root) || !is_same_file(path, out_root))
    return false;
  size_t length = (size_t)(strrchr(out_root, '/') - out_root);
  out_root[length] = '\0';
  return length && !strncmp(resolved, out_root, length) &&
         strrchr(resolved, '/') == resolved + length;
}

/* Gives -1 if any link is on the way. The model's folder is left for the kernel to find. */
static int open_directly(const td_onnx_reader *reader, const char *path) {
  char inside[PATH_MAX];
  snprintf(inside, sizeof inside, "%s", path + strlen(reader->root) + 1);
  return climbs(inside) ? -1 : open_beneath(reader->root, inside);
}

static td_status open_through_links(const td_onnx_reader *reader, const char *path, int *out_fd,
                                    td_error *err) {
  char root[PATH_MAX], resolved[PATH_MAX];
  if (access(path, F_OK) != 0 || !realpath(reader->root, root) || !realpath(path, resolved))
    return cannot_open(err);
  size_t length = strcmp(root, "/") != 0 ? strlen(root) : 0;
  if (!is_same_file(reader->root, root) || strncmp(resolved, root, length) != 0 ||
      resolved[length] != '/') {
    if (!lies_by_the_model(reader, resolved, root))
      return td_fail(err, TD_INVALID_ARGUMENT,
                     "it is a symbolic link that leads outside the model's folder; copy the file "
                     "itself there, as 'cp -L' does");
    length = strlen(root);
  }
  *out_fd = open_beneath(root, resolved + length + 1);
  return TD_OK;
}

td_status td_open_external(const td_onnx_reader *reader, const char *location, int *out_fd,
                           uint64_t *out_size, td_error *err) {
  if (!location[0] || location[0] == '/' || climbs(location))
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "it must be a relative path inside the model's folder, with no '..'");
  char path[PATH_MAX];
  errno = ENAMETOOLONG;
  if (snprintf(path, sizeof path, "%s/%s", reader->folder, location) >= (int)sizeof path)
    return cannot_open(err);
  int fd = open_directly(reader, path);
  if (fd < 0) TD_TRY(open_through_links(reader, path, &fd, err));
  td_status status = td_check_file(fd, out_size, err);
  struct stat about;
  if (status == TD_OK && fstat(fd, &about) == 0 && about.st_nlink > 1)
    status = td_fail(err, TD_INVALID_ARGUMENT,
                     "it is a hard link, which may be a file from outside the model's folder; put "
                     "a copy in its place");
  if (status != TD_OK && fd >= 0) close(fd);
  *out_fd = fd;
  return status;
}
