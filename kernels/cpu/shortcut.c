#include "kernels/cpu/shortcut.h"

enum { MAX_OPERANDS = TD_MAX_ARITY + 1, UNBOUND = UINT8_MAX };

/* An instruction with one of these ops has the number of a shortcut as its index. */
static const td_op by_arity[] = {{.arity = 1}, {.arity = 2}, {.arity = 3}};
static const td_op first_part = {.arity = TD_MAX_ARITY};

static const td_op lone; /* The op of a lone scalar or load. */

void td_add_shortcuts(td_loops *loops, const td_shortcut *shortcuts, size_t count) {
  TD_ASSERT(loops->shortcut_count + count <= TD_COUNTOF(loops->shortcuts));
  for (size_t i = 0; i < count; i++) loops->shortcuts[loops->shortcut_count++] = &shortcuts[i];
}

td_apply_loop *td_loop_of(const td_instr *instr, const td_loops *loops) {
  if (instr->op->name) return loops->apply[instr->op->id][instr->dtype];
  const td_shortcut *shortcut = loops->shortcuts[instr->index];
  return instr->op == &first_part ? shortcut->first_loop : shortcut->loop;
}

static int arg_count(const td_instr *instr) {
  return instr->code == TD_INSTR_APPLY ? instr->op->arity : instr->code == TD_INSTR_CAST;
}

typedef struct {
  uint32_t shortcut;
  int length; /* Of the pattern so far, and 0 for no match. */
  int operand_count;
  uint8_t operands[MAX_OPERANDS];
  bool is_scalar[MAX_OPERANDS];
} match;

typedef struct {
  const td_group *group;
  uint32_t steady_loads;
  int uses[TD_GROUP_MAX_INSTRS];
} subject;

/* 0 unless it is a load. */
static uint32_t load_bit(const td_instr *instr) {
  return instr->code == TD_INSTR_LOAD ? 1u << instr->index : 0;
}

/* Whether the pattern goes on with the tree under a value. An op that is needed elsewhere too would
 * be computed twice, which only a cast is worth. */
static bool follows(const subject *in, const td_pattern *pattern, uint8_t value, match *found) {
  const td_instr *instr = &in->group->instrs[value];
  bool is_root = found->length == 0;
  td_pattern wanted = pattern[found->length++];
  if (wanted.dtype != instr->dtype) return false;
  bool stands_in = wanted.code == TD_INSTR_SCALAR && load_bit(instr) & in->steady_loads;
  if (wanted.code != TD_INSTR_LOAD && wanted.code != instr->code && !stands_in) return false;
  if (wanted.code == TD_INSTR_LOAD || wanted.code == TD_INSTR_SCALAR) {
    uint8_t *operand = &found->operands[wanted.index];
    if (*operand == UNBOUND) *operand = value, found->operand_count++;
    found->is_scalar[wanted.index] = wanted.code == TD_INSTR_SCALAR;
    return *operand == value;
  }
  if (wanted.code == TD_INSTR_APPLY &&
      (wanted.index != instr->op->id || (!is_root && in->uses[value] > 1)))
    return false;
  for (int k = 0; k < arg_count(instr); k++)
    if (!follows(in, pattern, instr->args[k], found)) return false;
  return true;
}

static match longest_match(const subject *in, const td_loops *loops, uint8_t value) {
  const td_instr *instr = &in->group->instrs[value];
  match best = {0};
  for (uint32_t i = 0; arg_count(instr) && i < loops->shortcut_count; i++) {
    const td_pattern *pattern = loops->shortcuts[i]->pattern;
    if (pattern->dtype != instr->dtype || pattern->code != instr->code) continue;
    match found = {i, .operands = {UNBOUND, UNBOUND, UNBOUND, UNBOUND}};
    if (follows(in, pattern, value, &found) && found.length > best.length) best = found;
  }
  return best;
}

static uint8_t append(td_short_group *to, td_instr instr) {
  TD_ASSERT(to->group.instr_count < TD_GROUP_MAX_INSTRS);
  to->instrs[to->group.instr_count] = instr;
  return (uint8_t)to->group.instr_count++;
}

/* Appends an instruction, or its shortcut. moved has the new place of each earlier value. */
static uint8_t rewrite(td_short_group *to, td_instr instr, const match *found,
                       const uint8_t *moved) {
  const uint8_t *args = found->length ? found->operands : instr.args;
  int count = found->length ? TD_MIN(found->operand_count, TD_MAX_ARITY) : arg_count(&instr);
  for (int k = 0; k < TD_MAX_ARITY; k++) instr.args[k] = k < count ? moved[args[k]] : 0;
  if (!found->length) return append(to, instr);

  instr.code = TD_INSTR_APPLY, instr.index = found->shortcut, instr.op = &by_arity[count - 1];
  if (found->operand_count > count) {
    td_instr first = instr;
    first.dtype = TD_C128, first.op = &first_part;
    instr.args[0] = append(to, first), instr.args[1] = moved[args[count]], instr.op = &by_arity[1];
  }
  return append(to, instr);
}

/* How much of a value is read, once the shortcuts are taken. */
typedef enum { UNREAD, FIRST_ELEMENT, WHOLE } need;

const td_group *td_take_shortcuts(const td_group *group, const td_loops *loops,
                                  uint32_t steady_loads, td_short_group *room) {
  TD_ASSERT(group->reduce_at < 0 && group->instr_count > 0);
  subject in = {group, .steady_loads = steady_loads};
  int *uses = in.uses;
  need needs[TD_GROUP_MAX_INSTRS] = {UNREAD};
  for (int i = 0; i < group->instr_count; i++)
    for (int k = 0; k < arg_count(&group->instrs[i]); k++) uses[group->instrs[i].args[k]]++;
  /* A value that nothing uses stays, since it may raise a fault. */
  for (int i = 0; i < group->instr_count; i++) needs[i] = uses[i] ? UNREAD : WHOLE;
  for (int i = 0; i < group->store_count; i++)
    uses[group->stores[i].value]++, needs[group->stores[i].value] = WHOLE;

  match matches[TD_GROUP_MAX_INSTRS];
  bool any = false;
  room->loads_as_scalars = 0;
  for (int i = group->instr_count - 1; i >= 0; i--) {
    if (needs[i] == UNREAD) continue;
    const td_instr *instr = &group->instrs[i];
    const match *found = &matches[i];
    matches[i] = longest_match(&in, loops, (uint8_t)i);
    any |= found->length > 0;
    for (int k = 0; k < found->operand_count; k++) {
      need *operand = &needs[found->operands[k]];
      *operand = found->is_scalar[k] && *operand != WHOLE ? FIRST_ELEMENT : WHOLE;
      if (found->is_scalar[k])
        room->loads_as_scalars |= load_bit(&group->instrs[found->operands[k]]);
    }
    for (int k = 0; !found->length && k < arg_count(instr); k++) needs[instr->args[k]] = WHOLE;
  }
  if (!any) return group;

  uint8_t moved[TD_GROUP_MAX_INSTRS] = {0};
  room->group = *group;
  room->group.instrs = room->instrs, room->group.instr_count = 0;
  for (int i = 0; i < group->instr_count; i++) {
    td_instr instr = group->instrs[i];
    if (needs[i] == FIRST_ELEMENT) instr.op = &lone;
    if (needs[i] != UNREAD) moved[i] = rewrite(room, instr, &matches[i], moved);
  }
  for (int i = 0; i < group->store_count; i++)
    room->group.stores[i].value = moved[group->stores[i].value];
  return &room->group;
}
