#include <math.h>
#include <stdio.h>

#include "kernels/ops/resolve.h"
#include "kernels/plugin/load.h"
#include "tests/harness/check.h"

static void never_run(void *out, const void *const *operands, size_t count) {
  fail_msg("a loop ran on %zu elements from %p to %p", count, (void *)operands, out);
}

static tensord_plugin_loop loops[2];
static tensord_plugin_attr attrs[2];
static tensord_plugin_op op;
static tensord_plugin plugin;

/* A sound plugin of one op, whose name is new. */
static void reset(void) {
  static char names[TD_MAX_ALL_OPS + 1][24];
  char *name = names[td_op_count()];
  snprintf(name, sizeof *names, "test.op%d", td_op_count());
  loops[0] = (tensord_plugin_loop){sizeof *loops, "f32", never_run, "(a + b) * c"};
  loops[1] = (tensord_plugin_loop){sizeof *loops, "int32", .cpu = never_run};
  attrs[0] = (tensord_plugin_attr){sizeof *attrs, "low", "Low.", .default_value = 2};
  attrs[1] =
      (tensord_plugin_attr){sizeof *attrs, "high", "High.", .flags = TENSORD_PLUGIN_REQUIRED};
  op = (tensord_plugin_op){sizeof op, name, "Größe.", 1, attrs, 2, loops, .loop_count = 2};
  plugin = (tensord_plugin){sizeof plugin, TENSORD_PLUGIN_INTERFACE, NULL, &op, 1};
}

static void assert_refused(const char *words) {
  td_error err;
  int before = td_op_count();
  if (td_plugin_add(&plugin, "file", &err) == TD_OK) fail_msg("it was taken, despite: %s", words);
  assert_mentions(err.text, words);
  assert_int_equal(td_op_count(), before);
}

#define REFUSED(change, words) (reset(), (void)(change), assert_refused(words))

static void a_flaw_is_refused_with_its_cause(void **state) {
  (void)state;
  REFUSED(plugin.interface_version = 2, "built for version 2 of the plugin interface");
  REFUSED(plugin.size = 0, "its size is 0");
  REFUSED(plugin.op_count = 0, "no ops");
  REFUSED(plugin.ops = NULL, "op 0: its array is NULL");
  REFUSED(plugin.version = "1\n2", "its version has a line break");
  REFUSED(op.size = 8, "op 0: its size is 8");
  REFUSED(op.name = NULL, "op 0: it has no name");
  REFUSED(op.name = "add", "op 'add': the name is taken by a built-in op");
  REFUSED(op.name = "tensor.add", "taken by a built-in op");
  REFUSED(op.name = "tensor.new", "namespace 'tensor' is reserved");
  REFUSED(op.description = NULL, "no description");
  REFUSED(op.description = "Gr\xf6sse", "description is not UTF-8");
  REFUSED(op.accuracy = "\x1b[2J", "accuracy has a line break or another control");
  REFUSED(op.input_count = 0, "it has 0 inputs");
  REFUSED(op.input_count = 2, "2 inputs and 2 attributes");
  REFUSED(op.attr_count = SIZE_MAX, "at most 3 in all");
  REFUSED(op.flags = 12, "the flags 0xc");
  REFUSED(op.flags = TENSORD_PLUGIN_GIVES_FLOATS, "never computes in i32");
  REFUSED(op.max_ulp = NAN, "max_ulp is nan");
  REFUSED(op.max_ulp = 5000, "from 0.5 to 4096");
  REFUSED((op.max_ulp = 1, op.flags = TENSORD_PLUGIN_EXACT), "both");
  REFUSED(op.loop_count = 0, "no loop");
  REFUSED(loops[1].size = 0, "loop 1: its size is not that of the first");
  REFUSED(loops[1].cpu = NULL, "loop 1: i32 has no CPU function");
  REFUSED(loops[1].dtype = NULL, "no dtype");
  REFUSED(loops[1].dtype = "f33", "unknown dtype 'f33'");
  REFUSED(loops[1].dtype = "f32", "f32 comes twice");
  REFUSED(loops[1].dtype = "bf16", "that for f32 serves it");
  REFUSED(loops[1].dtype = "bool", "not in bool");
  REFUSED(loops[1].dtype = "c64", "not in c64");
  REFUSED(attrs[1].name = "low", "attribute 1: 'low' comes twice");
  REFUSED(attrs[1].name = "dtype", "'dtype' is reserved");
  REFUSED(attrs[1].name = "x y", "'x y' is not");
  REFUSED(attrs[0].default_value = 0.5, "not whole");
  REFUSED(attrs[0].default_value = INFINITY, "not between");
}

