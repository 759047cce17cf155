#include "client/cli/interrupt.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/cli/progress.h"
#include "proto/formats/output.h"

static const int watched[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
static const double goodbye_seconds = 2; /* After that, the lease has to do it. */

static atomic_int caught;
static sem_t wake_up;
static pthread_t watcher;
static bool watching;

static pthread_mutex_t scratch_lock = PTHREAD_MUTEX_INITIALIZER;
static tensord_ref *scratch;
static size_t scratch_count;

static void on_signal(int number) {
  caught = number;
  sem_post(&wake_up);
}

static void *watch(void *client) {
  while (sem_wait(&wake_up) != 0) continue;
  int number = caught;
  if (!number) return NULL;
  td_output_abandon();
  pthread_mutex_lock(&scratch_lock);
  tensord_call_options options = {
      .size = sizeof options, .timeout = goodbye_seconds, .flags = TENSORD_CALL_MISSING_OK};
  if (scratch_count) tensord_error_free(tensord_drop(client, scratch, scratch_count, &options));
  td_progress_end();
  signal(number, SIG_DFL);
  raise(number);
  _exit(128 + number);
}

/* A signal that was set to be ignored, as by nohup, stays so. The handler outlasts the first
 * signal, since a closed pipe, a hang-up and timeout(1) can each send two. */
static void handle_with(void (*handler)(int)) {
  struct sigaction before, action = {.sa_handler = handler, .sa_flags = SA_RESTART};
  for (size_t i = 0; i < TD_COUNTOF(watched); i++)
    if (sigaction(watched[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
      sigaction(watched[i], &action, NULL);
}

void td_interrupt_watch(tensord_client *client) {
  sem_init(&wake_up, 0, 0);
  watching = pthread_create(&watcher, NULL, watch, client) == 0;
  if (watching) handle_with(on_signal);
}

void td_interrupt_unwatch(void) {
  if (watching) {
    handle_with(SIG_DFL);
    sem_post(&wake_up);
    pthread_join(watcher, NULL);
  }
  watching = false;
  free(scratch);
  scratch = NULL;
  scratch_count = 0;
}

void td_interrupt_yield(void) {
  while (caught) pause();
}

td_status td_scratch_handle(tensord_ref *out_ref, td_error *err) {
  *out_ref = (tensord_ref){.handle = tensord_new_handle()};
  pthread_mutex_lock(&scratch_lock);
  tensord_ref *grown = reallocarray(scratch, scratch_count + 1, sizeof *grown);
  if (grown) {
    scratch = grown;
    scratch[scratch_count++] = *out_ref;
  }
  pthread_mutex_unlock(&scratch_lock);
  return grown ? TD_OK : td_out_of_memory(err, sizeof *grown);
}
