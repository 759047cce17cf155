#include "server/engine/plan_cache.h"

#include "tests/harness/check.h"

/* A backend that only counts its runs. */
typedef struct {
  td_backend base;
  int prepared, alive;
} counter;

typedef struct {
  counter cpu, gpu;
  td_plan_cache *cache;
  td_tenant tenants[2];
} fixture;

enum { CPU, GPU, MOST_NODES = 64 };

static td_cost estimate(td_backend *backend, const td_plan *plan) {
  return (td_cost){.ns = backend->slow_prepare, .workspace_bytes = plan->step_count};
}

static td_status prepare(td_backend *backend, const td_plan *plan, td_run **out_run,
                         td_error *err) {
  (void)err;
  ((counter *)backend)->prepared++;
  ((counter *)backend)->alive++;
  *out_run = (td_run *)plan;
  return TD_OK;
}

static void discard(td_backend *backend, td_run *run) {
  (void)run;
  ((counter *)backend)->alive--;
}

static void open_cache(fixture *f, td_plan_cache_limits limits) {
  static const td_backend_vtable vtable = {
      .estimate = estimate, .prepare = prepare, .discard = discard};
  *f = (fixture){.cpu.base = {.vtable = &vtable, .run_step_bytes = 1000},
                 .gpu.base = {.vtable = &vtable, .slow_prepare = true}};
  f->tenants[1].number = 1;
  td_error err;
  assert_ok(td_plan_cache_create(limits, &f->cache, &err));
  assert_int_equal(td_plan_cache_add_backend(f->cache, &f->cpu.base), CPU);
  assert_int_equal(td_plan_cache_add_backend(f->cache, &f->gpu.base), GPU);
}

static void close_cache(fixture *f) {
  td_plan_cache_destroy(f->cache);
  assert_true(!f->cpu.alive && !f->gpu.alive);
}

/* A plan of so many steps, over a tensor of this length. */
static td_cached_plan *acquire(fixture *f, int tenant, int64_t length, size_t steps) {
  td_program_input input = {.operand.type = {TD_F32, {.rank = 1, .extents = {length}}}};
  td_value_id ids[MOST_NODES + 1];
  td_node nodes[MOST_NODES];
  for (td_value_id i = 0; i <= MOST_NODES; i++) ids[i] = i;
  for (size_t i = 0; i < MOST_NODES; i++) nodes[i] = (td_node){"relu", &ids[i], .input_count = 1};
  td_program program = {&input, 1, nodes, steps, &ids[steps], 1, .unfused = true};
  td_arena arena;
  td_arena_init(&arena, NULL, 0, SIZE_MAX);
  td_error err;
  td_graph graph;
  td_cached_plan *cached;
  assert_ok(td_program_validate(&program, &arena, &graph, &err));
  assert_ok(td_plan_cache_acquire(f->cache, &f->tenants[tenant], &graph, &arena, &cached, &err));
  td_arena_free(&arena);
  return cached;
}

/* Returns whether the plan was in the cache. */
static bool run_on(fixture *f, size_t backend, int64_t length, size_t steps) {
  uint64_t hits = td_plan_cache_report(f->cache).hits;
  td_cached_plan *cached = acquire(f, 0, length, steps);
  td_error err;
  td_run *run;
  bool is_private;
  assert_ok(td_cached_plan_prepare(cached, backend, &run, &is_private, &err));
  assert_ptr_equal(td_cached_plan_run(cached, backend), is_private ? NULL : run);
  if (is_private) discard(&f->gpu.base, run);
  td_cached_plan_release(cached);
  return td_plan_cache_report(f->cache).hits > hits;
}

static void a_hit_has_its_run_and_its_cost_on_each_backend(void **state) {
  (void)state;
  fixture f;
  open_cache(&f, (td_plan_cache_limits){8, TD_MIB, 8});
  assert_false(run_on(&f, GPU, 10, 2));
  for (size_t i = 0; i < 4; i++) assert_true(run_on(&f, i % 2, 10, 2));
  assert_true(f.cpu.prepared == 1 && f.gpu.prepared == 1);
  td_cached_plan *others = acquire(&f, 1, 10, 2);
  assert_null(td_cached_plan_run(others, GPU));
  assert_true(td_cached_plan_cost(others, CPU).ns == 0 && td_cached_plan_cost(others, GPU).ns == 1);
  td_cached_plan_release(others);
  close_cache(&f);
}

