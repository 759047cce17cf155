#include "kernels/cpu/map.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/base/portable.h"

enum {
  CHUNK_BYTES =
      256 * 1024, /* Of the widest value. Long beside a lock, and short beside a deadline. */
  STREAM_FROM_BYTES = 8 * 1024 * 1024,
  BLOCK_ROWS = 32,
  BLOCK_COLUMNS = 32,
};

static int find_block_axis(const td_group *group) {
  int last = group->shape.rank - 1;
  if (last < 1 || group->shape.extents[last] < BLOCK_COLUMNS) return -1;
  for (int i = 0; i < group->load_count; i++) {
    const td_view *view = &group->loads[i];
    if (view->slot == TD_POSITIONS ||
        llabs(view->strides[last]) * (int64_t)td_dtype_size(view->dtype) < TD_CACHE_LINE)
      continue;
    for (int axis = 0; axis < last; axis++)
      if (llabs(view->strides[axis]) == 1) return axis;
  }
  return -1;
}

void td_map_init(td_map *map, const td_group *group, const td_loops *loops, int64_t fewest_chunks,
                 td_walk *walks) {
  const td_shape *shape = &group->shape;
  int order[TD_MAX_RANK];
  for (int axis = 0; axis < shape->rank; axis++) order[axis] = axis;
  size_t widest = td_widest_value(group), length = TD_TILE_BYTES / widest;

  map->count = td_shape_count(shape);
  map->block_axis = find_block_axis(group);
  if (map->block_axis < 0) {
    map->tile_count = td_ceil_div(map->count, (int64_t)length);
  } else {
    int64_t rows = shape->extents[map->block_axis], columns = shape->extents[shape->rank - 1];
    length = BLOCK_ROWS * BLOCK_COLUMNS;
    map->tile_count = map->count / rows / columns * td_ceil_div(rows, BLOCK_ROWS) *
                      td_ceil_div(columns, BLOCK_COLUMNS);
  }
  map->tiles_per_chunk =
      TD_MIN((int64_t)(CHUNK_BYTES / widest / length), td_ceil_div(map->tile_count, fewest_chunks));
  map->chunk_count = td_ceil_div(map->tile_count, map->tiles_per_chunk);
  size_t stored = td_dtype_size(group->instrs[group->stores[0].value].dtype);
  map->streams = (size_t)map->count >= STREAM_FROM_BYTES / stored;
  if (map->block_axis >= 0) /* Part of a line is slow to stream. */
    map->streams &= BLOCK_COLUMNS * stored >= TD_CACHE_LINE &&
                    (size_t)shape->extents[shape->rank - 1] * stored % TD_CACHE_LINE == 0;
  td_tile_program_init(&map->program, group, loops, order, length, walks);
}

uint32_t td_map_slots_in_order(const td_map *map) {
  const td_group *group = map->program.group;
  uint32_t dense = 0, others = 0;
  for (int i = 0; map->block_axis < 0 && i < group->load_count; i++) {
    uint32_t slot = group->loads[i].slot;
    if (slot < 32) *(map->program.walks[i].dense ? &dense : &others) |= UINT32_C(1) << slot;
  }
  return dense & ~others;
}

static size_t stored_size(const td_group *group, const td_store *store) {
  return td_dtype_size(group->instrs[store->value].dtype);
}

static char *stored_at(const td_tile *tile, const td_store *store, int64_t position) {
  return td_host_slot(&tile->bindings->slots, store->slot) +
         (size_t)position * stored_size(tile->program->group, store);
}

static void put(const td_map *map, char *out, const void *value, size_t bytes) {
  if (map->streams)
    map->program.loops->stream(out, value, bytes);
  else if (value != out)
    memcpy(out, value, bytes);
}

