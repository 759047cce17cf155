#include "client/cli/bench/generator.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/bench/alarm.h"
#include "client/cli/bench/auditor.h"
#include "client/cli/bench/diagnosis.h"
#include "client/cli/bench/live.h"
#include "client/cli/bench/silence.h"
#include "client/cli/bench/verdicts.h"
#include "kernels/base/clock.h"

/* How long calls get to end after the last was due, and how often a closed loop follows a ramp. */
enum { GRACE_NS = 2000000000, RAMP_STEP_NS = 5000000 };

/* The errors before a first success that show it will not come, where one error does not. */
enum { PATIENCE = 100 };

typedef struct slot {
  td_generator *generator;
  struct slot *next_free;
  bool in_flight;
  td_call_record call;
} slot;

/* Times are the schedule's. */
struct td_generator {
  const td_scenario *scenario;
  td_mix *mix;
  td_auditor *auditor; /* NULL checks nothing. */
  td_schedule schedule;
  int64_t origin_ns; /* The clock's reading at time 0. */

  pthread_mutex_t lock; /* Guards the rest. */
  td_recorder recorder;
  uint64_t started, checked;
  int64_t slowest_ns; /* From sending a call to its success, in the warm-up too. */
  int64_t in_flight, peak_in_flight;
  int64_t level; /* Closed: the calls that are to be in flight now. */
  td_arrivals arrivals;
  bool at_cap;
  int64_t held_until_ns; /* The cap is to blame for the wait of all that were due by then. */
  uint64_t held;
  int64_t ring_below; /* The leader sleeps until fewer calls than this are in flight. */
  td_silence silence;
  bool any_success, gave_up, stopped;
  int64_t stopped_ns;
  slot *free;
  slot slots[];
};

static int64_t read_time(const td_generator *g) { return td_now_ns() - g->origin_ns; }

static bool is_closed(const td_generator *g) { return g->schedule.loop == TD_LOOP_CLOSED; }

/* From here no call changes the results. */
static void stop(td_generator *g, int64_t now) {
  if (g->stopped) return;
  g->stopped = true;
  g->stopped_ns = now;
  td_alarm_ring();
}

static void give_up(td_generator *g, int64_t now) {
  if (!g->recorder.errors) td_recorder_count_warmup_errors(&g->recorder);
  g->gave_up = true;
  stop(g, now);
}

/* With no success yet, an error that overload cannot explain means that the daemon is not there or
 * refuses the request. One entry of several may be refused while the rest are served. */
static bool is_hopeless(const td_generator *g, const tensord_error *error) {
  tensord_code code = tensord_error_code(error);
  bool overload = code == TENSORD_DEADLINE_EXCEEDED ||
                  (code == TENSORD_RESOURCE_EXHAUSTED &&
                   strcmp(tensord_error_reason(error), td_reason_name(TD_REASON_TOO_LARGE)) != 0);
  const td_scenario *scenario = g->scenario;
  uint64_t errors = g->recorder.errors ? g->recorder.errors : g->recorder.warmup_errors;
  bool mixed = scenario->entry_count * scenario->tenant_count > 1 && code != TENSORD_UNAVAILABLE;
  uint64_t patience = mixed || td_errors_allowed(scenario, UINT64_MAX) ? PATIENCE : 0;
  return !g->any_success && !overload &&
         errors > TD_MAX(patience, (uint64_t)scenario->load.max_errors);
}

/* A closed loop keeps each slot on one connection, so that all carry as many calls. */
static slot *take_slot(td_generator *g) {
  slot *s = g->free;
  g->free = s->next_free;
  s->in_flight = true;
  size_t connection = is_closed(g) ? (size_t)(s - g->slots) : g->started;
  s->call.shot = td_mix_pick(g->mix, g->started++, connection);
  if (!g->in_flight++) g->silence = (td_silence){.since_ns = read_time(g)};
  g->peak_in_flight = TD_MAX(g->peak_in_flight, g->in_flight);
  return s;
}

