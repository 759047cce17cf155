#include "client/cli/keys/new_files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels/base/text.h"

static td_status cannot_write(const char *path, int cause, td_error *err) {
  return td_fail(err, TD_FAILED_PRECONDITION, "cannot write %s: %s", td_quote(path).text,
                 strerror(cause));
}

td_status td_check_absent(const char *path, td_error *err) {
  struct stat old;
  if (lstat(path, &old) != 0) return TD_OK;
  return td_fail(err, TD_ALREADY_EXISTS, "%s is there already; --force replaces it",
                 td_quote(path).text);
}

/* Returns 0, or an errno and has then left nothing at path. */
static int create(const td_new_file *file, const char *path) {
  struct stat old;
  bool replaces = lstat(file->path, &old) == 0;
  int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, file->secret ? 0600 : 0644);
  if (fd < 0) return errno;
  /* When root renews a key, the daemon's user must still be able to read it. */
  bool regular = replaces && S_ISREG(old.st_mode);
  int cause = regular && geteuid() == 0 && fchown(fd, old.st_uid, old.st_gid) != 0 ? errno : 0;
  if (!cause && (dprintf(fd, "%s", file->text) < 0 || fsync(fd) != 0)) cause = errno;
  if (close(fd) != 0 && !cause) cause = errno;
  if (cause) unlink(path);
  return cause;
}

static td_status check_way(const char *path, bool replace, td_error *err) {
  struct stat old;
  if (!replace) return td_check_absent(path, err);
  if (lstat(path, &old) != 0 || S_ISREG(old.st_mode) || S_ISLNK(old.st_mode)) return TD_OK;
  return td_fail(err, TD_FAILED_PRECONDITION, "%s is not a plain file, so it is not replaced",
                 td_quote(path).text);
}

td_status td_write_new_files(const td_new_file *files, size_t count, bool replace, td_error *err) {
  TD_ASSERT(count <= TD_MAX_NEW_FILES);
  char paths[TD_MAX_NEW_FILES][PATH_MAX];
  for (size_t i = 0; i < count; i++) {
    TD_TRY(check_way(files[i].path, replace, err));
    int length = replace ? snprintf(paths[i], PATH_MAX, "%s.%d.new", files[i].path, getpid())
                         : snprintf(paths[i], PATH_MAX, "%s", files[i].path);
    if (length >= PATH_MAX) return cannot_write(files[i].path, ENAMETOOLONG, err);
  }
  size_t made = 0, placed = 0;
  int cause = 0;
  while (made < count && !(cause = create(&files[made], paths[made]))) made++;
  if (!cause && !replace) return TD_OK;
  while (!cause && placed < count) {
    cause = rename(paths[placed], files[placed].path) == 0 ? 0 : errno;
    if (!cause) placed++;
  }
  for (size_t i = placed; i < made; i++) unlink(paths[i]);
  return cause ? cannot_write(files[made < count ? made : placed].path, cause, err) : TD_OK;
}
