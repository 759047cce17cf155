#include "kernels/cpu/tile.h"

#include <string.h>

#include "kernels/cpu/shortcut.h"
#include "kernels/ops/plugin.h"

enum {
  FAR_FROM_BYTES = 8 << 20, /* Operands and results that are smaller are likely in a cache. */
  /* The size of a tile's widest value. Memory and arithmetic overlap best at the first. In a cache
   * a tile is longer, up to the second, while its registers fit the third. */
  FAR_TILE_BYTES = 1024,
  NEAR_TILE_BYTES = 4096,
  NEAR_SCRATCH_BYTES = 16384,
  PREFETCH_TILES_AHEAD = 3,
  WHOLE_TILE = 256,
};

size_t td_widest_value(const td_group *group) {
  size_t widest = 1;
  for (int i = 0; i < group->instr_count; i++)
    if (!td_is_lone_scalar(&group->instrs[i]))
      widest = TD_MAX(widest, td_dtype_size(group->instrs[i].dtype));
  return widest;
}

static int operand_count(const td_instr *instr) {
  if (instr->code == TD_INSTR_LOAD || instr->code == TD_INSTR_SCALAR) return 0;
  return instr->code == TD_INSTR_APPLY ? instr->op->arity : 1;
}

/* Gives each value a register, which is free again after the value's last use. Few registers keep
 * a long group inside L1. Returns how many there are. */
static int assign_registers(const td_group *group, const td_walk *walks, int *registers) {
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
    /* A scalar is spread once for all tiles, and a load that repeats nearly so. */
    const td_instr *instr = &group->instrs[i];
    registers[i] = 0;
    if (td_is_lone_scalar(instr)) continue;
    bool lasting = instr->code == TD_INSTR_SCALAR ||
                   (instr->code == TD_INSTR_LOAD && td_walk_repeats(&walks[instr->index]));
    int chosen = lasting ? count : 0;
    while (chosen < count && busy_until[chosen] >= i) chosen++;
    count = TD_MAX(count, chosen + 1);
    busy_until[chosen] = lasting ? group->instr_count : last_use[i];
    registers[i] = chosen;
  }
  return count;
}

static bool computes(const td_instr *instr) {
  return instr->code == TD_INSTR_CAST || instr->code == TD_INSTR_APPLY;
}

/* Whether its loads wait for memory. Positions lie nowhere. */
static bool is_far(const td_group *group) {
  size_t bytes = 0; /* Of one element of each. */
  for (int i = 0; i < group->load_count; i++)
    if (group->loads[i].slot != TD_POSITIONS) bytes += td_dtype_size(group->loads[i].dtype);
  if (!bytes) return false;
  if (group->reduce_at < 0) bytes += td_dtype_size(group->instrs[group->stores[0].value].dtype);
  return (size_t)td_shape_count(&group->shape) >= FAR_FROM_BYTES / bytes;
}

/* Whether it is one loop, from the operands where they lie to the result. */
static bool needs_no_scratch(const td_group *group, const td_walk *walks) {
  for (int i = 0; i < group->load_count; i++)
    if (!walks[i].dense) return false;
  int others = group->instr_count - group->load_count;
  for (int i = 0; i < group->instr_count; i++) others -= td_is_lone_scalar(&group->instrs[i]);
  return group->reduce_at < 0 && others == 1;
}

void td_tile_walks_init(td_walk *walks, const td_group *group, const int *order) {
  for (int i = 0; i < group->load_count; i++)
    td_walk_init(&walks[i], &group->shape, &group->loads[i], order);
}

size_t td_tile_best_length(const td_group *group, const td_walk *walks) {
  if (is_far(group)) return FAR_TILE_BYTES / td_widest_value(group);
  if (needs_no_scratch(group, walks)) return TD_MAX_TILE;
  int registers[TD_GROUP_MAX_INSTRS];
  size_t count = (size_t)assign_registers(group, walks, registers), bytes = NEAR_TILE_BYTES;
  while (bytes > FAR_TILE_BYTES && bytes * count > NEAR_SCRATCH_BYTES) bytes /= 2;
  return bytes / td_widest_value(group);
}

