/* The plans of recent programs, each with what it costs and its prepared run on every device.
 *
 * A plan holds no data, so a hit serves any request whose graph has the same key. Past a bound on
 * their number or their bytes, those that were used longest ago go, but never for a tenant that has
 * less than an equal part. A run on a GPU keeps its kernels loaded, so the steps of such plans have
 * a bound too. Any thread may call. */
#ifndef TD_ENGINE_PLAN_CACHE_H
#define TD_ENGINE_PLAN_CACHE_H

#include <sys/queue.h>

#include "kernels/backend/backend.h"
#include "server/tenant/tenant.h"

typedef struct td_plan_cache td_plan_cache;

typedef struct {
  size_t plans, bytes;
  size_t compiled_steps; /* Of the plans that keep a run of a backend with slow_prepare. */
} td_plan_cache_limits;

typedef struct {
  uint64_t plans, bytes, hits, misses;
} td_plan_cache_use;

/* A counted reference, which stays good after the plan has left the cache. */
typedef struct td_cached_plan {
  td_plan plan;

  /* The cache's own. */
  td_plan_cache *cache;
  const td_tenant *tenant;
  td_plan_key key;
  td_arena arena;
  atomic_int references; /* Every request writes it, so it lies among what few read. */
  size_t bytes;
  bool listed, compiled, held;
  LIST_ENTRY(td_cached_plan) in_bucket;
  TAILQ_ENTRY(td_cached_plan) by_use;
  struct td_prepared {
    td_cost cost;
    _Atomic(td_run *) run;
    _Atomic int64_t measured_ns;
  } on[]; /* By backend. */
} td_cached_plan;

TD_MUST_USE td_status td_plan_cache_create(td_plan_cache_limits limits, td_plan_cache **out_cache,
                                           td_error *err);

/* Before the first plan. Gives the number by which the calls below know the backend. */
size_t td_plan_cache_add_backend(td_plan_cache *cache, td_backend *backend);

/* Every plan must have been released, and the backends are still there. Takes NULL too. */
void td_plan_cache_destroy(td_plan_cache *cache);

/* Finds or builds the graph's plan. arena holds the key, and its may_take is asked for the memory
 * of a new plan and its runs. A plan that would crowd out the rest is given but not kept. */
TD_MUST_USE td_status td_plan_cache_acquire(td_plan_cache *cache, const td_tenant *tenant,
                                            const td_graph *graph, td_arena *arena,
                                            td_cached_plan **out_plan, td_error *err);

/* Builds a plan that stays out of the cache and keeps all its runs, for a caller with bounds of its
 * own. *out_scalars, the graph's, last as long as the plan. */
TD_MUST_USE td_status td_plan_cache_build_held(td_plan_cache *cache, const td_graph *graph,
                                               const td_arena *payer, td_cached_plan **out_plan,
                                               const td_element **out_scalars, td_error *err);

/* Takes NULL too. It does not block. */
void td_cached_plan_release(td_cached_plan *cached);

static inline td_cost td_cached_plan_cost(const td_cached_plan *cached, size_t backend) {
  return cached->on[backend].cost;
}

/* The device's time that recent runs took, or 0 if none took long enough to note. */
static inline int64_t td_cached_plan_measured(const td_cached_plan *cached, size_t backend) {
  return cached->on[backend].measured_ns;
}

/* A run that was cut short can only raise that time. So an overload in which every job passes its
 * deadline still teaches what they cost. */
void td_cached_plan_note_run(td_cached_plan *cached, size_t backend, int64_t ns, bool whole);

/* NULL if it has yet to be prepared. It lasts as long as the reference to the plan. */
static inline td_run *td_cached_plan_run(td_cached_plan *cached, size_t backend) {
  return cached->on[backend].run;
}

/* Prepares that run if need be, which may be slow. One that would keep too many kernels loaded is
 * not kept: then *out_private is set, and the caller discards it. */
TD_MUST_USE td_status td_cached_plan_prepare(td_cached_plan *cached, size_t backend,
                                             td_run **out_run, bool *out_private, td_error *err);

td_plan_cache_use td_plan_cache_report(td_plan_cache *cache);

#endif
