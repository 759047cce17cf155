#include "server/model/statistics.h"

#include <string.h>
#include <time.h>

static void count(td_duration_total *total, int64_t ns) {
  total->count++;
  total->ns += (uint64_t)TD_MAX(ns, 0);
}

static void add(td_duration_total *sum, td_duration_total part) {
  sum->count += part.count;
  sum->ns += part.ns;
}

/* NULL if there is no room for one more. */
static td_batch_total *row_for(td_tally *tally, int64_t size) {
  size_t at = 0, used = tally->totals.batch_count;
  while (at < used && tally->sizes[at].size < size) at++;
  if (at < used && tally->sizes[at].size == size) return &tally->sizes[at];
  if (used == tally->capacity) return NULL;
  memmove(&tally->sizes[at + 1], &tally->sizes[at], (used - at) * sizeof *tally->sizes);
  tally->sizes[at] = (td_batch_total){.size = size};
  tally->totals.batches = tally->sizes;
  tally->totals.batch_count++;
  return &tally->sizes[at];
}

static int64_t output_ns(const td_batch_times *times, int64_t now) {
  return now - times->run_began_at - times->run_ns;
}

void td_tally_batch(td_tally *tally, int64_t rows, const td_batch_times *times, int64_t now) {
  struct timespec date;
  clock_gettime(CLOCK_REALTIME, &date);
  tally->totals.last_inference_ms = (uint64_t)date.tv_sec * 1000 + (uint64_t)date.tv_nsec / 1000000;
  tally->totals.inference_count += (uint64_t)rows;
  tally->totals.execution_count++;
  td_batch_total *row = row_for(tally, rows);
  if (!row) return;
  count(&row->compute_input, times->input_ns);
  count(&row->compute_infer, times->run_ns);
  count(&row->compute_output, output_ns(times, now));
}

void td_tally_success(td_tally *tally, const td_batch_times *times, int64_t arrived_at,
                      int64_t now) {
  td_model_statistics *totals = &tally->totals;
  count(&totals->success, now - arrived_at);
  count(&totals->queue, times->run_began_at - times->input_ns - arrived_at);
  count(&totals->compute_input, times->input_ns);
  count(&totals->compute_infer, times->run_ns);
  count(&totals->compute_output, output_ns(times, now));
}

void td_tally_failure(td_tally *tally, int64_t arrived_at, int64_t now) {
  count(&tally->totals.fail, now - arrived_at);
}

void td_tally_merge(td_tally *sum, const td_tally *part) {
  td_model_statistics *to = &sum->totals;
  const td_model_statistics *from = &part->totals;
  to->last_inference_ms = TD_MAX(to->last_inference_ms, from->last_inference_ms);
  to->inference_count += from->inference_count;
  to->execution_count += from->execution_count;
  add(&to->success, from->success);
  add(&to->fail, from->fail);
  add(&to->queue, from->queue);
  add(&to->compute_input, from->compute_input);
  add(&to->compute_infer, from->compute_infer);
  add(&to->compute_output, from->compute_output);
  for (const td_batch_total *at = part->sizes; at < part->sizes + from->batch_count; at++) {
    td_batch_total *row = row_for(sum, at->size);
    if (!row) continue;
    add(&row->compute_input, at->compute_input);
    add(&row->compute_infer, at->compute_infer);
    add(&row->compute_output, at->compute_output);
  }
}