static void release_slot(td_generator *g, slot *s) {
  s->in_flight = false;
  s->next_free = g->free;
  g->free = s;
  g->in_flight--;
}

static void wake_leader_if_wanted(td_generator *g) {
  if (g->in_flight >= g->ring_below) return;
  g->ring_below = 0;
  td_alarm_ring();
}

/* These two give the slot for the next call, or NULL if there is to be none now. */

static slot *claim_closed(td_generator *g, int64_t now) {
  int64_t wanted = g->schedule.requests;
  int64_t ended = (int64_t)(g->recorder.total.latency.count + g->recorder.errors);
  if (wanted && ended >= wanted) stop(g, now);
  if (g->stopped || g->in_flight >= g->level || (wanted && ended + g->in_flight >= wanted))
    return NULL;
  slot *s = take_slot(g);
  s->call.due_ns = s->call.sent_ns = read_time(g);
  s->call.late_ns = -1;
  return s;
}

static slot *claim_open(td_generator *g) {
  td_arrivals *arrivals = &g->arrivals;
  int64_t now = read_time(g);
  /* What an overloaded warm-up has left over would crowd out the requests that count. */
  if (now >= 0) td_arrivals_skip_warmup(arrivals);
  if (g->at_cap) g->held_until_ns = now;
  slot *s = NULL;
  if (g->free && !g->stopped && !arrivals->ended && arrivals->due_ns <= now) {
    int64_t due_ns = arrivals->due_ns;
    bool held = due_ns <= g->held_until_ns;
    g->held += held && due_ns >= 0;
    s = take_slot(g);
    s->call.due_ns = due_ns;
    s->call.sent_ns = now;
    s->call.late_ns = held ? -1 : now - due_ns;
    td_arrivals_advance(arrivals);
  }
  g->at_cap = !g->free;
  return s;
}

static void on_reply(void *context, tensord_reply *reply, tensord_error *error);

/* Call it without the lock. A call that cannot even start would fail the same way for ever. */
static void launch(slot *s) {
  td_generator *g = s->generator;
  const td_shot *shot = s->call.shot;
  tensord_error *error =
      tensord_call_async(shot->client, shot->request, &shot->options, on_reply, s, NULL);
  if (!error) return;
  pthread_mutex_lock(&g->lock);
  if (!g->stopped) {
    s->call.ended_ns = read_time(g);
    td_recorder_add_error(&g->recorder, &s->call, error);
    give_up(g, s->call.ended_ns);
  }
  release_slot(g, s);
  wake_leader_if_wanted(g);
  pthread_mutex_unlock(&g->lock);
  tensord_error_free(error);
}

static void on_reply(void *context, tensord_reply *reply, tensord_error *error) {
  slot *s = context;
  td_generator *g = s->generator;
  int64_t now = s->call.ended_ns = read_time(g);
  bool measured = td_recorder_measures(&g->recorder, &s->call), checked = false;
  if (reply) {
    s->call.queue_ns = tensord_reply_queue_ns(reply);
    s->call.run_ns = tensord_reply_run_ns(reply);
    if (g->auditor)
      checked = td_auditor_offer(g->auditor, s->call.shot, reply, g->origin_ns + now, measured);
    else
      tensord_reply_free(reply);
  }

  pthread_mutex_lock(&g->lock);
  g->silence = (td_silence){.since_ns = now};
  bool counts = !g->stopped && (!is_closed(g) || now <= g->schedule.end_ns);
  if (counts && error) {
    td_recorder_add_error(&g->recorder, &s->call, error);
    if (is_hopeless(g, error)) give_up(g, now);
  } else if (counts) {
    g->any_success = true;
    g->slowest_ns = TD_MAX(g->slowest_ns, now - s->call.sent_ns);
    g->checked += checked && measured;
    td_recorder_add_success(&g->recorder, &s->call);
  }
  release_slot(g, s);
  slot *next = !counts ? NULL : is_closed(g) ? claim_closed(g, now) : claim_open(g);
  wake_leader_if_wanted(g);
  pthread_mutex_unlock(&g->lock);
  tensord_error_free(error);
  if (next) launch(next);
}

