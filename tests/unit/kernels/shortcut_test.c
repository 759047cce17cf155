#include "kernels/cpu/shortcut.h"

#include <math.h>
#include <string.h>

#include "kernels/base/convert.h"
#include "kernels/ref/expect.h"
#include "tests/harness/check.h"
#include "tests/harness/one_op.h"

enum { MOST = 267, OPERANDS = 4 }; /* Whole vectors of every size, and a tail. */

typedef struct {
  _Alignas(64) char bytes[MOST * 16];
} tile;

static td_loops loops;
static td_error err;
static uint64_t seed = 1;

static size_t below(size_t end) { return (size_t)(td_test_uniform(&seed) * (double)end); }

/* Any bits, or a number at which loops go wrong. All ones is a NaN that rounding would carry out
 * of. */
static void draw(td_dtype dtype, char *out) {
  static const double edges[] = {0,  -0.0, 1,          -1,     2,     3,        0.5,       24, 40,
                                 64, 1000, 0x1p32 - 1, 0x1p32, 1e-40, INFINITY, -INFINITY, NAN};
  td_dtype part = td_part_dtype(dtype);
  for (size_t size = td_dtype_size(part), at = 0; at < td_dtype_size(dtype); at += size) {
    size_t choice = below(2 * TD_COUNTOF(edges));
    for (size_t i = 0; i < size; i++)
      out[at + i] = (char)(choice == TD_COUNTOF(edges) ? 255 : below(256));
    if (choice < TD_COUNTOF(edges)) td_convert(part, out + at, TD_F64, &edges[choice]);
  }
}

typedef struct {
  const td_pattern *next;
  size_t count;
  bool moderate; /* Floats are small, as a whole tile must be for some quick ways. */
  tile operands[OPERANDS];
  bool drawn[OPERANDS];
  size_t scalar_sizes[OPERANDS];
} trial;

/* Computes the next tree of the pattern an instruction at a time, and draws the operands in it. */
static td_dtype compute_plainly(trial *at, tile *out) {
  td_pattern step = *at->next++;
  tile args[TD_MAX_ARITY];
  if (step.code == TD_INSTR_CAST) {
    loops.cast[compute_plainly(at, args)](step.dtype, out, args, at->count);
  } else if (step.code == TD_INSTR_APPLY) {
    for (int k = 0; k < td_ops[step.index].arity; k++) compute_plainly(at, &args[k]);
    assert_int_equal(loops.apply[step.index][step.dtype](out, args, args + 1, args + 2, at->count),
                     0);
  } else {
    char *operand = at->operands[step.index].bytes;
    size_t size = td_dtype_size(step.dtype);
    for (size_t i = 0; !at->drawn[step.index] && i < at->count; i++) {
      if (i && step.code == TD_INSTR_SCALAR)
        memcpy(operand + i * size, operand, size);
      else if (at->moderate && td_is_float(step.dtype))
        td_convert(step.dtype, operand + i * size, TD_F64,
                   &(double){(td_test_uniform(&seed) - 0.5) * (double)at->count});
      else
        draw(step.dtype, operand + i * size);
    }
    at->drawn[step.index] = true;
    *out = at->operands[step.index];
    if (step.code == TD_INSTR_SCALAR) at->scalar_sizes[step.index] = size;
  }
  return step.dtype;
}

static void try_shortcut(size_t number, size_t count, bool moderate) {
  const td_shortcut *shortcut = loops.shortcuts[number];
  trial at = {.next = shortcut->pattern, .count = count, .moderate = moderate};
  tile want, got, first, *in = at.operands;
  td_dtype dtype = compute_plainly(&at, &want);
  for (int k = 0; k < OPERANDS; k++)
    if (at.scalar_sizes[k]) memset(in[k].bytes + at.scalar_sizes[k], 0x5a, sizeof(tile) - 16);
  memset(&got, 0x5a, sizeof got);
  if (shortcut->first_loop) {
    shortcut->first_loop(&first, in, in + 1, in + 2, count);
    shortcut->loop(&got, &first, in + 3, NULL, count);
  } else {
    shortcut->loop(&got, in, in + 1, in + 2, count);
  }
  size_t size = td_dtype_size(dtype);
  for (size_t i = 0; i < count; i++)
    if (!td_same_element(dtype, got.bytes + i * size, want.bytes + i * size))
      fail_msg("%s: shortcut %zu, element %zu of %zu", loops.isa, number, i, count);
  assert_int_equal(got.bytes[count * size], 0x5a);
}

static void each_gives_the_bits_of_its_instructions(void **state) {
  (void)state;
  static const char *const levels[] = {TD_LEVELS};
  for (size_t level = 0; level < TD_COUNTOF(levels); level++) {
    assert_ok(td_loops_select(levels[level], &loops, &err));
    for (size_t number = 0; number < loops.shortcut_count; number++)
      for (size_t count = 1; count <= MOST; count += 1 + count / 64) {
        try_shortcut(number, count, false);
        try_shortcut(number, count, true);
      }
  }
}

#define LOAD(dtype, i) \
  { TD_INSTR_LOAD, dtype, .index = (i) }
#define CAST(dtype, a)                  \
  {                                     \
    TD_INSTR_CAST, dtype, .args = { a } \
  }
#define APPLY(name, dtype, ...) \
  { TD_INSTR_APPLY, dtype, {__VA_ARGS__}, .op = &td_ops[TD_OP_##name] }

static void only_values_that_nothing_else_needs_are_dropped(void **state) {
  (void)state;
  static const td_instr instrs[] = {LOAD(TD_BF16, 0), LOAD(TD_BF16, 1),         CAST(TD_F32, 0),
                                    CAST(TD_F32, 1),  APPLY(add, TD_F32, 2, 3), CAST(TD_BF16, 4)};
  static const struct {
    const char *name;
    uint8_t also_stored;
    int instr_count;
  } cases[] = {
      {"a load", 0, 3}, {"a cast, which is done twice", 3, 4}, {"the sum, which is not", 4, 6}};
  assert_ok(td_loops_select(NULL, &loops, &err));
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    td_group group = {.instrs = instrs,
                      .instr_count = TD_COUNTOF(instrs),
                      .stores = {{0, 5}, {1, cases[i].also_stored}},
                      .store_count = 2,
                      .reduce_at = -1};
    td_short_group room;
    const td_group *got = td_take_shortcuts(&group, &loops, 0, &room);
    if (got->instr_count != cases[i].instr_count || got->stores[0].value != got->instr_count - 1 ||
        got->instrs[got->stores[1].value].dtype != instrs[cases[i].also_stored].dtype)
      fail_msg("%s: %d instructions", cases[i].name, got->instr_count);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_gives_the_bits_of_its_instructions),
      cmocka_unit_test(only_values_that_nothing_else_needs_are_dropped),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
