/* Control flow. A branch is chosen, and a loop unrolled, while translating. */
#include "server/lower/helpers.h"

static const td_symbol *run_body(td_builder *b, const char *name, const td_symbol *inputs,
                                 size_t input_count, size_t output_count) {
  const td_symbol *outputs = NULL;
  size_t count = td_run_graph(b, name, inputs, input_count, &outputs);
  if (count != output_count)
    td_reject(b, "%s has %zu outputs, and needs %zu", name, count, output_count);
  return td_ok(b) ? outputs : NULL;
}

/* Only the values that a loop carries, and a branch's outputs, may be sequences. */
static td_symbol tensor(td_builder *b, td_symbol output) {
  if (td_is_sequence(b, output)) td_reject(b, "the body gives a sequence in place of a tensor");
  return td_ok(b) ? output : TD_NO_SYMBOL;
}

static void branch(td_builder *b) {
  const char *name = td_read_integer(b, td_input(b, 0)) ? "then_branch" : "else_branch";
  const td_symbol *outputs = run_body(b, name, NULL, 0, td_output_count(b));
  for (size_t i = 0; outputs && i < td_output_count(b); i++) td_output(b, i, outputs[i]);
}

/* What each step of a loop gave. With no steps, the first entry serves only for its types. */
typedef struct {
  const td_symbol **outputs;
  size_t count;
} history;

static td_symbol stack(td_builder *b, const history *steps, size_t output, int64_t asked_axis,
                       bool backward) {
  if (!td_ok(b)) return TD_NO_SYMBOL;
  td_symbol first = tensor(b, steps->outputs[0][output]);
  int axis = td_axis(b, asked_axis, td_rank_of(b, first) + 1);
  if (steps->count == 0) {
    td_shape shape = *td_shape_of(b, td_unsqueeze(b, first, axis));
    shape.extents[axis] = 0;
    return td_full(b, td_dtype_of(b, first), &shape, 0);
  }
  td_symbol *parts = td_scratch(b, steps->count, sizeof *parts);
  if (!parts) return TD_NO_SYMBOL;
  for (size_t i = 0; i < steps->count; i++)
    parts[backward ? steps->count - 1 - i : i] =
        td_unsqueeze(b, tensor(b, steps->outputs[i][output]), axis);
  return td_concat(b, parts, steps->count, axis);
}

static void loop(td_builder *b) {
  size_t carried = td_input_count(b) > 2 ? td_input_count(b) - 2 : 0, count = td_output_count(b);
  if (count < carried) td_reject(b, "it carries more values than it has outputs");
  td_symbol trips = td_optional(b, 0), condition = td_optional(b, 1);
  int64_t most = trips ? td_read_integer(b, trips) : INT64_MAX;
  if (!condition) td_can_unroll(b, most);
  size_t room = (size_t)TD_MAX(TD_MIN(most, TD_MAX_UNROLLED), 1);
  td_symbol *inputs = td_scratch(b, carried + 2, sizeof *inputs);
  history steps = {td_scratch(b, room, sizeof *steps.outputs), 0};
  if (!inputs || !steps.outputs) return;
  inputs[1] = condition ? condition : td_full(b, TD_BOOL, &(td_shape){0}, 1);
  for (size_t i = 0; i < carried; i++) inputs[2 + i] = td_any_input(b, 2 + i);

  for (int64_t step = 0;; step++) {
    bool runs = step < most && (!condition || td_read_integer(b, tensor(b, inputs[1])));
    if (!runs && (step > 0 || count == carried)) break;
    if (!td_can_unroll(b, step + 1)) return;
    inputs[0] = td_constant(b, TD_I64, NULL, 0, &step);
    const td_symbol *outputs = run_body(b, "body", inputs, carried + 2, count + 1);
    if (!outputs) return;
    steps.outputs[step] = outputs + 1;
    if (!runs) break;
    steps.count++;
    for (size_t i = 0; i <= carried; i++) inputs[1 + i] = outputs[i];
  }
  for (size_t i = 0; i < count; i++)
    td_output(b, i, i < carried ? inputs[2 + i] : stack(b, &steps, i, 0, false));
}

