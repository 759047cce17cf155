#include "kernels/cuda/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

/* A file is KEY.cubin, and holds the code followed by the digest of the key and the code. While it
 * is being written, its name has a further suffix. */
#define EXTENSION ".cubin"

enum {
  KEY_LENGTH = 2 * sizeof(td_digest),
  NAME_SIZE = KEY_LENGTH + 16,
  PATH_SIZE = PATH_MAX + NAME_SIZE,
  /* Reading the folder is slow, so that happens once for each such share of the limit, and leaves
   * room for the next. */
  SHARES = 16,
};

typedef struct {
  struct timespec used;
  size_t bytes;
  char name[NAME_SIZE];
} cached_file;

static int oldest_first(const void *a, const void *b) {
  struct timespec x = ((const cached_file *)a)->used, y = ((const cached_file *)b)->used;
  if (x.tv_sec != y.tv_sec) return x.tv_sec < y.tv_sec ? -1 : 1;
  return (x.tv_nsec > y.tv_nsec) - (x.tv_nsec < y.tv_nsec);
}

/* Half-written files count too, so that those of a killed process go in the end. */
static bool is_ours(const char *name) {
  return strspn(name, "0123456789abcdef") == KEY_LENGTH && strlen(name) < NAME_SIZE &&
         strncmp(name + KEY_LENGTH, EXTENSION, strlen(EXTENSION)) == 0;
}

static void prune(td_disk_cache *cache) {
  DIR *folder = opendir(cache->folder);
  if (!folder) return;
  cached_file *files = NULL;
  size_t count = 0, capacity = 0, total = 0;
  for (struct dirent *entry; (entry = readdir(folder));) {
    struct stat info;
    if (!is_ours(entry->d_name) || fstatat(dirfd(folder), entry->d_name, &info, 0) != 0) continue;
    if (count == capacity) {
      capacity = capacity * 2 + 64;
      cached_file *grown = reallocarray(files, capacity, sizeof *files);
      if (!grown) break;
      files = grown;
    }
    files[count] = (cached_file){info.st_mtim, (size_t)info.st_size, ""};
    memcpy(files[count++].name, entry->d_name, strlen(entry->d_name));
    total += (size_t)info.st_size;
  }
  if (count) qsort(files, count, sizeof *files, oldest_first);
  for (size_t i = 0; i < count && total > cache->limit - cache->limit / SHARES; i++) {
    unlinkat(dirfd(folder), files[i].name, 0);
    total -= files[i].bytes;
  }
  free(files);
  closedir(folder);
}

void td_disk_cache_init(td_disk_cache *cache, const char *folder, size_t limit) {
  /* The first write checks the size. */
  *cache = (td_disk_cache){.limit = limit, .unchecked = limit};
  if (!folder || !folder[0] || strlen(folder) >= sizeof cache->folder) return;
  memcpy(cache->folder, folder, strlen(folder));
  for (char *slash = cache->folder; (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    mkdir(cache->folder, 0700);
    *slash = '/';
  }
  mkdir(cache->folder, 0700);
}

static void path_of(const td_disk_cache *cache, const td_digest *key, const char *suffix,
                    char path[PATH_SIZE]) {
  char hex[KEY_LENGTH + 1];
  for (size_t i = 0; i < sizeof key->bytes; i++) snprintf(hex + 2 * i, 3, "%02x", key->bytes[i]);
  snprintf(path, PATH_SIZE, "%s/%s" EXTENSION "%.7s", cache->folder, hex, suffix);
}

bool td_disk_cache_read(td_disk_cache *cache, const td_digest *key, td_cubin *out_cubin) {
  if (!cache->folder[0]) return false;
  char path[PATH_SIZE];
  path_of(cache, key, "", path);
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return false;

  /* The digest finds damage but not forgery, so code that another user wrote is not run. */
  struct stat info;
  td_cubin cubin = {0};
  if (fstat(file, &info) == 0 && info.st_uid == geteuid() &&
      (size_t)info.st_size > sizeof(td_digest) && (size_t)info.st_size <= cache->limit)
    cubin = (td_cubin){malloc((size_t)info.st_size), (size_t)info.st_size - sizeof(td_digest)};
  td_digest digest;
  td_error ignored;
  bool sound = cubin.bytes && read(file, cubin.bytes, (size_t)info.st_size) == info.st_size &&
               td_digest_extend(key, cubin.bytes, cubin.size, &digest, &ignored) == TD_OK &&
               memcmp(&digest, cubin.bytes + cubin.size, sizeof digest) == 0;
  if (sound) {
    futimens(file, NULL);
    *out_cubin = cubin;
  } else {
    free(cubin.bytes);
  }
  close(file);
  return sound;
}

void td_disk_cache_write(td_disk_cache *cache, const td_digest *key, const td_cubin *cubin) {
  td_digest digest;
  td_error ignored;
  if (!cache->folder[0] || td_digest_extend(key, cubin->bytes, cubin->size, &digest, &ignored))
    return;
  char path[PATH_SIZE], aside[PATH_SIZE];
  path_of(cache, key, "", path);
  path_of(cache, key, ".XXXXXX", aside);
  int file = mkostemp(aside, O_CLOEXEC);
  if (file < 0) return;
  size_t size = cubin->size + sizeof digest;
  struct iovec parts[] = {{cubin->bytes, cubin->size}, {&digest, sizeof digest}};
  bool written = writev(file, parts, TD_COUNTOF(parts)) == (ssize_t)size;
  if (close(file) != 0 || !written || rename(aside, path) != 0) unlink(aside);

  if (atomic_fetch_add(&cache->unchecked, size) + size > cache->limit / SHARES) {
    atomic_store(&cache->unchecked, 0);
    prune(cache);
  }
}
