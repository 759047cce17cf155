/* Lets one daemon meet the same request cold again and again. */
#include "kernels/program/plan.h"
#include "server/engine/engine.h"
#include "server/model/variants.h"
#include "tests/fault/injector/injector.h"

_Atomic uint64_t caches_epoch;
static td_engine *_Atomic engine;

WRAP(td_status, td_engine_create, const td_engine_options *options, td_engine **out_engine,
     td_error *err) {
  TD_TRY(__real_td_engine_create(options, out_engine, err));
  engine = *out_engine;
  return TD_OK;
}

void caches_trim(void) { td_engine_trim(engine); }

WRAP(td_status, td_plan_key_make, const td_graph *graph, td_arena *arena, td_plan_key *out_key,
     td_error *err) {
  TD_TRY(__real_td_plan_key_make(graph, arena, out_key, err));
  out_key->hash += caches_epoch;
  return TD_OK;
}

WRAP(td_status, td_variant_find, const td_variant_wish *wish, td_arena *arena,
     td_model_variant **out_variant, td_error *err) {
  static _Atomic uint64_t epoch;
  if (atomic_exchange(&epoch, caches_epoch) != caches_epoch)
    td_variant_cache_forget(wish->model->serving->variants, wish->model);
  return __real_td_variant_find(wish, arena, out_variant, err);
}
