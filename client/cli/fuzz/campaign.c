#include "client/cli/fuzz/campaign.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/base/clock.h"

enum { SLOTS_PER_JOB = 16, REDRAW_NS = 200000000 };

/* One program, from when a worker takes its number until its verdicts have been counted. */
typedef struct {
  bool ready;
  td_case c;
  td_status status;
  td_error err;
  td_verdict *verdicts; /* By target. */
} slot;

typedef struct {
  td_campaign *campaign;
  int64_t began_ns, drawn_ns;
  int drawn_width;
  slot *slots;
  size_t slot_count;

  pthread_mutex_t lock;
  pthread_cond_t has_room, has_result;
  uint64_t taken, counted;
  bool closed; /* No more numbers are given out. */
} run;

static td_status judge_everywhere(const td_campaign *campaign, const td_case *c,
                                  td_verdict *out_verdicts, td_error *err) {
  memset(out_verdicts, 0, campaign->target_count * sizeof *out_verdicts);
  for (size_t i = 0; i < campaign->target_count; i++) {
    TD_TRY(td_judge(&campaign->targets[i], c, &out_verdicts[i], err));
    if (out_verdicts[i].kind == TD_VERDICT_NO_ANSWER) break;
  }
  return TD_OK;
}

static bool went_unanswered(const td_campaign *campaign, const td_verdict *verdicts) {
  for (size_t i = 0; i < campaign->target_count; i++)
    if (verdicts[i].kind == TD_VERDICT_NO_ANSWER) return true;
  return false;
}

static td_status count_verdicts(td_campaign *campaign, const td_case *c, const td_verdict *verdicts,
                                td_error *err) {
  td_fuzz_totals *totals = &campaign->totals;
  totals->programs++;
  totals->invalid += c->error.code != TD_OK;
  bool ran = false;
  for (size_t i = 0; i < campaign->target_count; i++) {
    const td_verdict *verdict = &verdicts[i];
    totals->nodes += verdict->nodes;
    totals->elements += verdict->elements;
    ran |= verdict->kind != TD_VERDICT_SKIPPED;
    if (verdict->kind == TD_VERDICT_SKIPPED && !totals->skipped++)
      totals->why_skipped = verdict->why;
    if (!td_is_failure(verdict->kind)) continue;
    td_case own = {0};
    td_status status = td_case_copy(c, &own, err);
    if (status == TD_OK)
      status = td_findings_add(campaign->findings, &campaign->targets[i], &own, verdict, err);
    td_case_free(&own);
    if (status != TD_OK) return status;
  }
  if (ran && campaign->coverage) td_coverage_add(campaign->coverage, c);
  return TD_OK;
}

/* With the lock held. */
static void close_run(run *r) {
  r->closed = true;
  pthread_cond_broadcast(&r->has_room);
  pthread_cond_signal(&r->has_result);
}

static bool is_over(const run *r) {
  const td_campaign *campaign = r->campaign;
  return r->closed || *campaign->stop || r->taken == campaign->count ||
         (campaign->duration_ns && td_now_ns() - r->began_ns >= campaign->duration_ns);
}

static void *work(void *context) {
  run *r = context;
  const td_campaign *campaign = r->campaign;
  pthread_mutex_lock(&r->lock);
  while (!is_over(r)) {
    if (r->taken - r->counted == r->slot_count) {
      pthread_cond_wait(&r->has_room, &r->lock);
      continue;
    }
    uint64_t number = r->taken++;
    pthread_mutex_unlock(&r->lock);
    slot *s = &r->slots[number % r->slot_count];
    s->status = td_draw(campaign->drawer, campaign->seed, campaign->first + number, &s->c, &s->err);
    if (s->status == TD_OK) s->status = judge_everywhere(campaign, &s->c, s->verdicts, &s->err);
    pthread_mutex_lock(&r->lock);
    s->ready = true;
    if (s->status != TD_OK || went_unanswered(campaign, s->verdicts)) close_run(r);
    if (number == r->counted) pthread_cond_signal(&r->has_result);
  }
  close_run(r);
  pthread_mutex_unlock(&r->lock);
  return NULL;
}

static void erase_progress(run *r) {
  if (r->drawn_width) dprintf(STDERR_FILENO, "\r%*s\r", r->drawn_width, "");
  r->drawn_width = 0;
}

