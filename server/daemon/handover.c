#include "server/daemon/handover.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Its value is PID:FD. With another pid it was only inherited. */
#define VARIABLE "TENSORD_HANDOVER"

enum { CONFIG, TENANTS, CERT, KEY, CLIENT_CA, PART_COUNT };

/* The parts follow it. Writer and reader are the same program, so the layout needs no version. */
typedef struct {
  td_handover fixed;
  char process_name[16];
  size_t lengths[PART_COUNT];
} header;

static td_status fail(const char *what, td_error *err) {
  return td_fail(err, TD_UNAVAILABLE, "cannot %s: %s", what, strerror(errno));
}

td_status td_handover_open(int *out_fd, td_error *err) {
  *out_fd = memfd_create("tensord-handover", MFD_CLOEXEC);
  return *out_fd < 0 ? fail("prepare for a restart after a GPU fault", err) : TD_OK;
}

static bool put(int fd, const void *bytes, size_t length) {
  return !length || write(fd, bytes, length) == (ssize_t)length;
}

static bool put_all(int fd, const td_handover *handover) {
  const td_tls *tls = handover->tls;
  const void *parts[PART_COUNT] = {handover->config_text.bytes, handover->tenants,
                                   tls ? tls->cert : NULL, tls ? tls->key : NULL,
                                   tls ? tls->client_ca : NULL};
  header head = {.fixed = *handover,
                 .lengths = {handover->config_text.length,
                             handover->tenant_count * sizeof *handover->tenants}};
  for (int i = CERT; i < PART_COUNT; i++) head.lengths[i] = parts[i] ? strlen(parts[i]) : 0;
  prctl(PR_GET_NAME, head.process_name);
  bool done = put(fd, &head, sizeof head);
  for (int i = 0; done && i < PART_COUNT; i++) done = put(fd, parts[i], head.lengths[i]);
  return done && !lseek(fd, 0, SEEK_SET);
}

td_status td_handover_exec(int fd, const td_handover *handover, char *const *argv, td_error *err) {
  if (!put_all(fd, handover)) return fail("hand the settings over", err);
  /* Other threads still run, so setenv() is not safe. */
  size_t count = 0;
  while (environ[count]) count++;
  char setting[sizeof VARIABLE + 32], **variables = calloc(count + 2, sizeof *variables);
  if (!variables) return td_out_of_memory(err, count * sizeof *variables);
  snprintf(setting, sizeof setting, VARIABLE "=%d:%d", getpid(), fd);
  variables[0] = setting;
  memcpy(variables + 1, environ, count * sizeof *variables);
  /* A descriptor that a driver left open could keep the dead context alive. */
#ifdef CLOSE_RANGE_CLOEXEC
  close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
#endif
  for (int i = 0; i < handover->plugins.count; i++) fcntl(handover->plugins.fds[i], F_SETFD, 0);
  if (!fcntl(fd, F_SETFD, 0)) execve("/proc/self/exe", argv, variables);
  td_status status = fail("execute /proc/self/exe", err);
  free(variables);
  return status;
}

static td_status get(int fd, size_t length, td_arena *arena, void **out_bytes, td_error *err) {
  *out_bytes = td_arena_alloc(arena, length + 1, 1);
  if (!*out_bytes) return td_out_of_memory(err, length);
  if (read(fd, *out_bytes, length) == (ssize_t)length) return TD_OK;
  return td_fail(err, TD_UNAVAILABLE, "cannot read the settings that " VARIABLE " names");
}

static td_status copy_tls(void *const *parts, bool mutual, td_tls **out_tls, td_error *err) {
  td_tls *tls = malloc(sizeof *tls);
  if (!tls) return td_out_of_memory(err, sizeof *tls);
  *tls = (td_tls){.cert = strdup(parts[CERT]),
                  .key = strdup(parts[KEY]),
                  .client_ca = mutual ? strdup(parts[CLIENT_CA]) : NULL,
                  .references = 1};
  if (!tls->cert || !tls->key || (mutual && !tls->client_ca)) {
    td_tls_release(tls);
    return td_out_of_memory(err, strlen(parts[CERT]));
  }
  *out_tls = tls;
  return TD_OK;
}

static td_status get_all(int fd, td_arena *arena, td_handover **out_handover, td_error *err) {
  void *first, *parts[PART_COUNT];
  TD_TRY(get(fd, sizeof(header), arena, &first, err));
  header *head = first;
  for (int i = 0; i < PART_COUNT; i++) TD_TRY(get(fd, head->lengths[i], arena, &parts[i], err));
  head->fixed.config_text.bytes = parts[CONFIG];
  head->fixed.tenants = parts[TENANTS];
  if (head->fixed.tls) TD_TRY(copy_tls(parts, head->lengths[CLIENT_CA], &head->fixed.tls, err));
  /* ps would show "exe". */
  prctl(PR_SET_NAME, head->process_name);
  *out_handover = &head->fixed;
  return TD_OK;
}

td_status td_handover_take(td_arena *arena, td_handover **out_handover, td_error *err) {
  *out_handover = NULL;
  char *rest = getenv(VARIABLE);
  if (!rest || strtol(rest, &rest, 10) != getpid() || *rest != ':') return TD_OK;
  int fd = (int)strtol(rest + 1, NULL, 10);
  unsetenv(VARIABLE);
  td_status status = get_all(fd, arena, out_handover, err);
  close(fd);
  return status;
}
