#include "server/durable/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <openssl/evp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "kernels/base/text.h"
#include "server/observe/log.h"

#define MARK_FILE "format"
#define MARK_DRAFT "format.partial"
#define MARK_WORDS "tensord state format "
#define TENSORS "tensors"
#define UNFINISHED ".tensord-partial"

/* A daemon that was killed keeps its lock until the system has taken its memory back. */
enum { LOCK_TRIES = 20, LOCK_PAUSE_US = 50000 };

struct td_folder {
  int lock, tensors;
  _Atomic uint64_t drafts;
  char path[];
};

td_status td_disk_failed(const char *action, td_error *err) {
  return td_refuse(err, DISK, "cannot %s: %s", action, strerror(errno));
}

void td_format_sha256(const uint8_t digest[32], char *out_text) {
  for (size_t i = 0; i < TD_SHA256_DIGITS / 2; i++)
    snprintf(out_text + 2 * i, 3, "%02x", digest[i]);
}

static int open_folder(int parent, const char *name) {
  return openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* Makes each missing part of the path, and syncs the folder that it is in. */
static td_status reach(const char *path, int *out_fd, td_error *err) {
  if ((*out_fd = open_folder(AT_FDCWD, path)) >= 0) return TD_OK;
  if (errno != ENOENT) return td_disk_failed("open it", err);
  char part[PATH_MAX];
  for (size_t end = 1; end <= strlen(path); end++) {
    if (path[end] && path[end] != '/') continue;
    snprintf(part, sizeof part, "%.*s", (int)end, path);
    if (!access(part, F_OK)) continue;
    if (mkdir(part, 0700) && errno != EEXIST) return td_disk_failed("make it", err);
    snprintf(part, sizeof part, "%.*s/..", (int)end, path);
    int parent = open_folder(AT_FDCWD, part);
    td_status status = parent >= 0 && fsync(parent) ? td_disk_failed("make it", err) : TD_OK;
    if (parent >= 0) close(parent);
    TD_TRY(status);
  }
  return (*out_fd = open_folder(AT_FDCWD, path)) >= 0 ? TD_OK : td_disk_failed("open it", err);
}

static td_status check_mark(int root, bool *out_marked, td_error *err) {
  int fd = openat(root, MARK_FILE, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  *out_marked = fd >= 0;
  if (fd < 0 && errno == ENOENT) return TD_OK;
  char text[64] = "";
  ssize_t got = fd < 0 ? -1 : 1;
  for (size_t length = 0; got > 0; length += (size_t)got)
    got = read(fd, text + length, sizeof text - 1 - length);
  td_status status = got < 0 ? td_disk_failed("read its file '" MARK_FILE "'", err) : TD_OK;
  if (fd >= 0) close(fd);
  TD_TRY(status);
  char *end = text;
  size_t words = strlen(MARK_WORDS);
  long format = strncmp(text, MARK_WORDS, words) ? 0 : strtol(text + words, &end, 10);
  if (format > TD_STATE_FORMAT)
    return td_fail(err, TD_FAILED_PRECONDITION,
                   "it has format %ld, from a later tensord, and this one reads format %d; nothing "
                   "in it was changed",
                   format, TD_STATE_FORMAT);
  if (format == TD_STATE_FORMAT && !end[strspn(end, " \r\n")]) return TD_OK;
  return td_fail(err, TD_FAILED_PRECONDITION,
                 "its file '" MARK_FILE "' says %s and not '" MARK_WORDS
                 "%d'; nothing in it was changed",
                 td_quote(text).text, TD_STATE_FORMAT);
}

td_status td_folder_check(const char *path, td_error *err) {
  int root = open_folder(AT_FDCWD, path);
  if (root < 0) return errno == ENOENT ? TD_OK : td_disk_failed("open it", err);
  bool marked;
  td_status status = check_mark(root, &marked, err);
  close(root);
  return status;
}

static td_status write_mark(int root, td_error *err) {
  char text[64];
  ssize_t length = snprintf(text, sizeof text, MARK_WORDS "%d\n", TD_STATE_FORMAT);
  int fd = openat(root, MARK_DRAFT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
  bool written = fd >= 0 && write(fd, text, (size_t)length) == length && !fsync(fd) &&
                 !renameat(root, MARK_DRAFT, root, MARK_FILE);
  td_status status = written ? TD_OK : td_disk_failed("write its file '" MARK_FILE "'", err);
  if (fd >= 0) close(fd);
  return status;
}

static td_status take_lock(td_folder *folder, int root, td_error *err) {
  folder->lock = openat(root, "lock", O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
  if (folder->lock < 0) return td_disk_failed("write to it", err);
  for (int tries = 1; flock(folder->lock, LOCK_EX | LOCK_NB); tries++) {
    if (errno != EWOULDBLOCK) return td_disk_failed("lock it", err);
    if (tries == LOCK_TRIES)
      return td_fail(err, TD_FAILED_PRECONDITION, "it is locked: another tensord is using it");
    usleep(LOCK_PAUSE_US);
  }
  return TD_OK;
}

/* The mark is read again under the lock, since another daemon may have been making the folder. */
static td_status take_over(td_folder *folder, int root, td_error *err) {
  bool marked;
  TD_TRY(check_mark(root, &marked, err));
  TD_TRY(take_lock(folder, root, err));
  TD_TRY(check_mark(root, &marked, err));
  if (!marked) TD_TRY(write_mark(root, err));
  if ((mkdirat(root, TENSORS, 0700) && errno != EEXIST) || fsync(root) ||
      (folder->tensors = open_folder(root, TENSORS)) < 0)
    return td_disk_failed("open its folder '" TENSORS "'", err);
  struct stat info;
  if (!fstat(folder->tensors, &info) && (info.st_mode & 077) && fchmod(folder->tensors, 0700))
    td_log(TD_LOG_WARNING, "other users can reach %s: %s", folder->path, strerror(errno));
  return TD_OK;
}

td_status td_folder_open(const char *path, td_folder **out_folder, td_error *err) {
  size_t path_bytes = strlen(path) + sizeof "/" TENSORS;
  td_folder *folder = malloc(sizeof *folder + path_bytes);
  if (!folder) return td_out_of_memory(err, sizeof *folder + path_bytes);
  *folder = (td_folder){.lock = -1, .tensors = -1};
  snprintf(folder->path, path_bytes, "%s/" TENSORS, path);
  int root;
  td_status status = reach(path, &root, err);
  if (status == TD_OK) status = take_over(folder, root, err);
  if (root >= 0) close(root);
  if (status == TD_OK)
    *out_folder = folder;
  else
    td_folder_close(folder);
  return status;
}

void td_folder_close(td_folder *folder) {
  if (!folder) return;
  if (folder->tensors >= 0) close(folder->tensors);
  if (folder->lock >= 0) close(folder->lock);
  free(folder);
}

const char *td_folder_path(const td_folder *folder) { return folder->path; }

/* The hash covers the tenant too, for file systems that take Alice and alice for the same. */
td_status td_name_file(const char *tenant, const char *name, td_file_name *out_file,
                       td_error *err) {
  td_text text = {0};
  td_text_printf(&text, "%s/%s", tenant, name);
  uint8_t digest[TD_SHA256_DIGITS / 2];
  bool hashed =
      !text.failed && EVP_Digest(text.data, text.length, digest, NULL, EVP_sha256(), NULL);
  td_text_free(&text);
  if (!hashed) return td_out_of_memory(err, strlen(name));
  char digits[TD_SHA256_DIGITS + 1];
  td_format_sha256(digest, digits);
  snprintf(out_file->text, sizeof out_file->text, "%s.%s.safetensors", tenant, digits);
  return TD_OK;
}

static bool is_unfinished(const char *file) {
  size_t length = strlen(file), suffix = strlen(UNFINISHED);
  return length > suffix && !strcmp(file + length - suffix, UNFINISHED);
}

td_status td_folder_scan(td_folder *folder, void (*visit)(void *context, const char *file),
                         void *context, td_error *err) {
  struct dirent **files;
  int count = scandirat(folder->tensors, ".", &files, NULL, alphasort);
  if (count < 0) return td_disk_failed("list its folder '" TENSORS "'", err);
  for (int i = 0; i < count; i++) {
    const char *file = files[i]->d_name;
    if (is_unfinished(file))
      td_log(TD_LOG_INFO, "%s/%s is from a change that was cut short, and %s", folder->path, file,
             unlinkat(folder->tensors, file, 0) ? "cannot be removed" : "was removed");
    else if (strcmp(file, ".") != 0 && strcmp(file, "..") != 0)
      visit(context, file);
    free(files[i]);
  }
  free(files);
  return TD_OK;
}

td_status td_folder_read(td_folder *folder, const char *file, int *out_fd, size_t *out_bytes,
                         td_error *err) {
  int fd = openat(folder->tensors, file, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (fd < 0) return td_disk_failed("open it", err);
  struct stat info;
  if (fstat(fd, &info) || !S_ISREG(info.st_mode)) {
    close(fd);
    return td_fail(err, TD_DATA_LOSS, "it is not a regular file");
  }
  *out_fd = fd;
  *out_bytes = (size_t)info.st_size;
  return TD_OK;
}

td_status td_folder_draft(td_folder *folder, td_file_name *out_draft, int *out_fd, td_error *err) {
  do {
    snprintf(out_draft->text, sizeof out_draft->text, "%" PRIu64 UNFINISHED,
             atomic_fetch_add(&folder->drafts, 1));
    *out_fd =
        openat(folder->tensors, out_draft->text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  } while (*out_fd < 0 && errno == EEXIST);
  return *out_fd >= 0 ? TD_OK : td_disk_failed("make a file in the state folder", err);
}

void td_folder_discard(td_folder *folder, const td_file_name *draft) {
  unlinkat(folder->tensors, draft->text, 0);
}

static td_file_name with_suffix(const td_file_name *file, const char *suffix) {
  td_file_name out = *file;
  size_t length = strlen(out.text);
  snprintf(out.text + length, sizeof out.text - length, "%s", suffix);
  return out;
}

static int move(td_folder *folder, const td_file_name *from, const td_file_name *to) {
  return renameat(folder->tensors, from->text, folder->tensors, to->text);
}

static void check_undone(const td_folder *folder, const td_file_name *file, bool undone) {
  if (!undone)
    td_log(TD_LOG_ERROR, "a failed change to %s/%s could not be undone, and a restart may show it",
           folder->path, file->text);
}

static bool exists(const td_folder *folder, const td_file_name *file) {
  struct stat info;
  return !fstatat(folder->tensors, file->text, &info, AT_SYMLINK_NOFOLLOW);
}

static td_status set_aside(td_folder *folder, const td_file_name *file, td_error *err) {
  td_file_name aside;
  int number = 0;
  do {
    char suffix[24];
    snprintf(suffix, sizeof suffix, ".damaged-%d", ++number);
    aside = with_suffix(file, suffix);
  } while (exists(folder, &aside));
  if (move(folder, file, &aside)) return td_disk_failed("set a damaged file aside", err);
  td_log(TD_LOG_WARNING, "a file that could not be loaded is now %s/%s", folder->path, aside.text);
  return TD_OK;
}

/* A second link keeps the old file until the folder is synced, in case that fails. */
td_status td_folder_install(td_folder *folder, const td_file_name *draft, const td_file_name *file,
                            bool known, td_error *err) {
  if (!known && exists(folder, file)) TD_TRY(set_aside(folder, file, err));
  td_file_name old = with_suffix(file, UNFINISHED);
  bool kept = known && !linkat(folder->tensors, file->text, folder->tensors, old.text, 0);
  td_status status = TD_OK;
  if (move(folder, draft, file)) {
    status = td_disk_failed("rename a file in the state folder", err);
  } else if (fsync(folder->tensors)) {
    status = td_disk_failed("sync the state folder", err);
    bool undone = known ? kept && !move(folder, &old, file) : !move(folder, file, draft);
    check_undone(folder, file, undone && !fsync(folder->tensors));
  }
  if (known) td_folder_discard(folder, &old);
  return status;
}

/* A file is renamed first, so that it can be put back. A full disk may refuse that, and must still
 * let a tensor be removed. */
static bool withdraw(td_folder *folder, const td_file_name *file) {
  td_file_name old = with_suffix(file, UNFINISHED);
  if (!move(folder, file, &old) || errno == ENOENT) return true;
  return (errno == ENOSPC || errno == EDQUOT) && !unlinkat(folder->tensors, file->text, 0);
}

td_status td_folder_remove(td_folder *folder, const td_file_name *files, size_t count,
                           td_error *err) {
  size_t withdrawn = 0;
  while (withdrawn < count && withdraw(folder, &files[withdrawn])) withdrawn++;
  bool removed = withdrawn == count && !fsync(folder->tensors);
  td_status status = removed ? TD_OK : td_disk_failed("remove a file from the state folder", err);
  for (size_t i = 0; i < withdrawn; i++) {
    td_file_name old = with_suffix(&files[i], UNFINISHED);
    if (removed)
      td_folder_discard(folder, &old);
    else
      check_undone(folder, &files[i], !move(folder, &old, &files[i]) || exists(folder, &files[i]));
  }
  if (!removed && withdrawn) check_undone(folder, files, !fsync(folder->tensors));
  return status;
}