static void run_flat_tiles(const td_map *map, td_tile *tile, int64_t first, int64_t end) {
  const td_group *group = map->program.group;
  size_t length = map->program.length, sizes[TD_GROUP_MAX_STORES];
  int64_t position = first * (int64_t)length;
  char *outs[TD_GROUP_MAX_STORES];
  int store_count = group->store_count;
  for (int i = 0; i < store_count; i++) {
    sizes[i] = stored_size(group, &group->stores[i]);
    outs[i] = stored_at(tile, &group->stores[i], position);
  }

  for (int64_t number = first; number < end; number++, position += (int64_t)length) {
    size_t count = TD_MIN(length, (size_t)(map->count - position));
    for (int i = 0; !map->streams && i < store_count; i++)
      tile->targets[group->stores[i].value] = outs[i];
    td_tile_evaluate(tile, 0, group->instr_count, position, count);
    for (int i = 0; i < store_count; i++) {
      put(map, outs[i], tile->values[group->stores[i].value], count * sizes[i]);
      outs[i] += count * sizes[i];
    }
  }
}

/* A block's runs are too short for the processor to foresee, so their lines are all asked for at
 * once. This is inlined because GCC drops a call to a function that only prefetches. */
TD_INLINE void prefetch_block(const char *first, const td_block *block, size_t size) {
  bool down = block->row_stride == (int64_t)size;
  if (!down && block->column_stride != (int64_t)size) return;
  size_t runs = down ? block->columns : block->rows;
  size_t bytes = (down ? block->rows : block->columns) * size;
  int64_t pitch = down ? block->column_stride : block->row_stride;
  for (size_t run = 0; run < runs; run++)
    for (size_t at = 0; at < bytes; at += TD_CACHE_LINE)
      __builtin_prefetch(first + (int64_t)run * pitch + at, 0, 2);
}

/* With the shape as [before, rows, between, columns], blocks are numbered row-major over that. */
static void run_block_tile(const td_map *map, td_tile *tile, int64_t number) {
  const td_tile_program *program = &map->program;
  const td_group *group = program->group;
  int last = group->shape.rank - 1;
  int64_t rows = group->shape.extents[map->block_axis], columns = group->shape.extents[last];
  int64_t between = 1;
  for (int axis = map->block_axis + 1; axis < last; axis++) between *= group->shape.extents[axis];

  int64_t across = td_ceil_div(columns, BLOCK_COLUMNS), down = td_ceil_div(rows, BLOCK_ROWS);
  int64_t column = number % across * BLOCK_COLUMNS, middle = number / across % between;
  int64_t band = number / across / between, row = band % down * BLOCK_ROWS;
  int64_t pitch = between * columns;
  int64_t position = (band / down * rows + row) * pitch + middle * columns + column;
  td_block block = {.rows = (size_t)TD_MIN(rows - row, BLOCK_ROWS),
                    .columns = (size_t)TD_MIN(columns - column, BLOCK_COLUMNS)};

  for (int i = 0; i < group->instr_count; i++) {
    const td_instr *instr = &group->instrs[i];
    if (instr->code != TD_INSTR_LOAD) {
      td_tile_compute(tile, i, block.rows * block.columns);
      continue;
    }
    const td_walk *walk = &program->walks[instr->index];
    int64_t unit = walk->positions ? 1 : (int64_t)walk->size,
            offset = td_walk_offset(walk, position);
    block.row_stride = group->loads[instr->index].strides[map->block_axis] * unit;
    block.column_stride = group->loads[instr->index].strides[last] * unit;
    const char *data = tile->loads[instr->index].data;
    if (map->streams && !walk->positions) prefetch_block(data + offset, &block, walk->size);
    td_walk_gather(walk, program->loops, data, offset, &block, tile->targets[i]);
  }
  for (const td_store *store = group->stores; store < group->stores + group->store_count; store++) {
    size_t row_bytes = block.columns * stored_size(group, store);
    for (size_t i = 0; i < block.rows; i++)
      put(map, stored_at(tile, store, position + (int64_t)i * pitch),
          (const char *)tile->values[store->value] + i * row_bytes, row_bytes);
  }
}

const td_instr *td_map_run(const td_map *map, const td_bindings *bindings, int64_t chunk) {
  td_tile tile;
  td_tile_begin(&tile, &map->program, bindings, TD_STACK_SCRATCH(map->program.scratch_bytes));
  int64_t first = chunk * map->tiles_per_chunk;
  int64_t end = TD_MIN(first + map->tiles_per_chunk, map->tile_count);
  if (map->block_axis < 0)
    run_flat_tiles(map, &tile, first, end);
  else
    for (int64_t number = first; number < end; number++) run_block_tile(map, &tile, number);
  if (map->streams) map->program.loops->stream_end();
  return tile.fault;
}
