#include "kernels/cuda/libraries/loader.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *open_file(const char *path) { return dlopen(path, RTLD_LAZY | RTLD_LOCAL); }

/* Opens a file by its path from the folder of a loaded one. */
static void *open_beside(const char *loaded, const char *folder, const char *file) {
  const char *slash = strrchr(loaded, '/');
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%.*s%s/%s", slash ? (int)(slash - loaded + 1) : 0, loaded, folder,
           file);
  return open_file(path);
}

/* The runtime's own neighbours are the likeliest to match it. */
static void *search(const td_cuda_library_file *library) {
  Dl_info runtime;
  void *handle = NULL;
  if (dladdr((void *)cudaGetDeviceCount, &runtime)) {
    char wheel[64];
    snprintf(wheel, sizeof wheel, "../../%s/lib", library->wheel);
    handle = open_beside(runtime.dli_fname, ".", library->file);
    if (!handle) handle = open_beside(runtime.dli_fname, wheel, library->file);
  }
  return handle ? handle : open_file(library->file);
}

td_status td_cuda_load(const td_cuda_library_file *library, void **out_handle, td_error *err) {
  const char *named = secure_getenv(library->variable);
  if (named && strcmp(named, "none") == 0)
    return td_fail(err, TD_UNAVAILABLE, "%s is none", library->variable);
  void *handle = named && named[0] ? open_file(named) : search(library);
  struct link_map *map;
  if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &map) != 0)
    return td_fail(err, TD_UNAVAILABLE, "%s; %s can name the file", dlerror(), library->variable);
  for (const char *const *part = library->parts; part && *part; part++)
    if (!open_beside(map->l_name, ".", *part)) return td_fail(err, TD_UNAVAILABLE, "%s", dlerror());
  *out_handle = handle;
  return TD_OK;
}

void *td_cuda_symbol(void *handle, const char *name) { return dlsym(handle, name); }
