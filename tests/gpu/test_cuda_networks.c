/* A small network that is launched again and again: when it replays as a graph, and what becomes of
 * it when a library or a recording fails. */
#include <math.h>
#include <stdio.h>

#include "kernels/ref/ref.h"
#include "tests/gpu/fixture.h"
#include "tests/harness/nodes.h"
#include "tests/harness/one_op.h"

enum { IDS, TABLE, WEIGHT, BIAS, IMAGE, FILTER, FACTOR, INPUTS, TEXT = INPUTS, PICTURE, SLOTS };
enum { WORDS = 5, TOKENS = 3, WIDTH = 8 };

static const td_type types[] = {
    [IDS] = {TD_I64, {1, {TOKENS}}},
    [TABLE] = {TD_F32, {2, {WORDS, WIDTH}}},
    [WEIGHT] = {TD_F32, {2, {WIDTH, WIDTH}}},
    [BIAS] = {TD_F32, {1, {WIDTH}}},
    [IMAGE] = {TD_F32, {3, {1, 1100, WIDTH}}}, /* Too large for the tray. */
    [FILTER] = {TD_F32, {3, {WIDTH, 1, WIDTH}}},
};

static const td_attr first_axis = {"axis", .scalar = {TD_KIND_SIGNED, .i = 0}};
static const td_attr then_relu[] = {{"activation", TD_VALUE_STRING, .string = "relu"},
                                    {"channels_last", .scalar = {TD_KIND_BOOL, .i = 1}}};
static const td_node nodes[] = {
    NODE_WITH("take", &first_axis, TABLE, IDS),
    NODE_WITH("matmul", then_relu, INPUTS, WEIGHT, BIAS),
    NODE("mul", INPUTS + 1, FACTOR),
    {"conv", VALUES(IMAGE, FILTER, BIAS), then_relu, 2},
};

static td_host_pool *memory;
static td_backend *ref;
static td_arena arena;
static td_plan plan;
static td_element scalars[4];
static td_buffer *host[SLOTS], *bound[SLOTS], *wanted[SLOTS];
static td_run *run;
static td_text logged;
static uint64_t seed;

static void keep_line(bool is_warning, const char *line) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&lock);
  td_text_printf(&logged, "%s: %s\n", is_warning ? "warning" : "info", line);
  pthread_mutex_unlock(&lock);
}

static void refill(int slot) {
  for (int64_t i = 0; i < td_shape_count(&types[slot].shape); i++) {
    if (slot == IDS)
      ((int64_t *)host[slot]->data)[i] = (int64_t)(td_test_random(&seed) % WORDS);
    else
      ((float *)host[slot]->data)[i] = (float)td_test_uniform(&seed) - 0.5f;
  }
}

static void make_resident(int slot) {
  td_buffer *old = bound[slot];
  refill(slot);
  EXPECT_OK(gpu->vtable->alloc(gpu, TD_MEMORY_DEVICE, host[slot]->bytes, &bound[slot], &err));
  EXPECT_OK(gpu->vtable->copy(gpu, bound[slot], 0, host[slot], 0, host[slot]->bytes, &err));
  td_buffer_release(old);
}

static void set_factor(double factor) {
  assert_int_equal(plan.scalar_count, 1);
  scalars[0] = td_scalar_cast(td_scalar_float(factor), TD_F32);
}

static void start(td_cuda_tuning tuning) {
  td_program_input inputs[INPUTS] = {
      [FACTOR].operand = {.weak = true, .scalar = td_scalar_float(2)}};
  for (int i = 0; i < FACTOR; i++) inputs[i].operand.type = types[i];
  td_program program = {
      inputs, INPUTS, nodes, TD_COUNTOF(nodes), VALUES(INPUTS + 2, INPUTS + 3), .require = 0};
  td_graph graph;
  td_arena_init(&arena, NULL, 0, TD_MIB);
  EXPECT_OK(td_program_validate(&program, &arena, &graph, &err));
  EXPECT_OK(td_plan_build(&graph, &arena, &plan, NULL, &err));
  set_factor(2);
  EXPECT_OK(td_host_pool_create(0, &memory, &err));
  EXPECT_OK(td_ref_open(memory, &ref, &err));
  tuning.thresholds.library_terms = 0;
  EXPECT_OK(try_open((td_gpu_options){.log = keep_line}, tuning, &err));
  for (int slot = 0; slot < SLOTS; slot++) {
    EXPECT_OK(td_host_pool_alloc(memory, plan.slot_bytes[slot], &host[slot], &err));
    bound[slot] = td_buffer_retain(host[slot]);
    if (slot < INPUTS)
      wanted[slot] = td_buffer_retain(host[slot]);
    else
      EXPECT_OK(td_host_pool_alloc(memory, plan.slot_bytes[slot], &wanted[slot], &err));
  }
  make_resident(TABLE);
  make_resident(WEIGHT);
  make_resident(FILTER);
  EXPECT_OK(gpu->vtable->prepare(gpu, &plan, &run, &err));
}

