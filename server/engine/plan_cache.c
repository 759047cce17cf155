#include "server/engine/plan_cache.h"

#include <stdlib.h>
#include <string.h>

#include "server/engine/lock.h"

enum { BUCKETS = 2048 };
/* The plan of one op fits in this, and then takes one allocation. */
enum { FIRST_ARENA_BYTES = 2048 };

TAILQ_HEAD(plan_list, td_cached_plan);
LIST_HEAD(bucket, td_cached_plan);

struct td_plan_cache {
  td_plan_cache_limits limits;
  td_backend *backends[TD_MAX_MEMORIES];
  size_t backend_count;

  pthread_mutex_t lock; /* Guards what follows, and each plan's links and flags. */
  td_plan_cache_use use;
  size_t compiled_steps;
  td_plan_cache_limits held[TD_MAX_TENANTS];
  size_t holders;          /* Tenants with a plan here. */
  struct plan_list by_use; /* The oldest is first. */
  struct bucket buckets[BUCKETS];
};

td_status td_plan_cache_create(td_plan_cache_limits limits, td_plan_cache **out_cache,
                               td_error *err) {
  td_plan_cache *cache = calloc(1, sizeof *cache);
  if (!cache) return td_out_of_memory(err, sizeof *cache);
  cache->limits = limits;
  td_brief_lock_init(&cache->lock);
  TAILQ_INIT(&cache->by_use);
  *out_cache = cache;
  return TD_OK;
}

size_t td_plan_cache_add_backend(td_plan_cache *cache, td_backend *backend) {
  TD_ASSERT(cache->backend_count < TD_COUNTOF(cache->backends) && !cache->use.misses);
  cache->backends[cache->backend_count] = backend;
  return cache->backend_count++;
}

void td_cached_plan_release(td_cached_plan *cached) {
  if (!cached || atomic_fetch_sub(&cached->references, 1) != 1) return;
  for (size_t i = 0; i < cached->cache->backend_count; i++) {
    td_backend *backend = cached->cache->backends[i];
    if (cached->on[i].run) backend->vtable->discard(backend, cached->on[i].run);
  }
  td_arena_free(&cached->arena);
  free(cached);
}

/* Whether the cache is over a limit that the plan counts towards, and its tenant over an equal part
 * of that limit. */
static bool must_go(const td_plan_cache *cache, const td_cached_plan *cached) {
  const td_plan_cache_limits *limits = &cache->limits, *held = &cache->held[cached->tenant->number];
  return (cache->use.plans > limits->plans && held->plans > limits->plans / cache->holders) ||
         (cache->use.bytes > limits->bytes && held->bytes > limits->bytes / cache->holders) ||
         (cached->compiled && cache->compiled_steps > limits->compiled_steps &&
          held->compiled_steps > limits->compiled_steps / cache->holders);
}

/* Gives up the lock, after it has taken plans out until the cache is within its limits. */
static void shrink_and_unlock(td_plan_cache *cache) {
  struct plan_list evicted = TAILQ_HEAD_INITIALIZER(evicted);
  for (td_cached_plan *oldest = TAILQ_FIRST(&cache->by_use), *next; oldest; oldest = next) {
    next = TAILQ_NEXT(oldest, by_use);
    bool full = cache->use.plans > cache->limits.plans || cache->use.bytes > cache->limits.bytes;
    if (!full && cache->compiled_steps <= cache->limits.compiled_steps) break;
    if (!must_go(cache, oldest)) continue;
    td_plan_cache_limits *held = &cache->held[oldest->tenant->number];
    cache->holders -= !--held->plans;
    held->bytes -= oldest->bytes;
    if (oldest->compiled) held->compiled_steps -= oldest->plan.step_count;
    oldest->listed = false;
    cache->use.plans--;
    cache->use.bytes -= oldest->bytes;
    if (oldest->compiled) cache->compiled_steps -= oldest->plan.step_count;
    LIST_REMOVE(oldest, in_bucket);
    TAILQ_REMOVE(&cache->by_use, oldest, by_use);
    TAILQ_INSERT_TAIL(&evicted, oldest, by_use);
  }
  pthread_mutex_unlock(&cache->lock);
  for (td_cached_plan *cached = TAILQ_FIRST(&evicted), *next; cached; cached = next) {
    next = TAILQ_NEXT(cached, by_use);
    td_cached_plan_release(cached);
  }
}

