#include "client/cli/bench/scenario.h"

#include <stdio.h>

#include "client/cli/bench/mix.h"
#include "tests/harness/check.h"

static td_scenario scenario;
static td_error err;

static td_status load(const char *text) {
  td_scenario_free(&scenario);
  td_scenario_init(&scenario);
  TD_TRY(td_scenario_parse(&scenario, "s.yaml", text, strlen(text), &err));
  TD_TRY(td_scenario_check(&scenario, &err));
  return td_mix_validate(&scenario, &err);
}

#define ADD "mix: [{op: add}]\n"

static void dtypes_and_shapes_share_the_weight(void **state) {
  (void)state;
  assert_ok(
      load("mix:\n- {op: add, weight: 6, dtypes: [f32, int8], shapes: [4, [2, 3], 5x1], "
           "thresholds: [p99.9 <= 1.5ms]}\n- op: relu\n- op: relu"));
  static const char *const names[] = {"add f32[4]",  "add f32[2,3]", "add f32[5,1]", "add i8[4]",
                                      "add i8[2,3]", "add i8[5,1]",  "relu",         "relu #2"};
  assert_int_equal(scenario.entry_count, TD_COUNTOF(names));
  for (size_t i = 0; i < TD_COUNTOF(names); i++) {
    assert_string_equal(scenario.entries[i].name, names[i]);
    assert_true(scenario.entries[i].weight == 1);
  }
  assert_int_equal(scenario.threshold_count, 6);
  const td_threshold *last = &scenario.thresholds[5];
  assert_true(last->metric == TD_METRIC_P999 && last->limit == 1.5e6 && last->entry == 5 &&
              last->tenant == TD_EVERY && last->passes_if == (TD_BELOW | TD_EQUAL));
}

static void stages_follow_one_another(void **state) {
  (void)state;
  assert_ok(load(ADD "rate: 100\nstages: [{ramp: 1s, rate: 2k}, {spike: 2s, rate: 9000/s}, "
                     "{hold: 3s, name: calm}, {ramp: 4s, rate: 0}]"));
  static const td_stage want[] = {{"1 ramp", TD_STAGE_RAMP, 1, 100, 2000},
                                  {"2 spike", TD_STAGE_SPIKE, 2, 9000, 9000},
                                  {"calm", TD_STAGE_HOLD, 3, 2000, 2000},
                                  {"4 ramp", TD_STAGE_RAMP, 4, 2000, 0}};
  assert_true(scenario.load.stages_are_rates && scenario.load.stage_count == TD_COUNTOF(want));
  for (size_t i = 0; i < TD_COUNTOF(want); i++) {
    const td_stage *got = &scenario.load.stages[i];
    assert_string_equal(got->name, want[i].name);
    assert_true(got->kind == want[i].kind && got->from == want[i].from && got->to == want[i].to);
    assert_int_equal(got->duration_ns, want[i].duration_ns * 1000000000);
  }
}

static void sweeps_double(void **state) {
  (void)state;
  const td_sweep *sweep = &scenario.sweep;
  assert_ok(load(ADD "sweep: {concurrency: [1, 3..20]}"));
  static const double levels[] = {1, 3, 6, 12, 20};
  assert_int_equal(sweep->count, TD_COUNTOF(levels));
  for (size_t i = 0; i < TD_COUNTOF(levels); i++) assert_true(sweep->levels[i] == levels[i]);
  assert_ok(td_scenario_set_sweep(&scenario, "shape=7, 2x5..8x5", &err));
  assert_true(sweep->over == TD_SWEEP_SHAPE && sweep->count == 4);
  assert_string_equal(td_format_shape(&sweep->shapes[2]).text, "[4,5]");
}

