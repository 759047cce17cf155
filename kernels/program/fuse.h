/* Decides which nodes share a group, and so which values ever reach memory.
 *
 * A group is named by its last node, its root, and groups run in the order of their roots. An
 * elementwise node joins the first group that uses it, if it has that group's count of elements and
 * the limits allow. So nothing is computed twice, and what is broadcast is computed once and
 * stored. A routine op is a root with no group. Private to kernels/program. */
#ifndef TD_PROGRAM_FUSE_H
#define TD_PROGRAM_FUSE_H

#include "kernels/program/layout.h"

#define TD_NO_NODE UINT32_MAX

typedef struct {
  uint32_t next; /* In its group. */
  bool is_root;
  /* The rest describes the group of a root. */
  uint32_t first;
  int instr_count, load_count, store_count; /* instr_count leaves out the loads, and may be high. */
  td_value_id loads[TD_GROUP_MAX_LOADS];
  bool has_positions; /* They take one more load. */
} td_fused_node;

typedef struct {
  /* The roots of the groups that use it or a view of it. last_user is TD_NO_NODE for an output. */
  uint32_t first_user, last_user;
  bool viewed, stored;
} td_fused_value;

typedef struct {
  td_fused_node *nodes;
  td_fused_value *values;
  /* Upper bounds. Of the routine ops' own steps, each may borrow a slot. */
  size_t group_count, routine_step_count, scalar_count;
} td_fusion;

TD_MUST_USE td_status td_fuse(const td_graph *graph, const td_place *places, td_arena *arena,
                              td_fusion *out_fusion, td_error *err);

#endif
