#include "client/cli/bench/diagnosis.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "client/cli/bench/silence.h"

enum {
  NOTICEABLE_NS = 1000000, /* Less is how any sleeping thread wakes up. */
  STALL_NS = 100000000,
  LEAST_JUDGED_NS = 200000000, /* The kernel's account of a shorter time is too coarse. */
  SAMPLES_FOR_P99 = 100,
};

static const double SATURATED = 0.9;

td_time_text td_rough_time(double ns) {
  td_time_text out;
  double value = ns >= 1e9 ? ns / 1e9 : ns >= 1e6 ? ns / 1e6 : ns / 1e3;
  int decimals = value >= 100 ? 0 : value >= 10 ? 1 : 2;
  snprintf(out.text, sizeof out.text, "%.*f %s", decimals, value,
           ns >= 1e9   ? "s"
           : ns >= 1e6 ? "ms"
                       : "us");
  return out;
}

static void TD_PRINTF(3, 4) note(td_run_results *run, const char *key, const char *format, ...) {
  TD_ASSERT(run->note_count < TD_MAX_NOTES);
  td_note *out = &run->notes[run->note_count++];
  out->key = key;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(out->text, sizeof out->text, format, arguments);
  va_end(arguments);
}

static double ended_per_second(const td_run_results *run) {
  const td_figures *total = &run->total;
  return total->elapsed_ns > 0 ? (double)total->requests * 1e9 / (double)total->elapsed_ns : 0;
}

bool td_kept_up(const td_run_results *run) {
  /* One request either way is how a short run rounds. */
  double slack = 1e9 / (double)(run->total.elapsed_ns + 1);
  return ended_per_second(run) + slack >= 0.99 * run->asked_rps;
}

static bool daemon_dominates(const td_run_results *run) {
  const double *parts = run->total.mean_part_ns;
  return parts[TD_PART_QUEUE] + parts[TD_PART_COMPUTE] > parts[TD_PART_NETWORK];
}

static bool note_late_sends(const td_evidence *evidence, td_run_results *run) {
  const td_spread *late = &evidence->late;
  double total_late = late->mean * (double)evidence->timely;
  double total_latency = run->total.latency.mean * (double)run->total.successes;
  if (late->mean < NOTICEABLE_NS || total_late < total_latency / 4) return false;
  note(run, "generator_limit",
       "The generator was the limit: it sent requests %s late on average and up to %s, and the "
       "latencies include that. Give it cores of its own, or share the rate among several.",
       td_rough_time(late->mean).text, td_rough_time((double)late->max).text);
  return true;
}

/* With few calls in flight a thread waits for a core just because it woke the daemon on its own. */
static bool note_busy_thread(const td_evidence *evidence, td_run_results *run) {
  const td_effort *effort = &evidence->effort;
  double busy = effort->running + (run->peak_in_flight >= 8 ? effort->waiting : 0);
  bool open = run->loop != TD_LOOP_CLOSED;
  if (busy < SATURATED || run->total.elapsed_ns < LEAST_JUDGED_NS || daemon_dominates(run) ||
      (open && td_kept_up(run)))
    return false;
  note(run, "generator_limit",
       "The generator was the limit: one of its threads ran %.0f%% of the time and waited for a "
       "core %.0f%%, so the daemon may do more. %s",
       100 * effort->running, 100 * effort->waiting,
       effort->running >= SATURATED ? "Try more --connections, or several generators."
                                    : "Give it cores of its own.");
  return true;
}

/* The cap on calls in flight can hide from the two above that the rate was never within reach. A
 * request costs less at a higher rate, hence the factor of two. */
static bool note_out_of_reach(const td_evidence *evidence, td_run_results *run) {
  double achieved = ended_per_second(run), running = evidence->effort.running;
  if (run->loop == TD_LOOP_CLOSED || td_kept_up(run) || daemon_dominates(run) || running < 0.05 ||
      2 * achieved / running >= run->asked_rps)
    return false;
  note(run, "generator_limit",
       "The generator was a limit: with a core to itself it would reach about %.0f req/s, and "
       "%.0f were asked for. Share the rate among several.",
       achieved / running, run->asked_rps);
  return true;
}

static void note_open_loop(const td_evidence *evidence, td_run_results *run) {
  if (!run->generator_limited && evidence->late.p99 >= NOTICEABLE_NS &&
      evidence->timely > evidence->held && evidence->late.p99 >= run->total.latency.p99 / 2)
    note(run, "generator_jitter",
         "The tail is partly the generator's own: it sent 1%% of the requests %s late or more. Its "
         "machine is busy.",
         td_rough_time((double)evidence->late.p99).text);
  if (!td_kept_up(run) && !run->interrupted && run->total.successes)
    note(run, "overloaded",
         "Only %.0f req/s ended, of %.0f asked for. Requests piled up, so the latencies would grow "
         "with a longer run.",
         ended_per_second(run), run->asked_rps);
  if (evidence->held)
    note(run, "capped",
         "%" PRIu64 " requests waited to be sent, because %" PRId64
         " were in flight (--concurrency). Their latencies include the wait.",
         evidence->held, run->concurrency);
}

void td_diagnose(const td_evidence *evidence, td_run_results *run) {
  const td_figures *total = &run->total;
  run->hung = evidence->unanswered_ns > TD_HANG_FACTOR * evidence->slowest_ns;
  if (run->hung)
    note(run, "hung",
         "The daemon stopped answering: a call had no reply after %s, and the slowest success "
         "took %s.",
         td_rough_time((double)evidence->unanswered_ns).text,
         td_rough_time((double)evidence->slowest_ns).text);
  run->generator_limited = note_late_sends(evidence, run) || note_busy_thread(evidence, run) ||
                           note_out_of_reach(evidence, run);
  if (run->loop != TD_LOOP_CLOSED) note_open_loop(evidence, run);
  if (evidence->longest_cut_ns > TD_MAX(total->latency.max, STALL_NS))
    note(run, "cut_off",
         "The end of the run cut off %" PRIu64
         " of the requests, after a wait of up to %s. The latencies leave out what was cut off, "
         "but thresholds count it.",
         run->unfinished + run->unsent, td_rough_time((double)evidence->longest_cut_ns).text);
  if (total->successes && run->untimed)
    note(run, "untimed",
         "A model's reply does not say how long it queued and ran, so the latency is not split. "
         "`tensorctl models NAME` has the server's own figures.");
  if (total->successes && total->successes < SAMPLES_FOR_P99)
    note(run, "few_samples",
         "With %" PRIu64 " of the %d successes that a p99 needs, it is only the slowest call.",
         total->successes, SAMPLES_FOR_P99);
}
