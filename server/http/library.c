#include "server/http/library.h"

#include <dlfcn.h>
#include <string.h>

td_http_functions td_http;

static const struct {
  const char *name;
  size_t offset;
} symbols[] = {
#define TD_ROW(name) {#name, offsetof(td_http_functions, name)},
    TD_HTTP_FUNCTIONS(TD_ROW)
#undef TD_ROW
};

/* GnuTLS is found through libmicrohttpd, so it is the one that that uses. */
td_status td_http_load(td_error *err) {
  static bool loaded;
  if (loaded) return TD_OK;
  void *library = dlopen("libmicrohttpd.so.12", RTLD_NOW | RTLD_LOCAL);
  for (size_t i = 0; library && i < TD_COUNTOF(symbols); i++) {
    void *function = dlsym(library, symbols[i].name);
    if (!function) break;
    memcpy((char *)&td_http + symbols[i].offset, &function, sizeof function);
    loaded = i + 1 == TD_COUNTOF(symbols);
  }
  if (loaded) return TD_OK;
  return td_fail(err, TD_FAILED_PRECONDITION, "--http needs libmicrohttpd, built with TLS: %s",
                 dlerror());
}