/* The rest is for the leader, the thread that calls td_generator_run(). It holds the lock except
 * while it sleeps or sends. */

/* Whether its only end is its number of requests. */
static bool is_counted(const td_generator *g) {
  const td_load *load = &g->scenario->load;
  return load->requests && !load->duration_ns && !load->stage_count;
}

/* Stops a run that a hung daemon would otherwise keep waiting for ever. */
static void sleep_until(td_generator *g, int64_t time_ns) {
  if (g->in_flight && !g->stopped && is_counted(g) && !g->scenario->timeout_ns) {
    int64_t now = read_time(g);
    int64_t look_ns = td_silence_review(&g->silence, now, g->any_success, g->slowest_ns);
    if (g->silence.hung) {
      stop(g, now);
      return; /* With the lock held, so that no late reply takes the verdict back. */
    }
    time_ns = TD_MIN(time_ns, look_ns);
  }
  pthread_mutex_unlock(&g->lock);
  td_alarm_sleep(g->origin_ns + time_ns);
  pthread_mutex_lock(&g->lock);
}

static void send_unlocked(td_generator *g, slot *s) {
  pthread_mutex_unlock(&g->lock);
  launch(s);
  pthread_mutex_lock(&g->lock);
}

static bool goes_on(const td_generator *g, int64_t now, int64_t until_ns) {
  return now < until_ns && !g->stopped && !td_alarm_interrupted() &&
         !(g->auditor && td_auditor_objects(g->auditor));
}

static void await_calls(td_generator *g, int64_t until_ns) {
  while (g->in_flight && goes_on(g, read_time(g), until_ns)) {
    g->ring_below = 1;
    sleep_until(g, until_ns);
  }
}

static void lead_closed_loop(td_generator *g) {
  const td_schedule *schedule = &g->schedule;
  for (int64_t now; goes_on(g, now = read_time(g), schedule->end_ns);) {
    g->level = TD_MIN((int64_t)ceil(td_schedule_level(schedule, now)), schedule->most_in_flight);
    slot *s = claim_closed(g, now);
    const td_phase *stage = &schedule->phases[1 + td_schedule_stage(schedule, now)];
    int64_t change_ns = now < 0 ? 0 : stage->start_ns + stage->duration_ns;
    if (s)
      send_unlocked(g, s);
    else
      sleep_until(g, stage->from == stage->to ? change_ns : TD_MIN(change_ns, now + RAMP_STEP_NS));
  }
}

static int64_t grace_of(const td_generator *g) { return is_counted(g) ? TD_ENDLESS_NS : GRACE_NS; }

static void lead_open_loop(td_generator *g) {
  const td_arrivals *arrivals = &g->arrivals;
  int64_t until_ns = g->schedule.end_ns + grace_of(g);
  while (goes_on(g, read_time(g), until_ns)) {
    slot *s = claim_open(g);
    if (s) {
      send_unlocked(g, s);
    } else if (arrivals->ended) {
      break;
    } else {
      g->ring_below = g->at_cap ? g->in_flight : 0;
      sleep_until(g, g->at_cap ? until_ns : arrivals->due_ns);
    }
  }
  if (!arrivals->ended) return;
  await_calls(g, arrivals->due_ns + grace_of(g));
  /* A last stage with nothing in it still takes its time. */
  while (!g->schedule.requests && goes_on(g, read_time(g), arrivals->due_ns))
    sleep_until(g, arrivals->due_ns);
}

