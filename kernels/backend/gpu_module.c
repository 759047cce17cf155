#include "kernels/backend/gpu_module.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static td_status find_module(char *path, size_t size, td_error *err) {
  const char *named = secure_getenv("TENSORD_CUDA_MODULE");
  if (named && named[0]) {
    snprintf(path, size, "%s", named);
    return TD_OK;
  }
  char folder[PATH_MAX] = {0};
  char *slash = NULL;
  if (readlink("/proc/self/exe", folder, sizeof folder - 1) > 0) slash = strrchr(folder, '/');
  if (!slash)
    return td_refuse(err, NO_DEVICE, "cannot find the CUDA module without /proc/self/exe");
  *slash = '\0';

  /* The build folder has lib, and an installation may have lib64 or lib/ARCH. */
  static const char *const libraries[] = {"lib", TD_LIBDIR};
  for (size_t i = 0; i < TD_COUNTOF(libraries); i++) {
    snprintf(path, size, "%s/../%s/tensord/libtensord_cuda.so", folder, libraries[i]);
    if (access(path, F_OK) == 0) return TD_OK;
  }
  return td_refuse(err, NO_DEVICE,
                   "there is no CUDA module at %s; it is built where a CUDA toolkit is found",
                   path);
}

td_status td_gpu_module_load(const td_gpu_module **out_module, td_error *err) {
  char path[PATH_MAX + 128];
  TD_TRY(find_module(path, sizeof path, err));
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) return td_refuse(err, NO_DEVICE, "cannot load the CUDA module: %s", dlerror());
  const td_gpu_module *module = dlsym(library, TD_GPU_MODULE_SYMBOL);
  if (!module || strcmp(module->version, TD_VERSION) != 0) {
    dlclose(library);
    return td_refuse(err, NO_DEVICE, "%s is not the CUDA module of tensord %s", path, TD_VERSION);
  }
  *out_module = module;
  return TD_OK;
}
