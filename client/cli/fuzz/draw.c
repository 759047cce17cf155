#include "client/cli/fuzz/draw.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/fuzz/flaws.h"
#include "client/cli/fuzz/shapes.h"
#include "client/cli/fuzz/typings.h"
#include "kernels/ops/plugin.h"

enum {
  OP_TRIES = 12,    /* Ops to try for one value, before it becomes an input. */
  TYPING_TRIES = 4, /* Typings and shapes to try for one op. */
  FLAW_TRIES = 64,  /* Programs to try for one flaw. */
  PROGRAM_TRIES = 10000,
};

typedef struct {
  td_typings typings; /* Empty if it cannot be drawn. */
  td_shape_inverse *inverse;
  int share;
} entry;

struct td_drawer {
  td_draw_options options;
  uint32_t gives; /* The set of dtypes that some op gives. */
  size_t entry_count;
  entry entries[];
};

/* One program on its way. */
typedef struct {
  const td_drawer *drawer;
  td_draft *draft;
  td_dice *dice;
  td_sizes sizes;
  int steps_left;
  bool has_end; /* Its last node has been drawn. */
  bool fusible; /* It is nearly all elementwise, so that groups reach their limits. */
} growth;

/* A step whose inputs are still to be drawn. */
typedef struct {
  td_draft_step step;
  td_leaf operands[TD_MAX_OP_INPUTS];
} proposal;

static td_status check_options(const td_draw_options *options, td_error *err) {
  if (options->depth < 1 || options->depth > TD_DRAW_MAX_DEPTH)
    return td_fail(err, TD_INVALID_ARGUMENT, "the depth must be from 1 to %d, got %d",
                   TD_DRAW_MAX_DEPTH, options->depth);
  if (options->max_elements < 1 || options->max_elements > TD_DRAW_MAX_ELEMENTS)
    return td_fail(err, TD_INVALID_ARGUMENT, "the most elements must be from 1 to %d, got %" PRId64,
                   TD_DRAW_MAX_ELEMENTS, options->max_elements);
  if (options->invalid_percent < 0 || options->invalid_percent > 100)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "the share of invalid programs must be from 0 to 100 percent, got %d",
                   options->invalid_percent);
  return TD_OK;
}

/* An op that gives few dtypes is seldom asked for, and cast has a loop for each pair of them. */
static int share_of(const td_typings *typings) {
  if (typings->op->id == TD_OP_cast) return 4;
  int dtypes = __builtin_popcount(typings->gives);
  return dtypes == 1 ? 7 : dtypes < TD_DTYPE_COUNT / 2 ? 2 : 1;
}

static const entry *entry_of(const td_drawer *drawer, const td_op *op) {
  for (size_t i = 0; i < drawer->entry_count; i++)
    if (drawer->entries[i].typings.op == op) return &drawer->entries[i];
  return NULL;
}

static td_status add_entry(td_drawer *drawer, const td_op *op, td_error *err) {
  if (op->internal || entry_of(drawer, op)) return TD_OK;
  entry *added = &drawer->entries[drawer->entry_count++];
  *added = (entry){.typings.op = op, .inverse = td_shape_inverse_of(op)};
  if (added->inverse) TD_TRY(td_typings_find(op, &added->typings, err));
  added->share = share_of(&added->typings);
  drawer->gives |= added->typings.gives;
  return TD_OK;
}

td_status td_drawer_create(const td_draw_options *options, td_drawer **out_drawer, td_error *err) {
  *out_drawer = NULL;
  TD_TRY(check_options(options, err));
  size_t count = options->ops ? options->op_count : (size_t)td_op_count();
  size_t bytes = sizeof(td_drawer) + count * sizeof(entry);
  td_drawer *drawer = calloc(1, bytes);
  if (!drawer) return td_out_of_memory(err, bytes);
  drawer->options = *options;
  td_status status = TD_OK;
  for (size_t i = 0; i < count && status == TD_OK; i++)
    status = add_entry(drawer, options->ops ? options->ops[i] : td_op_at((int)i), err);
  if (status == TD_OK && !drawer->gives)
    status = td_fail(err, TD_INVALID_ARGUMENT, "none of the ops can be drawn");
  if (status == TD_OK)
    *out_drawer = drawer;
  else
    td_drawer_destroy(drawer);
  return status;
}

void td_drawer_destroy(td_drawer *drawer) {
  for (size_t i = 0; drawer && i < drawer->entry_count; i++)
    td_typings_free(&drawer->entries[i].typings);
  free(drawer);
}

