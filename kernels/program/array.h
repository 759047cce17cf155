/* Other ways of seeing the elements of an array. Nothing here moves one. Private to
 * kernels/program. */
#ifndef TD_PROGRAM_ARRAY_H
#define TD_PROGRAM_ARRAY_H

#include "kernels/program/routine.h"

/* Whether it is row-major. The strides of axes of extent 1 do not count. */
bool td_array_is_dense(const td_array *array);

/* Gives a dense array another shape with its count of elements. */
void td_array_redraw(td_array *array, const td_shape *shape);

/* Returns false, and changes nothing, if no strides express the new shape. */
bool td_array_reshape(td_array *array, const td_shape *shape);

void td_array_broadcast(td_array *array, const td_shape *shape);

/* The new axis has stride 0. */
void td_array_insert_axis(td_array *array, int axis, int64_t extent);
void td_array_remove_axis(td_array *array, int axis);
void td_array_move_axis(td_array *array, int from, int to);

/* Sees complex numbers, whose last stride is 1, as twice as many real ones along that axis. Other
 * arrays stay as they are. */
void td_array_split_parts(td_array *array);

/* The arrays have the same first end axes. Drops those of extent 1, and joins neighbours that every
 * array steps through as one and whose bits in marks are equal. Returns the new axes' marks. */
uint32_t td_arrays_merge_axes(td_array *const *arrays, int count, int end, uint32_t marks);

/* The same for one list of extents or strides. */
void td_move_item(int64_t *items, int from, int to);

#endif