static void the_plan_used_longest_ago_goes_but_lives_while_it_is_held(void **state) {
  (void)state;
  fixture f;
  open_cache(&f, (td_plan_cache_limits){2, TD_MIB, 8});
  run_on(&f, CPU, 10, 1);
  run_on(&f, CPU, 20, 1);
  td_cached_plan *held = acquire(&f, 0, 20, 1);
  assert_true(run_on(&f, CPU, 10, 1));
  assert_false(run_on(&f, CPU, 30, 1));
  assert_true(run_on(&f, CPU, 10, 1));
  assert_int_equal(held->plan.slot_bytes[0], 80);
  assert_int_equal(f.cpu.alive, 3);
  td_cached_plan_release(held);
  assert_int_equal(f.cpu.alive, 2);
  assert_false(run_on(&f, CPU, 20, 1));
  close_cache(&f);
}

static void bytes_are_bounded_and_a_huge_plan_displaces_none(void **state) {
  (void)state;
  enum { LIMIT = 100000 };
  fixture f;
  open_cache(&f, (td_plan_cache_limits){1000, LIMIT, 8});
  for (int64_t length = 2; length < 100; length++) run_on(&f, CPU, length, 2);
  td_plan_cache_use before = td_plan_cache_report(f.cache);
  assert_in_range(before.bytes, LIMIT * 3 / 4, LIMIT);
  for (int i = 0; i < 2; i++) assert_false(run_on(&f, CPU, 10, MOST_NODES));
  assert_int_equal(td_plan_cache_report(f.cache).bytes, before.bytes);
  assert_int_equal(f.cpu.alive, before.plans);
  close_cache(&f);
}

static void runs_that_keep_kernels_loaded_have_a_bound_of_their_own(void **state) {
  (void)state;
  fixture f;
  open_cache(&f, (td_plan_cache_limits){100, TD_MIB, 8});
  run_on(&f, CPU, 1000, 4);
  for (int64_t length = 2; length < 10; length++) run_on(&f, GPU, length, 4);
  assert_int_equal(f.gpu.alive, 2);
  assert_false(run_on(&f, GPU, 2, 9));
  assert_true(run_on(&f, GPU, 2, 9));
  assert_true(f.gpu.alive == 2 && f.gpu.prepared == 10);
  assert_true(run_on(&f, CPU, 1000, 4));
  close_cache(&f);
}

static void a_flood_of_plans_displaces_no_more_than_its_part(void **state) {
  (void)state;
  fixture f;
  open_cache(&f, (td_plan_cache_limits){8, TD_MIB, 8});
  for (int64_t length = 2; length < 8; length++) run_on(&f, CPU, length, 1);
  for (int64_t length = 2; length < 50; length++) td_cached_plan_release(acquire(&f, 1, length, 1));
  assert_int_equal(td_plan_cache_report(f.cache).plans, 8);
  for (int64_t length = 7; length >= 3; length--)
    assert_int_equal(run_on(&f, CPU, length, 1), length > 3);
  close_cache(&f);
}

static void the_measured_time_follows_runs_and_one_cut_short_only_raises_it(void **state) {
  (void)state;
  static const struct {
    int64_t us;
    bool whole;
    int64_t measured_us;
  } runs[] = {{10, true, 0},     {400, false, 400}, {800, true, 500},
              {100, false, 500}, {900, false, 900}, {100, true, 700}};
  fixture f;
  open_cache(&f, (td_plan_cache_limits){8, TD_MIB, 8});
  td_cached_plan *cached = acquire(&f, 0, 10, 1);
  for (size_t i = 0; i < TD_COUNTOF(runs); i++) {
    td_cached_plan_note_run(cached, CPU, runs[i].us * 1000, runs[i].whole);
    assert_int_equal(td_cached_plan_measured(cached, CPU), runs[i].measured_us * 1000);
  }
  assert_int_equal(td_cached_plan_measured(cached, GPU), 0);
  td_cached_plan_release(cached);
  close_cache(&f);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_hit_has_its_run_and_its_cost_on_each_backend),
      cmocka_unit_test(the_plan_used_longest_ago_goes_but_lives_while_it_is_held),
      cmocka_unit_test(bytes_are_bounded_and_a_huge_plan_displaces_none),
      cmocka_unit_test(runs_that_keep_kernels_loaded_have_a_bound_of_their_own),
      cmocka_unit_test(a_flood_of_plans_displaces_no_more_than_its_part),
      cmocka_unit_test(the_measured_time_follows_runs_and_one_cut_short_only_raises_it),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
