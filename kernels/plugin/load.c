#include "kernels/plugin/load.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ENTRY "tensord_plugin_describe"
#define REFUSE(...) td_fail(err, TD_FAILED_PRECONDITION, __VA_ARGS__)

static bool is_for_this_machine(const ElfW(Ehdr) * header) {
  Dl_info self;
  if (!dladdr((void *)td_plugin_load, &self)) return true;
  const ElfW(Ehdr) *own = self.dli_fbase;
  return header->e_machine == own->e_machine && header->e_ident[EI_CLASS] == own->e_ident[EI_CLASS];
}

/* The loader crashes on a file that was cut short, and calls one for another machine missing. */
static td_status check_library(int fd, const struct stat *info, td_error *err) {
  ElfW(Ehdr) header;
  if (!S_ISREG(info->st_mode)) return REFUSE("it is not a regular file");
  if (pread(fd, &header, sizeof header, 0) != sizeof header ||
      memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
    return REFUSE("it is not a shared library; build one with cc -shared -fPIC");
  if (!is_for_this_machine(&header)) return REFUSE("it was built for another kind of processor");
  if (header.e_type != ET_DYN) return REFUSE("it is not a shared library; link it with -shared");
  for (size_t i = 0; i < header.e_phnum; i++) {
    ElfW(Phdr) part;
    if (pread(fd, &part, sizeof part, (off_t)(header.e_phoff + i * sizeof part)) != sizeof part ||
        part.p_offset + part.p_filesz > (uint64_t)info->st_size)
      return REFUSE("it has been cut short");
  }
  return TD_OK;
}

/* The path is better while it is still that file, since $ORIGIN counts from it. */
static td_status open_library(const char *path, int fd, void **out_library, td_error *err) {
  struct stat held, named;
  if (fstat(fd, &held)) return REFUSE("%s", strerror(errno));
  TD_TRY(check_library(fd, &held, err));
  char name[PATH_MAX + 2];
  if (!stat(path, &named) && named.st_dev == held.st_dev && named.st_ino == held.st_ino)
    snprintf(name, sizeof name, "%s%s", strchr(path, '/') ? "" : "./", path);
  else
    snprintf(name, sizeof name, "/proc/self/fd/%d", fd);
  *out_library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  return *out_library ? TD_OK : REFUSE("it cannot be loaded: %s", dlerror());
}

static td_status load(const char *path, int fd, td_error *err) {
  void *library;
  TD_TRY(open_library(path, fd, &library, err));
  __typeof__(tensord_plugin_describe) *describe = dlsym(library, ENTRY);
  if (!describe) return REFUSE("it does not export " ENTRY ", so it is no plugin of tensord");
  const tensord_plugin *plugin = describe(TENSORD_PLUGIN_INTERFACE);
  if (!plugin) return REFUSE("its " ENTRY " returned NULL");
  return td_plugin_add(plugin, path, err);
}

td_status td_plugin_load(const char *path, int *fd, td_error *err) {
  /* Opening a named pipe would wait. */
  if (*fd < 0) *fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  td_status status = *fd < 0 ? REFUSE("%s", strerror(errno)) : TD_OK;
  if (status == TD_OK) {
    /* A library that was linked with -ffast-math turns subnormals off as it loads, for this thread
     * and all that it starts. That would change the built-in ops. */
    fenv_t arithmetic;
    fegetenv(&arithmetic);
    status = load(path, *fd, err);
    fesetenv(&arithmetic);
  }
  if (status == TD_OK) return TD_OK;
  if (*fd >= 0) close(*fd);
  *fd = -1;
  td_error_prefix(err, "plugin %s", path);
  return status;
}