static void a_mistake_names_its_key(void **state) {
  (void)state;
  static const char *const cases[][2] = {
      {"rate: 5", "s.yaml:1: a scenario needs a mix"},
      {"mix: []", "mix: the list is empty"},
      {"mix: [add]", "mix[0]: expected a map of KEY: VALUE, and found 'add'"},
      {"mix:\n- op: add\n- op: gleu",
       "s.yaml:3: mix[1].op: unknown op 'gleu'; the nearest is 'gelu'"},
      {"mix:\n- op: add\n  wieght: 2",
       "s.yaml:3: mix[0].wieght: unknown key; did you mean 'weight'?"},
      {"mix: [{op: add, weight: lots}]", "mix[0].weight: 'lots' is not a number"},
      {"mix: [{op: add, weight: 0}]", "mix[0].weight: a weight is from"},
      {"mix: [{op: add, program: a}]", "mix[0].program: give op or program, not both"},
      {"mix: [{name: x}]", "mix[0]: an entry needs an op or a program"},
      {"mix: [{op: add, dtypes: [f32, f33]}]", "mix[0].dtypes[1]: "},
      {"mix: [{op: add, dtype: [f32, f16]}]", "several as dtypes"},
      {"mix: [{op: add, shape: [2x2, 3x3]}]", "several as shapes"},
      {"mix: [{op: add, shape: [1,024]}]", "no commas"},
      {"mix: [{op: add, data: residnet}]", "did you mean 'resident'?"},
      {"mix: [{op: add, dtype: u8, range: [-1, 1]}]", "goes to -1, which u8 cannot hold"},
      {"mix: [{op: add, dtype: f16, range: [0, 1e6]}]", "which f16 cannot hold"},
      {"mix: [{op: add, dtype: i8, range: [.1, .9]}]", "no whole number"},
      {"mix: [{op: add, inputs: [{shape: 2}, {shape: 3}]}]", "mix[0].op: add: shapes [2] and [3]"},
      {"mix: [{op: add, inputs: [2x2, 1]}]", "mix[0].inputs[0]: an input is a number, or a tensor"},
      {"mix: [{op: add, shape: 1000000x1000}]", "less than 2 GiB"},
      {"mix: [{op: sum, attributes: {axsi: 0}}]", "axsi"},
      {"mix: [{op: add, name: x}, {op: sub, name: x}]", "mix[1]: two entries have the name 'x'"},
      {"mix: [{program: a + gleu(b)}]", "program: column 5, in 'gleu(b)': unknown op 'gleu'"},
      {"mix: [{program: a +}]", "mix[0].program: column 4: "},
      {"mix: [{program: a + c, inputs: {a: {}}}]", "'c' is not among the entry's inputs"},
      {"mix: [{program: -a, inputs: {a: {}, b: {}}}]", "does not use its input 'b'"},
      {"mix: [{program: 1 + 2}]", "no op on a tensor"},
      {"mix: [{op: add, tenant: b}]", "the scenario has no tenants"},
      {"mix: [{op: add, tenant: bach}]\ntenants: [{name: x}, {name: batch}]", "nearest is 'batch'"},
      {"mix: [{op: add, tenant: a}]\ntenants: [{name: a}, {name: b}]", "tenants[1]: no entry"},
      {ADD "tenants: [{name: a}, {name: a}]", "two tenants"},
      {ADD "tenants: [{name: a, token: x}]", "use token_file or token_env"},
      {ADD "tenants: [{name: a, token_env: NO_SUCH_TOKEN}]",
       "tenants[0].token_env: the environment"},
      {ADD "tenants: [{name: a, token_file: absent}]", "tenants[0].token_file: cannot read"},
      {ADD "rate: 1,500", "s.yaml:2: rate: '1,500' is not a rate"},
      {ADD "rate:", "rate: expected a single value, and found no value"},
      {ADD "concurrency: 1.5", "concurrency: "},
      {ADD "duration: 0", "duration: it must be longer than 0"},
      {ADD "arrival: poisson", "needs a rate"},
      {ADD "thresholds: [p98 < 1ms]", "thresholds[0]: unknown measure 'p98'"},
      {ADD "thresholds: [p99 < 5]", "needs a unit"},
      {ADD "thresholds: [error_rate < 5]", "not a share"},
      {ADD "thresholds: {p99: 5ms}", "expected a list, such as"},
      {ADD "search: {p99: 5}", "search.p99: '5' needs a unit"},
      {ADD "search: {p99: 5ms, min_rate: 9, max_rate: 8}", "above its max_rate"},
      {ADD "stages: [{rate: 5}]", "stages[0]: a stage needs ramp, hold or spike"},
      {ADD "stages: [{hold: 1s}]", "needs a rate or a concurrency"},
      {ADD "stages: [{hold: 1s, rate: 0}]", "no stage has any load"},
      {ADD "stages: [{hold: 1s, rate: 1}, {hold: 1s, concurrency: 1}]",
       "stages[1].concurrency: all"},
      {ADD "stages: [{hold: 1s, rate: 1}]\nduration: 1s", "give stages or duration"},
      {ADD "sweep: {rate: 8..4}", "sweep.rate: '8..4' must rise"},
      {ADD "sweep: {shape: 4x4..8x8}", "only in the first extent"},
      {"mix: [{op: add, shape: 4}]\nsweep: {shape: [1, 2]}", "would change nothing"},
      {"mix: [{op: sum, attributes: {axis: 1}}]\nsweep: {shape: [2x2, 4]}", "mix[0].op: sum: "},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    if (load(cases[i][0]) == TD_OK) fail_msg("%s was taken", cases[i][0]);
    assert_mentions(err.text, cases[i][1]);
  }
}

/* Nothing is sent: a client connects with its first call. */
static void every_stretch_keeps_to_the_weights(void **state) {
  (void)state;
  assert_ok(
      load("tenants: [{name: a, weight: 3}, {name: b}]\nconnections: 2\nshape: 8\n"
           "mix: [{op: add, weight: 8}, {op: sum, weight: 2, tenant: b}]"));
  td_command_line line = {.globals[TD_GLOBAL_ADDR] = (char[]){"unix:absent"}};
  td_mix *mix;
  assert_int_equal(td_mix_open(&line, &scenario, NULL, &mix), TD_EXIT_DONE);
  for (uint64_t first = 0; first < 5000; first += 50) {
    int counts[2][2] = {{0}};
    for (uint64_t i = first; i < first + 100; i++) {
      const td_shot *shot = td_mix_pick(mix, i, 0);
      counts[shot->entry][shot->tenant]++;
      assert_int_equal(shot->bytes_sent, shot->entry ? 32 : 64);
      assert_int_equal(shot->bytes_received, shot->entry ? 4 : 32);
      assert_ptr_not_equal(shot->client, td_mix_pick(mix, i, 1)->client);
    }
    assert_in_range(counts[0][0], 57, 63);
    assert_in_range(counts[0][1], 17, 23);
    assert_int_equal(counts[1][0], 0);
    assert_in_range(counts[1][1], 17, 23);
  }
  assert_string_equal(td_mix_describe(mix, 0), "add(f32 [8], f32 [8])");
  td_mix_close(mix);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(dtypes_and_shapes_share_the_weight),
      cmocka_unit_test(stages_follow_one_another),
      cmocka_unit_test(sweeps_double),
      cmocka_unit_test(a_mistake_names_its_key),
      cmocka_unit_test(every_stretch_keeps_to_the_weights),
  };
  td_scenario_init(&scenario);
  int failed = cmocka_run_group_tests(tests, NULL, NULL);
  td_scenario_free(&scenario);
  return failed;
}
