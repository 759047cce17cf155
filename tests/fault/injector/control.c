/* Which call fails, and the socket on which a test says so. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "kernels/base/macros.h"
#include "tests/fault/injector/injector.h"
#ifdef HAS_STANDIN
#include "tests/gpu/standin/standin.h"
#endif

int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
int __real_unlink(const char *);

static const char *const kind_names[FAULT_KIND_COUNT] = {
    "memory", "disk", "short", "device-memory", "device-error", "device-lost"};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct fault {
  fault_kind kind;
  long countdown; /* 0 when nothing is armed. */
  bool lasting;
  const char *call; /* The first that failed. */
  const void *caller;
} armed;

bool fault_strikes(fault_kind kind, const char *call, const void *caller) {
  pthread_mutex_lock(&lock);
  bool strikes = armed.kind == kind && armed.countdown == 1;
  if (armed.kind == kind && armed.countdown && !(strikes && armed.lasting)) armed.countdown--;
  if (strikes && !armed.call) {
    armed.call = call;
    armed.caller = caller;
  }
  pthread_mutex_unlock(&lock);
  if (strikes) errno = kind == FAULT_MEMORY ? ENOMEM : ENOSPC;
  return strikes;
}

void fault_print_place(FILE *out, const void *code) {
  Dl_info file;
  if (dladdr(code, &file))
    fprintf(out, "%s+%#tx", file.dli_fname, (const char *)code - 1 - (const char *)file.dli_fbase);
}

/* The stand-in counts its own calls. Returns whether the count before had run out. */
static bool swap_device_fault(struct fault next) {
#ifdef HAS_STANDIN
  static const cudaError_t codes[FAULT_KIND_COUNT] = {
      [FAULT_DEVICE_MEMORY] = cudaErrorMemoryAllocation,
      [FAULT_DEVICE_ERROR] = cudaErrorInvalidValue,
      [FAULT_DEVICE_LOST] = cudaErrorIllegalAddress};
  if (codes[next.kind]) standin.failure = codes[next.kind];
  return atomic_exchange(&standin.fail_at_call, codes[next.kind] ? next.countdown : 0) <= 0;
#else
  (void)next;
  return false;
#endif
}

static struct fault swap_fault(struct fault next) {
  pthread_mutex_lock(&lock);
  struct fault before = armed;
  armed = next;
  pthread_mutex_unlock(&lock);
  if (swap_device_fault(next) && before.kind >= FAULT_DEVICE_MEMORY) before.call = "CUDA";
  return before;
}

static void arm(const char *words) {
  struct fault next = {0};
  size_t length = strcspn(words, " ");
  while (strncmp(words, kind_names[next.kind], length) != 0) {
    next.kind++;
    TD_ASSERT(next.kind < FAULT_KIND_COUNT);
  }
  char *rest;
  next.countdown = strtol(words + length, &rest, 10);
  next.lasting = strtol(rest, NULL, 10);
  swap_fault(next);
}

static void print_holdings(FILE *out, const char *prefix) {
  ledger_print(out, prefix);
#ifdef HAS_STANDIN
  if (standin.objects) fprintf(out, "%s%ld CUDA objects\n", prefix, (long)standin.objects);
  if (standin.pinned_bytes) fprintf(out, "%s%ld pinned\n", prefix, (long)standin.pinned_bytes);
  for (int i = 0; i < STANDIN_MAX_DEVICES; i++)
    if (standin.device_bytes[i])
      fprintf(out, "%s%ld cuda:%d\n", prefix, (long)standin.device_bytes[i], i);
#endif
}

static void obey(const char *command, FILE *answer) {
  fputs("ok\n", answer);
  if (!strncmp(command, "arm ", 4)) {
    arm(command + 4);
  } else if (!strcmp(command, "disarm")) {
    struct fault before = swap_fault((struct fault){0});
    fprintf(answer, "%s ", before.call ? before.call : "none");
    fault_print_place(answer, before.caller);
  } else if (!strcmp(command, "chill")) {
    caches_epoch++;
    caches_trim();
  } else {
    TD_ASSERT(!strcmp(command, "census"));
    caches_trim();
    print_holdings(answer, "");
  }
}

static void *serve(void *socket_pointer) {
  static char command[128], text[1 << 16];
  int fd = *(int *)socket_pointer;
  for (;;) {
    struct sockaddr_un peer;
    socklen_t peer_length = sizeof peer;
    ssize_t length =
        recvfrom(fd, command, sizeof command - 1, 0, (struct sockaddr *)&peer, &peer_length);
    if (length < 0) continue;
    command[length] = '\0';
    FILE *answer = fmemopen(text, sizeof text, "w");
    TD_ASSERT(answer);
    obey(command, answer);
    fclose(answer);
    sendto(fd, text, strlen(text), 0, (struct sockaddr *)&peer, peer_length);
  }
}

static void listen_for_commands(const char *path) {
  static int fd;
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
  __real_unlink(path);
  fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  int failure = bind(fd, (struct sockaddr *)&address, sizeof address);
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  if (!failure) failure = __real_pthread_create(&thread, NULL, serve, &fd);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  TD_ASSERT(!failure);
}

static void report_at_exit(void) {
  struct fault before = swap_fault((struct fault){0});
  if (before.call) {
    fprintf(stderr, "injected %s ", before.call);
    fault_print_place(stderr, before.caller);
    fputc('\n', stderr);
  }
  print_holdings(stderr, "leaked ");
}

__attribute__((constructor)) static void begin(void) {
  const char *path = getenv("TENSORD_FAULT_SOCKET"), *first = getenv("TENSORD_FAULT");
  if (path) listen_for_commands(path);
  if (first) arm(first);
  atexit(report_at_exit);
}