const td_op *td_drawer_op(const td_drawer *drawer, size_t place) {
  return place < drawer->entry_count ? drawer->entries[place].typings.op : NULL;
}

bool td_drawer_takes(const td_drawer *drawer, const td_op *op, td_dtype dtype) {
  const entry *found = entry_of(drawer, op);
  return found && found->typings.takes >> dtype & 1;
}

/* Views are few and matter to every op, and only a reduction can place an edge that was kept. Few
 * shapes suit a routine op. */
static int weight(const growth *g, const entry *candidate, td_dtype dtype) {
  if (!(candidate->typings.gives >> dtype & 1)) return 0;
  if (candidate->typings.op->extent_bound && g->has_end) return 0;
  td_op_kind kind = candidate->typings.op->kind;
  int share = candidate->share;
  if (candidate->typings.op->form == TD_FORM_CREATION) return 4; /* It ends a chain. */
  if (g->fusible) return kind == TD_OP_ELEMENTWISE ? 20 * share : 1;
  if (kind == TD_OP_REDUCTION) return share * (g->sizes.edge ? 24 : 3);
  if (candidate->typings.op->extent_bound) return 8 * share;
  if (kind == TD_OP_ROUTINE) return candidate->typings.op->floats_vary ? 16 : 6;
  return share * (kind == TD_OP_VIEW ? 6 : 2);
}

/* NULL if none gives the dtype. */
static const entry *pick_op(const growth *g, td_dtype dtype) {
  const entry *candidate = g->drawer->entries;
  int64_t total = 0;
  for (size_t i = 0; i < g->drawer->entry_count; i++) total += weight(g, &candidate[i], dtype);
  if (!total) return NULL;
  int64_t lot = td_below(g->dice, total);
  while ((lot -= weight(g, candidate, dtype)) >= 0) candidate++;
  return candidate;
}

static const char *pick_spelling(td_dice *dice, const td_op *op) {
  int64_t count = 0;
  while (op->aliases && op->aliases[count]) count++;
  return count && td_chance(dice, 10) ? op->aliases[td_below(dice, count)] : op->name;
}

static td_leaf draw_operand(td_dice *dice, int sort, td_dtype promoted, td_domain domain) {
  if (sort < TD_DTYPE_COUNT) return (td_leaf){.operand.type.dtype = sort, .domain = domain};
  td_kind kind = sort == TD_WEAK_BOOL      ? TD_KIND_BOOL
                 : sort == TD_WEAK_FLOAT   ? TD_KIND_FLOAT
                 : sort == TD_WEAK_COMPLEX ? TD_KIND_COMPLEX
                                           : TD_KIND_SIGNED;
  td_scalar number = td_draw_number(dice, kind, promoted, domain);
  return (td_leaf){.operand = {.weak = true, .scalar = number}};
}

/* The attributes that an inverse does not choose. */
static void draw_attrs(td_dice *dice, const td_typing *typing, td_draft_step *step) {
  bool is_routine = step->op->kind == TD_OP_ROUTINE;
  for (const td_attr_spec *spec = step->op->attrs; spec && spec->name; spec++) {
    td_attr attr = {.name = spec->name};
    if (spec->type == TD_ATTR_DTYPE && typing->named != TD_DTYPE_COUNT) {
      attr.form = TD_VALUE_STRING;
      attr.string =
          td_chance(dice, 90) ? td_dtype_name(typing->named) : td_dtypes[typing->named].long_name;
    } else if (spec->type == TD_ATTR_NUMBER &&
               (spec->required || td_chance(dice, is_routine ? 30 : 80))) {
      td_kind kind = typing->float_numbers ? TD_KIND_FLOAT : TD_KIND_SIGNED;
      attr.scalar = td_draw_number(dice, kind, typing->promoted, TD_ANY_VALUE);
    } else if (spec->type == TD_ATTR_BOOL && step->op->kind == TD_OP_ELEMENTWISE) {
      attr.scalar = td_scalar_bool(td_chance(dice, 50));
    } else if (spec->type == TD_ATTR_BOOL && is_routine && td_chance(dice, 50)) {
      attr.scalar = td_scalar_bool(td_chance(dice, 70));
    } else if (spec->type == TD_ATTR_CHOICE && td_chance(dice, 60)) {
      int64_t count = 0;
      while (spec->choices[count]) count++;
      attr.form = TD_VALUE_STRING;
      attr.string = spec->choices[td_below(dice, count)];
    } else {
      continue;
    }
    td_step_set(step, attr);
  }
}

