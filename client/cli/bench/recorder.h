/* Turns the calls of one run into its figures. Times are the schedule's. One thread at a time may
 * use it.
 *
 * A closed loop measures the calls that end in the measured time, so that its rate has no bias from
 * those in flight at either edge. An open loop measures those that were due in it, so that a slow
 * one is not lost over the edge. */
#ifndef TD_BENCH_RECORDER_H
#define TD_BENCH_RECORDER_H

#include "client/cli/bench/mix.h"
#include "client/cli/bench/timeline.h"

typedef struct {
  const td_shot *shot;
  int64_t due_ns, sent_ns, ended_ns;
  int64_t late_ns; /* How long the generator kept it waiting, or -1 if it was not the cause. */
  uint64_t queue_ns, run_ns; /* From the reply. */
} td_call_record;

typedef struct {
  td_histogram latency;
  uint64_t errors[TD_CODE_COUNT], warmup_errors[TD_CODE_COUNT];
  uint64_t bytes_sent, bytes_received;
  double part_sums[TD_PART_COUNT];
  int64_t first_end_ns, last_end_ns; /* Of the successes. */
} td_tally;

typedef struct {
  const td_scenario *scenario;
  const td_schedule *schedule;
  td_tally total;
  td_tally *entries, *tenants, *stages; /* Each is NULL if it would only repeat the total. */
  td_histogram parts[TD_PART_COUNT], late;
  td_timeline timeline;
  uint64_t errors, warmup_errors;
  int64_t last_end_ns;
  char first_errors[TD_CODE_COUNT][sizeof((td_run_results *)0)->first_errors[0]];
} td_recorder;

/* The scenario and the schedule must outlive it. Free it whether or not this succeeds. */
TD_MUST_USE td_status td_recorder_init(td_recorder *recorder, const td_scenario *scenario,
                                       const td_schedule *schedule, td_error *err);
void td_recorder_free(td_recorder *recorder);

/* False for a call of the warm-up. Any thread may ask. */
bool td_recorder_measures(const td_recorder *recorder, const td_call_record *call);

/* These take the calls of the warm-up too. */
void td_recorder_add_success(td_recorder *recorder, const td_call_record *call);
void td_recorder_add_error(td_recorder *recorder, const td_call_record *call,
                           const tensord_error *error);

/* For a run that fails before it is warm, and has nothing else to show. */
void td_recorder_count_warmup_errors(td_recorder *recorder);

/* Fills in the figures of a measured time that ended at end_ns. Call it once. The breakdowns are
 * the caller's to free, whether or not this succeeds. */
TD_MUST_USE td_status td_recorder_finish(td_recorder *recorder, int64_t end_ns, td_run_results *run,
                                         td_error *err);

/* After that, for thresholds alone: counts requests that never ended as if they had taken the time
 * that they had waited. With no shot they count only in the total. */
void td_recorder_add_cut_off(td_recorder *recorder, const td_shot *shot, int64_t waited_ns,
                             uint64_t count);

#endif
