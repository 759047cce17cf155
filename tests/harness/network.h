/* Loads and runs a network with no daemon around it. */
#ifndef TD_HARNESS_NETWORK_H
#define TD_HARNESS_NETWORK_H

#include "kernels/backend/backend.h"
#include "server/network/network.h"

typedef struct {
  td_host_pool *pool;
  td_backend *backend;
  size_t limit; /* Of what a network takes, and of each run's memory. */
  int64_t allowed_ns;
  size_t taken, most_taken;
  td_network *network;
  td_buffer **weights;
} td_rig;

/* Set the first four members. Call td_rig_close() whether or not this succeeds. */
TD_MUST_USE td_status td_rig_open(td_rig *rig, const char *folder, const char *file,
                                  td_dtype precision, td_error *err);
/* Asserts that all memory has been given back. */
void td_rig_close(td_rig *rig);

typedef struct {
  td_variant *variant;
  td_arena arena;
  td_graph graph;
  td_plan plan;
  int64_t specialise_ns;
  td_buffer **slots; /* The plan's inputs, and then its outputs. */
} td_trial;

/* A run that would pass the rig's limits is TD_RESOURCE_EXHAUSTED. Call td_trial_free() whether or
 * not this succeeds. */
TD_MUST_USE td_status td_rig_run(const td_rig *rig, const td_type *types, td_buffer *const *inputs,
                                 td_trial *out_trial, td_error *err);
void td_trial_free(td_trial *trial);

#endif