void td_plan_cache_destroy(td_plan_cache *cache) {
  if (!cache) return;
  pthread_mutex_lock(&cache->lock);
  cache->limits.plans = 0;
  shrink_and_unlock(cache);
  pthread_mutex_destroy(&cache->lock);
  free(cache);
}

static struct bucket *bucket_of(td_plan_cache *cache, const td_plan_key *key) {
  return &cache->buckets[key->hash % BUCKETS];
}

static td_cached_plan *find(td_plan_cache *cache, const td_tenant *tenant, const td_plan_key *key) {
  td_cached_plan *cached = LIST_FIRST(bucket_of(cache, key));
  while (cached && !(cached->key.hash == key->hash && cached->tenant == tenant &&
                     cached->key.length == key->length &&
                     !memcmp(cached->key.bytes, key->bytes, key->length)))
    cached = LIST_NEXT(cached, in_bucket);
  return cached;
}

/* Plans, and works out the costs and the size. */
static td_status fill(td_cached_plan *cached, const td_graph *graph, const td_arena *payer,
                      td_error *err) {
  const td_plan_cache *cache = cached->cache;
  cached->arena.may_take = payer->may_take;
  cached->arena.owner = payer->owner;
  TD_TRY(td_plan_build(graph, &cached->arena, &cached->plan, NULL, err));
  cached->arena.may_take = NULL;
  cached->arena.owner = NULL;

  const td_plan *other = cached->plan.in_planes;
  size_t steps = TD_MAX(cached->plan.step_count, other ? other->step_count : 0), run_bytes = 0;
  for (size_t i = 0; i < cache->backend_count; i++) {
    td_backend *backend = cache->backends[i];
    cached->on[i].cost = backend->vtable->estimate(backend, &cached->plan);
    run_bytes += steps * backend->run_step_bytes;
  }
  /* As with the first block of an arena, a single step goes uncharged. */
  if (cached->plan.step_count > 1 && payer->may_take &&
      !payer->may_take(payer->owner, run_bytes + cached->key.length))
    return td_out_of_memory(err, run_bytes);
  cached->bytes += cached->arena.taken + run_bytes;
  return TD_OK;
}

static td_status build(td_plan_cache *cache, const td_tenant *tenant, const td_graph *graph,
                       const td_plan_key *key, const td_arena *payer, td_cached_plan **out_plan,
                       td_error *err) {
  size_t head = sizeof(td_cached_plan) + cache->backend_count * sizeof(struct td_prepared);
  size_t bytes = head + key->length + FIRST_ARENA_BYTES;
  td_cached_plan *cached = malloc(bytes);
  if (!cached) return td_out_of_memory(err, bytes);
  memset(cached, 0, head);
  cached->cache = cache;
  cached->references = 1;
  cached->tenant = tenant;
  cached->key = *key;
  cached->key.bytes = memcpy((char *)cached + head, key->bytes, key->length);
  cached->bytes = bytes;
  td_arena_init(&cached->arena, (char *)cached + head + key->length, FIRST_ARENA_BYTES, SIZE_MAX);
  td_status status = fill(cached, graph, payer, err);
  if (status == TD_OK)
    *out_plan = cached;
  else
    td_cached_plan_release(cached);
  return status;
}

/* Of two threads that missed at once, the second keeps its plan to itself. */
static void offer(td_plan_cache *cache, td_cached_plan *cached) {
  if (cached->bytes > cache->limits.bytes / 4) return;
  pthread_mutex_lock(&cache->lock);
  if (!find(cache, cached->tenant, &cached->key)) {
    cached->references++;
    cached->listed = true;
    td_plan_cache_limits *held = &cache->held[cached->tenant->number];
    cache->holders += !held->plans++;
    held->bytes += cached->bytes;
    cache->use.plans++;
    cache->use.bytes += cached->bytes;
    LIST_INSERT_HEAD(bucket_of(cache, &cached->key), cached, in_bucket);
    TAILQ_INSERT_TAIL(&cache->by_use, cached, by_use);
  }
  shrink_and_unlock(cache);
}

