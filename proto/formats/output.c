#include "proto/formats/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels/base/clock.h"
#include "proto/formats/path.h"

/* The static functions here return false with errno set. */

typedef struct {
  char path[PATH_MAX]; /* Not a symbolic link, unless it stands for a descriptor. */
  int descriptor;      /* Or -1. */
  bool exists;
  struct stat info;
} target;

typedef struct {
  const struct iovec *parts;
  size_t count;
} content;

static int folder_length(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? (int)(slash + 1 - path) : 0;
}

/* Gives the path of name in the folder of path. out may not be either. */
static bool beside(char out[PATH_MAX], const char *path, const char *name) {
  int folder = name[0] == '/' ? 0 : folder_length(path);
  if (snprintf(out, PATH_MAX, "%.*s%s", folder, path, name) < PATH_MAX) return true;
  errno = ENAMETOOLONG;
  return false;
}

/* realpath() would fail on a link to a file that is yet to be made. */
static bool find_target(const char *path, target *out) {
  enum { MAX_LINKS = 40 };
  if (!beside(out->path, "", path)) return false;
  for (int links = 0; links < MAX_LINKS; links++) {
    out->descriptor = td_path_descriptor(out->path);
    if (out->descriptor >= 0) return true;
    out->exists = lstat(out->path, &out->info) == 0;
    if (!out->exists) return errno == ENOENT;
    if (!S_ISLNK(out->info.st_mode)) return true;
    char link[PATH_MAX] = "", next[PATH_MAX];
    if (readlink(out->path, link, sizeof link - 1) < 0 || !beside(next, out->path, link))
      return false;
    memcpy(out->path, next, strlen(next) + 1);
  }
  errno = ELOOP;
  return false;
}

static bool is_stream(const target *to) {
  return to->descriptor >= 0 || (to->exists && !S_ISREG(to->info.st_mode));
}

static bool write_all(int fd, content what) {
  for (size_t i = 0; i < what.count; i++) {
    for (size_t done = 0; done < what.parts[i].iov_len;) {
      ssize_t count =
          write(fd, (char *)what.parts[i].iov_base + done, what.parts[i].iov_len - done);
      if (count < 0 && !td_wait_to_retry(fd, POLLOUT)) return false;
      if (count > 0) done += (size_t)count;
    }
  }
  return true;
}

static bool close_after(int fd, bool ok) {
  int cause = errno;
  if (close(fd) != 0 && ok) return false;
  errno = cause;
  return ok;
}

static bool write_directly(const target *to, content what) {
  if (to->descriptor >= 0) return write_all(to->descriptor, what);
  int fd = open(to->path, O_WRONLY | O_CLOEXEC);
  return fd >= 0 && close_after(fd, write_all(fd, what));
}

static mode_t mode_for(const target *to) { return to->exists ? to->info.st_mode & 0777 : 0666; }

static bool fill(int fd, const target *to, content what) {
  /* Only root may give a file away, and some file systems have neither owners nor modes. The file
   * was created with no more than the old permissions, so it is safe to go on without. */
  if (to->exists) {
    (void)!fchown(fd, geteuid() == 0 ? to->info.st_uid : (uid_t)-1, to->info.st_gid);
    (void)fchmod(fd, mode_for(to));
  }
  return write_all(fd, what) && (fsync(fd) == 0 || errno == EINVAL);
}

/* Makes the file aside, from unnamed if that is a descriptor, and moves it into place. */
static bool publish(const target *to, int unnamed, content what) {
  char name[64], aside[PATH_MAX], self[32];
  snprintf(name, sizeof name, ".tensord-%d-%" PRIx64, (int)getpid(), (uint64_t)td_now_ns());
  snprintf(self, sizeof self, "/proc/self/fd/%d", unnamed);
  if (!beside(aside, to->path, name)) return false;
  bool ok = unnamed >= 0 && linkat(AT_FDCWD, self, AT_FDCWD, aside, AT_SYMLINK_FOLLOW) == 0;
  if (!ok) {
    int fd = open(aside, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode_for(to));
    if (fd < 0) return false;
    ok = close_after(fd, fill(fd, to, what));
  }
  if (ok && rename(aside, to->path) == 0) return true;
  int cause = errno;
  unlink(aside);
  errno = cause;
  return false;
}

static bool publish_undisturbed(const target *to, int unnamed, content what) {
  static const int held[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
  sigset_t mask, before;
  sigemptyset(&mask);
  for (size_t i = 0; i < TD_COUNTOF(held); i++) sigaddset(&mask, held[i]);
  pthread_sigmask(SIG_BLOCK, &mask, &before);
  bool ok = publish(to, unnamed, what);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return ok;
}

/* Where the file system allows, the file has no name while it is written, so that even SIGKILL
 * leaves nothing behind. */
static bool replace(const target *to, content what) {
  char folder[PATH_MAX];
  if (!beside(folder, to->path, ".")) return false;
  if (to->exists && access(to->path, W_OK) != 0) return false; /* rename() would not ask. */
  int unnamed = open(folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, mode_for(to));
  if (unnamed < 0) return publish_undisturbed(to, -1, what);
  return close_after(unnamed, fill(unnamed, to, what) && publish_undisturbed(to, unnamed, what));
}

td_status td_output_write(const char *path, const struct iovec *parts, size_t count,
                          td_error *err) {
  target to;
  content what = {parts, count};
  if (find_target(path, &to) && (is_stream(&to) ? write_directly(&to, what) : replace(&to, what)))
    return TD_OK;
  return td_fail(err, TD_FAILED_PRECONDITION, "cannot write it: %s", strerror(errno));
}

bool td_output_is_stream(const char *path) {
  target to;
  return find_target(path, &to) && is_stream(&to);
}
