/* A shortcut is one loop that does the work of several instructions, and gives the same bits. It
 * saves their passes over a tile, and the width of the values between them: a comparison goes
 * straight to bool, and a sum of bf16 never lies in memory as f32. Private to kernels/cpu. */
#ifndef TD_CPU_SHORTCUT_H
#define TD_CPU_SHORTCUT_H

#include "kernels/cpu/loops.h"
#include "kernels/program/plan.h"

/* A pattern is a tree of instructions, each before its arguments. */
typedef struct {
  uint8_t code; /* A td_instr_code. TD_INSTR_LOAD is any value. */
  uint8_t dtype;
  uint16_t index; /* Of an op, or for a leaf, of the loop's operand. */
} td_pattern;

/* clang-format off */
#define TD_ANY(operand, dtype) {TD_INSTR_LOAD, dtype, operand}
#define TD_SCALAR(operand, dtype) {TD_INSTR_SCALAR, dtype, operand}
#define TD_CAST(dtype, ...) {TD_INSTR_CAST, dtype, 0}, __VA_ARGS__
#define TD_APPLY(op, dtype, ...) {TD_INSTR_APPLY, dtype, TD_OP_##op}, __VA_ARGS__
#define TD_SHORTCUT(function, ...) {.loop = function, .pattern = {__VA_ARGS__}}
/* clang-format on */

/* No op in it may raise a fault. Of a TD_SCALAR, the loop may read only the first element. */
struct td_shortcut {
  td_apply_loop *loop;
  td_pattern pattern[10];
  /* For a pattern of four operands. This makes 16 bytes of each of the first three, and the loop
   * takes those and the fourth. */
  td_apply_loop *first_loop;
};

void td_add_shortcuts(td_loops *loops, const td_shortcut *shortcuts, size_t count);

typedef struct {
  td_group group;
  td_instr instrs[TD_GROUP_MAX_INSTRS];
  uint32_t loads_as_scalars; /* A bit for each. No tile may span a change in one of them. */
} td_short_group;

/* Gives a group with the same results, which may lie in room. It must have no reduction. The
 * loads with a bit in steady_loads may stand for a pattern's scalar. */
const td_group *td_take_shortcuts(const td_group *group, const td_loops *loops,
                                  uint32_t steady_loads, td_short_group *room);

/* Whether it is a scalar that only shortcuts read, and that need not be spread over a tile. */
static inline bool td_is_lone_scalar(const td_instr *instr) {
  return instr->code == TD_INSTR_SCALAR && instr->op;
}

/* The same for a load, of which only the first element in a tile is read. */
static inline bool td_is_lone_load(const td_instr *instr) {
  return instr->code == TD_INSTR_LOAD && instr->op;
}

/* The loop of a TD_INSTR_APPLY, which is a built-in row or a shortcut. */
td_apply_loop *td_loop_of(const td_instr *instr, const td_loops *loops);

#endif
