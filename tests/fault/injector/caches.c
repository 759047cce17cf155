/* Lets one daemon meet the same request cold again and again. */
#include "kernels/program/plan.h"
#include "server/engine/engine.h"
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
