/* The models' part of /metrics. */
#include <inttypes.h>
#include <stdio.h>

#include "server/model/batcher.h"
#include "server/observe/exposition.h"

typedef struct {
  const char *name;
  char version[24];
  td_model *model; /* NULL unless it is ready. */
} row;

typedef struct {
  const char *name, *help;
  double value;
} figure;

typedef struct {
  figure list[8];
} figures;

static figures of_line(const td_line_report *line) {
  const td_model_statistics *totals = &line->totals;
  return (figures){{
      {"tensord_model_requests_total", "Requests that the model has answered.",
       (double)totals->success.count},
      {"tensord_model_failures_total", "Requests to the model that failed.",
       (double)totals->fail.count},
      {"tensord_model_inferences_total", "Rows that it has run: a batch of 8 counts 8.",
       (double)totals->inference_count},
      {"tensord_model_executions_total", "Batches that it has run.",
       (double)totals->execution_count},
      {"tensord_model_request_seconds_total", "Time that the answered requests took.",
       (double)totals->success.ns / 1e9},
      {"tensord_model_queue_seconds_total", "The part of that time for which they waited.",
       (double)totals->queue.ns / 1e9},
      {"tensord_model_compute_seconds_total", "The part for which their batches ran.",
       (double)totals->compute_infer.ns / 1e9},
      {"tensord_model_requests_waiting", "Requests that wait for a batch.", line->waiting},
  }};
}

static void write_models(const row *rows, const row *end, td_text *out) {
  const char *name = "tensord_model_ready";
  td_expose_family(out, name, "1 for a version that is served, and 0 for one that is not.");
  for (const row *r = rows; r < end; r++)
    td_expose_sample(out, name, TD_LABELS("model", r->name, "version", r->version),
                     r->model != NULL);
  name = "tensord_model_weight_bytes";
  td_expose_family(out, name, "Memory that its weights take on each of its devices.");
  for (const row *r = rows; r < end; r++)
    if (r->model)
      td_expose_sample(
          out, name,
          TD_LABELS("model", r->name, "version", r->version, "device", r->model->info.device),
          (double)r->model->info.weight_bytes);
}

static void write_lines(const row *rows, const row *end, td_directory *directory,
                        const td_tenant *viewer, td_text *out) {
  bool admin = viewer->admin;
  int first = admin ? 0 : viewer->number, last = admin ? td_directory_count(directory) - 1 : first;
  td_line_report line = {0};
  figures families = of_line(&line);
  for (size_t f = 0; f < TD_COUNTOF(families.list); f++) {
    td_expose_family(out, families.list[f].name, families.list[f].help);
    for (const row *r = rows; r < end; r++)
      for (int tenant = first; r->model && tenant <= last; tenant++)
        if (td_batcher_report(r->model, tenant, &line))
          td_expose_sample(out, families.list[f].name,
                           TD_LABELS("model", r->name, "version", r->version, "tenant",
                                     td_directory_at(directory, tenant)->name),
                           of_line(&line).list[f].value);
  }
}

static void write_variants(td_plan_cache_use use, td_text *out) {
  td_expose_one(out, "tensord_model_plan_hits_total", "Batches whose shapes had a plan.",
                (double)use.hits);
  td_expose_one(out, "tensord_model_plan_misses_total", "Batches that had to be planned.",
                (double)use.misses);
  td_expose_one(out, "tensord_model_plans", "Cached plans of models.", (double)use.plans);
  td_expose_one(out, "tensord_model_plan_bytes", "Memory that they take.", (double)use.bytes);
}

void td_repository_write_metrics(td_repository *repository, const td_tenant *viewer, td_text *out) {
  if (!repository) return;
  td_serving *serving = td_repository_serving(repository);
  td_arena arena;
  td_arena_init(&arena, NULL, 0, SIZE_MAX);
  const td_model_entry *entries;
  size_t count;
  td_error err;
  bool listed = td_repository_list(repository, &arena, &entries, &count, &err) == TD_OK;
  row *rows = listed ? TD_ARENA_NEW(&arena, row, count) : NULL;
  out->failed |= !rows;
  if (rows) {
    for (size_t i = 0; i < count; i++) {
      int64_t version = entries[i].version;
      rows[i].name = entries[i].name;
      if (version == TD_LATEST_VERSION) continue;
      snprintf(rows[i].version, sizeof rows[i].version, "%" PRId64, version);
      if (td_repository_acquire(repository, rows[i].name, version, &rows[i].model, &err) != TD_OK)
        rows[i].model = NULL;
    }
    write_models(rows, rows + count, out);
    write_lines(rows, rows + count, td_engine_directory(serving->engine), viewer, out);
    for (size_t i = 0; i < count; i++) td_model_release(rows[i].model);
  }
  td_arena_free(&arena);
  if (viewer->admin) write_variants(td_variant_cache_report(serving->variants), out);
}
