/* The memory of every slot of one launch, for the backends that run on the host. */
#ifndef TD_BACKEND_BIND_H
#define TD_BACKEND_BIND_H

#include "kernels/backend/backend.h"
#include "kernels/backend/host_pool.h"

typedef struct {
  td_buffer *const *bound;                  /* The launch's inputs and outputs. */
  const struct td_reader *const *scattered; /* The launch's. */
  size_t bound_count;
  td_buffer *temporaries; /* One buffer for them all, or NULL. */
  char **temporary_data;  /* By slot, from bound_count on. Lies in temporaries. */
} td_host_slots;

/* What td_host_slots_bind() allocates. Sticks at SIZE_MAX. */
size_t td_host_slots_bytes(const td_plan *plan);

TD_MUST_USE td_status td_host_slots_bind(const td_plan *plan, const td_launch *launch,
                                         td_host_pool *pool, td_host_slots *out_slots,
                                         td_error *err);
void td_host_slots_release(td_host_slots *slots);

/* NULL unless the slot is an input that lies in pieces. */
static inline const struct td_reader *td_scattered_slot(const td_host_slots *slots, uint32_t slot) {
  return slot < slots->bound_count && !slots->bound[slot] ? slots->scattered[slot] : NULL;
}

static inline char *td_host_slot(const td_host_slots *slots, uint32_t slot) {
  if (slot < slots->bound_count) return slots->bound[slot]->data;
  return slots->temporary_data[slot - slots->bound_count];
}

#endif
