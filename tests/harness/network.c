#include "tests/harness/network.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/base/clock.h"

static td_status take(void *owner, size_t bytes, td_error *err) {
  td_rig *rig = owner;
  if (bytes > rig->limit - rig->taken) return td_out_of_memory(err, bytes);
  rig->taken += bytes;
  rig->most_taken = TD_MAX(rig->most_taken, rig->taken);
  return TD_OK;
}

static void give_back(void *owner, size_t bytes) {
  td_rig *rig = owner;
  TD_ASSERT(bytes <= rig->taken);
  rig->taken -= bytes;
}

td_status td_rig_open(td_rig *rig, const char *folder, const char *file, td_dtype precision,
                      td_error *err) {
  td_network_options options = {precision, rig->backend->panel_width, rig->pool, take, give_back,
                                rig};
  TD_TRY(td_network_open(folder, file, &options, &rig->network, err));
  size_t count = td_network_describe(rig->network)->weight_count;
  rig->weights = calloc(count + 1, sizeof(td_buffer *));
  TD_ASSERT(rig->weights);
  for (size_t i = 0; i < count; i++) rig->weights[i] = td_network_take_weight(rig->network, i);
  return TD_OK;
}

void td_rig_close(td_rig *rig) {
  for (size_t i = 0; rig->network && i < td_network_describe(rig->network)->weight_count; i++)
    td_buffer_release(rig->weights[i]);
  free(rig->weights);
  td_network_close(rig->network);
  TD_ASSERT(rig->taken == 0);
}

static void read_input(void *context, size_t input, void *out) {
  const td_buffer *buffer = ((td_buffer **)context)[input];
  memcpy(out, buffer->data, buffer->bytes);
}

static td_status specialise(const td_rig *rig, const td_type *types, td_buffer *const *inputs,
                            td_trial *trial, td_error *err) {
  const td_network_info *info = td_network_describe(rig->network);
  td_argument *arguments = TD_ARENA_NEW(&trial->arena, td_argument, info->input_count);
  bool *wanted = TD_ARENA_NEW(&trial->arena, bool, info->output_count);
  TD_ASSERT(arguments && wanted);
  memset(wanted, true, info->output_count);
  for (size_t i = 0; i < info->input_count; i++)
    arguments[i] = (td_argument){types[i], read_input, (void *)inputs};
  int64_t start = td_now_ns();
  TD_TRY(td_network_specialise(rig->network, arguments, wanted, rig->limit, &trial->variant, err));
  trial->specialise_ns = td_now_ns() - start;
  return TD_OK;
}

td_status td_rig_run(const td_rig *rig, const td_type *types, td_buffer *const *inputs,
                     td_trial *out_trial, td_error *err) {
  *out_trial = (td_trial){0};
  td_arena_init(&out_trial->arena, NULL, 0, SIZE_MAX);
  TD_TRY(specialise(rig, types, inputs, out_trial, err));
  const td_variant *variant = out_trial->variant;
  /* The builder has checked every node already. */
  TD_ASSERT(td_program_validate(&variant->program, &out_trial->arena, &out_trial->graph, err) ==
            TD_OK);
  td_plan *plan = &out_trial->plan;
  const td_element *scalars;
  TD_TRY(td_plan_build(&out_trial->graph, &out_trial->arena, plan, &scalars, err));
  td_cost cost = rig->backend->vtable->estimate(rig->backend, plan);
  size_t end = plan->input_count + plan->output_count;
  size_t bytes =
      td_add_saturating(cost.workspace_bytes, td_plan_bytes(plan, plan->input_count, end));
  if (bytes > rig->limit || cost.ns > rig->allowed_ns) return td_out_of_memory(err, bytes);

  td_buffer **slots = out_trial->slots = TD_ARENA_NEW(&out_trial->arena, td_buffer *, end);
  TD_ASSERT(slots);
  for (size_t i = 0; i < plan->input_count; i++) {
    const td_source *source = &variant->sources[i];
    slots[i] = source->kind == TD_FROM_ARGUMENT ? inputs[source->index]
               : source->kind == TD_FROM_WEIGHT ? rig->weights[source->index]
                                                : source->constant;
    TD_ASSERT(plan->slot_bytes[i] <= (slots[i] ? slots[i]->bytes : 0));
  }
  for (size_t i = plan->input_count; i < end; i++)
    TD_TRY(td_host_pool_alloc(rig->pool, plan->slot_bytes[i], &slots[i], err));
  return td_backend_execute(rig->backend, plan, slots, scalars, err);
}

void td_trial_free(td_trial *trial) {
  for (size_t i = 0; trial->slots && i < trial->plan.output_count; i++)
    td_buffer_release(trial->slots[trial->plan.input_count + i]);
  td_variant_free(trial->variant);
  td_arena_free(&trial->arena);
}
