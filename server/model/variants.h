/* Models as they run for one set of input shapes: planned, prepared and bound to their weights.
 *
 * All models and tenants share one cache. Past a bound on their number or their bytes, the variants
 * that were used longest ago go. Any thread may call. */
#ifndef TD_MODEL_VARIANTS_H
#define TD_MODEL_VARIANTS_H

#include <sys/queue.h>

#include "server/engine/job.h"
#include "server/model/internal.h"

typedef struct {
  size_t variants, bytes;
  size_t compiled; /* Variants on a GPU, each of which keeps its kernels loaded. */
} td_variant_limits;

typedef struct {
  uint64_t *words;
  size_t count;
  uint64_t hash;
} td_variant_key;

/* A counted reference, which stays good after the variant has left the cache. */
typedef struct td_model_variant {
  td_variant *lowered;
  td_held_plan plan;
  td_binding **bindings; /* By replica. */
  /* By the model's output, if it is wanted: its place among the plan's, and the client's type. */
  size_t *output_places;
  td_type *output_types;

  /* The cache's own. */
  td_model *model;
  atomic_int references;
  td_variant_key key;
  td_arena arena;
  size_t bytes;
  LIST_ENTRY(td_model_variant) in_bucket;
  TAILQ_ENTRY(td_model_variant) by_use;
} td_model_variant;

typedef struct {
  td_model *model;
  const td_argument *arguments; /* As the network takes them. */
  const bool *wanted;           /* By the model's output. */
  int64_t rows;                 /* Or 0, for a model with no batch axis. */
} td_variant_wish;

TD_MUST_USE td_status td_variant_cache_create(td_variant_limits limits,
                                              td_variant_cache **out_cache, td_error *err);

/* Every model must be gone. Takes NULL too. */
void td_variant_cache_destroy(td_variant_cache *cache);

/* Gives NULL if the cache has none. arena holds the key. */
TD_MUST_USE td_status td_variant_find(const td_variant_wish *wish, td_arena *arena,
                                      td_model_variant **out_variant, td_error *err);

/* Makes one at the job's expense, and offers it to the cache. Not for a network thread. */
TD_MUST_USE td_status td_variant_make(const td_variant_wish *wish, td_job *job,
                                      td_model_variant **out_variant, td_error *err);

/* Takes NULL too. */
void td_variant_release(td_model_variant *variant);

void td_variant_cache_forget(td_variant_cache *cache, const td_model *model);

td_plan_cache_use td_variant_cache_report(td_variant_cache *cache);

#endif