/* An item of a list that has one for each of count tensors, or is absent for all zeros. */
static int64_t item_of(td_builder *b, const char *name, size_t index, size_t count) {
  td_integers list = td_ints_attribute(b, name);
  if (list.count == count) return list.items[index];
  if (list.count) td_reject(b, "%s needs %zu items, and has %zu", name, count, list.count);
  return 0;
}

/* A scanned input with its axis first. */
static td_symbol scanned_input(td_builder *b, size_t carried, size_t index) {
  size_t count = td_input_count(b) - carried;
  td_symbol x = td_input(b, carried + index);
  int axis = td_axis(b, item_of(b, "scan_input_axes", index, count), td_rank_of(b, x));
  x = td_move_axis(b, x, axis, 0);
  return item_of(b, "scan_input_directions", index, count) ? td_flip(b, x, 0) : x;
}

static td_symbol step_of(td_builder *b, td_symbol x, int64_t step) {
  if (td_extent_of(b, x, 0)) return td_pick(b, x, 0, step);
  td_shape shape = {0};
  td_append_extents(b, &shape, x, 1, TD_MAX_RANK);
  return td_full(b, td_dtype_of(b, x), &shape, 0);
}

static void scan(td_builder *b) {
  size_t input_count = td_input_count(b), count = td_output_count(b);
  int64_t scanned = td_int_attribute(b, "num_scan_inputs", 0);
  if (scanned < 1 || (uint64_t)scanned > input_count || input_count - (size_t)scanned > count) {
    td_reject(b, "num_scan_inputs does not fit its inputs and outputs");
    return;
  }
  size_t carried = input_count - (size_t)scanned;
  td_symbol *whole = td_scratch(b, input_count, sizeof *whole);
  td_symbol *inputs = td_scratch(b, input_count, sizeof *inputs);
  if (!whole || !inputs) return;
  for (size_t i = 0; i < carried; i++) inputs[i] = td_input(b, i);
  for (size_t i = carried; i < input_count; i++) {
    whole[i] = scanned_input(b, carried, i - carried);
    if (td_extent_of(b, whole[i], 0) != td_extent_of(b, whole[carried], 0))
      td_reject(b, "the scanned inputs differ in length");
  }
  int64_t length = td_extent_of(b, whole[carried], 0);
  if (!td_can_unroll(b, length)) return;
  history steps = {td_scratch(b, (size_t)length + 1, sizeof *steps.outputs), (size_t)length};
  if (!steps.outputs) return;

  for (int64_t step = 0; step < TD_MAX(length, 1); step++) {
    for (size_t i = carried; i < input_count; i++) inputs[i] = step_of(b, whole[i], step);
    const td_symbol *outputs = run_body(b, "body", inputs, input_count, count);
    if (!outputs) return;
    steps.outputs[step] = outputs;
    for (size_t i = 0; length && i < carried; i++) inputs[i] = outputs[i];
  }
  for (size_t i = 0; i < carried; i++) td_output(b, i, inputs[i]);
  for (size_t i = carried; i < count; i++)
    td_output(b, i,
              stack(b, &steps, i, item_of(b, "scan_output_axes", i - carried, count - carried),
                    item_of(b, "scan_output_directions", i - carried, count - carried)));
}

/* No value here is an optional, so a tensor stands for one that is present. */
static void has_element(td_builder *b) {
  td_output(b, 0, td_full(b, TD_BOOL, &(td_shape){0}, td_optional(b, 0) != TD_NO_SYMBOL));
}

static void get_element(td_builder *b) { td_output(b, 0, td_input(b, 0)); }

const td_translation td_translations_control[] = {
    {"If", branch, .attributes = "then_branch else_branch"},
    {"Loop", loop, .attributes = "body"},
    {"Scan", scan,
     .attributes = "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
                   "scan_output_directions"},
    {"OptionalHasElement", has_element, .attributes = ""},
    {"OptionalGetElement", get_element, .attributes = ""},
    {0},
};