static void show_progress(run *r) {
  int64_t now = td_now_ns();
  if (now - r->drawn_ns < REDRAW_NS) return;
  r->drawn_ns = now;
  if (tcgetpgrp(STDERR_FILENO) != getpgrp()) return;
  const td_campaign *campaign = r->campaign;
  erase_progress(r);
  int width = dprintf(STDERR_FILENO, "%" PRIu64 " programs, %.0f/s, %" PRIu64 " failures",
                      campaign->totals.programs,
                      (double)campaign->totals.programs * 1e9 / (double)(now - r->began_ns),
                      campaign->findings->failures);
  r->drawn_width = TD_MAX(width, 0);
}

/* The next program in order, or NULL after the last. */
static slot *await_next(run *r) {
  slot *s = &r->slots[r->counted % r->slot_count];
  pthread_mutex_lock(&r->lock);
  while (!s->ready && !(r->closed && r->counted == r->taken))
    pthread_cond_wait(&r->has_result, &r->lock);
  if (!s->ready) s = NULL;
  pthread_mutex_unlock(&r->lock);
  return s;
}

static td_status collect(run *r, td_error *err) {
  td_campaign *campaign = r->campaign;
  bool unanswered = false;
  for (slot *s; (s = await_next(r));) {
    if (s->status != TD_OK) {
      *err = s->err;
      td_error_prefix(err, "program %" PRIu64, campaign->first + r->counted);
      return s->status;
    }
    for (size_t i = 0; i < campaign->target_count; i++)
      if (td_is_failure(s->verdicts[i].kind)) erase_progress(r);
    TD_TRY(count_verdicts(campaign, &s->c, s->verdicts, err));
    /* If the daemon is gone, every program that was in flight is a suspect. */
    unanswered |= went_unanswered(campaign, s->verdicts);
    if (campaign->findings->failures && !campaign->keeps_going && !unanswered) break;
    show_progress(r);
    td_case_free(&s->c);
    s->c = (td_case){0};
    pthread_mutex_lock(&r->lock);
    s->ready = false;
    r->counted++;
    pthread_cond_signal(&r->has_room);
    pthread_mutex_unlock(&r->lock);
  }
  return TD_OK;
}

static td_status run_workers(run *r, td_error *err) {
  pthread_t workers[TD_MAX_FUZZ_JOBS];
  int started = 0, error = 0;
  while (started < r->campaign->jobs && !(error = pthread_create(&workers[started], NULL, work, r)))
    started++;
  td_status status =
      error ? td_fail(err, TD_RESOURCE_EXHAUSTED, "cannot start a thread: %s", strerror(error))
            : collect(r, err);
  erase_progress(r);
  pthread_mutex_lock(&r->lock);
  close_run(r);
  pthread_mutex_unlock(&r->lock);
  while (started) pthread_join(workers[--started], NULL);
  return status;
}

td_status td_campaign_run(td_campaign *campaign, td_error *err) {
  run r = {.campaign = campaign,
           .began_ns = td_now_ns(),
           .drawn_ns = td_now_ns(),
           .slot_count = (size_t)campaign->jobs * SLOTS_PER_JOB,
           .lock = PTHREAD_MUTEX_INITIALIZER,
           .has_room = PTHREAD_COND_INITIALIZER,
           .has_result = PTHREAD_COND_INITIALIZER};
  r.slots = calloc(r.slot_count, sizeof *r.slots);
  td_verdict *verdicts = calloc(r.slot_count * campaign->target_count, sizeof *verdicts);
  td_status status = TD_OK;
  if (r.slots && verdicts) {
    for (size_t i = 0; i < r.slot_count; i++)
      r.slots[i].verdicts = &verdicts[i * campaign->target_count];
    status = run_workers(&r, err);
    for (size_t i = 0; i < r.slot_count; i++) td_case_free(&r.slots[i].c);
  } else {
    status = td_out_of_memory(err, r.slot_count * sizeof *r.slots);
  }
  free(verdicts);
  free(r.slots);
  campaign->totals.elapsed_ns = td_now_ns() - r.began_ns;
  return status;
}

td_status td_campaign_replay(td_campaign *campaign, const td_case *c, td_error *err) {
  int64_t began_ns = td_now_ns();
  td_verdict *verdicts = calloc(campaign->target_count, sizeof *verdicts);
  if (!verdicts) return td_out_of_memory(err, sizeof *verdicts);
  td_status status = judge_everywhere(campaign, c, verdicts, err);
  if (status == TD_OK) status = count_verdicts(campaign, c, verdicts, err);
  free(verdicts);
  campaign->totals.elapsed_ns = td_now_ns() - began_ns;
  return status;
}
