#include "client/cli/bench/timeline.h"

enum { SHORTEST_NS = 10000000, LEAST_INTERVALS = 10, CALLS_WANTED = 20 };

/* A round length that leaves room for the calls that end late. At a low rate it is longer, or the
 * rate over time would be mostly noise. */
static int64_t first_length(const td_schedule *schedule) {
  if (schedule->end_ns >= TD_ENDLESS_NS) return SHORTEST_NS;
  double duration = (double)schedule->end_ns, wanted = duration / (TD_MAX_INTERVALS / 2.0);
  if (schedule->loop != TD_LOOP_CLOSED && !schedule->requests) {
    double count = td_schedule_area(schedule, schedule->end_ns) / CALLS_WANTED;
    wanted = TD_MAX(wanted, duration / TD_MAX(count, LEAST_INTERVALS));
  }
  for (int64_t decade = SHORTEST_NS;; decade *= 10)
    for (int64_t step = 1; step <= 5; step = step == 1 ? 2 : step + 3)
      if ((double)(decade * step) >= wanted) return decade * step;
}

void td_timeline_init(td_timeline *timeline, const td_schedule *schedule) {
  timeline->length_ns = first_length(schedule);
  for (size_t i = 0; i < TD_MAX_INTERVALS; i++)
    timeline->slices[i] = (struct td_slice){.latency.bits = TD_HISTOGRAM_COARSE};
}

void td_timeline_free(td_timeline *timeline) {
  for (size_t i = 0; i < TD_MAX_INTERVALS; i++) td_histogram_free(&timeline->slices[i].latency);
}

static void move_slice(struct td_slice *to, struct td_slice *from) {
  td_histogram_merge(&to->latency, &from->latency);
  to->errors += from->errors;
  td_histogram_free(&from->latency);
  from->errors = 0;
}

static struct td_slice *slice_at(td_timeline *timeline, int64_t time_ns) {
  while (time_ns / timeline->length_ns >= TD_MAX_INTERVALS) {
    for (size_t i = 1; i < TD_MAX_INTERVALS; i++)
      move_slice(&timeline->slices[i / 2], &timeline->slices[i]);
    timeline->length_ns *= 2;
  }
  return &timeline->slices[time_ns / timeline->length_ns];
}

void td_timeline_add_success(td_timeline *timeline, int64_t time_ns, int64_t latency_ns) {
  td_histogram_add(&slice_at(timeline, time_ns)->latency, latency_ns, 1);
}

void td_timeline_add_error(td_timeline *timeline, int64_t time_ns) {
  slice_at(timeline, time_ns)->errors++;
}

void td_timeline_finish(td_timeline *timeline, const td_schedule *schedule, int64_t asked_until_ns,
                        int64_t end_ns, td_run_results *run) {
  if (end_ns <= 0) return;
  size_t count = (size_t)(slice_at(timeline, end_ns) - timeline->slices) + 1;
  int64_t length_ns = timeline->length_ns;
  /* The rate of a sliver at the end would mean little. */
  if (count > 1 && end_ns % length_ns < length_ns / 2) {
    count--;
    move_slice(&timeline->slices[count - 1], &timeline->slices[count]);
  }
  for (size_t i = 0; i < count; i++) {
    const struct td_slice *slice = &timeline->slices[i];
    int64_t start = (int64_t)i * length_ns, end = i + 1 < count ? start + length_ns : end_ns;
    double per_second = 1e9 / (double)(end - start);
    double asked = td_schedule_area(schedule, TD_MIN(end, asked_until_ns)) -
                   td_schedule_area(schedule, TD_MIN(start, asked_until_ns));
    run->intervals[i] =
        (td_interval){.start_ns = start,
                      .length_ns = end - start,
                      .successes = slice->latency.count,
                      .errors = slice->errors,
                      .rps = (double)slice->latency.count * per_second,
                      .asked_rps = schedule->loop == TD_LOOP_CLOSED ? 0 : asked * per_second,
                      .p50 = td_histogram_quantile(&slice->latency, 0.5),
                      .p99 = td_histogram_quantile(&slice->latency, 0.99),
                      .max = slice->latency.max};
  }
  run->interval_count = count;
}
