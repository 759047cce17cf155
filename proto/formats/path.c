#include "proto/formats/path.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/macros.h"

int td_path_descriptor(const char *path) {
  static const char *const standard[] = {"/dev/stdin", "/dev/stdout", "/dev/stderr"};
  static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
  for (size_t i = 0; i < TD_COUNTOF(standard); i++)
    if (!strcmp(path, standard[i])) return (int)i;
  for (size_t i = 0; i < TD_COUNTOF(folders); i++) {
    if (strncmp(path, folders[i], strlen(folders[i])) != 0) continue;
    const char *number = path + strlen(folders[i]);
    size_t digits = strspn(number, "0123456789");
    if (digits && digits < 10 && !number[digits]) return (int)strtol(number, NULL, 10);
  }
  return -1;
}

bool td_wait_to_retry(int fd, short events) {
  if (errno != EAGAIN) return errno == EINTR;
  return poll(&(struct pollfd){.fd = fd, .events = events}, 1, -1) >= 0 || errno == EINTR;
}
