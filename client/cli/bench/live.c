#include "client/cli/bench/live.h"

#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/cli/bench/diagnosis.h"
#include "client/cli/progress.h"
#include "kernels/base/clock.h"

enum { REDRAW_NS = 250000000 };

struct td_live {
  const char *heading;
  const td_schedule *schedule;
  td_glance *glance;
  void *context;
  pthread_t thread;
  sem_t stop;
};

static void describe_place(const td_schedule *schedule, const td_live_figures *now, char *out,
                           size_t capacity) {
  if (now->time_ns < 0)
    snprintf(out, capacity, "warming up");
  else if (schedule->requests)
    snprintf(out, capacity, "%" PRIu64 "/%" PRId64, now->measured, schedule->requests);
  else if (now->time_ns >= schedule->end_ns)
    snprintf(out, capacity, "finishing");
  else
    snprintf(out, capacity, "%.1f/%g s", (double)now->time_ns / 1e9,
             (double)schedule->end_ns / 1e9);
}

/* The rate is of the time since the last line, and the latencies are of the run so far. */
static void draw(const td_live *live, const td_live_figures *before, const td_live_figures *now) {
  char place[48], latency[64] = "", line[256];
  describe_place(live->schedule, now, place, sizeof place);
  if (now->p99)
    snprintf(latency, sizeof latency, "p50 %s  p99 %s  ", td_rough_time((double)now->p50).text,
             td_rough_time((double)now->p99).text);
  double rate =
      (double)(now->ended - before->ended) * 1e9 / (double)(now->time_ns - before->time_ns);
  snprintf(line, sizeof line, "%s%s  %.0f req/s  %s%" PRIu64 " errors  %" PRId64 " in flight",
           live->heading, place, rate, latency, now->errors, now->in_flight);
  td_progress_show(line);
}

static void *keep_drawing(void *argument) {
  td_live *live = argument;
  td_live_figures before, now;
  for (live->glance(live->context, &before);; before = now) {
    int64_t next_ns = td_now_ns() + REDRAW_NS;
    struct timespec next = {next_ns / TD_NS_PER_S, next_ns % TD_NS_PER_S};
    if (sem_clockwait(&live->stop, CLOCK_MONOTONIC, &next) == 0) return NULL;
    live->glance(live->context, &now);
    draw(live, &before, &now);
  }
}

td_live *td_live_start(const char *heading, const td_schedule *schedule, td_glance *glance,
                       void *context) {
  td_live *live = isatty(STDERR_FILENO) ? malloc(sizeof *live) : NULL;
  if (!live) return NULL;
  *live = (td_live){heading, schedule, glance, .context = context};
  sem_init(&live->stop, 0, 0);
  if (pthread_create(&live->thread, NULL, keep_drawing, live) == 0) return live;
  free(live);
  return NULL;
}

void td_live_stop(td_live *live) {
  if (!live) return;
  sem_post(&live->stop);
  pthread_join(live->thread, NULL);
  td_progress_end();
  free(live);
}
