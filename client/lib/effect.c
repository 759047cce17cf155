#include "client/lib/effect.h"

#include <stdatomic.h>

typedef Tensord__V1__Ref ref;
typedef Tensord__V1__CallRequest call_request;
typedef Tensord__V1__RunRequest run_request;
typedef Tensord__V1__CopyRequest copy_request;

/* How many results it makes, or would but for a dry run. */
static size_t result_count(td_method method, const ProtobufCMessage *message) {
  if (method == TD_METHOD_CALL) return !((const call_request *)message)->dry_run;
  if (method != TD_METHOD_RUN) return method == TD_METHOD_PUT || method == TD_METHOD_COPY;
  const run_request *run = (const run_request *)message;
  return run->dry_run ? 0 : run->n_outputs;
}

/* NULL if that result is not stored. */
static const ref *kept(td_method method, const ProtobufCMessage *message, size_t index) {
  switch (method) {
    case TD_METHOD_CALL: return ((const call_request *)message)->keep;
    case TD_METHOD_RUN: return ((const run_request *)message)->outputs[index]->keep;
    case TD_METHOD_PUT: return ((const Tensord__V1__PutRequest *)message)->keep;
    default: return ((const copy_request *)message)->keep;
  }
}

static td_effect effect_on(const ref *tensor) {
  return !tensor ? TD_EFFECT_NONE : *tensor->name ? TD_EFFECT_NAMES : TD_EFFECT_HANDLES;
}

bool td_retires_handles(td_method method, const ProtobufCMessage *message) {
  return method == TD_METHOD_FREE ||
         (method == TD_METHOD_RUN && ((const run_request *)message)->n_free);
}

td_effect td_effect_of(td_method method, const ProtobufCMessage *message) {
  /* After a restart, its number could be that of another session. */
  if (method == TD_METHOD_EVICT_SESSION) return TD_EFFECT_UNREPEATABLE;
  if (method == TD_METHOD_LOAD_MODEL || method == TD_METHOD_UNLOAD_MODEL) return TD_EFFECT_NAMES;
  td_effect effect = td_retires_handles(method, message) ? TD_EFFECT_HANDLES : TD_EFFECT_NONE;
  for (size_t i = 0; i < result_count(method, message); i++)
    effect = TD_MAX(effect, effect_on(kept(method, message, i)));
  if (method == TD_METHOD_COPY) {
    const copy_request *copy = (const copy_request *)message;
    if (!copy->keep && *copy->device && *copy->tensor->name) effect = TD_EFFECT_NAMES;
  } else if (method == TD_METHOD_FREE) {
    const Tensord__V1__FreeRequest *request = (const Tensord__V1__FreeRequest *)message;
    for (size_t i = 0; i < request->n_tensors; i++)
      effect = TD_MAX(effect, effect_on(request->tensors[i]));
  }
  return effect;
}

static bool all_inline(Tensord__V1__Operand *const *inputs, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (inputs[i]->value_case == TENSORD__V1__OPERAND__VALUE_RESIDENT ||
        (inputs[i]->value_case == TENSORD__V1__OPERAND__VALUE_TENSOR && inputs[i]->tensor->shared))
      return false;
  return true;
}

bool td_is_stateless(td_method method, const ProtobufCMessage *message) {
  if (method == TD_METHOD_CALL) {
    const call_request *call = (const call_request *)message;
    return !call->keep && !call->into && all_inline(call->inputs, call->n_inputs);
  }
  if (method != TD_METHOD_RUN) return method == TD_METHOD_INFER;
  const run_request *run = (const run_request *)message;
  for (size_t i = 0; i < run->n_outputs; i++)
    if (run->outputs[i]->keep || run->outputs[i]->into) return false;
  return !run->n_free && all_inline(run->inputs, run->n_inputs);
}

/* Handles are given out in rising order, so one mark stands for all that may have been used. */
static _Atomic uint64_t mark;

uint64_t td_highest_handle(void) { return mark; }

bool td_claim_handles(td_method method, const ProtobufCMessage *message) {
  uint64_t lowest = UINT64_MAX, highest = 0;
  for (size_t i = 0; i < result_count(method, message); i++) {
    const ref *as = kept(method, message, i);
    if (!as || !as->handle) continue;
    lowest = TD_MIN(lowest, as->handle);
    highest = TD_MAX(highest, as->handle);
  }
  if (!highest) return true;
  uint64_t before = mark;
  while (before < highest && !atomic_compare_exchange_weak(&mark, &before, highest)) continue;
  return before < lowest;
}

/* A move to where the tensor is. */
static ProtobufCMessage *describe(const ref *tensor, td_arena *arena) {
  copy_request *copy = TD_ARENA_NEW(arena, copy_request, 1);
  if (!copy) return NULL;
  tensord__v1__copy_request__init(copy);
  copy->tensor = (ref *)tensor;
  return &copy->base;
}

/* A dry run whose outputs are the kept tensors themselves. */
static ProtobufCMessage *list_results(td_method method, const ProtobufCMessage *message,
                                      size_t count, td_arena *arena) {
  run_request *run = TD_ARENA_NEW(arena, run_request, 1);
  if (!run) return NULL;
  tensord__v1__run_request__init(run);
  run->dry_run = true;
  run->n_inputs = run->n_outputs = count;
  run->inputs = TD_ARENA_NEW(arena, Tensord__V1__Operand *, count);
  run->outputs = TD_ARENA_NEW(arena, Tensord__V1__Output *, count);
  Tensord__V1__Operand *inputs = TD_ARENA_NEW(arena, Tensord__V1__Operand, count);
  Tensord__V1__Output *outputs = TD_ARENA_NEW(arena, Tensord__V1__Output, count);
  if (!run->inputs || !run->outputs || !inputs || !outputs) return NULL;
  for (uint32_t i = 0; i < count; i++) {
    tensord__v1__operand__init(run->inputs[i] = &inputs[i]);
    inputs[i].value_case = TENSORD__V1__OPERAND__VALUE_RESIDENT;
    inputs[i].resident = (ref *)kept(method, message, i);
    tensord__v1__output__init(run->outputs[i] = &outputs[i]);
    outputs[i].value = i;
  }
  return &run->base;
}

ProtobufCMessage *td_receipt_request(td_method method, const ProtobufCMessage *message,
                                     td_arena *arena, td_method *out_method) {
  size_t count = result_count(method, message);
  for (size_t i = 0; i < count; i++)
    if (!kept(method, message, i)) return NULL;
  if (!count) return NULL;
  bool computes = method == TD_METHOD_CALL || method == TD_METHOD_RUN;
  *out_method = computes ? TD_METHOD_RUN : TD_METHOD_COPY;
  return computes ? list_results(method, message, count, arena)
                  : describe(kept(method, message, 0), arena);
}