/* Memory would stand idle while a tile is computed, and then the arithmetic while the next is read.
 * So each instruction first asks for its share of a coming tile. A processor has only about a dozen
 * lines on their way at once, which is why the shares are many and small. */
static void share_prefetches(td_tile_program *program) {
  const td_group *group = program->group;
  if (!is_far(group)) return;
  int end = group->reduce_at < 0 ? group->instr_count : group->reduce_at, count = 0;
  for (int i = 0; i < end; i++) count += computes(&group->instrs[i]);
  for (int i = 0, done = 0; i < end; i++) {
    if (!computes(&group->instrs[i])) continue;
    program->steps[i].prefetch_from = (uint16_t)(WHOLE_TILE * done++ / count);
    program->steps[i].prefetch_to = (uint16_t)(WHOLE_TILE * done / count);
  }
}

/* Stands for a plugin's loop, which has another signature. That is then called from the branch that
 * faults take, so the built-in ops pay for no test. */
static int decline(void *out, const void *a, const void *b, const void *c, size_t count) {
  (void)out, (void)a, (void)b, (void)c, (void)count;
  return 1;
}

void td_tile_program_init(td_tile_program *program, const td_group *group, const td_loops *loops,
                          size_t length, const td_walk *walks) {
  length = TD_MIN(length, (size_t)td_shape_count(&group->shape));
  TD_ASSERT(length <= TD_MAX_TILE);
  size_t register_bytes = td_align_up(length * td_widest_value(group), TD_BUFFER_ALIGNMENT);
  int registers[TD_GROUP_MAX_INSTRS];
  program->group = group;
  program->loops = loops;
  program->length = length;
  program->scratch_bytes = (size_t)assign_registers(group, walks, registers) * register_bytes;
  program->walks = walks;
  for (int i = 0; i < group->instr_count; i++) {
    const td_instr *instr = &group->instrs[i];
    td_tile_step *step = &program->steps[i];
    *step = (td_tile_step){.place = (uint32_t)((size_t)registers[i] * register_bytes)};
    if (instr->code == TD_INSTR_CAST) step->cast = loops->cast[group->instrs[instr->args[0]].dtype];
    if (instr->code == TD_INSTR_APPLY)
      step->apply = td_as_plugin(instr->op) ? decline : td_loop_of(instr, loops);
  }
  share_prefetches(program);
}

void td_tile_begin(td_tile *tile, const td_tile_program *program, const td_bindings *bindings,
                   char *scratch) {
  tile->program = program;
  tile->bindings = bindings;
  tile->scratch = scratch;
  tile->fault = NULL;
  const td_group *group = program->group;
  for (int i = 0; i < group->load_count; i++) {
    uint32_t slot = group->loads[i].slot;
    td_tile_load *at = &tile->loads[i];
    at->data = at->staged = NULL;
    at->latest = at->coming = at->lines = at->memo.count = 0;
    at->scattered = td_scattered_slot(&bindings->slots, slot);
    if (at->scattered)
      at->rest = *at->scattered;
    else if (slot != TD_POSITIONS)
      at->data = td_host_slot(&bindings->slots, slot);
  }
  for (int i = 0; i < group->instr_count; i++) {
    const td_instr *instr = &group->instrs[i];
    tile->values[i] = tile->targets[i] = scratch + program->steps[i].place;
    if (instr->code != TD_INSTR_SCALAR) continue;
    const void *scalar = &bindings->scalars[instr->index];
    if (td_is_lone_scalar(instr))
      tile->values[i] = scalar;
    else
      program->loops->gather(tile->targets[i], scalar, &(td_block){1, program->length, 0, 0},
                             td_dtype_size(instr->dtype));
  }
}