static void glance(void *context, td_live_figures *out) {
  td_generator *g = context;
  pthread_mutex_lock(&g->lock);
  const td_histogram *latency = &g->recorder.total.latency;
  *out = (td_live_figures){.time_ns = read_time(g),
                           .ended = g->started - (uint64_t)g->in_flight,
                           .measured = latency->count + g->recorder.errors,
                           .errors = g->recorder.errors + g->recorder.warmup_errors,
                           .in_flight = g->in_flight,
                           .p50 = td_histogram_quantile(latency, 0.5),
                           .p99 = td_histogram_quantile(latency, 0.99)};
  pthread_mutex_unlock(&g->lock);
}

/* Copies what was in flight at the stop into the recorder, which has been finished. */
static void count_cut_off(td_generator *g, int64_t end_ns, td_evidence *evidence,
                          td_run_results *run) {
  for (int64_t i = 0; i < g->schedule.most_in_flight; i++) {
    const slot *s = &g->slots[i];
    if (!s->in_flight || (is_closed(g) ? end_ns <= 0 : s->call.due_ns < 0)) continue;
    int64_t waited_ns = TD_MAX(g->stopped_ns - s->call.due_ns, 0);
    td_recorder_add_cut_off(&g->recorder, s->call.shot, waited_ns, 1);
    evidence->longest_cut_ns = TD_MAX(evidence->longest_cut_ns, waited_ns);
    run->unfinished++;
  }
  td_recorder_add_cut_off(&g->recorder, NULL, TD_MAX(g->stopped_ns - end_ns, 0), run->unsent);
}

/* Leads the run and takes its figures, in one hold of the lock from its stop on. */
static td_status measure(td_generator *g, td_evidence *evidence, td_run_results *run,
                         td_error *err) {
  const td_schedule *schedule = &g->schedule;
  int64_t end_ns = schedule->end_ns;
  const td_arrivals *arrivals = &g->arrivals;
  if (is_closed(g)) {
    lead_closed_loop(g);
  } else {
    lead_open_loop(g);
    if (arrivals->ended) end_ns = arrivals->due_ns;
  }
  bool complete = !is_closed(g) && arrivals->ended && !g->in_flight && !td_alarm_interrupted();
  run->interrupted = td_alarm_interrupted();
  stop(g, read_time(g));
  if (g->silence.hung) {
    evidence->unanswered_ns = g->stopped_ns - g->silence.since_ns;
    evidence->slowest_ns = g->slowest_ns;
  }
  if (!complete) end_ns = TD_MAX(TD_MIN(end_ns, g->stopped_ns), 0);

  if (!is_closed(g) && end_ns > 0) {
    run->asked_rps = td_schedule_area(schedule, end_ns) * 1e9 / (double)end_ns;
    run->unsent = td_arrivals_overdue(arrivals, end_ns);
  }
  run->peak_in_flight = g->peak_in_flight;
  run->checked = g->checked;
  evidence->late = td_histogram_spread(&g->recorder.late);
  evidence->held = g->held;
  evidence->timely = g->recorder.late.count;
  TD_TRY(td_recorder_finish(&g->recorder, end_ns, run, err));
  count_cut_off(g, end_ns, evidence, run);
  return TD_OK;
}

/* Calls that the end cut off get a while more, which tells a pause from a hang. Returns whether
 * all have ended. */
static bool await_cut_off(td_generator *g, td_evidence *evidence) {
  if (evidence->unanswered_ns) return false;
  if (td_generator_settle(g)) return true;
  if (td_alarm_interrupted()) return false;
  pthread_mutex_lock(&g->lock);
  int64_t now = read_time(g);
  for (const slot *s = g->slots; s < g->slots + g->schedule.most_in_flight; s++)
    if (s->in_flight)
      evidence->unanswered_ns = TD_MAX(evidence->unanswered_ns, now - s->call.sent_ns);
  evidence->slowest_ns = g->slowest_ns;
  pthread_mutex_unlock(&g->lock);
  return false;
}

