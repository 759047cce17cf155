/* Ops that rearrange, cut, join and pad, by numbers that are known while translating. */
#include <inttypes.h>

#include "server/lower/helpers.h"

static void reshape(td_builder *b) {
  td_symbol x = td_input(b, 0);
  td_integers asked = td_read_integers(b, td_input(b, 1));
  bool copies_zeros = !td_int_attribute(b, "allowzero", 0);
  td_shape shape = {0};
  for (size_t i = 0; i < asked.count && td_ok(b); i++) {
    bool copied = copies_zeros && asked.items[i] == 0;
    td_append_extent(b, &shape, copied ? td_extent_of(b, x, (int64_t)i) : asked.items[i]);
  }
  td_attr extents = td_list_attr(b, "shape", shape.extents, (size_t)shape.rank);
  td_output(b, 0, TD_APPLY_WITH(b, "reshape", TD_ATTRS(extents), x));
}

static void flatten(td_builder *b) {
  td_symbol x = td_input(b, 0);
  int rank = td_rank_of(b, x);
  int64_t asked = td_int_attribute(b, "axis", 1);
  int axis = asked == rank ? rank : td_axis(b, asked, rank);
  td_output(b, 0, TD_RESHAPE(b, x, td_span_of(b, x, 0, axis), td_span_of(b, x, axis, rank)));
}

static void squeeze(td_builder *b) {
  td_symbol x = td_input(b, 0);
  const td_shape *from = td_shape_of(b, x);
  td_axis_set axes = td_axis_set_of(b, td_moved_list(b, "axes", 1, 13), from->rank);
  td_shape shape = {0};
  for (int i = 0; i < from->rank; i++) {
    bool dropped = axes ? axes >> i & 1 : from->extents[i] == 1;
    if (!dropped)
      td_append_extent(b, &shape, from->extents[i]);
    else if (from->extents[i] != 1)
      td_reject(b, "axis %d of shape %s is not 1", i, td_format_shape(from).text);
  }
  td_output(b, 0, td_reshape_to(b, x, &shape));
}

static void unsqueeze(td_builder *b) {
  td_symbol x = td_input(b, 0);
  td_integers asked = td_moved_list(b, "axes", 1, 13);
  td_shape shape = *td_shape_of(b, x);
  for (size_t i = 0; i < asked.count && td_ok(b); i++) td_append_extent(b, &shape, 1);
  td_axis_set axes = td_axis_set_of(b, asked, shape.rank);
  for (int i = 0, next = 0; i < shape.rank; i++)
    shape.extents[i] = axes >> i & 1 ? 1 : td_extent_of(b, x, next++);
  td_output(b, 0, td_reshape_to(b, x, &shape));
}

static void transpose(td_builder *b) {
  td_symbol x = td_input(b, 0);
  td_integers axes = td_ints_attribute(b, "perm");
  td_output(b, 0,
            axes.count ? td_permute(b, x, axes.items, axes.count) : TD_APPLY(b, "permute_dims", x));
}

static void expand(td_builder *b) {
  td_symbol x = td_input(b, 0);
  td_integers asked = td_read_integers(b, td_input(b, 1));
  const td_shape *from = td_shape_of(b, x);
  td_shape shape = {0};
  for (size_t i = asked.count; i < (size_t)from->rank; i++) td_append_extent(b, &shape, 1);
  for (size_t i = 0; i < asked.count && td_ok(b); i++) td_append_extent(b, &shape, asked.items[i]);
  for (int i = 1; i <= from->rank && td_ok(b); i++)
    if (shape.extents[shape.rank - i] == 1)
      shape.extents[shape.rank - i] = from->extents[from->rank - i];
  td_output(b, 0, td_broadcast(b, x, &shape));
}

static void tile(td_builder *b) {
  td_symbol x = td_input(b, 0);
  td_integers repeats = td_read_integers(b, td_input(b, 1));
  td_shape shape = *td_shape_of(b, x);
  if (!td_expect_items(b, "repeats", repeats.count, (size_t)shape.rank)) return;
  for (int i = 0; i < shape.rank; i++) {
    if (repeats.items[i] == 1) continue;
    int64_t outer = td_span_of(b, x, 0, i), inner = td_span_of(b, x, i, shape.rank);
    td_shape repeated = {3, {outer, repeats.items[i], inner}};
    shape.extents[i] = td_times(b, shape.extents[i], repeats.items[i]);
    x = td_reshape_to(b, td_broadcast(b, TD_RESHAPE(b, x, outer, 1, inner), &repeated), &shape);
  }
  td_output(b, 0, x);
}

