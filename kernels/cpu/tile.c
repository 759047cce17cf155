#include "kernels/cpu/tile.h"

#include <string.h>

size_t td_widest_value(const td_group *group) {
  size_t widest = 1;
  for (int i = 0; i < group->instr_count; i++)
    widest = TD_MAX(widest, td_dtype_size(group->instrs[i].dtype));
  return widest;
}

static int operand_count(const td_instr *instr) {
  if (instr->code == TD_INSTR_LOAD || instr->code == TD_INSTR_SCALAR) return 0;
  return instr->code == TD_INSTR_APPLY ? instr->op->arity : 1;
}

/* Gives each value a register, which is free again after the value's last use. Few registers keep
 * a long group inside L1. Returns how many there are. */
static int assign_registers(const td_group *group, int *registers) {
  int last_use[TD_GROUP_MAX_INSTRS];
  for (int i = 0; i < group->instr_count; i++) {
    const td_instr *instr = &group->instrs[i];
    last_use[i] = i;
    for (int k = 0; k < operand_count(instr); k++) last_use[instr->args[k]] = i;
  }
  for (int i = 0; i < group->store_count; i++)
    last_use[group->stores[i].value] = group->instr_count;

  int busy_until[TD_GROUP_MAX_INSTRS], count = 0;
  for (int i = 0; i < group->instr_count; i++) {
    /* A scalar is spread over its register once, for every tile, so that one is never shared. */
    bool lasting = group->instrs[i].code == TD_INSTR_SCALAR;
    int chosen = lasting ? count : 0;
    while (chosen < count && busy_until[chosen] >= i) chosen++;
    count = TD_MAX(count, chosen + 1);
    busy_until[chosen] = lasting ? group->instr_count : last_use[i];
    registers[i] = chosen;
  }
  return count;
}

void td_tile_program_init(td_tile_program *program, const td_group *group, const td_loops *loops,
                          const int *order, size_t length, td_walk *walks) {
  length = TD_MIN(length, (size_t)td_shape_count(&group->shape));
  TD_ASSERT(length <= TD_MAX_TILE);
  size_t register_bytes = td_align_up(length * td_widest_value(group), TD_BUFFER_ALIGNMENT);
  int registers[TD_GROUP_MAX_INSTRS];
  program->group = group;
  program->loops = loops;
  program->length = length;
  program->scratch_bytes = (size_t)assign_registers(group, registers) * register_bytes;
  program->walks = walks;
  for (int i = 0; i < group->instr_count; i++)
    program->places[i] = (uint32_t)((size_t)registers[i] * register_bytes);
  for (int i = 0; i < group->load_count; i++)
    td_walk_init(&walks[i], &group->shape, &group->loads[i], order);
}

void td_tile_begin(td_tile *tile, const td_tile_program *program, const td_bindings *bindings,
                   char *scratch) {
  tile->program = program;
  tile->bindings = bindings;
  tile->scratch = scratch;
  tile->fault = NULL;
  const td_group *group = program->group;
  for (int i = 0; i < group->instr_count; i++) {
    const td_instr *instr = &group->instrs[i];
    tile->values[i] = tile->targets[i] = scratch + program->places[i];
    if (instr->code != TD_INSTR_SCALAR) continue;
    program->loops->gather(tile->targets[i], (const char *)&bindings->scalars[instr->index],
                           &(td_block){1, program->length, 0, 0}, td_dtype_size(instr->dtype));
  }
}

static inline void compute(td_tile *tile, int i, size_t count) {
  const td_loops *loops = tile->program->loops;
  const td_instr *instrs = tile->program->group->instrs, *instr = &instrs[i];
  const uint8_t *args = instr->args;
  const void **values = tile->values;
  if (instr->code == TD_INSTR_SCALAR) return;
  values[i] = tile->targets[i];
  if (instr->code == TD_INSTR_CAST) {
    loops->cast[instrs[args[0]].dtype](instr->dtype, tile->targets[i], values[args[0]], count);
    return;
  }
  td_apply_loop *loop = loops->apply[instr->op->id][instr->dtype];
  if (loop(tile->targets[i], values[args[0]], values[args[1]], values[args[2]], count) &&
      !tile->fault)
    tile->fault = instr;
}

void td_tile_compute(td_tile *tile, int instr, size_t count) { compute(tile, instr, count); }

void td_tile_evaluate(td_tile *tile, int first, int end, int64_t position, size_t count) {
  const td_tile_program *program = tile->program;
  for (int i = first; i < end; i++) {
    const td_instr *instr = &program->group->instrs[i];
    if (instr->code == TD_INSTR_LOAD)
      tile->values[i] =
          td_walk_read(&program->walks[instr->index], program->loops,
                       td_tile_data(tile, (int)instr->index), position, count, tile->targets[i]);
    else
      compute(tile, i, count);
  }
}
