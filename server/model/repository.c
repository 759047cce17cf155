/* The table of models. One thread at a time changes it, and holds the lock only to swap a record.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "server/model/batcher.h"
#include "server/model/folder.h"
#include "server/model/record.h"
#include "server/model/text_file.h"
#include "server/observe/log.h"

#define MOST_VARIANT_BYTES (256 * TD_MIB)
enum { MOST_VARIANTS = 1024, MOST_COMPILED_VARIANTS = 256 };

struct td_repository {
  td_model_root root;
  td_serving serving;
  td_workers *changer;
  atomic_int loads; /* That wait or run. */
  atomic_bool stopped;
  td_task first_load;
  td_hook loaded;

  pthread_mutex_t lock; /* Guards what follows. The changer may read without it. */
  td_record **records;  /* By name. */
  size_t count, capacity;
  const char *loading;
};

/* Where the name is, or would be. */
static size_t place_of(const td_repository *repository, const char *name) {
  size_t low = 0, high = repository->count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (strcmp(repository->records[middle]->name, name) < 0)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

static td_record *find(const td_repository *repository, const char *name) {
  size_t at = place_of(repository, name);
  bool found = at < repository->count && !strcmp(repository->records[at]->name, name);
  return found ? repository->records[at] : NULL;
}

/* Takes the record, also on failure. Requests that have the old one's models finish on them. */
static td_status publish(td_repository *repository, td_record *record, td_error *err) {
  td_record *old = find(repository, record->name);
  size_t at = place_of(repository, record->name), count = repository->count;
  pthread_mutex_lock(&repository->lock);
  td_record **all = repository->records;
  if (!old && count == repository->capacity) {
    all = reallocarray(all, 2 * count + 8, sizeof(td_record *));
    if (all) repository->records = all, repository->capacity = 2 * count + 8;
  }
  if (all && !old)
    memmove(all + at + 1, all + at, (repository->count++ - at) * sizeof(td_record *));
  if (all) all[at] = record;
  pthread_mutex_unlock(&repository->lock);
  td_record_free(all ? old : record);
  return all ? TD_OK : td_out_of_memory(err, count * sizeof(td_record *));
}

static void withdraw(td_repository *repository, size_t at) {
  td_record **all = repository->records, *record = all[at];
  pthread_mutex_lock(&repository->lock);
  memmove(all + at, all + at + 1, (--repository->count - at) * sizeof(td_record *));
  pthread_mutex_unlock(&repository->lock);
  td_record_free(record);
}

static td_status refuse_unknown(const td_repository *repository, const char *name, td_error *err) {
  return td_fail(err, TD_NOT_FOUND, "there is no model %s%s", td_quote(name).text,
                 repository ? "" : ": the daemon was started without --models");
}

static td_status pick(const td_record *record, int64_t number, td_model **out_model,
                      td_error *err) {
  if (record->is_due)
    return td_refuse(err, UNAVAILABLE, "the model %s is still loading",
                     td_quote(record->name).text);
  *out_model = number == TD_LATEST_VERSION ? td_record_latest(record) : NULL;
  if (*out_model) return TD_OK;
  /* For the latest, the reason of the highest version that failed says most. */
  const td_version *found = NULL;
  for (const td_version *at = record->versions; at < record->versions + record->count; at++)
    if (number == TD_LATEST_VERSION ? !found || at->failed || !found->failed
                                    : at->number == number || at->number == TD_LATEST_VERSION)
      found = at;
  if (!found)
    return td_fail(err, TD_NOT_FOUND, "the model %s has no version %" PRId64,
                   td_quote(record->name).text, number);
  *out_model = found->model;
  if (found->model) return TD_OK;
  if (number == TD_LATEST_VERSION)
    return td_refuse(err, MODEL_UNAVAILABLE, "the model %s is unavailable: %s",
                     td_quote(record->name).text, found->reason);
  return td_refuse(err, MODEL_UNAVAILABLE, "version %" PRId64 " of the model %s is unavailable: %s",
                   number, td_quote(record->name).text, found->reason);
}

td_status td_repository_acquire(td_repository *repository, const char *name, int64_t version,
                                td_model **out_model, td_error *err) {
  if (!repository) return refuse_unknown(NULL, name, err);
  pthread_mutex_lock(&repository->lock);
  const td_record *record = find(repository, name);
  td_status status =
      record ? pick(record, version, out_model, err) : refuse_unknown(repository, name, err);
  if (status == TD_OK) td_model_retain(*out_model);
  pthread_mutex_unlock(&repository->lock);
  return status;
}

static td_status list(const td_repository *repository, td_arena *arena,
                      const td_model_entry **out_entries, size_t *out_count, td_error *err) {
  size_t count = 0;
  for (size_t i = 0; i < repository->count; i++) count += repository->records[i]->count;
  td_model_entry *entry = TD_ARENA_NEW(arena, td_model_entry, count);
  if (!entry) return td_out_of_memory(err, count * sizeof *entry);
  *out_entries = entry;
  *out_count = count;
  for (size_t i = 0; i < repository->count; i++) {
    const td_record *record = repository->records[i];
    bool is_next = repository->loading && !strcmp(repository->loading, record->name);
    bool loading = record->is_due || (is_next && !td_record_latest(record));
    const char *name = td_arena_printf(arena, "%s", record->name);
    for (const td_version *at = record->versions; at < record->versions + record->count; at++) {
      td_model_state state = at->model ? TD_MODEL_READY
                             : loading ? TD_MODEL_LOADING
                                       : TD_MODEL_UNAVAILABLE;
      const char *reason = td_arena_printf(arena, "%s", loading ? "" : at->reason);
      if (!name || !reason) return td_out_of_memory(err, sizeof *entry);
      *entry++ = (td_model_entry){name, at->number, state, reason};
    }
  }
  return TD_OK;
}

td_status td_repository_list(td_repository *repository, td_arena *arena,
                             const td_model_entry **out_entries, size_t *out_count, td_error *err) {
  if (!repository) return list(&(td_repository){0}, arena, out_entries, out_count, err);
  pthread_mutex_lock(&repository->lock);
  td_status status = list(repository, arena, out_entries, out_count, err);
  pthread_mutex_unlock(&repository->lock);
  return status;
}

bool td_repository_is_ready(td_repository *repository) {
  if (!repository) return true;
  bool ready = true;
  pthread_mutex_lock(&repository->lock);
  for (size_t i = 0; i < repository->count; i++) ready &= !repository->records[i]->blocks_readiness;
  pthread_mutex_unlock(&repository->lock);
  return ready;
}

td_serving *td_repository_serving(td_repository *repository) { return &repository->serving; }

static td_status publish_idle(td_repository *repository, const char *name, const char *reason,
                              td_error *err) {
  td_record *record;
  TD_TRY(td_record_make_idle(name, find(repository, name), reason, &record, err));
  return publish(repository, record, err);
}

static td_status read_root(const td_model_root *root, bool warn, td_arena *arena,
                           td_listing *out_listing, td_error *err) {
  td_arena_init(arena, NULL, 0, SIZE_MAX);
  return td_listing_read_models(root, warn, arena, out_listing, err);
}

/* Lists new models, and forgets those that are gone and of no more concern. */
static td_status refresh(td_repository *repository, td_error *err) {
  td_arena arena;
  td_listing found;
  td_status status = read_root(&repository->root, false, &arena, &found, err);
  for (size_t i = 0; status == TD_OK && i < found.count; i++) {
    const char *name = found.items[i].name;
    if (!find(repository, name))
      status = publish_idle(repository, name, "it has not been loaded", err);
  }
  for (size_t i = repository->count; status == TD_OK && i-- > 0;) {
    const td_record *record = repository->records[i];
    if (!td_record_latest(record) && !record->blocks_readiness &&
        !td_listing_find(&found, record->name))
      withdraw(repository, i);
  }
  td_arena_free(&arena);
  /* What is loaded can be listed though the folder has gone. */
  return status == TD_RESOURCE_EXHAUSTED ? status : TD_OK;
}

static void set_loading(td_repository *repository, const char *name) {
  pthread_mutex_lock(&repository->lock);
  repository->loading = name;
  pthread_mutex_unlock(&repository->lock);
}

static td_status load(td_repository *repository, const char *name, td_error *err) {
  td_record *record;
  TD_TRY(td_record_load(&repository->serving, &repository->root, name, &record, err));
  const td_record *old = find(repository, name);
  td_status status = record->status;
  if (status == TD_OK) return publish(repository, record, err);
  td_error failure = record->err;
  if (old && td_record_latest(old)) {
    td_record_free(record);
    td_log(TD_LOG_WARNING, "model %s serves on as it was before", td_quote(name).text);
  } else {
    record->blocks_readiness = old && old->blocks_readiness;
    TD_TRY(publish(repository, record, err));
  }
  *err = failure;
  td_error_prefix(err, "cannot load the model %s", td_quote(name).text);
  return status;
}

static td_status apply(td_repository *repository, const td_model_change *change, td_error *err) {
  if (repository->stopped) return td_refuse(err, DRAINING, "the daemon is stopping");
  const char *name = change->name;
  if (change->kind == TD_MODEL_REFRESH) return refresh(repository, err);
  if (!find(repository, name)) TD_TRY(refresh(repository, err));
  if (!find(repository, name)) return refuse_unknown(repository, name, err);
  if (change->kind == TD_MODEL_UNLOAD) {
    TD_TRY(publish_idle(repository, name, "unloaded", err));
    td_log(TD_LOG_INFO, "model %s is unloaded", td_quote(name).text);
    return TD_OK;
  }
  set_loading(repository, name);
  td_status status = load(repository, name, err);
  set_loading(repository, NULL);
  return status;
}

static void make_change(td_task *task) {
  td_model_change *change = TD_CONTAINER_OF(task, td_model_change, task);
  td_error err;
  td_status status = apply(change->repository, change, &err);
  change->repository->loads -= change->kind == TD_MODEL_LOAD;
  change->done(change, status, &err);
}

void td_repository_change(td_repository *repository, td_model_change *change) {
  td_error err = {0};
  /* A list does not wait for a load. */
  if (change->kind == TD_MODEL_REFRESH && (!repository || repository->loads)) {
    change->done(change, TD_OK, &err);
  } else if (!repository) {
    change->done(change, refuse_unknown(NULL, change->name, &err), &err);
  } else {
    repository->loads += change->kind == TD_MODEL_LOAD;
    change->repository = repository;
    change->task = (td_task){.run = make_change};
    td_workers_post(repository->changer, NULL, &change->task);
  }
}

/* The record gives way to what comes of it. A model that has gone meanwhile counts as failed. */
static void load_at_start(td_repository *repository, const char *name) {
  td_record *record;
  td_error err;
  td_status status = td_record_load(&repository->serving, &repository->root, name, &record, &err);
  if (status == TD_OK) {
    record->blocks_readiness = record->status != TD_OK && !record->is_empty;
    status = publish(repository, record, &err);
  }
  if (status == TD_OK) return;
  td_log(TD_LOG_ERROR, "model %s is unavailable: %s", td_quote(name).text, err.text);
  pthread_mutex_lock(&repository->lock);
  find(repository, name)->is_due = false;
  pthread_mutex_unlock(&repository->lock);
}

static void load_all(td_task *task) {
  td_repository *repository = TD_CONTAINER_OF(task, td_repository, first_load);
  for (size_t i = 0; i < repository->count && !repository->stopped; i++)
    load_at_start(repository, repository->records[i]->name);
  repository->loads--;
  if (repository->stopped) return;
  if (!td_repository_is_ready(repository))
    td_log(TD_LOG_WARNING,
           "the daemon is not ready until each model that failed is loaded or unloaded");
  td_hook_fire(repository->loaded);
}

void td_repository_load_all(td_repository *repository, td_hook loaded) {
  repository->loaded = loaded;
  repository->loads++;
  repository->first_load = (td_task){.run = load_all};
  td_workers_post(repository->changer, NULL, &repository->first_load);
}

static td_status expect(td_repository *repository, const char *name, td_error *err) {
  td_record *record;
  TD_TRY(td_record_make_idle(name, NULL, "it could not be read at start-up", &record, err));
  record->is_due = record->blocks_readiness = true;
  return publish(repository, record, err);
}

static td_status fill(td_repository *repository, td_error *err) {
  td_serving *serving = &repository->serving;
  size_t memory = td_engine_quotas(serving->engine)[TD_HOST_MEMORY].limit;
  td_variant_limits limits = {MOST_VARIANTS, TD_MIN(MOST_VARIANT_BYTES, memory / 8),
                              MOST_COMPILED_VARIANTS};
  TD_TRY(td_variant_cache_create(limits, &serving->variants, err));
  TD_TRY(td_batcher_create(td_engine_max_queued(serving->engine), &serving->batcher, err));
  TD_TRY(td_workers_create("td-models", 1, &repository->changer, err));

  td_arena arena;
  td_listing found;
  td_status status = read_root(&repository->root, true, &arena, &found, err);
  for (size_t i = 0; status == TD_OK && i < found.count; i++)
    status = expect(repository, found.items[i].name, err);
  td_arena_free(&arena);
  if (status == TD_OK && !repository->count)
    td_log(TD_LOG_WARNING, "%s has no models, such as NAME.onnx or NAME/model.onnx",
           repository->root.path);
  return status;
}

static td_status settle(td_model_root *root, td_error *err) {
  td_arena arena;
  td_arena_init(&arena, NULL, 0, SIZE_MAX);
  td_status status = td_model_root_settle(root, &arena, err);
  td_arena_free(&arena);
  if (status != TD_OK) td_error_prefix(err, "--models %s", root->path);
  return status;
}

td_status td_repository_check(const char *folder, const char *model_name, td_error *err) {
  return settle(&(td_model_root){folder, model_name}, err);
}

td_status td_repository_open(const char *folder, const char *model_name, td_engine *engine,
                             td_repository **out_repository, td_error *err) {
  td_model_root root = {folder, model_name};
  TD_TRY(settle(&root, err));
  if (model_name && !root.sole_model)
    td_log(TD_LOG_INFO, "%s is a repository, so its models keep their own names", folder);
  size_t size = strlen(folder) + 1, name_size = root.sole_model ? strlen(root.sole_model) + 1 : 0;
  td_repository *repository = calloc(1, sizeof *repository + size + name_size);
  if (!repository) return td_out_of_memory(err, sizeof *repository);
  char *copies = (char *)(repository + 1);
  repository->root.path = memcpy(copies, folder, size);
  if (root.sole_model)
    repository->root.sole_model = memcpy(copies + size, root.sole_model, name_size);
  pthread_mutex_init(&repository->lock, NULL);
  td_serving *serving = &repository->serving;
  serving->engine = engine;
  td_tenant_init(&serving->payer, "models", td_engine_quotas(engine));
  pthread_mutex_init(&serving->lock, NULL);
  pthread_cond_init(&serving->model_gone, NULL);
  td_status status = fill(repository, err);
  if (status == TD_OK) {
    *out_repository = repository;
    return TD_OK;
  }
  td_repository_close(repository);
  td_error_prefix(err, "--models %s", folder);
  return status;
}

void td_repository_stop(td_repository *repository) {
  if (repository) repository->stopped = true;
}

void td_repository_close(td_repository *repository) {
  if (!repository) return;
  td_workers_destroy(repository->changer);
  for (size_t i = 0; i < repository->count; i++) td_record_free(repository->records[i]);
  /* A thread that has answered the last request may not have let go of its model yet. */
  td_serving *serving = &repository->serving;
  pthread_mutex_lock(&serving->lock);
  while (serving->model_count) pthread_cond_wait(&serving->model_gone, &serving->lock);
  pthread_mutex_unlock(&serving->lock);
  td_batcher_destroy(serving->batcher);
  td_variant_cache_destroy(serving->variants);
  pthread_cond_destroy(&serving->model_gone);
  pthread_mutex_destroy(&serving->lock);
  pthread_mutex_destroy(&repository->lock);
  free(repository->records);
  free(repository);
}
