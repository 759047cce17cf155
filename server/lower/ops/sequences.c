/* Sequences, which exporters use for lists of tensors. They exist only while translating. */
#include <inttypes.h>
#include <string.h>

#include "server/lower/helpers.h"

static td_symbol *room_for(td_builder *b, size_t count) {
  return td_scratch(b, count + 1, sizeof(td_symbol));
}

/* A position among count tensors, which may also be the end if slack is 1. */
static size_t position_in(td_builder *b, int64_t asked, size_t count, int slack) {
  int64_t at = asked < 0 ? asked + (int64_t)count : asked;
  if (at >= 0 && at < (int64_t)count + slack) return (size_t)at;
  td_reject(b, "position %" PRId64 " is out of range for %zu tensors", asked, count);
  return 0;
}

/* dtype only says what will be inserted. */
static void empty(td_builder *b) { td_output_sequence(b, 0, (td_symbols){0}); }

static void construct(td_builder *b) {
  td_symbols all = {room_for(b, td_input_count(b)), td_input_count(b)};
  for (size_t i = 0; all.items && i < all.count; i++) all.items[i] = td_input(b, i);
  td_output_sequence(b, 0, all);
}

static void length(td_builder *b) {
  int64_t count = (int64_t)td_sequence_input(b, 0).count;
  td_output(b, 0, td_constant(b, TD_I64, NULL, 0, &count));
}

static void item_at(td_builder *b) {
  td_symbols all = td_sequence_input(b, 0);
  size_t at = position_in(b, td_read_integer(b, td_input(b, 1)), all.count, 0);
  if (td_ok(b)) td_output(b, 0, all.items[at]);
}

/* Inserts a tensor if the row's variant is 1, and else erases one. */
static void edit(td_builder *b) {
  td_symbols old = td_sequence_input(b, 0);
  int inserts = td_row(b)->variant;
  td_symbol given = td_optional(b, 1 + (size_t)inserts);
  int64_t asked = given ? td_read_integer(b, given) : inserts ? (int64_t)old.count : -1;
  size_t at = position_in(b, asked, old.count, inserts);
  td_symbols made = {room_for(b, old.count), 0};
  if (!made.items) return;
  for (size_t i = 0; i <= old.count; i++) {
    if (inserts && i == at) made.items[made.count++] = td_input(b, 1);
    if (i < old.count && (inserts || i != at)) made.items[made.count++] = old.items[i];
  }
  td_output_sequence(b, 0, made);
}

static void split(td_builder *b) {
  td_symbol x = td_input(b, 0), given = td_optional(b, 1);
  int axis = td_axis(b, td_int_attribute(b, "axis", 0), td_rank_of(b, x));
  int64_t extent = td_extent_of(b, x, axis), start = 0;
  bool listed = given && td_rank_of(b, given) > 0;
  bool drops_axis = !given && !td_int_attribute(b, "keepdims", 1);
  td_integers lengths = listed ? td_read_integers(b, given) : (td_integers){0};
  int64_t even = given && !listed ? td_read_integer(b, given) : 1;
  if (even < 1) {
    td_reject(b, "split must be positive");
    return;
  }
  td_symbols parts = {NULL, listed ? lengths.count : (size_t)td_ceil_div(extent, even)};
  if (!td_can_unroll(b, (int64_t)parts.count) || !(parts.items = room_for(b, parts.count))) return;
  for (size_t i = 0; i < parts.count && start >= 0; i++) {
    int64_t size = listed ? lengths.items[i] : TD_MIN(even, extent - start);
    int64_t stop = size >= 0 && size <= extent - start ? start + size : -1;
    parts.items[i] = drops_axis ? td_pick(b, x, axis, start) : td_slice(b, x, axis, start, stop, 1);
    start = stop;
  }
  if (start != extent) td_reject(b, "the parts do not add up to extent %" PRId64, extent);
  td_output_sequence(b, 0, parts);
}

static void concat(td_builder *b) {
  td_symbols all = td_sequence_input(b, 0);
  bool stacks = td_int_attribute(b, "new_axis", 0);
  if (!td_has_attribute(b, "axis")) td_reject(b, "axis is missing");
  if (all.count == 0) td_reject(b, "the sequence is empty");
  td_symbol *parts = room_for(b, all.count);
  if (!parts) return;
  int axis = td_axis(b, td_int_attribute(b, "axis", 0), td_rank_of(b, all.items[0]) + stacks);
  for (size_t i = 0; i < all.count; i++)
    parts[i] = stacks ? td_unsqueeze(b, all.items[i], axis) : all.items[i];
  td_output(b, 0, td_concat(b, parts, all.count, axis));
}

const td_translation td_translations_sequences[] = {
    {"SequenceEmpty", empty, .attributes = "dtype"},
    {"SequenceConstruct", construct, .attributes = ""},
    {"SequenceLength", length, .attributes = ""},
    {"SequenceAt", item_at, .attributes = ""},
    {"SequenceInsert", edit, "", .variant = 1},
    {"SequenceErase", edit, "", .variant = 0},
    {"SplitToSequence", split, .attributes = "axis keepdims"},
    {"ConcatFromSequence", concat, .attributes = "axis new_axis"},
    {0},
};
