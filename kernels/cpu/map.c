#include "kernels/cpu/map.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/base/portable.h"

enum {
  CHUNK_BYTES =
      256 * 1024, /* Of the widest value. Long beside a lock, and short beside a deadline. */
  FEWEST_BLOCK_COLUMNS = 16,
  STEADY_FROM_BYTES = 1024, /* Of a run. A shorter one is spread sooner than a tile begins. */
  BLOCK_BYTES = 32768,      /* Of a transposed operand. */
};

static bool jumps_along_rows(const td_view *view, int last) {
  return view->slot != TD_POSITIONS &&
         llabs(view->strides[last]) * (int64_t)td_dtype_size(view->dtype) >= TD_CACHE_LINE;
}

static int find_block_axis(const td_group *group) {
  int last = group->shape.rank - 1;
  if (last < 1 || group->shape.extents[last] < FEWEST_BLOCK_COLUMNS) return -1;
  for (const td_view *view = group->loads; view < group->loads + group->load_count; view++)
    for (int axis = 0; jumps_along_rows(view, last) && axis < last; axis++)
      if (llabs(view->strides[axis]) == 1) return axis;
  return -1;
}

static size_t stored_size(const td_group *group, const td_store *store) {
  return td_dtype_size(group->instrs[store->value].dtype);
}

/* Returns the count of elements in a block. */
static int64_t cut_blocks(td_map *map, const td_group *group) {
  int last = group->shape.rank - 1;
  int64_t rows = group->shape.extents[map->block_axis], columns = group->shape.extents[last];
  int64_t size = 1;
  map->staged_loads = 0;
  for (int i = 0; i < group->load_count; i++) {
    if (!jumps_along_rows(&group->loads[i], last)) continue;
    map->staged_loads |= 1u << i;
    size = TD_MAX(size, (int64_t)td_dtype_size(group->loads[i].dtype));
  }
  int64_t down_bytes = map->streams ? 256 : 128; /* Memory wants longer runs than a cache does. */
  map->block_rows = TD_MIN(rows, down_bytes / size);
  map->block_columns = TD_MIN(columns, BLOCK_BYTES / down_bytes);
  map->unit_count = map->count / rows / columns * td_ceil_div(rows, map->block_rows) *
                    td_ceil_div(columns, map->block_columns);
  /* Part of a line is slow to stream. */
  map->streams &= (size_t)columns * stored_size(group, group->stores) % TD_CACHE_LINE == 0;
  return map->block_rows * map->block_columns;
}

/* A tile of whole periods begins where the last did, so a broadcast row is gathered only once. */
static size_t fit_to_period(const td_map *map, const td_group *group, const td_walk *walks,
                            size_t length) {
  for (int i = 0; i < group->load_count; i++) {
    size_t period = (size_t)walks[i].period, lines = period; /* Whole lines, of any dtype. */
    if (!period || period > length) continue;
    while (lines % TD_CACHE_LINE) lines *= 2;
    if (lines <= length) return length - length % lines;
    if (!map->streams) return length - length % period;
  }
  return length;
}

/* A broadcast column is a scalar along each row, and need not be spread if tiles end with the rows.
 * Where they stream, they are short enough to share one spread, and must stay whole lines. */
static const td_group *shorten(td_map *map, const td_group *group, const td_loops *loops,
                               const td_walk *walks) {
  uint32_t steady = 0;
  for (int i = 0; !map->streams && map->block_axis < 0 && i < group->load_count; i++)
    if (!walks[i].positions && !walks[i].strides[0] &&
        walks[i].extents[0] >= STEADY_FROM_BYTES / (int64_t)walks[i].size)
      steady |= 1u << i;
  group = td_take_shortcuts(group, loops, steady, &map->shortened);
  /* Each run is a product of the last extents, so the shortest divides the others. */
  map->run = map->count;
  for (int i = 0; i < group->load_count; i++)
    if (map->shortened.loads_as_scalars >> i & 1) map->run = TD_MIN(map->run, walks[i].extents[0]);
  return group;
}

