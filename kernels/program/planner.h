/* A plan while its steps are made, in order. Private to kernels/program. */
#ifndef TD_PROGRAM_PLANNER_H
#define TD_PROGRAM_PLANNER_H

#include "kernels/program/fuse.h"
#include "kernels/program/slots.h"

typedef struct {
  const td_graph *graph;
  td_arena *arena; /* The plan's. */
  const td_place *places;
  td_fusion fusion;
  td_slots slots;
  td_group_builder builder;
  uint8_t *in_group; /* By value: one more than its number in the group being built, or 0. */
  td_step *steps;
  size_t step_count, most_steps;
  bool trusts_elements;
  bool in_planes; /* It makes another plan's in_planes. */
} td_planner;

/* Makes a step of the builder's group. */
TD_MUST_USE td_status td_planner_add_group(td_planner *at, td_error *err);

/* Adds the steps of a routine op's node. */
TD_MUST_USE td_status td_planner_add_routine(td_planner *at, uint32_t node, td_error *err);

#endif
