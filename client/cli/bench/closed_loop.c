/* A call counts if it ends inside the measured time, whenever it began. So the rate has no bias
 * from the calls that are in flight at either edge. */
#include "client/cli/bench/closed_loop.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/clock.h"

/* Checking takes at most one part in this many of the generator's time. */
enum { CHECK_SHARE = 200 };

typedef struct {
  td_closed_loop *loop;
  int64_t started_ns;
} lane;

struct td_closed_loop {
  td_loop_settings settings;
  pthread_mutex_t lock; /* Guards the rest, apart from the lanes. */
  int64_t began_ns, measure_from_ns, end_ns, next_check_ns;
  int64_t in_flight;
  bool any_success, stopped;
  td_results results;
  lane lanes[];
};

static sem_t wake_up;

static void on_signal(int number) {
  (void)number;
  sem_post(&wake_up);
}

static void stop(td_closed_loop *loop, int64_t now) {
  if (loop->stopped) return;
  loop->stopped = true;
  loop->results.elapsed_ns = TD_MAX(TD_MIN(now, loop->end_ns) - loop->measure_from_ns, 0);
  sem_post(&wake_up);
}

/* With no success yet, an error that overload cannot explain means that the daemon is not there or
 * refuses the request. The run then ends, and what was to be its warm-up is all there is to show.
 */
static void give_up_if_hopeless(td_closed_loop *loop, const tensord_error *error, int64_t now) {
  td_results *results = &loop->results;
  const td_error_tally *tally =
      now < loop->measure_from_ns ? &results->warmup_errors : &results->errors;
  tensord_code code = tensord_error_code(error);
  bool overload = code == TENSORD_DEADLINE_EXCEEDED ||
                  (code == TENSORD_RESOURCE_EXHAUSTED &&
                   strcmp(tensord_error_reason(error), td_reason_name(TD_REASON_TOO_LARGE)) != 0);
  if (loop->any_success || overload || tally->count <= (uint64_t)loop->settings.max_errors) return;
  if (tally != &results->errors) {
    results->errors = results->warmup_errors;
    results->warmup_errors = (td_error_tally){0};
    loop->measure_from_ns = loop->began_ns;
  }
  stop(loop, now);
}

static void count_error(td_closed_loop *loop, tensord_error *error, int64_t now) {
  td_results *results = &loop->results;
  td_error_tally *tally = now < loop->measure_from_ns ? &results->warmup_errors : &results->errors;
  bool first = tally->count++ == 0;
  tally->by_code[tensord_error_code(error)]++;
  if (first) tally->first = error;
  give_up_if_hopeless(loop, error, now);
  if (!first) tensord_error_free(error);
}

static void check(td_closed_loop *loop, const tensord_reply *reply, int64_t now) {
  td_results *results = &loop->results;
  results->wrong = td_checker_judge(loop->settings.checker, reply, &results->why_wrong) != TD_OK;
  if (results->wrong) stop(loop, now);
  /* The first check is the slow one, and says nothing of what the next will cost. */
  if (results->checked++) loop->next_check_ns = now + (td_now_ns() - now) * CHECK_SHARE;
}

static void count_success(td_closed_loop *loop, const lane *from, const tensord_reply *reply,
                          int64_t now) {
  loop->any_success = true;
  if (now >= loop->measure_from_ns) {
    const tensord_tensor *output = tensord_reply_output(reply, 0);
    td_histogram_add(&loop->results.latency, now - from->started_ns);
    loop->results.bytes += loop->settings.workload->input_bytes;
    loop->results.bytes += output ? tensord_tensor_bytes(output) : 0;
  }
  if (loop->settings.checker && now >= loop->next_check_ns) check(loop, reply, now);
}

/* Says whether to start another call, and counts it as in flight if so. */
static bool claim(td_closed_loop *loop, int64_t now) {
  int64_t wanted = loop->settings.requests;
  int64_t ended = (int64_t)(loop->results.latency.count + loop->results.errors.count);
  if (wanted && ended >= wanted) stop(loop, now);
  if (loop->stopped || (wanted && ended + loop->in_flight >= wanted)) return false;
  loop->in_flight++;
  return true;
}