/* A loop has returned nonzero. */
__attribute__((noinline)) static void take_over(td_tile *tile, const td_instr *instr, void *out,
                                                size_t count) {
  const td_plugin_op *row = td_as_plugin(instr->op);
  if (!row) {
    if (!tile->fault) tile->fault = instr;
    return;
  }
  const void *operands[TD_MAX_ARITY] = {0};
  for (int k = 0; k < row->op.arity; k++) operands[k] = tile->values[instr->args[k]];
  row->loops[instr->dtype](out, operands, count);
}

static inline void compute(td_tile *tile, const td_instr *instr, int i, size_t count) {
  const td_tile_step *step = &tile->program->steps[i];
  const uint8_t *args = instr->args;
  const void **values = tile->values;
  void *out = tile->targets[i];
  values[i] = out;
  if (instr->code == TD_INSTR_CAST)
    step->cast(instr->dtype, out, values[args[0]], count);
  else if (step->apply(out, values[args[0]], values[args[1]], values[args[2]], count))
    take_over(tile, instr, out, count);
}

/* The copy aligns the elements, and costs little since it stays in L1. */
static const void *load_scattered(td_tile_load *at, size_t offset, size_t bytes, void *scratch) {
  size_t passed = at->scattered->left - at->rest.left;
  if (offset != passed) at->rest = td_marks_seek(at->scattered, offset);
  td_reader_take(&at->rest, scratch, bytes);
  at->coming = (uintptr_t)at->rest.at + (PREFETCH_TILES_AHEAD - 1) * bytes;
  at->lines = bytes / TD_CACHE_LINE;
  return scratch;
}

/* Tiles that are read in place mostly lie evenly apart, so the last two show where more will be. */
static inline const void *load(td_tile *tile, uint32_t index, int64_t position, size_t count,
                               void *scratch) {
  const td_walk *walk = &tile->program->walks[index];
  td_tile_load *at = &tile->loads[index];
  if (at->scattered)
    return load_scattered(at, (size_t)walk->offset + (size_t)position * walk->size,
                          count * walk->size, scratch);
  if (at->staged) {
    at->staged += count * walk->size;
    return at->staged - count * walk->size;
  }
  const void *elements = walk->dense ? at->data + walk->offset + (size_t)position * walk->size
                                     : td_walk_read(walk, tile->program->loops, at->data, position,
                                                    count, scratch, &at->memo);
  uintptr_t now = (uintptr_t)elements;
  at->lines = elements == scratch || !at->latest ? 0 : count * walk->size / TD_CACHE_LINE;
  at->coming = now + PREFETCH_TILES_AHEAD * (now - at->latest);
  at->latest = now;
  return elements;
}

void td_tile_evaluate(td_tile *tile, int first, int end, int64_t position, size_t count) {
  const td_group *group = tile->program->group;
  const td_instr *instrs = group->instrs;
  for (int i = first; i < end; i++) {
    const td_instr *instr = &instrs[i];
    if (td_is_lone_load(instr))
      tile->values[i] = tile->loads[instr->index].data +
                        td_walk_offset(&tile->program->walks[instr->index], position);
    else if (instr->code == TD_INSTR_LOAD)
      tile->values[i] = load(tile, instr->index, position, count, tile->targets[i]);
    if (!computes(instr)) continue;
    const td_tile_step *step = &tile->program->steps[i];
    for (int k = 0; step->prefetch_to && k < group->load_count; k++) {
      const td_tile_load *at = &tile->loads[k];
      size_t last = at->lines * step->prefetch_to / WHOLE_TILE;
      for (size_t line = at->lines * step->prefetch_from / WHOLE_TILE; line < last; line++)
        __builtin_prefetch((const void *)(at->coming + line * TD_CACHE_LINE));
    }
    compute(tile, instr, i, count);
  }
}
