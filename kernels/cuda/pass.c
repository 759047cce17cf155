#include "kernels/cuda/pass.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(TD_CUDA_INNER_AXES == TD_MAX_RANK - 1, "a source holds any view");
_Static_assert((int)TD_CUDA_SCALARS == TD_GROUP_MAX_INSTRS, "every instruction may be a scalar");
_Static_assert((int)TD_CUDA_STORES == TD_GROUP_MAX_STORES, "the arguments hold every store");
_Static_assert(TD_CUDA_THREADS == TD_CUDA_TILE * TD_CUDA_TILE, "a tile is a block");
_Static_assert(sizeof(td_params) + TD_GROUP_MAX_LOADS * sizeof(td_source) <= 4096,
               "the arguments fit on every GPU");

enum {
  LINE_BYTES = 128,    /* What neighbouring threads should read in one piece. */
  LOAD_REGISTERS = 48, /* Per thread, for loads in flight. */
  PARTIAL_BYTES = 64,  /* Per thread, for the running results of columns. */
  UNROLLED_WORK = 512, /* Copies of instructions in one kernel, which bounds compile time. */
  MATH_WORK = 8,       /* A math function counts as this many instructions. */
  PITCH_ELEMENTS = 16, /* Rows of partial results begin on a vector, whatever their dtype. */
  ELEMENTS_PER_THREAD = 32,
  /* A smaller matrix would leave most of a tile empty, and its rows meet in the cache anyway. */
  LEAST_TILED_ROWS = 16,
  LEAST_TILED_COLUMNS = 32,
};

/* The axes of one side of one view, innermost first. There is always one. */
typedef struct {
  int rank;
  int64_t extents[TD_MAX_RANK], strides[TD_MAX_RANK];
} axis_list;

typedef struct {
  const td_group *group; /* Its shape, reduced_axes and loads are the pass's. */
  int64_t count[2];
  axis_list sides[TD_GROUP_MAX_LOADS][2];
  int64_t tiled_columns; /* 0 unless the kernel goes by tiles. */
  int lead;              /* The load with the most bytes, or -1. */
  int work;              /* For one element. */
  int widest;            /* The largest element in memory. */
  int partial_size;      /* Of one running result. */
} pass_layout;

static int64_t ceil_power_of_two(int64_t n) {
  return (int64_t)1 << td_ceil_log2(TD_MIN(n, INT32_MAX));
}

uint64_t td_cuda_magic(int64_t divisor, int bits) {
  unsigned __int128 excess = ((uint64_t)1 << td_ceil_log2(divisor)) - (uint64_t)divisor;
  return (uint64_t)((excess << bits) / (uint64_t)divisor) + 1;
}

static axis_list merge_axes(const td_shape *shape, uint32_t axes, const td_view *view) {
  TD_ASSERT(shape->rank >= 0 && shape->rank <= TD_MAX_RANK);
  axis_list list = {0};
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    if (!(axes >> axis & 1)) continue;
    int last = list.rank - 1;
    if (last >= 0 && view->strides[axis] == list.strides[last] * list.extents[last]) {
      list.extents[last] *= shape->extents[axis];
    } else {
      list.extents[list.rank] = shape->extents[axis];
      list.strides[list.rank++] = view->strides[axis];
    }
  }
  if (list.rank == 0) list.extents[list.rank++] = 1;
  return list;
}

/* The elements that a load reads, apart from the repeats of a broadcast. */
static int64_t distinct_count(const td_group *group, int load) {
  int64_t count = 1;
  for (int axis = 0; axis < group->shape.rank; axis++)
    if (group->loads[load].strides[axis]) count *= group->shape.extents[axis];
  return count;
}

/* The axis along which a load's elements lie closest, or -1 if it has only one. */
static int densest_axis(const td_group *group, int load) {
  const int64_t *strides = group->loads[load].strides;
  int densest = -1;
  for (int axis = 0; axis < group->shape.rank; axis++)
    if (strides[axis] && (densest < 0 || llabs(strides[axis]) <= llabs(strides[densest])))
      densest = axis;
  return densest;
}

static int find_lead(const td_group *group) {
  int lead = -1;
  double most = 0;
  for (int i = 0; i < group->load_count; i++) {
    double bytes = (double)td_dtype_size(group->loads[i].dtype) * (double)distinct_count(group, i);
    if (bytes > most) {
      most = bytes;
      lead = i;
    }
  }
  return lead;
}

/* Every template gives the same bits, so this one goes by what lies together in memory. */
static td_cuda_template choose_template(const td_group *group, int lead, bool small) {
  if (!group->reduced_axes) return TD_CUDA_ELEMENTWISE;
  if (small || lead < 0) return TD_CUDA_ROWS;
  int densest = densest_axis(group, lead);
  return densest < 0 || (group->reduced_axes >> densest & 1) ? TD_CUDA_ROWS : TD_CUDA_COLUMNS;
}