static void on_reply(void *context, tensord_reply *reply, tensord_error *error);

/* A call that cannot even start would fail the same way for ever. */
static void launch(lane *in) {
  td_closed_loop *loop = in->loop;
  in->started_ns = td_now_ns();
  tensord_error *error = tensord_call_async(loop->settings.client, loop->settings.workload->request,
                                            &loop->settings.options, on_reply, in, NULL);
  if (!error) return;
  pthread_mutex_lock(&loop->lock);
  if (loop->stopped) {
    tensord_error_free(error);
  } else {
    int64_t now = td_now_ns();
    loop->measure_from_ns = TD_MIN(loop->measure_from_ns, now);
    count_error(loop, error, now);
    stop(loop, now);
  }
  pthread_mutex_unlock(&loop->lock);
}

static void on_reply(void *context, tensord_reply *reply, tensord_error *error) {
  lane *from = context;
  td_closed_loop *loop = from->loop;
  int64_t now = td_now_ns();
  pthread_mutex_lock(&loop->lock);
  loop->in_flight--;
  if (now > loop->end_ns) stop(loop, now);
  if (loop->stopped)
    tensord_error_free(error);
  else if (error)
    count_error(loop, error, now);
  else
    count_success(loop, from, reply, now);
  bool again = claim(loop, now);
  pthread_mutex_unlock(&loop->lock);
  tensord_reply_free(reply);
  if (again) launch(from);
}

td_status td_closed_loop_new(const td_loop_settings *settings, td_closed_loop **out_loop,
                             td_error *err) {
  size_t bytes = sizeof(td_closed_loop) + (size_t)settings->concurrency * sizeof(lane);
  td_closed_loop *loop = calloc(1, bytes);
  if (!loop) return td_out_of_memory(err, bytes);
  loop->settings = *settings;
  pthread_mutex_init(&loop->lock, NULL);
  for (int64_t i = 0; i < settings->concurrency; i++) loop->lanes[i].loop = loop;
  *out_loop = loop;
  return TD_OK;
}

static int64_t later_by(int64_t time_ns, int64_t span_ns) {
  return span_ns > INT64_MAX - time_ns ? INT64_MAX : time_ns + span_ns;
}

/* Returns false if the time came first. */
static bool wait_for_wake_up(int64_t until_ns) {
  struct timespec until = {until_ns / 1000000000, until_ns % 1000000000};
  while (until_ns == INT64_MAX ? sem_wait(&wake_up)
                               : sem_clockwait(&wake_up, CLOCK_MONOTONIC, &until))
    if (errno != EINTR) return false;
  return true;
}

const td_results *td_closed_loop_run(td_closed_loop *loop) {
  const td_loop_settings *settings = &loop->settings;
  sem_init(&wake_up, 0, 0);
  struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
  sigaction(SIGINT, &action, NULL);
  sigaction(SIGTERM, &action, NULL);

  loop->began_ns = td_now_ns();
  loop->measure_from_ns = later_by(loop->began_ns, settings->warmup_ns);
  loop->end_ns =
      settings->duration_ns ? later_by(loop->measure_from_ns, settings->duration_ns) : INT64_MAX;
  for (int64_t i = 0; i < settings->concurrency; i++) {
    pthread_mutex_lock(&loop->lock);
    bool claimed = claim(loop, td_now_ns());
    pthread_mutex_unlock(&loop->lock);
    if (claimed) launch(&loop->lanes[i]);
  }

  bool woken = wait_for_wake_up(loop->end_ns);
  pthread_mutex_lock(&loop->lock);
  loop->results.interrupted = woken && !loop->stopped;
  stop(loop, td_now_ns());
  pthread_mutex_unlock(&loop->lock);
  return &loop->results;
}

void td_closed_loop_free(td_closed_loop *loop) {
  if (!loop) return;
  tensord_error_free(loop->results.errors.first);
  tensord_error_free(loop->results.warmup_errors.first);
  pthread_mutex_destroy(&loop->lock);
  free(loop);
}
