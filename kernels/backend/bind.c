#include "kernels/backend/bind.h"

static size_t padded(size_t bytes) { return td_align_up(bytes, TD_BUFFER_ALIGNMENT); }

size_t td_host_slots_bytes(const td_plan *plan) {
  size_t first = plan->input_count + plan->output_count;
  size_t bytes = padded((plan->slot_count - first) * sizeof(char *));
  for (size_t slot = first; slot < plan->slot_count; slot++)
    bytes = td_add_saturating(bytes, padded(plan->slot_bytes[slot]));
  return bytes;
}

td_status td_host_slots_bind(const td_plan *plan, const td_launch *launch, td_host_pool *pool,
                             td_host_slots *out_slots, td_error *err) {
  size_t first = plan->input_count + plan->output_count;
  for (size_t slot = 0; slot < first; slot++) {
    const td_buffer *buffer = launch->buffers[slot];
    if (!buffer && slot < plan->input_count && launch->scattered && launch->scattered[slot])
      continue;
    TD_ASSERT(!plan->slot_bytes[slot] || (buffer && buffer->memory != TD_MEMORY_DEVICE &&
                                          buffer->bytes >= plan->slot_bytes[slot]));
  }
  *out_slots = (td_host_slots){
      .bound = launch->buffers, .scattered = launch->scattered, .bound_count = first};
  if (first == plan->slot_count) return TD_OK;

  TD_TRY(td_host_pool_alloc(pool, td_host_slots_bytes(plan), &out_slots->temporaries, err));
  char *next = out_slots->temporaries->data;
  out_slots->temporary_data = (char **)next;
  next += padded((plan->slot_count - first) * sizeof(char *));
  for (size_t slot = first; slot < plan->slot_count; slot++) {
    out_slots->temporary_data[slot - first] = next;
    next += padded(plan->slot_bytes[slot]);
  }
  return TD_OK;
}

void td_host_slots_release(td_host_slots *slots) { td_buffer_release(slots->temporaries); }