/* A fetch from a daemon that has stopped reading would outlast any timeout. */
static void check_kept_results(td_generator *g, bool settled, td_run_results *run) {
  bool keeps = g->scenario->output == TD_DATA_RESIDENT;
  for (size_t i = 0; i < g->scenario->entry_count; i++)
    keeps |= g->scenario->entries[i].output == TD_DATA_RESIDENT;
  if (!keeps) return;
  if (!settled) {
    fputs("tensorctl: calls are still unanswered, so resident results are unchecked\n", stderr);
    return;
  }
  td_error why;
  if (td_mix_check_kept(g->mix, &why) == TD_OK) return;
  run->wrong = true;
  snprintf(run->why_wrong, sizeof run->why_wrong, "%s", why.text);
}

td_status td_generator_run(td_generator *g, const char *heading, td_run_results *run,
                           td_error *err) {
  const td_schedule *schedule = &g->schedule;
  run->loop = schedule->loop;
  run->concurrency = schedule->most_in_flight;
  run->warmup_ns = schedule->phases[0].duration_ns;
  if (g->scenario->check)
    TD_TRY(td_auditor_new(g->mix, g->scenario->entry_count, &g->auditor, err));

  td_evidence evidence = {0};
  for (size_t i = 0; i < g->scenario->entry_count; i++)
    run->untimed |= g->scenario->entries[i].kind == TD_ENTRY_MODEL;
  td_effort_mark mark;
  td_effort_begin(&mark);
  pthread_mutex_lock(&g->lock);
  td_live *live = td_live_start(heading, schedule, glance, g);
  g->origin_ns = td_now_ns() + run->warmup_ns;
  td_status status = measure(g, &evidence, run, err);
  pthread_mutex_unlock(&g->lock);
  evidence.effort = td_effort_since(&mark);
  td_live_stop(live);
  if (g->auditor) td_auditor_finish(g->auditor, run);
  if (status != TD_OK) return status;

  if (run->total.successes && !run->wrong && !run->interrupted) {
    bool settled = await_cut_off(g, &evidence);
    if (g->auditor) check_kept_results(g, settled, run);
  }
  run->generator_cpu = evidence.effort.cores;
  td_diagnose(&evidence, run);
  return td_judge_run(&g->recorder, run, err);
}

td_status td_generator_new(const td_scenario *scenario, td_mix *mix, const td_schedule *schedule,
                           td_generator **out_generator, td_error *err) {
  size_t count = (size_t)schedule->most_in_flight;
  size_t bytes = sizeof(td_generator) + count * sizeof(slot);
  td_generator *g = *out_generator = calloc(1, bytes);
  if (!g) return td_out_of_memory(err, bytes);
  g->scenario = scenario;
  g->mix = mix;
  g->schedule = *schedule;
  if (!is_closed(g)) g->arrivals = td_arrivals_begin(&g->schedule);
  g->held_until_ns = INT64_MIN;
  pthread_mutex_init(&g->lock, NULL);
  while (count-- > 0) {
    g->slots[count] = (slot){.generator = g, .next_free = g->free};
    g->free = &g->slots[count];
  }
  return td_recorder_init(&g->recorder, scenario, &g->schedule, err);
}

bool td_generator_gave_up(const td_generator *g) { return g->gave_up; }

bool td_generator_settle(td_generator *g) {
  pthread_mutex_lock(&g->lock);
  int64_t until_ns = read_time(g) + GRACE_NS;
  while (g->in_flight && read_time(g) < until_ns && !td_alarm_interrupted()) {
    g->ring_below = 1;
    sleep_until(g, until_ns);
  }
  bool settled = !g->in_flight;
  pthread_mutex_unlock(&g->lock);
  return settled;
}

void td_generator_free(td_generator *g) {
  if (!g) return;
  td_auditor_free(g->auditor);
  td_recorder_free(&g->recorder);
  pthread_mutex_destroy(&g->lock);
  free(g);
}
