#include "server/model/variants.h"

#include <stdlib.h>
#include <string.h>

enum { BUCKETS = 2048 };
/* A variant that depends on the values of a larger input is not kept. */
enum { MOST_KEYED_BYTES = 8192 };
#define MOST_LOWERING_BYTES TD_GIB

TAILQ_HEAD(variant_list, td_model_variant);
LIST_HEAD(bucket, td_model_variant);

struct td_variant_cache {
  td_variant_limits limits;
  pthread_mutex_t lock; /* Guards what follows, and each variant's links. */
  td_plan_cache_use use;
  size_t compiled;
  struct variant_list by_use; /* The oldest is first. */
  struct bucket buckets[BUCKETS];
};

td_status td_variant_cache_create(td_variant_limits limits, td_variant_cache **out_cache,
                                  td_error *err) {
  td_variant_cache *cache = calloc(1, sizeof *cache);
  if (!cache) return td_out_of_memory(err, sizeof *cache);
  cache->limits = limits;
  pthread_mutex_init(&cache->lock, NULL);
  TAILQ_INIT(&cache->by_use);
  *out_cache = cache;
  return TD_OK;
}

void td_variant_cache_destroy(td_variant_cache *cache) {
  if (!cache) return;
  TD_ASSERT(TAILQ_EMPTY(&cache->by_use));
  pthread_mutex_destroy(&cache->lock);
  free(cache);
}

void td_variant_release(td_model_variant *variant) {
  if (!variant || --variant->references) return;
  td_model *model = variant->model;
  td_cached_plan_release(variant->plan.cached);
  for (size_t r = 0; variant->bindings && r < model->replica_count; r++)
    for (size_t i = 0; variant->bindings[r] && i < variant->lowered->program.input_count; i++)
      if (variant->lowered->sources[i].kind == TD_FROM_CONSTANT)
        td_buffer_release(variant->bindings[r][i].buffer);
  td_variant_free(variant->lowered);
  td_arena_free(&variant->arena);
  free(variant);
  td_model_let_go(model);
}

static bool is_compiled(const td_model_variant *variant) {
  return variant->model->replicas[0].memory != TD_HOST_MEMORY;
}

static void unlist(td_variant_cache *cache, td_model_variant *variant, struct variant_list *gone) {
  cache->use.plans--;
  cache->use.bytes -= variant->bytes;
  cache->compiled -= is_compiled(variant);
  LIST_REMOVE(variant, in_bucket);
  TAILQ_REMOVE(&cache->by_use, variant, by_use);
  TAILQ_INSERT_TAIL(gone, variant, by_use);
}

/* Gives up the lock, after it has taken out a model's variants and any that are over a limit. */
static void shrink_and_unlock(td_variant_cache *cache, const td_model *forgotten) {
  struct variant_list gone = TAILQ_HEAD_INITIALIZER(gone);
  for (td_model_variant *oldest = TAILQ_FIRST(&cache->by_use), *next; oldest; oldest = next) {
    next = TAILQ_NEXT(oldest, by_use);
    bool full = cache->use.plans > cache->limits.variants || cache->use.bytes > cache->limits.bytes;
    bool too_many_compiled = cache->compiled > cache->limits.compiled;
    if (!full && !too_many_compiled && !forgotten) break;
    if (full || (too_many_compiled && is_compiled(oldest)) || oldest->model == forgotten)
      unlist(cache, oldest, &gone);
  }
  pthread_mutex_unlock(&cache->lock);
  for (td_model_variant *variant = TAILQ_FIRST(&gone), *next; variant; variant = next) {
    next = TAILQ_NEXT(variant, by_use);
    td_variant_release(variant);
  }
}

void td_variant_cache_forget(td_variant_cache *cache, const td_model *model) {
  pthread_mutex_lock(&cache->lock);
  shrink_and_unlock(cache, model);
}

td_plan_cache_use td_variant_cache_report(td_variant_cache *cache) {
  pthread_mutex_lock(&cache->lock);
  td_plan_cache_use use = cache->use;
  pthread_mutex_unlock(&cache->lock);
  return use;
}

static size_t words_for(size_t bytes) { return (bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t); }

/* The model, the wanted outputs, and each input's shape; with its values, if they decide a shape.
 */
