#include "client/cli/fuzz/shrink.h"

#include <string.h>

#include "client/cli/fuzz/edit.h"
#include "kernels/program/validate.h"

enum {
  MOST_TRIALS = 4000,
  MOST_PIECES = 16, /* Of one size, that an axis or an input is split into. */
};

typedef struct {
  const td_target *target;
  const atomic_bool *stop;
  td_case *best;
  td_verdict *verdict;
  td_edit edit;
  int trials, gains;
  bool changes_data;
} shrinker;

static bool goes_on(const shrinker *s) { return s->trials < MOST_TRIALS && !*s->stop; }

static td_edit *begin(shrinker *s) {
  td_edit_begin(&s->best->program, &s->edit);
  return &s->edit;
}

static td_status validate(const td_program *program, td_error *err) {
  td_arena arena;
  td_graph graph;
  td_arena_init(&arena, NULL, 0, SIZE_MAX);
  td_status status = td_program_validate(program, &arena, &graph, err);
  td_arena_free(&arena);
  return status;
}

/* Whether the case is still valid, or still invalid in its own way. */
static bool keeps_its_meaning(const td_case *c) {
  td_error err;
  td_status status = validate(&c->program, &err);
  if (status != c->error.code) return false;
  return status == TD_OK || (err.reason == c->error.reason &&
                             (!c->error.mention || strstr(err.text, c->error.mention)));
}

static bool fails_alike(shrinker *s, const td_case *c, td_verdict *out_verdict) {
  td_error err;
  if (!keeps_its_meaning(c)) return false;
  s->trials++;
  if (td_judge(s->target, c, out_verdict, &err) != TD_OK ||
      out_verdict->kind == TD_VERDICT_NO_ANSWER) {
    s->trials = MOST_TRIALS;
    return false;
  }
  /* An element that a kernel leaves unwritten is often 0, so such a case would not fail again. */
  if (s->changes_data && out_verdict->zero_was_due && !s->verdict->zero_was_due) return false;
  return out_verdict->kind == s->verdict->kind;
}

/* Ends the edit, and keeps it if it fails too. Pointers into the best case are then stale. */
static bool attempt(shrinker *s) {
  td_edit_prune(&s->edit);
  td_case candidate = *s->best, kept = {0};
  candidate.program = s->edit.program;
  td_verdict verdict;
  td_error err;
  bool better = goes_on(s) && s->edit.changed && !s->edit.failed &&
                fails_alike(s, &candidate, &verdict) &&
                td_case_copy(&candidate, &kept, &err) == TD_OK;
  td_edit_free(&s->edit);
  td_case_free(better ? s->best : &kept);
  if (!better) return false;
  *s->best = kept;
  *s->verdict = verdict;
  s->gains++;
  return true;
}

/* Each of these steps returns once it has made a gain. */

static bool end_earlier(shrinker *s) {
  const td_program *program = &s->best->program;
  if (s->verdict->value != TD_NO_VALUE) {
    td_edit_keep_output(begin(s), s->verdict->value);
    if (attempt(s)) return true;
  }
  for (size_t i = 0; i < program->node_count && goes_on(s); i++) {
    td_edit_keep_output(begin(s), (td_value_id)(program->input_count + i));
    if (attempt(s)) return true;
  }
  return false;
}

/* Gives the values of as many nodes as are valid and run. */
static void trace_valid_part(shrinker *s, td_answer *out_trace) {
  td_program part = s->best->program;
  td_error err;
  part.output_count = 0;
  while (part.node_count && validate(&part, &err) != TD_OK) part.node_count--;
  if (td_trace(s->target, &part, out_trace, &err) != TD_OK) out_trace->value_count = 0;
}

/* Replaces a node with the value that the daemon gave it. */
static bool begin_later(shrinker *s) {
  td_answer trace;
  trace_valid_part(s, &trace);
  bool gained = false;
  for (size_t id = trace.value_count; !gained && id-- > s->best->program.input_count;) {
    td_edit_cut(begin(s), (td_value_id)id, &trace.values[id]);
    gained = attempt(s);
  }
  td_answer_free(&trace);
  return gained;
}

static bool bypass_node(shrinker *s) {
  const td_program *program = &s->best->program;
  for (size_t i = 0; i < program->node_count && goes_on(s); i++) {
    for (size_t k = 0; k < program->nodes[i].input_count; k++) {
      td_edit_redirect(begin(s), (td_value_id)(program->input_count + i),
                       program->nodes[i].inputs[k]);
      if (attempt(s)) return true;
    }
  }
  return false;
}

static bool drop_attr(shrinker *s) {
  for (size_t i = 0; i < s->best->program.node_count && goes_on(s); i++) {
    for (size_t k = 0; k < s->best->program.nodes[i].attr_count; k++) {
      td_edit_drop_attr(begin(s), i, k);
      if (attempt(s)) return true;
    }
  }
  return false;
}

static bool drop_last_input(shrinker *s) {
  for (size_t i = 0; i < s->best->program.node_count && goes_on(s); i++) {
    td_edit_drop_last_input(begin(s), i);
    if (attempt(s)) return true;
  }
  return false;
}

static td_shape shape_of(const shrinker *s, size_t input) {
  const td_operand *operand = &s->best->program.inputs[input].operand;
  return operand->weak ? (td_shape){0} : operand->type.shape;
}