/* If some operand is transposed, gives the result's elements for each step along that operand's
 * densest axis. Otherwise 0. */
static int64_t find_tiled_columns(const td_group *group) {
  const td_shape *shape = &group->shape;
  for (int i = 0; i < group->load_count; i++) {
    int densest = densest_axis(group, i);
    if (densest < 0 || shape->extents[densest] < LEAST_TILED_ROWS) continue;
    int64_t columns = 1;
    for (int axis = densest + 1; axis < shape->rank; axis++) columns *= shape->extents[axis];
    if (group->loads[i].strides[shape->rank - 1] && columns >= LEAST_TILED_COLUMNS) return columns;
  }
  return 0;
}

static bool needs_wide(const td_group *group, int64_t narrow_count) {
  if (td_shape_count(&group->shape) >= narrow_count) return true;
  for (int i = 0; i < group->load_count; i++) {
    int64_t span = 0;
    for (int axis = 0; axis < group->shape.rank; axis++)
      span += llabs(group->loads[i].strides[axis]) * (group->shape.extents[axis] - 1);
    if (span >= narrow_count) return true;
  }
  return false;
}

static td_read choose_read(const pass_layout *layout, int load, int lanes) {
  const axis_list *sides = layout->sides[load], *minor = &sides[TD_MINOR];
  const td_view *view = &layout->group->loads[load];
  if (view->slot == TD_POSITIONS) return TD_READ_NOTHING;
  if (lanes == 1) return TD_READ_STEP;
  if (minor->rank > 1 && minor->extents[0] % lanes) return TD_READ_EACH;
  if (minor->strides[0] == 0) return TD_READ_SPLAT;
  if (minor->strides[0] != 1) return TD_READ_STEP;
  bool aligned = view->offset % lanes == 0;
  for (int side = TD_MINOR; side <= TD_MAJOR; side++)
    for (int i = side == TD_MINOR; i < sides[side].rank; i++)
      aligned &= sides[side].strides[i] % lanes == 0;
  if (aligned) return TD_READ_VECTOR;
  bool is_vector = lanes * td_dtype_size(view->dtype) == TD_CUDA_VECTOR_BYTES;
  return is_vector && lanes > 2 ? TD_READ_SHIFTED : TD_READ_STEP;
}

/* Sets how each operand is read, and returns the registers that one pack of them all takes. */
static int choose_reads(const pass_layout *layout, td_cuda_variant *variant) {
  int registers = 0, lanes = variant->lanes;
  for (int i = 0; i < variant->load_count; i++) {
    int size = (int)td_dtype_size(variant->dtypes[i]), words = (size + 3) / 4;
    variant->reads[i] = choose_read(layout, i, lanes);
    switch (variant->reads[i]) {
      case TD_READ_VECTOR: registers += (lanes * size + 3) / 4; break;
      case TD_READ_SHIFTED: registers += 9; break;
      case TD_READ_SPLAT: registers += words; break;
      case TD_READ_NOTHING:
      case TD_READ_STEP: registers += lanes * words; break;
      case TD_READ_EACH: registers += lanes * (words + 1 + variant->wide); break;
    }
  }
  return registers;
}

/* Packs are as long as fits in a vector of the widest operand, so that a warp always reads one
 * unbroken stretch of each operand. */
static void choose_packs(const pass_layout *layout, td_cuda_variant *variant) {
  int lanes = TD_CUDA_VECTOR_BYTES / layout->widest, depth = 4;
  if (variant->shape == TD_CUDA_ELEMENTWISE) {
    /* Every row of a tile must begin on a pack. */
    if (variant->tiled) lanes = (int)TD_MIN(lanes, layout->tiled_columns & -layout->tiled_columns);
    depth = TD_MIN(variant->tiled && lanes <= 2 ? 8 : depth, ELEMENTS_PER_THREAD / lanes);
  } else if (variant->shape == TD_CUDA_ROWS) {
    lanes = (int)TD_MIN(lanes, ceil_power_of_two(layout->count[TD_MINOR]));
    /* Folding across a block costs as much as several packs do. */
    if (layout->count[TD_MINOR] >= (int64_t)2 * depth * lanes * TD_CUDA_THREADS) depth *= 2;
  } else {
    const axis_list *minor = &layout->sides[layout->lead][TD_MINOR];
    int64_t run = minor->extents[0];
    lanes = TD_MIN(lanes, PARTIAL_BYTES / layout->partial_size);
    if (minor->rank > 1 || run < 4 * lanes) lanes = (int)TD_MIN(lanes, run & -run);
    /* Down a narrow matrix a thread's rows are neighbours, and too many crowd one cache bank. */
    int pack_bytes = lanes * layout->widest;
    depth = pack_bytes <= 4 ? 16 : pack_bytes == TD_CUDA_VECTOR_BYTES && run < 4 * lanes ? 4 : 8;
    depth = (int)TD_MIN(depth, ceil_power_of_two(layout->count[TD_MAJOR]));
  }

  variant->lanes = lanes;
  int registers = choose_reads(layout, variant);
  while (registers > LOAD_REGISTERS && variant->lanes > 1) {
    variant->lanes /= 2;
    registers = choose_reads(layout, variant);
  }
  while (depth > 1 && (depth * registers > LOAD_REGISTERS ||
                       depth * variant->lanes * layout->work > UNROLLED_WORK))
    depth /= 2;
  variant->depth = depth;
  variant->long_rows = variant->shape == TD_CUDA_ROWS &&
                       layout->count[TD_MINOR] >= (int64_t)depth * variant->lanes * TD_CUDA_THREADS;
}

