#include "proto/formats/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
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

struct td_output {
  target to;
  int fd;        /* Or -1. */
  char self[32]; /* The path that leads to a file with no name, or else empty. */
};

static pthread_mutex_t aside_lock = PTHREAD_MUTEX_INITIALIZER;
static char aside[PATH_MAX]; /* Empty unless the file aside has a name. */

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

static mode_t mode_for(const target *to) { return to->exists ? to->info.st_mode & 0777 : 0666; }

/* Gives the unnamed file a name beside its target, or if there is none makes a new file there. */
static bool name_aside(td_output *output) {
  char name[64];
  snprintf(name, sizeof name, ".tensord-%d-%" PRIx64, (int)getpid(), (uint64_t)td_now_ns());
  pthread_mutex_lock(&aside_lock);
  bool ok = beside(aside, output->to.path, name);
  if (ok && *output->self) {
    ok = linkat(AT_FDCWD, output->self, AT_FDCWD, aside, AT_SYMLINK_FOLLOW) == 0;
  } else if (ok) {
    output->fd = open(aside, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode_for(&output->to));
    ok = output->fd >= 0;
  }
  if (!ok) *aside = '\0';
  pthread_mutex_unlock(&aside_lock);
  return ok;
}

/* Where the file system allows, the file has no name while it is written, so that even SIGKILL
 * leaves nothing behind. */
static bool open_unnamed(td_output *output) {
  char folder[PATH_MAX];
  if (!beside(folder, output->to.path, ".")) return false;
  output->fd = open(folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, mode_for(&output->to));
  if (output->fd < 0) return false;
  snprintf(output->self, sizeof output->self, "/proc/self/fd/%d", output->fd);
  if (access(output->self, F_OK) == 0) return true;
  close(output->fd);
  output->fd = -1;
  *output->self = '\0';
  return false;
}

static bool open_target(td_output *output) {
  const target *to = &output->to;
  if (is_stream(to)) {
    output->fd = to->descriptor >= 0 ? fcntl(to->descriptor, F_DUPFD_CLOEXEC, 0)
                                     : open(to->path, O_WRONLY | O_CLOEXEC);
    return output->fd >= 0;
  }
  if (to->exists && access(to->path, W_OK) != 0) return false; /* rename() would not ask. */
  if (!open_unnamed(output) && !name_aside(output)) return false;
  /* Only root may give a file away, and some file systems have neither owners nor modes. The file
   * was created with no more than the old permissions, so it is safe to go on without. */
  if (to->exists) {
    (void)!fchown(output->fd, geteuid() == 0 ? to->info.st_uid : (uid_t)-1, to->info.st_gid);
    (void)fchmod(output->fd, mode_for(to));
  }
  return true;
}

static bool close_file(td_output *output) {
  int fd = output->fd;
  output->fd = -1;
  return fd < 0 || close(fd) == 0;
}

static bool move_into_place(td_output *output) {
  if (fsync(output->fd) != 0 && errno != EINVAL) return false;
  if ((*output->self && !name_aside(output)) || !close_file(output)) return false;
  pthread_mutex_lock(&aside_lock);
  bool ok = rename(aside, output->to.path) == 0;
  if (ok) *aside = '\0';
  pthread_mutex_unlock(&aside_lock);
  return ok;
}

static td_status cannot_write(td_error *err) {
  return td_fail(err, TD_FAILED_PRECONDITION, "cannot write it: %s", strerror(errno));
}

td_status td_output_open(const char *path, td_output **out_output, td_error *err) {
  td_output *output = malloc(sizeof *output);
  if (!output) return td_out_of_memory(err, sizeof *output);
  *output = (td_output){.fd = -1};
  if (find_target(path, &output->to) && open_target(output)) {
    *out_output = output;
    return TD_OK;
  }
  td_status status = cannot_write(err);
  td_output_close(output);
  return status;
}

td_status td_output_write(td_output *output, const void *data, size_t bytes, td_error *err) {
  for (size_t done = 0; done < bytes;) {
    ssize_t count = write(output->fd, (const char *)data + done, bytes - done);
    if (count < 0 && !td_wait_to_retry(output->fd, POLLOUT)) return cannot_write(err);
    if (count > 0) done += (size_t)count;
  }
  return TD_OK;
}

td_status td_output_commit(td_output *output, td_error *err) {
  bool ok = is_stream(&output->to) ? close_file(output) : move_into_place(output);
  return ok ? TD_OK : cannot_write(err);
}

void td_output_abandon(void) {
  pthread_mutex_lock(&aside_lock);
  if (*aside) unlink(aside);
  *aside = '\0';
}

void td_output_close(td_output *output) {
  if (!output) return;
  close_file(output);
  free(output);
  td_output_abandon();
  pthread_mutex_unlock(&aside_lock);
}

bool td_output_is_stream(const char *path) {
  target to;
  return find_target(path, &to) && is_stream(&to);
}