/* Takes pieces out of an axis, from the largest power of two down, so that a length keeps its
 * remainder by a vector's for as long as possible. */
static bool shorten_axis(shrinker *s, size_t input, int axis) {
  int64_t extent = shape_of(s, input).extents[axis];
  if (extent < 2) return false;
  td_edit_shorten_all(begin(s), extent, 1, extent - 1);
  if (attempt(s)) return true;
  for (int64_t size = INT64_C(1) << (63 - __builtin_clzll((uint64_t)extent - 1)); size; size /= 2) {
    int64_t last = extent - size, step = TD_MAX(size, last / MOST_PIECES);
    for (int64_t first = 0; first < last + step && goes_on(s); first += step) {
      td_edit_shorten_all(begin(s), extent, TD_MIN(first, last), size);
      if (attempt(s)) return true;
    }
  }
  /* Other axes may have this extent by chance, or this input may broadcast. */
  const int64_t pieces[][2] = {{1, extent - 1}, {0, extent - 1}, {0, 1}, {extent - 1, 1}};
  for (size_t i = 0; i < TD_COUNTOF(pieces); i++) {
    td_edit_shorten(begin(s), input, axis, pieces[i][0], pieces[i][1]);
    if (attempt(s)) return true;
  }
  return false;
}

/* Joins an axis with the one after it, or drops it if it has one index. So are those of the other
 * inputs that broadcast along with it. */
static void lose_axis(td_edit *d, int from_back) {
  for (size_t i = 0; !d->failed && i < d->program.input_count; i++) {
    td_shape shape = d->inputs[i].operand.type.shape;
    int axis = shape.rank - from_back;
    if (d->inputs[i].operand.weak || axis < 0 || (from_back == 1 && shape.extents[axis] != 1))
      continue;
    if (from_back > 1) shape.extents[axis + 1] *= shape.extents[axis];
    memmove(&shape.extents[axis], &shape.extents[axis + 1],
            (size_t)(from_back - 1) * sizeof *shape.extents);
    shape.rank--;
    td_edit_reshape(d, i, &shape);
  }
}

static bool drop_axis(shrinker *s, size_t input, int axis) {
  int rank = shape_of(s, input).rank;
  lose_axis(begin(s), rank - axis);
  td_edit_renumber_axes(&s->edit, axis, rank);
  if (attempt(s)) return true;
  lose_axis(begin(s), rank - axis);
  return attempt(s);
}

static void shrink_shapes(shrinker *s) {
  for (size_t i = 0; i < s->best->program.input_count; i++) {
    for (int axis = 0; axis < shape_of(s, i).rank; axis++)
      while (shorten_axis(s, i, axis)) continue;
    for (int axis = shape_of(s, i).rank - 1; axis >= 0; axis--) drop_axis(s, i, axis);
  }
}

/* Makes a range of elements 0 or 1, or else as much of it as can be in so many halvings. */
static void simplify_range(shrinker *s, size_t input, int64_t first, int64_t count, int pieces) {
  for (int value = 0; value <= 1; value++) {
    td_edit_fill(begin(s), input, first, count, value);
    bool is_plain = !s->edit.changed;
    if (attempt(s) || is_plain) return;
  }
  if (count < 2 || pieces < 2 || !goes_on(s)) return;
  simplify_range(s, input, first, count / 2, pieces / 2);
  simplify_range(s, input, first + count / 2, count - count / 2, pieces / 2);
}

static void simplify_data(shrinker *s) {
  s->changes_data = true;
  for (size_t i = 0; i < s->best->program.input_count; i++) {
    td_shape shape = shape_of(s, i);
    simplify_range(s, i, 0, td_shape_count(&shape), 8 * MOST_PIECES);
  }
  s->changes_data = false;
}

static bool is_in_order(const td_program *program) {
  for (size_t i = 0; i < program->node_count; i++)
    for (size_t k = 0; k < program->nodes[i].input_count; k++)
      if (program->nodes[i].inputs[k] >= program->input_count + i) return false;
  for (size_t i = 0; i < program->output_count; i++)
    if (program->outputs[i] >= program->input_count + program->node_count) return false;
  return true;
}

void td_shrink(const td_target *target, const atomic_bool *stop, td_case *c, td_verdict *verdict) {
  if (!is_in_order(&c->program)) return;
  shrinker s = {.target = target, .stop = stop, .best = c, .verdict = verdict};
  if (c->error.code != TD_OK && td_is_fault(c->error.reason)) {
    /* Whether a fault is due depends on the data, so the reference must say from here on. */
    td_case valid = *c;
    td_verdict anew;
    td_error err;
    valid.error = (td_case_error){0};
    if (td_judge(target, &valid, &anew, &err) != TD_OK || anew.kind != verdict->kind) return;
    c->error = valid.error;
    *verdict = anew;
  }
  /* Pruning renumbers the inputs, so it must not be left to the steps that go through them. */
  begin(&s);
  if (!attempt(&s) && s.edit.changed) return;
  for (int before = -1; s.gains > before && goes_on(&s);) {
    before = s.gains;
    while (goes_on(&s) && (end_earlier(&s) || begin_later(&s) || bypass_node(&s) || drop_attr(&s) ||
                           drop_last_input(&s)))
      continue;
    shrink_shapes(&s);
    if (s.gains == before) simplify_data(&s);
  }
}