/* Lays the blocks out, and returns into how many chunks that cuts the reduced extent. */
static int64_t choose_blocks(const pass_layout *layout, td_cuda_pass *pass) {
  const td_cuda_variant *variant = &pass->variant;
  int64_t packs = td_ceil_div(layout->count[TD_MINOR], variant->lanes);
  int64_t major = layout->count[TD_MAJOR], slots = TD_CUDA_THREADS * variant->depth, width = slots;
  if (variant->tiled) {
    packs = layout->tiled_columns / variant->lanes;
    major = layout->count[TD_MINOR] / layout->tiled_columns;
    width = TD_CUDA_TILE;
    pass->params.tiled_rows = (uint64_t)major;
    pass->params.tiled_columns = (uint64_t)layout->tiled_columns;
  } else if (variant->shape == TD_CUDA_ROWS) {
    width = packs == 1 ? 1 : TD_MIN(slots, TD_MAX(ceil_power_of_two(packs), variant->depth));
  } else if (variant->shape == TD_CUDA_COLUMNS) {
    int64_t run = layout->sides[layout->lead][TD_MINOR].extents[0];
    int64_t line = TD_MIN(32, LINE_BYTES / (variant->lanes * layout->widest));
    int64_t height = ceil_power_of_two(td_ceil_div(major, variant->depth));
    width = TD_MIN(line, ceil_power_of_two(td_ceil_div(run, variant->lanes)));
    width = TD_MAX(width, TD_CUDA_THREADS / height);
  }
  int64_t across = td_ceil_div(packs, width), down = td_ceil_div(major, slots / width);
  pass->blocks = across * down;
  pass->params.width_shift = (uint32_t)td_ceil_log2(width);
  pass->params.across = (uint32_t)across;
  pass->params.across_magic = (uint32_t)td_cuda_magic(across, 32);
  pass->params.across_shift = (uint32_t)td_ceil_log2(across);
  return variant->shape == TD_CUDA_ROWS ? across : variant->shape == TD_CUDA_COLUMNS ? down : 1;
}

static void describe_source(const axis_list *sides, bool wide, td_source *source) {
  uint32_t count = 0;
  for (int side = TD_MINOR; side <= TD_MAJOR; side++) {
    const axis_list *list = &sides[side];
    for (int i = 0; i < list->rank - 1; i++, count++) {
      int64_t extent = list->extents[i];
      source->axes[count] =
          (td_axis){extent, td_cuda_magic(extent, wide ? 64 : 32), list->strides[i]};
      source->shifts[count] = (uint8_t)td_ceil_log2(extent);
    }
    source->side_end[side] = count;
    source->outer_stride[side] = list->strides[list->rank - 1];
  }
}

/* Points the pass at a pair of partial slots, and makes what it leaves there the next problem. */
static void leave_partials(td_cuda_passes *passes, int64_t kept, int64_t chunks,
                           td_cuda_pass *pass) {
  const td_group *group = passes->group;
  bool by_rows = pass->variant.shape == TD_CUDA_ROWS;
  int64_t pitch = td_ceil_div(by_rows ? chunks : kept, PITCH_ELEMENTS) * PITCH_ELEMENTS;
  int count = group->instrs[group->reduce_at].op->picks_index ? 2 : 1;
  pass->params.partial_pitch = (uint64_t)pitch;
  pass->partial_slot = passes->plan->slot_count + (size_t)(passes->passes % 2 * 2);
  for (int i = 0; i < count; i++) {
    td_dtype dtype = i ? pass->variant.position_dtype : td_cuda_folded_dtype(group);
    if (__builtin_mul_overflow(by_rows ? kept : chunks, pitch * (int64_t)td_dtype_size(dtype),
                               &pass->partial_bytes[i]))
      pass->partial_bytes[i] = SIZE_MAX;
    passes->partials[i] = (td_view){(uint32_t)(pass->partial_slot + i), dtype,
                                    .strides = {by_rows ? pitch : 1, by_rows ? 1 : pitch}};
  }
  passes->rest = (td_group){
      {2, {kept, chunks}}, .reduced_axes = 2, .loads = passes->partials, .load_count = count};
}