static void concat(td_builder *b) {
  if (!td_has_attribute(b, "axis")) td_reject(b, "axis is missing");
  int axis = td_axis(b, td_int_attribute(b, "axis", 0), td_rank_of(b, td_input(b, 0)));
  size_t count = td_input_count(b);
  td_symbol *parts = td_scratch(b, count, sizeof *parts);
  if (!parts) return;
  for (size_t i = 0; i < count; i++) parts[i] = td_input(b, i);
  td_output(b, 0, td_concat(b, parts, count, axis));
}

static void split(td_builder *b) {
  td_symbol x = td_input(b, 0);
  int axis = td_axis(b, td_int_attribute(b, "axis", 0), td_rank_of(b, x));
  int64_t extent = td_extent_of(b, x, axis), count = (int64_t)td_output_count(b), start = 0;
  td_integers lengths = td_moved_list(b, "split", 1, 13);
  if (count == 0 || td_int_attribute(b, "num_outputs", count) != count) {
    td_reject(b, "num_outputs is not the number of outputs");
    return;
  }
  if (lengths.count)
    td_expect_items(b, "split", lengths.count, (size_t)count);
  else if (td_opset(b) < 18 && extent % count)
    td_reject(b, "extent %" PRId64 " does not split into %" PRId64 " equal parts", extent, count);
  int64_t even = td_ceil_div(extent, count);
  for (int64_t i = 0; i < count && td_ok(b); i++) {
    int64_t left = extent - start, length = lengths.count ? lengths.items[i] : TD_MIN(even, left);
    if (length < 0 || length > left || (i == count - 1 && length != left)) {
      td_reject(b, "the parts do not add up to extent %" PRId64, extent);
      return;
    }
    td_output(b, (size_t)i, td_slice(b, x, axis, start, start + length, 1));
    start += length;
  }
}

static td_integers optional_list(td_builder *b, size_t input) {
  td_symbol given = td_optional(b, input);
  return given ? td_read_integers(b, given) : (td_integers){0};
}

static void slice(td_builder *b) {
  td_symbol x = td_input(b, 0);
  td_integers starts = td_read_integers(b, td_input(b, 1));
  td_integers ends = td_read_integers(b, td_input(b, 2)), steps = optional_list(b, 4);
  int axes[TD_MAX_RANK];
  size_t count = td_listed_axes(b, optional_list(b, 3), starts.count, td_rank_of(b, x), axes);
  td_expect_items(b, "starts", starts.count, count);
  td_expect_items(b, "ends", ends.count, count);
  if (steps.count) td_expect_items(b, "steps", steps.count, count);
  for (size_t i = 0; i < count && td_ok(b); i++) {
    /* Unlike in Python, a start before the front is the first element going backward too. */
    int64_t start = TD_MAX(starts.items[i], -td_extent_of(b, x, axes[i]));
    int64_t end = ends.items[i], step = steps.count ? steps.items[i] : 1;
    /* ONNX Runtime takes these for "no end" in either direction, so files rely on it. */
    if (step < 0 && (end == INT32_MAX || end == INT64_MAX)) end = INT64_MIN;
    x = td_slice(b, x, axes[i], start, end, step);
  }
  td_output(b, 0, x);
}

static void pad(td_builder *b) {
  static const char *const modes[] = {"constant", "reflect", "edge", "wrap", NULL};
  td_symbol x = td_input(b, 0), value = td_optional(b, 2);
  int mode = td_choice_attribute(b, "mode", modes), rank = td_rank_of(b, x), axes[TD_MAX_RANK];
  td_integers pads = td_read_integers(b, td_input(b, 1));
  size_t count = td_listed_axes(b, optional_list(b, 3), (size_t)rank, rank, axes);
  if (!td_expect_items(b, "pads", pads.count, 2 * count)) return;
  int64_t before[TD_MAX_RANK] = {0}, after[TD_MAX_RANK] = {0};
  for (size_t i = 0; i < count; i++) {
    before[axes[i]] = pads.items[i];
    after[axes[i]] = pads.items[count + i];
  }
  bool fills = mode == 0 && value && td_count_of(b, value);
  value = fills ? td_cast(b, td_only(b, value), td_dtype_of(b, x)) : TD_NO_SYMBOL;
  td_output(b, 0, td_pad(b, x, before, after, modes[mode], value));
}

