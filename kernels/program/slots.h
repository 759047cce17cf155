/* Gives values their slots while a plan's steps are made in order. A temporary whose value has had
 * its last use serves the next value of about its size. Private to kernels/program. */
#ifndef TD_PROGRAM_SLOTS_H
#define TD_PROGRAM_SLOTS_H

#include "kernels/program/plan.h"

#define TD_NO_SLOT UINT32_MAX

enum { TD_SIZE_CLASSES = 64 };

typedef struct {
  uint32_t *of;  /* By value, while it has one. */
  size_t *bytes; /* By slot. */
  uint32_t count, first_temporary;
  uint32_t free[TD_SIZE_CLASSES], *next_free; /* A list for each power of two. */
} td_slots;

/* The inputs have their slots, and the outputs' are counted but not yet given to values. */
TD_MUST_USE td_status td_slots_init(td_slots *slots, const td_graph *graph, size_t most_borrowed,
                                    td_arena *arena, td_error *err);

/* Returns the value's slot, which is a temporary unless it has one already. bytes is not 0. */
uint32_t td_slots_take(td_slots *slots, td_value_id id, size_t bytes);

/* Does nothing unless the value holds a temporary. */
void td_slots_give_back(td_slots *slots, td_value_id id);

/* The same for a temporary that holds no value. */
uint32_t td_slots_borrow(td_slots *slots, size_t bytes);
void td_slots_return(td_slots *slots, uint32_t slot);

/* Makes the slots that are read large enough for that. This is how inputs get their size. */
void td_slots_cover_array(td_slots *slots, const td_array *array);
void td_slots_cover(td_slots *slots, const td_group *group);

#endif