static void measure(const td_group *whole, const td_cuda_variant *variant, pass_layout *layout) {
  const td_group *group = layout->group;
  uint32_t minor_axes = variant->shape == TD_CUDA_ROWS ? group->reduced_axes : ~group->reduced_axes;
  layout->count[TD_MINOR] = layout->count[TD_MAJOR] = 1;
  for (int axis = 0; axis < group->shape.rank; axis++)
    layout->count[minor_axes >> axis & 1 ? TD_MINOR : TD_MAJOR] *= group->shape.extents[axis];

  size_t widest = 1;
  for (int i = 0; i < group->load_count; i++) {
    layout->sides[i][TD_MINOR] = merge_axes(&group->shape, minor_axes, &group->loads[i]);
    layout->sides[i][TD_MAJOR] = merge_axes(&group->shape, ~minor_axes, &group->loads[i]);
    widest = TD_MAX(widest, td_dtype_size(group->loads[i].dtype));
  }
  if (whole->reduce_at < 0) {
    for (int i = 0; i < whole->store_count; i++)
      widest = TD_MAX(widest, td_dtype_size(whole->instrs[whole->stores[i].value].dtype));
  } else {
    size_t size = td_dtype_size(td_cuda_folded_dtype(whole));
    if (whole->instrs[whole->reduce_at].op->picks_index)
      size = 2 * TD_MAX(size, td_dtype_size(variant->position_dtype));
    layout->partial_size = (int)size;
  }
  layout->widest = (int)widest;

  layout->work = 1;
  int end = whole->reduce_at < 0 ? whole->instr_count : whole->reduce_at;
  for (int i = 0; i < end && !variant->from_partials; i++) {
    const td_instr *instr = &whole->instrs[i];
    bool is_long = instr->code == TD_INSTR_APPLY &&
                   (instr->op->math || instr->op->costly || td_is_complex(instr->dtype));
    layout->work += is_long ? MATH_WORK : 1;
  }
}

bool td_cuda_next_pass(td_cuda_passes *passes, td_cuda_pass *out_pass) {
  const td_group *whole = passes->group, *group = passes->passes ? &passes->rest : whole;
  if (passes->passes && !group->reduced_axes) return false;
  memset(out_pass, 0, sizeof *out_pass);

  pass_layout layout;
  layout.group = group;
  layout.lead = find_lead(group);
  layout.partial_size = 1;
  bool small = td_shape_count(&group->shape) <= passes->thresholds.small_count;
  layout.tiled_columns = small || group->reduced_axes ? 0 : find_tiled_columns(group);
  int64_t narrow_count = passes->thresholds.narrow_count;
  td_cuda_variant *variant = &out_pass->variant;
  *variant = (td_cuda_variant){
      .shape = choose_template(group, layout.lead, small),
      .tiled = layout.tiled_columns != 0,
      .wide = needs_wide(group, narrow_count),
      .from_partials = passes->passes > 0,
      .position_dtype = td_group_split(whole).reduced < narrow_count ? TD_U32 : TD_U64,
      .load_count = group->load_count,
  };
  for (int i = 0; i < group->load_count; i++) variant->dtypes[i] = group->loads[i].dtype;
  measure(whole, variant, &layout);
  if (small) {
    variant->lanes = 1;
    variant->depth = variant->shape == TD_CUDA_ROWS && layout.work <= MATH_WORK ? 4 : 1;
    choose_reads(&layout, variant);
  } else {
    choose_packs(&layout, variant);
  }

  for (int side = TD_MINOR; side <= TD_MAJOR; side++)
    out_pass->params.count[side] = (uint64_t)layout.count[side];
  for (int i = 0; i < group->load_count; i++) {
    const td_view *view = &group->loads[i];
    describe_source(layout.sides[i], variant->wide, &out_pass->sources[i]);
    out_pass->source_slots[i] = view->slot;
    out_pass->source_offsets[i] = view->offset * (int64_t)td_dtype_size(view->dtype);
  }
  int64_t chunks = choose_blocks(&layout, out_pass);
  int64_t kept = layout.count[variant->shape == TD_CUDA_ROWS ? TD_MAJOR : TD_MINOR];
  passes->rest.reduced_axes = 0;
  if (chunks > 1) leave_partials(passes, kept, chunks, out_pass);
  passes->passes++;
  return true;
}