static td_status make_key(const td_variant_wish *wish, td_arena *arena, td_variant_key *out_key,
                          td_error *err) {
  const td_model *model = wish->model;
  bool reads_values = model->reads_values;
  size_t most = 1 + words_for(model->outputs.count);
  for (size_t i = 0; i < model->inputs.count; i++) {
    const td_type *type = &wish->arguments[i].type;
    most += 1 + (size_t)type->shape.rank;
    if (reads_values && td_type_bytes(type) <= MOST_KEYED_BYTES)
      most += words_for(td_type_bytes(type));
  }
  uint64_t *words = TD_ARENA_NEW(arena, uint64_t, most), *at = words;
  if (!words) return td_out_of_memory(err, most * sizeof *words);
  *at++ = (uintptr_t)model;
  memcpy(at, wish->wanted, model->outputs.count);
  at += words_for(model->outputs.count);
  for (size_t i = 0; i < model->inputs.count; i++) {
    const td_argument *argument = &wish->arguments[i];
    const td_shape *shape = &argument->type.shape;
    size_t bytes = reads_values && model->decides_shapes[i] ? td_type_bytes(&argument->type) : 0;
    bool has_values = bytes && bytes <= MOST_KEYED_BYTES;
    *at++ = (uint64_t)shape->rank * 2 + has_values;
    for (int axis = 0; axis < shape->rank; axis++) *at++ = (uint64_t)shape->extents[axis];
    if (!has_values) continue;
    argument->read(argument->context, i, at);
    at += words_for(bytes);
  }
  *out_key = (td_variant_key){words, (size_t)(at - words), 0};
  for (size_t i = 0; i < out_key->count; i++) {
    out_key->hash = (out_key->hash ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
    out_key->hash ^= out_key->hash >> 32;
  }
  return TD_OK;
}

static td_model_variant *find(td_variant_cache *cache, const td_variant_key *key) {
  td_model_variant *at = LIST_FIRST(&cache->buckets[key->hash % BUCKETS]);
  while (at && !(at->key.hash == key->hash && at->key.count == key->count &&
                 !memcmp(at->key.words, key->words, key->count * sizeof *key->words)))
    at = LIST_NEXT(at, in_bucket);
  return at;
}

td_status td_variant_find(const td_variant_wish *wish, td_arena *arena,
                          td_model_variant **out_variant, td_error *err) {
  td_variant_cache *cache = wish->model->serving->variants;
  td_variant_key key;
  TD_TRY(make_key(wish, arena, &key, err));
  pthread_mutex_lock(&cache->lock);
  td_model_variant *variant = *out_variant = find(cache, &key);
  if (variant) {
    variant->references++;
    cache->use.hits++;
    TAILQ_REMOVE(&cache->by_use, variant, by_use);
    TAILQ_INSERT_TAIL(&cache->by_use, variant, by_use);
  }
  pthread_mutex_unlock(&cache->lock);
  return TD_OK;
}

/* Of two threads that missed at once, the second keeps its variant to itself. */
static void offer(td_variant_cache *cache, td_model_variant *variant, bool may_be_kept) {
  pthread_mutex_lock(&cache->lock);
  cache->use.misses++;
  if (may_be_kept && variant->bytes <= cache->limits.bytes / 2 && !find(cache, &variant->key)) {
    variant->references++;
    cache->use.plans++;
    cache->use.bytes += variant->bytes;
    cache->compiled += is_compiled(variant);
    LIST_INSERT_HEAD(&cache->buckets[variant->key.hash % BUCKETS], variant, in_bucket);
    TAILQ_INSERT_TAIL(&cache->by_use, variant, by_use);
  }
  shrink_and_unlock(cache, NULL);
}

static td_status lower(const td_variant_wish *wish, td_job *job, td_model_variant *variant,
                       td_error *err) {
  const td_model *model = wish->model;
  size_t count = td_network_describe(model->network)->output_count;
  bool *wanted = TD_ARENA_NEW(job->arena, bool, count);
  if (!wanted) return td_out_of_memory(err, count);
  for (size_t i = 0; i < model->outputs.count; i++)
    wanted[model->outputs.links[i].index] = wish->wanted[i];
  const td_account *account = &job->tenant->accounts[TD_HOST_MEMORY];
  size_t own = account->limit, all = account->quota->limit;
  size_t limit = TD_MIN(TD_MIN(own, all), MOST_LOWERING_BYTES);
  td_variant *lowered;
  TD_TRY(td_network_specialise(model->network, wish->arguments, wanted, limit, &lowered, err));
  variant->lowered = lowered;
  if (!job->arena->may_take(job->arena->owner, lowered->bytes))
    return td_out_of_memory(err, lowered->bytes);
  job->program = &lowered->program;
  return td_job_hold_plan(job, &variant->plan, err);
}

static td_status describe_outputs(const td_variant_wish *wish, td_model_variant *variant,
                                  td_error *err) {
  const td_ports *outputs = &wish->model->outputs;
  variant->output_places = TD_ARENA_NEW(&variant->arena, size_t, outputs->count);
  variant->output_types = TD_ARENA_NEW(&variant->arena, td_type, outputs->count);
  if (!variant->output_places || !variant->output_types)
    return td_out_of_memory(err, outputs->count * sizeof(td_type));
  for (size_t i = 0, place = 0; i < outputs->count; i++) {
    if (!wish->wanted[i]) continue;
    variant->output_places[i] = place;
    variant->output_types[i] = variant->plan.cached->plan.output_types[place++];
    TD_TRY(td_ports_to_client(outputs, i, wish->rows, &variant->output_types[i], err));
  }
  return TD_OK;
}

static td_status bind(td_model_variant *variant, size_t replica_number, td_error *err) {
  td_model *model = variant->model;
  const td_replica *replica = &model->replicas[replica_number];
  const td_program *program = &variant->lowered->program;
  size_t count = program->input_count + program->output_count;
  td_binding *all = variant->bindings[replica_number] =
      TD_ARENA_NEW(&variant->arena, td_binding, count);
  if (!all) return td_out_of_memory(err, count * sizeof *all);
  for (size_t i = 0; i < program->input_count; i++) {
    const td_source *source = &variant->lowered->sources[i];
    if (!variant->plan.cached->plan.slot_bytes[i] || source->kind == TD_FROM_ARGUMENT) continue;
    all[i] = (td_binding){TD_BOUND_RESIDENT, .memory = replica->memory};
    if (source->kind == TD_FROM_WEIGHT)
      all[i].buffer = replica->weights[source->index];
    else
      TD_TRY(
          td_model_place(model->serving, source->constant, replica->memory, &all[i].buffer, err));
  }
  return td_held_plan_prepare(model->serving->engine, variant->plan, replica->memory, err);
}

/* Returns whether a key has room for all the values that the variant depends on. */
static bool note_reads(const td_variant_wish *wish, const td_variant *lowered) {
  bool fits = true;
  for (size_t i = 0; i < wish->model->inputs.count; i++) {
    if (!lowered->was_read[i]) continue;
    wish->model->decides_shapes[i] = true;
    wish->model->reads_values = true;
    fits &= td_type_bytes(&wish->arguments[i].type) <= MOST_KEYED_BYTES;
  }
  return fits;
}

static td_status fill(const td_variant_wish *wish, td_job *job, td_model_variant *variant,
                      td_error *err) {
  td_model *model = wish->model;
  TD_TRY(lower(wish, job, variant, err));
  bool may_be_kept = note_reads(wish, variant->lowered);
  TD_TRY(describe_outputs(wish, variant, err));
  variant->bindings = TD_ARENA_NEW(&variant->arena, td_binding *, model->replica_count);
  if (!variant->bindings) return td_out_of_memory(err, model->replica_count * sizeof(void *));
  for (size_t r = 0; r < model->replica_count; r++) TD_TRY(bind(variant, r, err));
  TD_TRY(make_key(wish, &variant->arena, &variant->key, err));
  variant->bytes = sizeof *variant + variant->arena.taken + variant->lowered->bytes +
                   variant->plan.cached->bytes;
  offer(model->serving->variants, variant, may_be_kept);
  return TD_OK;
}

td_status td_variant_make(const td_variant_wish *wish, td_job *job, td_model_variant **out_variant,
                          td_error *err) {
  td_model_variant *variant = calloc(1, sizeof *variant);
  if (!variant) return td_out_of_memory(err, sizeof *variant);
  variant->model = wish->model;
  variant->model->keepers++;
  variant->references = 1;
  td_arena_init(&variant->arena, NULL, 0, SIZE_MAX);
  td_status status = fill(wish, job, variant, err);
  if (status == TD_OK)
    *out_variant = variant;
  else
    td_variant_release(variant);
  return status;
}
