/* The forecast must take every result of the CPU backend, and refuse one that is a little off. */
#include "client/cli/bench/forecast.h"

#include <math.h>
#include <stdio.h>

#include "client/cli/bench/entry_program.h"
#include "kernels/cpu/cpu.h"
#include "kernels/ops/registry.h"
#include "tests/harness/check.h"
#include "tests/harness/one_op.h"

static td_backend *cpu;
static td_error err;

typedef struct {
  td_scenario scenario;
  td_entry_program made;
  td_forecast forecast;
  char *result;
} trial;

static void compute(trial *t) {
  td_entry_program *made = &t->made;
  size_t count = made->program.input_count;
  td_plan plan;
  const td_element *scalars;
  assert_ok(td_plan_build(&made->graph, &made->arena, &plan, &scalars, &err));
  t->result = malloc(plan.slot_bytes[count] + 1);
  td_buffer slots[64], *bound[64];
  assert_true(count < TD_COUNTOF(slots));
  for (size_t i = 0; i <= count; i++) {
    void *data = i < count ? (void *)made->inputs[i].operand.constant : t->result;
    slots[i] = (td_buffer){.data = data, .bytes = plan.slot_bytes[i], .references = 1};
    bound[i] = &slots[i];
  }
  assert_ok(td_backend_execute(cpu, &plan, bound, scalars, &err));
  made->result = td_plan_output_type(&plan, 0, t->result);
}

/* Returns false if the entry is refused. */
static bool begin(trial *t, const char *kind, const char *text, const char *settings,
                  uint64_t seed) {
  char file[1024];
  snprintf(file, sizeof file, "{%s, mix: [{%s: '%s'}]}", settings, kind, text);
  *t = (trial){0};
  td_scenario_init(&t->scenario);
  assert_ok(td_scenario_parse(&t->scenario, "s", file, strlen(file), &err));
  if (td_entry_program_make(&t->scenario, t->scenario.entries, NULL, &t->made, &err) != TD_OK)
    return false;
  assert_ok(td_entry_program_fill(&t->made, seed, &err));
  if (td_forecast_make(&t->made.graph, &t->forecast, &err) != TD_OK) return false;
  compute(t);
  if (td_forecast_check(&t->forecast, t->result, &err) != TD_OK)
    fail_msg("%s, seed %d: %s", file, (int)seed, err.text);
  return true;
}

static void end(trial *t) {
  free(t->result);
  td_forecast_free(&t->forecast);
  td_entry_program_free(&t->made);
  td_scenario_free(&t->scenario);
}

/* Moves the last element by a share of itself, or an integer by one. */
static void assert_spoiling_is_found(trial *t, double share) {
  td_dtype dtype = t->made.result.dtype;
  char *last = t->result + td_type_bytes(&t->made.result) - td_dtype_size(dtype);
  if (td_is_complex(dtype)) { /* The imaginary part alone, by a share of the modulus. */
    td_scalar z = td_scalar_read(dtype, last);
    z.imag += share * fmax(hypot(z.f, z.imag), 1e-30);
    memcpy(last, td_scalar_cast(z, dtype).bytes, td_dtype_size(dtype));
  } else if (td_is_float(dtype)) {
    double x = td_scalar_read(dtype, last).f;
    x = isfinite(x) && x != 0 ? x * (1 + share) : 1;
    memcpy(last, td_scalar_cast(td_scalar_float(x), dtype).bytes, td_dtype_size(dtype));
  } else {
    *last ^= 1;
  }
  if (td_forecast_check(&t->forecast, t->result, &err) == TD_OK)
    fail_msg("a wrong %s passed for %s", td_dtype_name(dtype), t->scenario.entries->text);
}

static void every_op_with_its_default_inputs(void **state) {
  (void)state;
  for (const td_op *op = td_ops; op < td_ops + TD_OP_COUNT; op++) {
    int dtypes = 0;
    if (op->kind == TD_OP_ROUTINE) continue;
    for (int dtype = 0; dtype < TD_DTYPE_COUNT && !op->internal; dtype++) {
      char settings[64];
      snprintf(settings, sizeof settings, "dtype: %s, shape: 9x33", td_dtype_name((td_dtype)dtype));
      trial t;
      if (begin(&t, "op", op->name, settings, 1)) {
        dtypes++;
        assert_spoiling_is_found(&t, 0.03);
      }
      end(&t);
    }
    bool needs_attribute =
        op->kind == TD_OP_VIEW || op->form == TD_FORM_CREATION || op->id == TD_OP_cast;
    if (!op->internal && !needs_attribute && dtypes < 4) fail_msg("%s: %s", op->name, err.text);
  }
}

static void every_routine_op(void **state) {
  (void)state;
  static const char *const attributes[TD_OP_COUNT] = {[TD_OP_max_pool] = "window: 2",
                                                      [TD_OP_avg_pool] = "window: 2",
                                                      [TD_OP_topk] = "k: 2",
                                                      [TD_OP_argtopk] = "k: 2",
                                                      [TD_OP_cumulative_sum] = "axis: 1",
                                                      [TD_OP_cumulative_prod] = "axis: 1",
                                                      [TD_OP_conv] = "activation: relu",
                                                      [TD_OP_pad] = "mode: wrap, after: [1, 2, 3]"};
  for (const td_op *op = td_ops; op < td_ops + TD_OP_COUNT; op++) {
    if (op->kind != TD_OP_ROUTINE) continue;
    char kind[96];
    snprintf(kind, sizeof kind, "attributes: {%s}, op",
             attributes[op->id] ? attributes[op->id] : "");
    trial t;
    const char *shape = op->id == TD_OP_searchsorted ? "shape: 99" : "shape: 3x9x9";
    if (!begin(&t, kind, op->name, shape, 1)) fail_msg("%s: %s", op->name, err.text);
    assert_spoiling_is_found(&t, 0.03);
    end(&t);
  }
}

