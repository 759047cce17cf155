/* What no kill can show: that a change is synced before it is acknowledged, and that one whose sync
 * or rename fails is undone. This program's fsync() and renameat() stand in for the system's. */
#include "server/durable/durable.h"

#include <errno.h>
#include <ftw.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "server/engine/transfer.h"
#include "tests/harness/check.h"

static char folder[64];
static td_engine *engine;
static td_tensor_store *store;
static td_durable *durable;
static td_caller caller;
static td_error err;

/* A letter for each call: f syncs a file, r renames, and d syncs a folder. */
static char calls[64];
static size_t failing_call; /* From 1. It finds the disk full. */
static bool holds_syncs;
static sem_t sync_began, sync_may_end;

static bool note(char call) {
  size_t count = strlen(calls);
  if (count + 1 < sizeof calls) calls[count] = call;
  errno = ENOSPC;
  return count + 1 != failing_call;
}

int fsync(int fd) {
  struct stat info;
  bool of_folder = !fstat(fd, &info) && S_ISDIR(info.st_mode);
  if (holds_syncs && !of_folder) {
    sem_post(&sync_began);
    sem_wait(&sync_may_end);
  }
  return note(of_folder ? 'd' : 'f') ? 0 : -1;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int renameat(int from_folder, const char *from, int to_folder, const char *to) {
  return note('r') ? (int)syscall(SYS_renameat2, from_folder, from, to_folder, to, 0) : -1;
}

static void start(void) {
  failing_call = 0;
  assert_ok(td_store_create((td_hook){0}, &store, &err));
  assert_ok(td_durable_open(folder, engine, store, &durable, &err));
}

static void stop(void) {
  td_durable_close(durable);
  td_store_destroy(store);
}

static int set_up(void **state) {
  (void)state;
  snprintf(folder, sizeof folder, "/tmp/tensord-durable-XXXXXX");
  assert_non_null(mkdtemp(folder));
  td_engine_options options = {.memory_limit = TD_MIB, .workers = 1};
  assert_ok(td_engine_create(&options, &engine, &err));
  caller = (td_caller){.tenant = td_directory_at(td_engine_directory(engine), 0)};
  start();
  return 0;
}

static int remove_one(const char *path, const struct stat *info, int kind, struct FTW *walk) {
  (void)info, (void)kind, (void)walk;
  return remove(path);
}

static int tear_down(void **state) {
  (void)state;
  stop();
  td_engine_destroy(engine);
  return nftw(folder, remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

typedef struct {
  td_change change;
  td_ref ref;
  td_resident tensor;
  td_status status;
  sem_t over;
} attempt;

static void done(td_change *change, td_status status, const td_error *failure) {
  attempt *own = TD_CONTAINER_OF(change, attempt, change);
  own->status = status;
  if (status != TD_OK) err = *failure;
  td_buffer_release(own->tensor.buffer);
  sem_post(&own->over);
}

enum { ABSENT = -1 };

/* Gives the name a tensor of so many bytes, or frees it. */
static void begin(attempt *own, const char *name, int64_t bytes, bool lasting) {
  *own = (attempt){.ref = {0, name}, .tensor.type = {TD_U8, {1, {bytes}}}};
  own->change = (td_change){&caller, &own->ref, NULL, 1, .missing_ok = true, .done = done};
  if (bytes != ABSENT) {
    td_resident *tensor = &own->tensor;
    own->change.tensors = tensor;
    assert_ok(td_engine_alloc(engine, caller.tenant, 0, (size_t)bytes, &tensor->buffer, &err));
    memset(tensor->buffer->data, 1, (size_t)bytes);
    if (lasting) assert_ok(td_durable_measure(durable, caller.tenant, name, tensor, &err));
  }
  sem_init(&own->over, 0, 0);
  td_change_make(store, durable, &own->change);
}

static td_status finish(attempt *own) {
  sem_wait(&own->over);
  return own->status;
}

static td_status change(int64_t bytes, bool lasting, size_t failing) {
  memset(calls, 0, sizeof calls);
  failing_call = failing;
  attempt own;
  begin(&own, "w", bytes, lasting);
  return finish(&own);
}

static int64_t size_now(void) {
  td_resident tensor;
  return td_store_peek(store, caller.tenant, "w", &tensor) ? tensor.type.shape.extents[0] : ABSENT;
}

static void a_change_is_synced_or_else_undone(void **state) {
  (void)state;
  static const struct {
    const char *name;
    int64_t before, asked;
    bool lasting;
    size_t failing;
    const char *calls;
    int64_t now, after_restart;
  } cases[] = {
      {"a new name", ABSENT, 2, true, 0, "frd", 2, 2},
      {"a new name, and its folder fails", ABSENT, 2, true, 3, "frdrd", ABSENT, ABSENT},
      {"a new value", 1, 2, true, 0, "frd", 2, 2},
      {"a new value, and its file fails", 1, 2, true, 1, "f", 1, 1},
      {"a new value, and its rename fails", 1, 2, true, 2, "fr", 1, 1},
      {"a new value, and its folder fails", 1, 2, true, 3, "frdrd", 1, 1},
      {"a plain value", 1, 2, false, 0, "rd", 2, ABSENT},
      {"a plain value, and its folder fails", 1, 2, false, 2, "rdrd", 1, 1},
      {"a free", 1, ABSENT, false, 0, "rd", ABSENT, ABSENT},
      {"a free with no room to rename", 1, ABSENT, false, 1, "rd", ABSENT, ABSENT},
      {"a free, and its folder fails", 1, ABSENT, false, 2, "rdrd", 1, 1},
      {"nothing durable", ABSENT, 2, false, 0, "", 2, ABSENT},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    assert_ok(change(cases[i].before, true, 0));
    td_status status = change(cases[i].asked, cases[i].lasting, cases[i].failing);
    bool told = cases[i].now == cases[i].asked ? !status : status && err.reason == TD_REASON_DISK;
    if (!told || strcmp(calls, cases[i].calls) != 0 || size_now() != cases[i].now)
      fail_msg("%s: status %d, calls %s, size %d", cases[i].name, status, calls, (int)size_now());
    stop();
    start();
    if (size_now() != cases[i].after_restart)
      fail_msg("%s: size %d after a restart", cases[i].name, (int)size_now());
  }
}

static void files_that_are_being_written_are_held_to_max_durable(void **state) {
  (void)state;
  caller.tenant->max_durable_bytes = 15000;
  sem_init(&sync_began, 0, 0);
  sem_init(&sync_may_end, 0, 0);
  holds_syncs = true;
  attempt first, second;
  begin(&first, "w", 10000, true);
  sem_wait(&sync_began);
  holds_syncs = false;
  begin(&second, "v", 10000, true);
  assert_int_equal(finish(&second), TD_RESOURCE_EXHAUSTED);
  assert_int_equal(err.reason, TD_REASON_QUOTA);
  sem_post(&sync_may_end);
  assert_ok(finish(&first));
  assert_ok(change(10001, true, 0));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_setup_teardown(a_change_is_synced_or_else_undone, set_up, tear_down),
      cmocka_unit_test_setup_teardown(files_that_are_being_written_are_held_to_max_durable, set_up,
                                      tear_down),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