td_status td_plan_cache_acquire(td_plan_cache *cache, const td_tenant *tenant,
                                const td_graph *graph, td_arena *arena, td_cached_plan **out_plan,
                                td_error *err) {
  td_plan_key key;
  TD_TRY(td_plan_key_make(graph, arena, &key, err));
  pthread_mutex_lock(&cache->lock);
  td_cached_plan *cached = find(cache, tenant, &key);
  if (cached) {
    cached->references++;
    cache->use.hits++;
    if (TAILQ_NEXT(cached, by_use)) {
      TAILQ_REMOVE(&cache->by_use, cached, by_use);
      TAILQ_INSERT_TAIL(&cache->by_use, cached, by_use);
    }
  } else {
    cache->use.misses++;
  }
  pthread_mutex_unlock(&cache->lock);
  if (!cached) {
    TD_TRY(build(cache, tenant, graph, &key, arena, &cached, err));
    offer(cache, cached);
  }
  *out_plan = cached;
  return TD_OK;
}

td_status td_plan_cache_build_held(td_plan_cache *cache, const td_graph *graph,
                                   const td_arena *payer, td_cached_plan **out_plan,
                                   const td_element **out_scalars, td_error *err) {
  td_cached_plan *cached;
  TD_TRY(build(cache, NULL, graph, &(td_plan_key){.bytes = ""}, payer, &cached, err));
  cached->held = true;
  td_status status = td_plan_scalars(&cached->plan, graph, &cached->arena, out_scalars, err);
  if (status == TD_OK)
    *out_plan = cached;
  else
    td_cached_plan_release(cached);
  return status;
}

static void note_compiled(td_cached_plan *cached) {
  td_plan_cache *cache = cached->cache;
  pthread_mutex_lock(&cache->lock);
  if (cached->listed && !cached->compiled) {
    cached->compiled = true;
    cache->compiled_steps += cached->plan.step_count;
    cache->held[cached->tenant->number].compiled_steps += cached->plan.step_count;
  }
  shrink_and_unlock(cache);
}

td_status td_cached_plan_prepare(td_cached_plan *cached, size_t backend_number, td_run **out_run,
                                 bool *out_private, td_error *err) {
  td_backend *backend = cached->cache->backends[backend_number];
  td_run *kept = td_cached_plan_run(cached, backend_number), *run = kept;
  if (!kept) TD_TRY(backend->vtable->prepare(backend, &cached->plan, &run, err));
  *out_run = run;
  *out_private = !cached->held && backend->slow_prepare &&
                 cached->plan.step_count > cached->cache->limits.compiled_steps;
  if (kept || *out_private) return TD_OK;
  if (!atomic_compare_exchange_strong(&cached->on[backend_number].run, &kept, run)) {
    backend->vtable->discard(backend, run);
    *out_run = kept;
  } else if (backend->slow_prepare) {
    note_compiled(cached);
  }
  return TD_OK;
}

/* Of two threads that note a run at once, one may go unheard. */
void td_cached_plan_note_run(td_cached_plan *cached, size_t backend, int64_t ns, bool whole) {
  enum { NOTABLE_NS = 50000 };
  int64_t before = cached->on[backend].measured_ns;
  if ((!before && ns < NOTABLE_NS) || (!whole && ns < before)) return;
  int64_t after = before && whole ? before + (ns - before) / 4 : ns;
  cached->on[backend].measured_ns = after < NOTABLE_NS ? 0 : after;
}

td_plan_cache_use td_plan_cache_report(td_plan_cache *cache) {
  pthread_mutex_lock(&cache->lock);
  td_plan_cache_use use = cache->use;
  pthread_mutex_unlock(&cache->lock);
  return use;
}