static void usual_programs_are_held_tightly(void **state) {
  (void)state;
  static const struct {
    const char *text;
    double share;
  } cases[] = {
      {"(a * b + 1.5) / b - a[::-1]", 1.3e-7},
      {"sum(gelu(a * 1.5 + b), axis=1)", 3e-5},
      {"a / sqrt(sum(a * a, axis=-1, keepdims=True))", 1e-5},
      {"exp(a) / sum(exp(a), axis=1, keepdims=True)", 1e-5},
      {"argmax(sum(a * b, axis=1))", 0},
      {"argmin(tanh(a), axis=0)", 0},
      {"sum(sigmoid(a) > 0.8)", 0},
      {"where(exp(a) == exp(b), a, b)", 1.3e-7},
      {"tanh(a @ permute_dims(b))", 1e-2},
      {"layer_norm(a, None, b[0]) + 1", 1e-2},
      {"topk(concat(exp(a), b), k=3)", 1e-5},
      {"concat(a, b, a, b, a, b, axis=1)", 1.3e-7},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    trial t;
    assert_true(begin(&t, "program", cases[i].text, "shape: 17x100", 1));
    assert_int_equal(t.forecast.unbounded, 0);
    assert_spoiling_is_found(&t, cases[i].share);
    end(&t);
  }
}

static void what_rounding_decides_is_counted(void **state) {
  (void)state;
  trial t;
  assert_true(begin(&t, "program", "1 / (exp(log(a)) - a)", "shape: 50", 1));
  assert_int_equal(t.forecast.unbounded, 50);
  end(&t);
}

/* Each # becomes an expression. Many of these cancel, or decide on a near tie. */
static void draw_expression(td_text *out, int depth, uint64_t *random) {
  static const char *const forms[] = {"(# + #)",
                                      "(# - #)",
                                      "(# * #)",
                                      "(# / #)",
                                      "(# % #)",
                                      "(# // #)",
                                      "(abs(#) ** #)",
                                      "exp(#)",
                                      "log(#)",
                                      "sqrt(#)",
                                      "tanh(#)",
                                      "gelu(#)",
                                      "gelu_erf(#)",
                                      "silu(#)",
                                      "sigmoid(#)",
                                      "relu(#)",
                                      "maximum(#, #)",
                                      "where(# < #, #, b)",
                                      "where(# == #, a, #)",
                                      "(# * 1e3)",
                                      "(exp(log(abs(a))) - abs(#))",
                                      "(silu(a) - a * sigmoid(#))",
                                      "cast(#, dtype=f16)",
                                      "(a * cast(#, dtype=i32))",
                                      "sum(#, axis=1, keepdims=True)",
                                      "mean(#, axis=0, keepdims=True)",
                                      "prod(#, axis=0, keepdims=True)",
                                      "max(#, axis=1, keepdims=True)",
                                      "(a + argmax(#, axis=1, keepdims=True))",
                                      "(b + argmin(#, axis=0, keepdims=True))",
                                      "(b * all(#, axis=0, keepdims=True))",
                                      "(b * any(#, axis=0, keepdims=True))"};
  uint64_t pick = td_test_random(random);
  for (const char *c = depth ? forms[pick % TD_COUNTOF(forms)] : pick % 3 ? "a" : "b"; *c; c++) {
    if (*c == '#')
      draw_expression(out, depth > 1 ? depth - 1 - (int)(td_test_random(random) % 2) : 0, random);
    else
      td_text_append(out, c, 1);
  }
}

static void no_random_program_raises_a_false_alarm(void **state) {
  (void)state;
  static const char *const settings[] = {"shape: 5x37", "shape: 5x37, range: [-20, 20]",
                                         "shape: 5x37, dtype: f64", "shape: 5x37, dtype: f16",
                                         "shape: 5x37, dtype: bf16, range: [-5, 5]"};
  for (uint64_t seed = 0; seed < 2500; seed++) {
    uint64_t random = seed;
    td_text text = {0};
    draw_expression(&text, 4, &random);
    trial t;
    if (!begin(&t, "program", text.data, settings[seed % TD_COUNTOF(settings)], seed))
      fail_msg("%s: %s", text.data, err.text);
    end(&t);
    td_text_free(&text);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_op_with_its_default_inputs),
      cmocka_unit_test(every_routine_op),
      cmocka_unit_test(usual_programs_are_held_tightly),
      cmocka_unit_test(what_rounding_decides_is_counted),
      cmocka_unit_test(no_random_program_raises_a_false_alarm),
  };
  td_host_pool *pool;
  assert_ok(td_host_pool_create(0, &pool, &err));
  assert_ok(td_cpu_open(&(td_cpu_options){.threads = 1}, pool, &cpu, &err));
  int failed = cmocka_run_group_tests(tests, NULL, NULL);
  cpu->vtable->destroy(cpu);
  td_host_pool_destroy(pool);
  return failed;
}