/* The registry has the last word, so a proposal needs only to be right often. */
static bool gives(proposal *p, const td_type *wanted) {
  td_draft_step *step = &p->step;
  td_operand operands[TD_MAX_OP_INPUTS];
  const td_operand *inputs[TD_MAX_OP_INPUTS];
  int8_t axes[TD_MAX_RANK];
  for (size_t i = 0; i < step->input_count; i++) {
    operands[i] = p->operands[i].operand;
    inputs[i] = &operands[i];
    if (operands[i].weak && operands[i].type.shape.rank) return false;
    if (!p->operands[i].is_axes) continue;
    for (int k = 0; k < TD_MAX_RANK; k++) axes[k] = p->operands[i].axes[k];
    operands[i].type.dtype = TD_I8;
    operands[i].constant = axes;
  }
  td_step_bind(step);
  td_error err;
  const td_type *result = &step->signature.result;
  return td_op_resolve(step->op, inputs, step->input_count, step->attrs, step->attr_count,
                       &step->signature, &err) == TD_OK &&
         result->dtype == wanted->dtype &&
         (step->op->extent_bound || td_shape_equal(&result->shape, &wanted->shape));
}

static bool propose_op(growth *g, const entry *chosen, const td_type *wanted,
                       const td_shape *around, proposal *p) {
  const td_typing *typing = td_typings_pick(&chosen->typings, wanted->dtype, g->dice);
  td_draft_step *step = &p->step;
  step->op = chosen->typings.op;
  step->name = pick_spelling(g->dice, step->op);
  step->input_count = (size_t)chosen->typings.operand_count;
  step->attr_count = 0;
  for (size_t i = 0; i < step->input_count; i++) {
    /* A few divisors are left free, so that computed ones occur too. */
    bool bound = i + 1 == step->input_count && td_chance(g->dice, 94);
    td_domain domain = bound ? td_domain_of(step->op, typing->promoted) : TD_ANY_VALUE;
    p->operands[i] = draw_operand(g->dice, typing->operands[i], typing->promoted, domain);
  }
  draw_attrs(g->dice, typing, step);
  td_shape_draw draw = {g->dice, g->sizes, &wanted->shape, around, step, p->operands};
  if (!chosen->inverse(&draw) || !gives(p, wanted)) return false;
  for (size_t i = 0; i < step->input_count; i++)
    if (td_bulk(&p->operands[i].operand.type.shape) > g->sizes.room) return false;
  if (step->op->extent_bound && td_bulk(&step->signature.result.shape) > g->sizes.room)
    return false;
  g->sizes = draw.sizes;
  return true;
}

static bool propose(growth *g, const td_type *wanted, const td_shape *around, proposal *p) {
  for (int i = 0; i < OP_TRIES; i++) {
    const entry *chosen = pick_op(g, wanted->dtype);
    for (int k = 0; chosen && k < TYPING_TRIES; k++)
      if (propose_op(g, chosen, wanted, around, p)) return true;
  }
  return false;
}

static int height_of(const td_draft *draft, td_value_id id) {
  return id < TD_DRAFT_LEAVES ? 0 : draft->steps[id - TD_DRAFT_LEAVES].height;
}

static bool same_type(const td_type *a, const td_type *b) {
  return a->dtype == b->dtype && td_shape_equal(&a->shape, &b->shape);
}

/* Any value of this type that was drawn before, or TD_NO_VALUE. */
static td_value_id find_earlier(growth *g, const td_type *wanted, int depth) {
  const td_draft *draft = g->draft;
  td_value_id found = TD_NO_VALUE;
  int64_t seen = 0;
  for (td_value_id i = 0; i < draft->step_count; i++)
    if (draft->steps[i].height <= depth && same_type(&draft->steps[i].signature.result, wanted) &&
        !td_below(g->dice, ++seen))
      found = TD_DRAFT_LEAVES + i;
  for (td_value_id i = 0; i < draft->leaf_count; i++)
    if (!draft->leaves[i].operand.weak && same_type(&draft->leaves[i].operand.type, wanted) &&
        !td_below(g->dice, ++seen))
      found = i;
  return found;
}

static td_value_id grow_step(growth *g, const td_type *wanted, const td_shape *around, int depth);

static td_value_id grow_input(growth *g, const td_leaf *leaf, const td_shape *around, int depth) {
  td_value_id id = TD_NO_VALUE;
  if (!leaf->operand.weak && !leaf->is_axes && !leaf->index_limit && leaf->domain == TD_ANY_VALUE) {
    if (td_chance(g->dice, 30)) id = find_earlier(g, &leaf->operand.type, depth);
    if (id == TD_NO_VALUE && depth && g->steps_left && td_chance(g->dice, g->fusible ? 97 : 80))
      id = grow_step(g, &leaf->operand.type, around, depth);
  }
  return id == TD_NO_VALUE ? td_draft_add_leaf(g->draft, leaf) : id;
}