static int stop(void **state) {
  if (!memory) return 0;
  gpu->vtable->discard(gpu, run);
  assert_int_equal(standin.graphs, 0);
  for (int slot = 0; slot < SLOTS; slot++) {
    td_buffer_release(host[slot]);
    td_buffer_release(bound[slot]);
    td_buffer_release(wanted[slot]);
  }
  ref->vtable->destroy(ref);
  td_host_pool_destroy(memory);
  memory = NULL;
  td_arena_free(&arena);
  td_text_free(&logged);
  return tear_down(state);
}

/* Launches with new inputs, of which one is NaN, and checks the results if that succeeds. */
static td_status launch(td_error *err) {
  refill(IDS);
  refill(BIAS);
  refill(IMAGE);
  ((float *)host[IMAGE]->data)[0] = NAN;
  TD_TRY(td_backend_launch_and_wait(gpu, run, bound, scalars, err));
  TD_TRY(td_backend_execute(ref, &plan, wanted, scalars, err));
  for (int slot = TEXT; slot < SLOTS; slot++) {
    const float *got = host[slot]->data, *want = wanted[slot]->data;
    for (size_t i = 0; i < plan.slot_bytes[slot] / sizeof *got; i++)
      EXPECT(isnan(want[i]) ? isnan(got[i]) : fabsf(got[i] - want[i]) < 1e-5f,
             "element %zu of slot %d is %g and not %g", i, slot, got[i], want[i]);
  }
  return TD_OK;
}

static void expect_replays(int launches, long replays) {
  long before = standin.replays;
  for (int i = 0; i < launches; i++) EXPECT_OK(launch(&err));
  assert_int_equal(standin.replays - before, replays);
}

static void a_plan_replays_from_its_second_launch(void **state) {
  (void)state;
  start(TD_CUDA_TUNING);
  expect_replays(1, 0);
  expect_replays(1, 1);
  long copies = standin.copies;
  expect_replays(1, 1);
  assert_int_equal(standin.graphs, 1);
  assert_int_equal(standin.copies - copies, 4); /* The tray and the image, each way. */
  assert_mentions(logged.data, "info: cuda:0 replays plans as CUDA graphs");
}

static void a_graph_serves_only_its_own_scalars_and_buffers(void **state) {
  (void)state;
  start(TD_CUDA_TUNING);
  expect_replays(2, 1);
  set_factor(3);
  expect_replays(2, 1);
  make_resident(WEIGHT);
  expect_replays(2, 1);
  for (int i = 4; i < 8; i++) {
    set_factor(i);
    expect_replays(1, 0);
  }
  assert_int_equal(standin.graphs, 3);
}

static void a_replay_reports_a_bad_index_and_serves_on(void **state) {
  (void)state;
  start(TD_CUDA_TUNING);
  expect_replays(2, 1);
  ((int64_t *)host[IDS]->data)[1] = -77;
  EXPECT_FAILURE(td_backend_launch_and_wait(gpu, run, bound, scalars, &err), BAD_INDEX, "-77");
  assert_int_equal(standin.replays, 2);
  expect_replays(1, 1);
}

static void graphs_and_their_memory_are_bounded(void **state) {
  td_cuda_tuning tuning = TD_CUDA_TUNING;
  tuning.recorded_launches = 128;
  start(tuning);
  long resident = standin.device_bytes[0];
  for (int i = 0; i < 4; i++) {
    set_factor(i);
    expect_replays(2, 1);
  }
  assert_int_equal(standin.graphs, 2);
  gpu->vtable->trim(gpu);
  assert_int_equal(standin.graphs, 2);
  gpu->vtable->discard(gpu, run);
  gpu->vtable->trim(gpu);
  assert_int_equal(standin.device_bytes[0], resident);
  EXPECT_OK(gpu->vtable->prepare(gpu, &plan, &run, &err));
  expect_replays(2, 1);
  stop(state);

  tuning.booth_bytes = 4096;
  start(tuning);
  expect_replays(3, 0);
}

static void a_long_graph_is_cut_so_that_others_may_go_between(void **state) {
  (void)state;
  td_cuda_tuning tuning = TD_CUDA_TUNING;
  tuning.slices.shared = 5 * TD_CUDA_KERNEL_NS / 2 / TD_CUDA_BLOCK_NS;
  start(tuning);
  expect_replays(3, 4);
  assert_int_equal(standin.graphs, 2);
}

static void a_plan_that_cannot_be_recorded_runs_all_the_same(void **state) {
  (void)state;
  start(TD_CUDA_TUNING);
  standin.spoils_captures = true;
  expect_replays(5, 0);
  assert_mentions(logged.data, "warning: cuda:0 runs a plan without a CUDA graph");
  standin.spoils_captures = false;
  expect_replays(2, 0);
}