void td_map_init(td_map *map, const td_group *group, const td_loops *loops, int64_t fewest_chunks,
                 td_walk *walks) {
  const td_shape *shape = &group->shape;
  int order[TD_MAX_RANK];
  for (int axis = 0; axis < shape->rank; axis++) order[axis] = axis;
  td_tile_walks_init(walks, group, order);

  map->count = td_shape_count(shape);
  map->streams = (size_t)map->count >= TD_STREAM_FROM_BYTES / stored_size(group, group->stores);
  map->block_axis = find_block_axis(group);
  group = shorten(map, group, loops, walks);
  size_t length = td_tile_best_length(group, walks);
  int64_t unit;
  if (map->block_axis < 0) {
    length = fit_to_period(map, group, walks, length);
    unit = (int64_t)length;
    map->unit_count = td_ceil_div(map->count, unit);
  } else {
    unit = cut_blocks(map, group);
  }
  map->units_per_chunk = TD_MIN(td_ceil_div(CHUNK_BYTES / (int64_t)td_widest_value(group), unit),
                                td_ceil_div(map->unit_count, fewest_chunks));
  map->chunk_count = td_ceil_div(map->unit_count, map->units_per_chunk);
  td_tile_program_init(&map->program, group, loops, length, walks);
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

/* Computes and stores the elements from position to end - 1. */
static void run_tiles(const td_map *map, td_tile *tile, int64_t position, int64_t end) {
  const td_group *group = map->program.group;
  size_t length = map->program.length, sizes[TD_GROUP_MAX_STORES];
  /* Scattered inputs pass through the scratch, where the longest tiles would not stay in L1. */
  if (tile->bindings->slots.scattered && length == TD_MAX_TILE) length /= td_widest_value(group);
  char *outs[TD_GROUP_MAX_STORES];
  int store_count = group->store_count;
  for (int i = 0; i < store_count; i++) {
    sizes[i] = stored_size(group, &group->stores[i]);
    outs[i] = stored_at(tile, &group->stores[i], position);
  }

  int64_t run_end = position < map->run ? map->run : (position / map->run + 1) * map->run;
  for (size_t count; position < end; position += (int64_t)count) {
    if (position == run_end) run_end += map->run;
    count = TD_MIN(length, (size_t)(TD_MIN(end, run_end) - position));
    for (int i = 0; !map->streams && i < store_count; i++)
      tile->targets[group->stores[i].value] = outs[i];
    td_tile_evaluate(tile, 0, group->instr_count, position, count);
    for (int i = 0; i < store_count; i++) {
      put(map, outs[i], tile->values[group->stores[i].value], count * sizes[i]);
      outs[i] += count * sizes[i];
    }
  }
}

/* With the shape as [before, rows, between, columns], blocks are numbered row-major over that. */
static void run_block(const td_map *map, td_tile *tile, int64_t number, char *const *stages) {
  const td_tile_program *program = &map->program;
  const td_group *group = program->group;
  int last = group->shape.rank - 1;
  int64_t rows = group->shape.extents[map->block_axis], columns = group->shape.extents[last];
  int64_t between = 1;
  for (int axis = map->block_axis + 1; axis < last; axis++) between *= group->shape.extents[axis];

  int64_t across = td_ceil_div(columns, map->block_columns);
  int64_t down = td_ceil_div(rows, map->block_rows);
  int64_t column = number % across * map->block_columns, middle = number / across % between;
  int64_t band = number / across / between, row = band % down * map->block_rows;
  int64_t pitch = between * columns;
  int64_t position = (band / down * rows + row) * pitch + middle * columns + column;
  int64_t height = TD_MIN(rows - row, map->block_rows);
  int64_t width = TD_MIN(columns - column, map->block_columns);
  bool only_copies = group->instr_count == 1 && group->store_count == 1;

  for (int i = 0; i < group->load_count; i++) {
    if (!(map->staged_loads >> i & 1)) continue;
    const td_walk *walk = &program->walks[i];
    const int64_t *strides = group->loads[i].strides;
    td_block block = {(size_t)height, (size_t)width, strides[map->block_axis] * (int64_t)walk->size,
                      strides[last] * (int64_t)walk->size};
    bool in_place = only_copies && width == pitch && !map->streams;
    char *stage = in_place ? stored_at(tile, group->stores, position) : stages[i];
    program->loops->gather(stage, tile->loads[i].data + td_walk_offset(walk, position), &block,
                           walk->size);
    if (in_place) return;
    tile->loads[i].staged = stage;
  }
  if (width == pitch)
    run_tiles(map, tile, position, position + height * width);
  else
    for (; height--; position += pitch) run_tiles(map, tile, position, position + width);
}

static void run_blocks(const td_map *map, td_tile *tile, int64_t first, int64_t end) {
  char *stages[TD_GROUP_MAX_LOADS] = {0};
  size_t count = (size_t)(map->block_rows * map->block_columns);
  for (int i = 0; map->staged_loads >> i; i++)
    if (map->staged_loads >> i & 1)
      stages[i] = TD_STACK_SCRATCH(count * map->program.walks[i].size);
  for (int64_t number = first; number < end; number++) run_block(map, tile, number, stages);
}

const td_instr *td_map_run(const td_map *map, const td_bindings *bindings, int64_t chunk) {
  td_tile tile;
  td_tile_begin(&tile, &map->program, bindings, TD_STACK_SCRATCH(map->program.scratch_bytes));
  int64_t first = chunk * map->units_per_chunk, length = (int64_t)map->program.length;
  int64_t end = TD_MIN(first + map->units_per_chunk, map->unit_count);
  if (map->block_axis < 0)
    run_tiles(map, &tile, first * length, end == map->unit_count ? map->count : end * length);
  else
    run_blocks(map, &tile, first, end);
  if (map->streams) map->program.loops->stream_end();
  return tile.fault;
}
