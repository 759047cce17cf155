#include "kernels/program/slots.h"

td_status td_slots_init(td_slots *slots, const td_graph *graph, size_t most_borrowed,
                        td_arena *arena, td_error *err) {
  const td_program *program = graph->program;
  size_t most = graph->value_count + program->output_count + most_borrowed;
  slots->of = TD_ARENA_NEW(arena, uint32_t, graph->value_count);
  slots->bytes = TD_ARENA_NEW(arena, size_t, most);
  slots->next_free = TD_ARENA_NEW(arena, uint32_t, most);
  if (!slots->of || !slots->bytes || !slots->next_free)
    return td_out_of_memory(err, most * sizeof *slots->bytes);
  slots->count = slots->first_temporary = (uint32_t)(program->input_count + program->output_count);
  for (uint32_t id = 0; id < graph->value_count; id++)
    slots->of[id] = id < program->input_count ? id : TD_NO_SLOT;
  for (int i = 0; i < TD_SIZE_CLASSES; i++) slots->free[i] = TD_NO_SLOT;
  return TD_OK;
}

static int size_class(size_t bytes) { return TD_SIZE_CLASSES - 1 - __builtin_clzll(bytes); }

/* A much larger slot is left for a value that needs it, and a much smaller one would save little.
 */
static uint32_t reuse(td_slots *slots, size_t bytes) {
  static const int nearby[] = {0, 1, -1, 2, -2};
  for (size_t i = 0; i < TD_COUNTOF(nearby); i++) {
    int class = size_class(bytes) + nearby[i];
    if (class < 0 || class >= TD_SIZE_CLASSES || slots->free[class] == TD_NO_SLOT) continue;
    uint32_t slot = slots->free[class];
    slots->free[class] = slots->next_free[slot];
    return slot;
  }
  return slots->count++;
}

uint32_t td_slots_borrow(td_slots *slots, size_t bytes) {
  uint32_t slot = reuse(slots, bytes);
  slots->bytes[slot] = TD_MAX(slots->bytes[slot], bytes);
  return slot;
}

void td_slots_return(td_slots *slots, uint32_t slot) {
  uint32_t *list = &slots->free[size_class(slots->bytes[slot])];
  slots->next_free[slot] = *list;
  *list = slot;
}

uint32_t td_slots_take(td_slots *slots, td_value_id id, size_t bytes) {
  if (slots->of[id] == TD_NO_SLOT) slots->of[id] = td_slots_borrow(slots, bytes);
  return slots->of[id];
}

void td_slots_give_back(td_slots *slots, td_value_id id) {
  if (slots->of[id] == TD_NO_SLOT || slots->of[id] < slots->first_temporary) return;
  td_slots_return(slots, slots->of[id]);
  slots->of[id] = TD_NO_SLOT;
}

static void cover(td_slots *slots, uint32_t slot, td_dtype dtype, const td_shape *shape,
                  const int64_t *strides, int64_t offset) {
  int64_t last = offset;
  for (int axis = 0; axis < shape->rank; axis++)
    if (strides[axis] > 0) last += strides[axis] * (shape->extents[axis] - 1);
  slots->bytes[slot] = TD_MAX(slots->bytes[slot], (size_t)(last + 1) * td_dtype_size(dtype));
}

void td_slots_cover_array(td_slots *slots, const td_array *array) {
  cover(slots, array->slot, array->type.dtype, &array->type.shape, array->strides, array->offset);
}

void td_slots_cover(td_slots *slots, const td_group *group) {
  for (const td_view *view = group->loads; view < group->loads + group->load_count; view++)
    if (view->slot != TD_POSITIONS)
      cover(slots, view->slot, view->dtype, &group->shape, view->strides, view->offset);
}