static void any_call_of_a_recording_may_fail(void **state) {
  (void)state;
  start(TD_CUDA_TUNING);
  int survived = 0;
  for (long call = 1, reached = true; reached; call++) {
    gpu->vtable->discard(gpu, run);
    gpu->vtable->trim(gpu);
    EXPECT_OK(gpu->vtable->prepare(gpu, &plan, &run, &err));
    expect_replays(1, 0);
    td_error first;
    standin.failure = cudaErrorUnknown;
    standin.fail_at_call = call;
    td_status status = launch(&first);
    reached = atomic_exchange(&standin.fail_at_call, 0) <= 0;
    survived += reached && status == TD_OK;
    expect_replays(1, 1);
  }
  /* Those for the booth, the two kernels, the capture and the graph. */
  assert_in_range(survived, 8, 12);
}

static void a_library_is_used_only_as_far_as_it_is_right(void **state) {
  static const struct {
    standin_vendor vendor;
    long calls; /* In a launch. */
    const char *words[2];
  } cases[] = {
      {STANDIN_SOUND,
       2,
       {"uses cuBLASLt 1 for f32 matmul with sums and relu",
        "uses cuDNN 1 for f32 conv with sums and relu"}},
      {STANDIN_LOSES_NAN,
       2,
       {"uses cuBLASLt 1 for f32 matmul with sums fused",
        "uses cuDNN 1 for f32 conv with sums fused"}},
      {STANDIN_ABSENT, 0, {"in place of cuBLASLt: there is no libcublasLt", "in place of cuDNN"}},
      {STANDIN_REFUSES, 0, {"not use cuBLASLt 1 for f32 matmul of one shape", "not use cuDNN"}},
      {STANDIN_FAILS, 0, {"warning: cuda:0 does not use cuBLASLt", "conv: it gave status"}},
      {STANDIN_WRONG, 0, {"warning: cuda:0 does not use cuDNN", "matmul: in a trial it gave"}},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    standin.vendor = cases[i].vendor;
    start(TD_CUDA_TUNING);
    long calls = standin.vendor_calls;
    expect_replays(2, 1);
    assert_int_equal(standin.vendor_calls - calls, 2 * cases[i].calls);
    for (int k = 0; k < 2; k++) assert_mentions(logged.data, cases[i].words[k]);
    stop(state);
  }
}

static void a_library_may_fail_after_its_trial(void **state) {
  for (int launches = 0; launches < 2; launches++) {
    start(TD_CUDA_TUNING);
    expect_replays(launches, 0);
    standin.vendor = STANDIN_FAILS;
    expect_replays(2, 1);
    assert_mentions(logged.data, "warning: cuda:0 stops using cuBLASLt");
    assert_mentions(logged.data, "warning: cuda:0 stops using cuDNN");
    stop(state);
  }
}

static void a_pooled_maximum_has_the_right_zero(void **state) {
  for (int mixes = 0; mixes < 2; mixes++) {
    standin.vendor = mixes ? STANDIN_MIXES_ZEROS : STANDIN_SOUND;
    start(TD_CUDA_TUNING);
    float x[] = {-0.0f, 0.0f}, y = 1;
    td_program_input input = {.operand.type = {TD_F32, {3, {1, 1, 2}}}};
    td_attr window = LIST("window", 2);
    td_buffer in = {.data = x, .bytes = sizeof x}, out = {.data = &y, .bytes = sizeof y};
    td_one_op pool;
    EXPECT_OK(td_one_op_plan("max_pool", &input, 1, &window, 1, &pool, &err));
    EXPECT_OK(td_backend_execute(gpu, &pool.plan, (td_buffer *[]){&in, &out}, pool.scalars, &err));
    td_one_op_free(&pool);
    assert_true(y == 0 && !signbit(y));
    assert_mentions(logged.data,
                    mixes ? "not use cuDNN 1 for f32 max_pool" : "uses cuDNN 1 for f32 max_pool");
    stop(state);
  }
}

#define NETWORK_TEST(test) cmocka_unit_test_teardown(test, stop)

int main(void) {
  if (!td_cublaslt.open || !td_cudnn.open) {
    printf("SKIPPED: this was built without the headers of cuBLASLt and cuDNN\n");
    return EXIT_SKIPPED;
  }
  const struct CMUnitTest tests[] = {
      NETWORK_TEST(a_plan_replays_from_its_second_launch),
      NETWORK_TEST(a_graph_serves_only_its_own_scalars_and_buffers),
      NETWORK_TEST(a_replay_reports_a_bad_index_and_serves_on),
      NETWORK_TEST(graphs_and_their_memory_are_bounded),
      NETWORK_TEST(a_long_graph_is_cut_so_that_others_may_go_between),
      NETWORK_TEST(a_plan_that_cannot_be_recorded_runs_all_the_same),
      NETWORK_TEST(any_call_of_a_recording_may_fail),
      NETWORK_TEST(a_library_is_used_only_as_far_as_it_is_right),
      NETWORK_TEST(a_library_may_fail_after_its_trial),
      NETWORK_TEST(a_pooled_maximum_has_the_right_zero),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
