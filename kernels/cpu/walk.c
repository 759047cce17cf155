#include "kernels/cpu/walk.h"

void td_walk_init(td_walk *walk, const td_shape *shape, const td_view *view, const int *order) {
  walk->positions = view->slot == TD_POSITIONS;
  walk->size = td_dtype_size(view->dtype);
  int64_t size = walk->positions ? 1 : (int64_t)walk->size;
  int rank = 0;
  for (int i = shape->rank - 1; i >= 0; i--) {
    int64_t extent = shape->extents[order[i]], stride = view->strides[order[i]] * size;
    if (rank > 0 && stride == walk->strides[rank - 1] * walk->extents[rank - 1]) {
      walk->extents[rank - 1] *= extent;
    } else {
      walk->extents[rank] = extent;
      walk->strides[rank++] = stride;
    }
  }
  walk->dense = !walk->positions && (rank == 0 || (rank == 1 && walk->strides[0] == size));
  walk->period = rank == 2 && !walk->strides[1] ? walk->extents[0] : 0;
  for (; rank < 2; rank++) {
    walk->extents[rank] = 1;
    walk->strides[rank] = rank ? 0 : size;
  }
  walk->rank = rank;
  walk->offset = view->offset * size;
}

static int64_t seek(const td_walk *walk, int64_t position, int64_t *index) {
  int64_t offset = walk->offset;
  for (int axis = 0; axis < walk->rank; axis++) {
    int64_t extent = walk->extents[axis];
    /* Most walks have one real axis, and then nothing is divided. */
    index[axis] = position < extent ? position : position % extent;
    position = position < extent ? 0 : position / extent;
    offset += index[axis] * walk->strides[axis];
  }
  return offset;
}

int64_t td_walk_offset(const td_walk *walk, int64_t position) {
  int64_t index[TD_MAX_RANK];
  return seek(walk, position, index);
}

/* Moves on by steps along an axis, at most to its end, and returns the change of offset. */
static int64_t advance(const td_walk *walk, int64_t *index, int axis, int64_t steps) {
  int64_t moved = 0;
  for (; axis < walk->rank; axis++, steps = 1) {
    index[axis] += steps;
    moved += steps * walk->strides[axis];
    if (index[axis] < walk->extents[axis]) break;
    index[axis] = 0;
    moved -= walk->extents[axis] * walk->strides[axis];
  }
  return moved;
}

const void *td_walk_read(const td_walk *walk, const td_loops *loops, const char *data,
                         int64_t position, size_t count, void *scratch, td_walk_memo *memo) {
  TD_ASSERT(walk->rank >= 2);
  int64_t index[TD_MAX_RANK];
  int64_t offset = seek(walk, position, index), left = (int64_t)count, run = walk->extents[0];
  if (!walk->positions && walk->strides[0] == (int64_t)walk->size && left <= run - index[0])
    return data + offset;
  bool memorable = walk->period || (!walk->strides[0] && left <= run - index[0]);
  if (memorable && memo->count >= count && memo->scratch == scratch && memo->offset == offset)
    return scratch;
  *memo = (td_walk_memo){scratch, offset, memorable ? count : 0};

  for (char *out = scratch; left > 0;) {
    bool whole_runs = index[0] == 0 && left >= run;
    int64_t rows = 1, columns = TD_MIN(left, run - index[0]);
    if (whole_runs) {
      rows = walk->extents[1] - index[1];
      if (rows * run > left) rows = left / run;
    }
    td_block block = {(size_t)rows, (size_t)columns, walk->strides[1], walk->strides[0]};
    td_walk_gather(walk, loops, data, offset, &block, out);
    out += (size_t)(rows * columns) * walk->size;
    left -= rows * columns;
    offset += whole_runs ? advance(walk, index, 1, rows) : advance(walk, index, 0, columns);
  }
  return scratch;
}