static void center_crop_pad(td_builder *b) {
  td_symbol x = td_input(b, 0);
  int rank = td_rank_of(b, x), axes[TD_MAX_RANK];
  td_integers wanted = td_read_integers(b, td_input(b, 1));
  size_t count = td_listed_axes(b, td_ints_attribute(b, "axes"), (size_t)rank, rank, axes);
  if (!td_expect_items(b, "shape", wanted.count, count)) return;
  int64_t before[TD_MAX_RANK] = {0}, after[TD_MAX_RANK] = {0};
  for (size_t i = 0; i < count; i++) {
    int64_t growth = td_minus(b, wanted.items[i], td_extent_of(b, x, axes[i]));
    before[axes[i]] = growth / 2;
    after[axes[i]] = growth - growth / 2;
  }
  td_output(b, 0, td_pad(b, x, before, after, "constant", TD_NO_SYMBOL));
}

static int64_t block_size(td_builder *b, td_symbol x) {
  int64_t block = td_int_attribute(b, "blocksize", 0);
  td_expect_rank(b, x, "the input", 4, 4);
  if (block < 1 || block > INT32_MAX) td_reject(b, "blocksize must be from 1 to 2^31 - 1");
  return block;
}

static void depth_to_space(td_builder *b) {
  td_symbol x = td_input(b, 0);
  int64_t block = block_size(b, x);
  if (!td_ok(b)) return;
  const int64_t *e = td_shape_of(b, x)->extents;
  int64_t depth = e[1] / (block * block);
  if (TD_CHOICE(b, "mode", "DCR", "CRD"))
    x = TD_PERMUTE(b, TD_RESHAPE(b, x, e[0], depth, block, block, e[2], e[3]), 0, 1, 4, 2, 5, 3);
  else
    x = TD_PERMUTE(b, TD_RESHAPE(b, x, e[0], block, block, depth, e[2], e[3]), 0, 3, 4, 1, 5, 2);
  td_output(b, 0,
            TD_RESHAPE(b, x, e[0], depth, td_times(b, e[2], block), td_times(b, e[3], block)));
}

static void space_to_depth(td_builder *b) {
  td_symbol x = td_input(b, 0);
  int64_t block = block_size(b, x);
  if (!td_ok(b)) return;
  const int64_t *e = td_shape_of(b, x)->extents;
  int64_t height = e[2] / block, width = e[3] / block;
  x = TD_RESHAPE(b, x, e[0], e[1], height, block, width, block);
  x = TD_CHOICE(b, "mode", "DCR", "CRD") ? TD_PERMUTE(b, x, 0, 1, 3, 5, 2, 4)
                                         : TD_PERMUTE(b, x, 0, 3, 5, 1, 2, 4);
  td_output(b, 0, TD_RESHAPE(b, x, e[0], td_times(b, e[1], block * block), height, width));
}

const td_translation td_translations_movement[] = {
    {"Reshape", reshape, .attributes = "allowzero"},
    {"Flatten", flatten, .attributes = "axis"},
    {"Squeeze", squeeze, .attributes = "axes"},
    {"Unsqueeze", unsqueeze, .attributes = "axes"},
    {"Transpose", transpose, .attributes = "perm"},
    {"Expand", expand, .attributes = ""},
    {"Tile", tile, .attributes = ""},
    {"Concat", concat, .attributes = "axis"},
    {"Split", split, .attributes = "axis split num_outputs"},
    {"Slice", slice, .attributes = ""},
    {"Pad", pad, .attributes = "mode"},
    {"CenterCropPad", center_crop_pad, .attributes = "axes"},
    {"DepthToSpace", depth_to_space, .attributes = "blocksize mode"},
    {"SpaceToDepth", space_to_depth, .attributes = "blocksize mode"},
    {0},
};