/* Gives TD_NO_VALUE if no op was found. */
static td_value_id grow_step(growth *g, const td_type *wanted, const td_shape *around, int depth) {
  proposal p;
  if (!propose(g, wanted, around, &p)) return TD_NO_VALUE;
  g->steps_left--;
  g->has_end = true;
  int count = (int)p.step.input_count, order[TD_MAX_OP_INPUTS];
  td_shuffled(g->dice, count, order);
  p.step.height = 1;
  for (int i = 0; i < count; i++) {
    td_value_id id = grow_input(g, &p.operands[order[i]], &wanted->shape, depth - 1);
    p.step.inputs[order[i]] = id;
    p.step.height = TD_MAX(p.step.height, height_of(g->draft, id) + 1);
  }
  g->draft->steps[g->draft->step_count] = p.step;
  return (td_value_id)(TD_DRAFT_LEAVES + g->draft->step_count++);
}

/* These have ops that give nothing else, or are what most people compute in. */
static td_dtype draw_dtype(td_dice *dice) {
  static const td_dtype favoured[] = {TD_F32, TD_F32, TD_F32, TD_F64,
                                      TD_F64, TD_I64, TD_I64, TD_BOOL};
  return td_chance(dice, 45) ? TD_ONE_OF(dice, favoured) : (td_dtype)td_below(dice, TD_DTYPE_COUNT);
}

static void draw_outputs(growth *g, td_value_id result) {
  td_draft *draft = g->draft;
  draft->outputs[draft->output_count++] = result;
  int64_t more = td_chance(g->dice, 25) ? td_between(g->dice, 1, g->fusible ? 7 : 2) : 0;
  for (; more; more--) {
    td_value_id id = (td_value_id)td_below(g->dice, (int64_t)draft->leaf_count);
    if (draft->leaves[id].operand.weak || td_chance(g->dice, 90))
      id = (td_value_id)(TD_DRAFT_LEAVES + td_below(g->dice, (int64_t)draft->step_count));
    draft->outputs[draft->output_count++] = id;
  }
}

static bool draw_valid(const td_drawer *drawer, td_draft *draft) {
  td_draft_clear(draft);
  growth g = {drawer, draft, &draft->dice, .sizes.room = 0};
  int depth = drawer->options.depth;
  g.sizes = td_draw_sizes(g.dice, drawer->options.max_elements);
  g.fusible = g.sizes.room < 1000 && td_chance(g.dice, 3);
  int most = g.sizes.room > 8000 ? 3 : g.sizes.room >= 1000 ? 5 : depth + 3;
  g.steps_left = g.fusible ? TD_MIN(8 * depth, TD_DRAFT_NODES) : (int)td_between(g.dice, 1, most);

  td_type wanted = {.dtype = draw_dtype(g.dice)};
  wanted.shape = td_draw_result_shape(g.dice, &g.sizes);
  td_value_id result = grow_step(&g, &wanted, &wanted.shape, depth);
  if (result == TD_NO_VALUE) return false;
  draw_outputs(&g, result);
  return true;
}

/* The flaw is picked first, or those that fit any node would crowd out the others. */
static bool draw_program(const td_drawer *drawer, td_draft *draft) {
  bool invalid = td_chance(&draft->dice, drawer->options.invalid_percent);
  for (int i = 0, flaw = 0; i < PROGRAM_TRIES; i++) {
    if (i % FLAW_TRIES == 0) flaw = (int)td_below(&draft->dice, TD_FLAW_COUNT);
    if (draw_valid(drawer, draft) && (!invalid || td_flaw_apply(flaw, draft))) return true;
  }
  return false;
}

td_status td_draw(const td_drawer *drawer, uint64_t seed, uint64_t index, td_case *out_case,
                  td_error *err) {
  td_case_init(out_case);
  td_draft *draft = malloc(sizeof *draft);
  if (!draft) return td_out_of_memory(err, sizeof *draft);
  /* Both are mixed, so that neighbouring seeds and indices share no stretch of the sequence. */
  td_dice mixer = {seed};
  mixer.state = td_roll(&mixer) ^ index;
  draft->dice.state = td_roll(&mixer);
  td_status status = draw_program(drawer, draft)
                         ? td_draft_finish(draft, out_case, err)
                         : td_fail(err, TD_INVALID_ARGUMENT, "no program fits these options");
  free(draft);
  out_case->seed = seed;
  out_case->index = index;
  return status;
}
