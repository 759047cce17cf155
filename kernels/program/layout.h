/* Where each value's elements are. A view lies in the memory of another value, its owner, and costs
 * nothing. Private to kernels/program. */
#ifndef TD_PROGRAM_LAYOUT_H
#define TD_PROGRAM_LAYOUT_H

#include "kernels/program/group.h"

/* Gives a place for each value, whose slot is not yet a slot but the id of the owner. A value that
 * is computed owns itself, as does a reshape that no strides can express, which is a copy. It
 * is dense in some order of its axes, which only a routine op makes other than row-major. */
TD_MUST_USE td_status td_lay_out(const td_graph *graph, bool in_planes, td_arena *arena,
                                 const td_place **out_places, td_error *err);

td_array td_place_as_array(const td_place *place);

/* Whether a place that td_lay_out() gave is all of its owner, in row-major order. */
bool td_place_is_whole(const td_graph *graph, const td_place *place);

#endif