static void a_name_needs_a_namespace(void **state) {
  (void)state;
  static const char *const names[] = {
      "",      "huber",      ".huber",
      "acme.", "a.b.c",      "Acme.x",
      "a.1st", "a.b\n",      "a\".b",
      "a.b c", "a.\xc3\xa9", "a.b23456789012345678901234567890123456789012345678901234567890123"};
  for (size_t i = 0; i < TD_COUNTOF(names); i++) REFUSED(op.name = names[i], "NAMESPACE.NAME");
}

/* Or a release could break a plugin. */
static void no_built_in_name_is_one_that_a_plugin_may_have(void **state) {
  (void)state;
  for (const td_op *row = td_ops; row < td_ops + TD_OP_COUNT; row++) {
    const char *name = row->name;
    for (int i = 0; name; name = row->aliases ? row->aliases[i++] : NULL)
      if (strchr(name, '.') && strncmp(name, "tensor.", 7) != 0 &&
          strncmp(name, "tensord.", 8) != 0)
        fail_msg("%s is in a namespace that is not reserved", name);
  }
}

static void a_cuda_expression_stays_in_its_parentheses(void **state) {
  (void)state;
  static const char *const texts[] = {" ",       "a) + (b", "(a",   "a; b",
                                      "a // b",  "a /* b",  "a }",  "a %>",
                                      "\n#if 0", "a + '('", "a \\", "a \xc3\x97 b"};
  for (size_t i = 0; i < TD_COUNTOF(texts); i++)
    REFUSED(loops[0].cuda = texts[i], "CUDA expression");
}

static void a_later_plugin_loads_unless_it_uses_what_is_new(void **state) {
  (void)state;
  static struct {
    tensord_plugin_loop known;
    uint64_t added;
  } later[2];
  reset();
  for (int i = 0; i < 2; i++) {
    later[i].known = loops[i];
    later[i].known.size = sizeof *later;
  }
  op.loops = &later->known;
  later[1].added = 1;
  assert_refused("loop 1: it sets a member that needs a later tensord");
  later[1].added = 0;
  td_error err;
  const td_op *found;
  assert_ok(td_plugin_add(&plugin, "first", &err));
  assert_ok(td_op_find(op.name, &found, &err));
  assert_non_null(td_as_plugin(found)->loops[TD_I32]);
  assert_refused("taken by an op of first");
}

static void the_row_gives_the_contracts(void **state) {
  (void)state;
  enum {
    BOUNDED = TD_CONTRACT_DETERMINISTIC | TD_CONTRACT_MAX_ULP,
    EXACT = BOUNDED | TD_CONTRACT_EXACT
  };
  static const struct {
    uint64_t flags;
    double max_ulp;
    td_dtype dtype;
    td_contracts want;
  } cases[] = {{0, 0, TD_F32, {TD_CONTRACT_DETERMINISTIC, 0}},
               {0, 3, TD_F32, {BOUNDED, 3}},
               {0, 3, TD_BF16, {BOUNDED, 1}},
               {0, 3, TD_I32, {EXACT, 0}},
               {TENSORD_PLUGIN_EXACT, 0, TD_F16, {EXACT, 0}}};
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    reset();
    op.flags = cases[i].flags;
    op.max_ulp = cases[i].max_ulp;
    td_error err;
    assert_ok(td_plugin_add(&plugin, "file", &err));
    td_dtype result;
    td_contracts got;
    if (!td_op_describe(td_op_at(td_op_count() - 1), cases[i].dtype, &result, &got) ||
        result != cases[i].dtype || got.given != cases[i].want.given ||
        got.max_ulp != cases[i].want.max_ulp)
      fail_msg("case %zu", i);
  }
}

static void the_registry_fills_up(void **state) {
  (void)state;
  td_error err;
  for (reset(); td_op_count() < TD_MAX_ALL_OPS; reset())
    assert_ok(td_plugin_add(&plugin, "file", &err));
  assert_refused("at most 256 ops");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_flaw_is_refused_with_its_cause),
      cmocka_unit_test(a_name_needs_a_namespace),
      cmocka_unit_test(no_built_in_name_is_one_that_a_plugin_may_have),
      cmocka_unit_test(a_cuda_expression_stays_in_its_parentheses),
      cmocka_unit_test(a_later_plugin_loads_unless_it_uses_what_is_new),
      cmocka_unit_test(the_row_gives_the_contracts),
      cmocka_unit_test(the_registry_fills_up),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
