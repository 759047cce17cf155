/* Allocations, mappings and threads: each can fail, and goes into the ledger. */
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fault/injector/injector.h"

static void *noted(void *block, const void *caller) {
  ledger_add(block, caller);
  return block;
}

#define ALLOCATE(call) (FAILS(FAULT_MEMORY) ? NULL : noted(call, CALLER))

WRAP(void *, malloc, size_t bytes) { return ALLOCATE(__real_malloc(bytes)); }
WRAP(void *, calloc, size_t count, size_t size) { return ALLOCATE(__real_calloc(count, size)); }
WRAP(char *, strdup, const char *text) { return ALLOCATE(__real_strdup(text)); }
WRAP(char *, strndup, const char *text, size_t most) {
  return ALLOCATE(__real_strndup(text, most));
}
WRAP(void *, aligned_alloc, size_t alignment, size_t bytes) {
  return ALLOCATE(__real_aligned_alloc(alignment, bytes));
}

WRAP(void *, realloc, void *block, size_t bytes) {
  return ALLOCATE((ledger_remove(block), __real_realloc(block, bytes)));
}

WRAP(void *, reallocarray, void *block, size_t count, size_t size) {
  return ALLOCATE((ledger_remove(block), __real_reallocarray(block, count, size)));
}

WRAP(int, asprintf, char **out_text, const char *format, ...) {
  if (FAILS(FAULT_MEMORY)) return -1;
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(out_text, format, arguments);
  va_end(arguments);
  if (length >= 0) ledger_add(*out_text, CALLER);
  return length;
}

WRAP(void, free, void *block) {
  ledger_remove(block);
  __real_free(block);
}

static long pages(size_t bytes) { return ((long)bytes + getpagesize() - 1) / getpagesize(); }

WRAP(void *, mmap, void *at, size_t bytes, int protection, int flags, int fd, off_t offset) {
  if (FAILS(FAULT_MEMORY)) return MAP_FAILED;
  void *start = __real_mmap(at, bytes, protection, flags, fd, offset);
  if (start != MAP_FAILED && !(flags & MAP_FIXED)) ledger_mapped_pages += pages(bytes);
  return start;
}

WRAP(int, munmap, void *start, size_t bytes) {
  ledger_mapped_pages -= pages(bytes);
  return __real_munmap(start, bytes);
}

WRAP(int, epoll_create1, int flags) {
  return FAILS(FAULT_MEMORY) ? -1 : __real_epoll_create1(flags);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
     void *argument) {
  if (FAILS(FAULT_MEMORY)) return EAGAIN;
  int failure = __real_pthread_create(thread, attributes, run, argument);
  ledger_threads += !failure;
  return failure;
}

int fault_start_thread(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                       void *argument) __attribute__((alias("__wrap_pthread_create")));

WRAP(int, pthread_join, pthread_t thread, void **out_result) {
  ledger_threads--;
  return __real_pthread_join(thread, out_result);
}
