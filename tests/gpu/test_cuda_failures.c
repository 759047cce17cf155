/* What the backend says, and what it leaves behind, when CUDA fails. */
#include "tests/gpu/fixture.h"

static const td_gpu_options defaults;

static void a_missing_gpu_is_explained(void **state) {
  (void)state;
  static const struct {
    int driver, devices, sm;
    size_t limit;
    const char *words;
  } cases[] = {
      {0, 1, 90, 0, "there is no NVIDIA driver"},
      {11040, 1, 90, 0, "it supports CUDA 11.4"},
      {CUDART_VERSION, 0, 90, 0, "shows no GPU"},
      {CUDART_VERSION, 1, 70, 0, "compute capability 7.0, and 7.5 is needed"},
      {CUDART_VERSION, 1, 990, 0, "cannot compile for compute capability 99.0"},
      {CUDART_VERSION, 1, 90, 5 * TD_GIB, "is more than the"},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    standin.driver = cases[i].driver;
    standin.devices = cases[i].devices;
    standin.sm = cases[i].sm;
    td_gpu_options options = {.memory_limit = cases[i].limit};
    EXPECT_FAILURE(try_open(options, TD_CUDA_TUNING, &err), NO_DEVICE, cases[i].words);
    close_gpu();
  }
  EXPECT_FAILURE(td_cuda_open(1, &defaults, TD_CUDA_TUNING, &gpu, &err), NO_DEVICE, "no cuda:1");
}

static void opening_may_fail_at_any_call(void **state) {
  (void)state;
  long call = 1;
  for (;; call++) {
    td_error err = {0};
    standin.failure = cudaErrorUnknown;
    standin.fail_at_call = call;
    td_status status = try_open(defaults, TD_CUDA_TUNING, &err);
    if (atomic_exchange(&standin.fail_at_call, 0) > 0) break;
    EXPECT(status != TD_OK, "the failure of call %ld went unnoticed", call);
    assert_mentions(err.text, "a failure that the test asked for");
    close_gpu();
  }
  assert_true(call > 20);
  expect_works(TD_OP_add, 100);
}

/* Compiles, loads, allocates each kind of memory, copies both ways and has a fault flag. */
static td_status do_everything(job *work, td_error *err) {
  size_t bytes = work->own[1].bytes;
  td_buffer *pinned = NULL, *resident = NULL;
  td_status status = gpu->vtable->alloc(gpu, TD_MEMORY_PINNED, bytes, &pinned, err);
  if (status == TD_OK) status = gpu->vtable->alloc(gpu, TD_MEMORY_DEVICE, bytes, &resident, err);
  if (status == TD_OK) status = gpu->vtable->copy(gpu, resident, 0, &work->own[1], 0, bytes, err);
  if (status == TD_OK) status = gpu->vtable->copy(gpu, pinned, 0, resident, 0, bytes, err);
  if (status == TD_OK) {
    work->buffers[1] = pinned;
    status = job_execute(work, err);
    work->buffers[1] = &work->own[1];
  }
  td_buffer_release(pinned);
  td_buffer_release(resident);
  return status;
}

/* Fails the first call, then the second, and so on until the work needs no more. */
static void fail_each_call(cudaError_t failure) {
  job work;
  job_init(&work, TD_OP_div, 100);
  long call = 1, failures = 0;
  for (bool reached = true; reached; call++) {
    /* The limit leaves no room for what an earlier failure might have forgotten to refund. */
    td_gpu_options options = {.memory_limit = 4 * work.own[0].bytes + 4, .pinned_limit = 4096};
    EXPECT_OK(try_open(options, TD_CUDA_TUNING, &err));
    td_error first = {0};
    standin.failure = failure;
    standin.fail_at_call = call;
    td_status status = do_everything(&work, &first);
    reached = atomic_exchange(&standin.fail_at_call, 0) <= 0;
    if (status == TD_OK) {
      job_check(&work);
    } else {
      EXPECT(reached && first.text[0], "call %ld: %s", call, first.text);
      failures++;
    }
    if (standin.faults[0]) {
      EXPECT_FAILURE(job_execute(&work, &err), DEVICE_FAULT, "illegal memory access");
    } else {
      if (status != TD_OK && failure == cudaErrorMemoryAllocation && !strstr(first.text, "compile"))
        EXPECT(first.reason == TD_REASON_OUT_OF_MEMORY, "call %ld: %s", call, first.text);
      EXPECT_OK(do_everything(&work, &err));
      job_check(&work);
    }
    tear_down(NULL);
  }
  assert_true(failures > 20);
  job_free(&work);
}

static void the_gpu_serves_on_after_a_passing_failure(void **state) {
  (void)state;
  fail_each_call(cudaErrorUnknown);
  fail_each_call(cudaErrorMemoryAllocation);
}

static void a_lasting_failure_is_a_device_fault(void **state) {
  (void)state;
  fail_each_call(cudaErrorIllegalAddress);
}

static void a_kernel_that_crashes_fails_all_later_work(void **state) {
  (void)state;
  job work;
  td_buffer *buffer;
  job_init(&work, TD_OP_add, 100);
  EXPECT_OK(try_open(defaults, TD_CUDA_TUNING, &err));
  standin.fault_at_kernel = 2;
  expect_works(TD_OP_add, 100);
  for (int i = 0; i < 2; i++)
    EXPECT_FAILURE(job_execute(&work, &err), DEVICE_FAULT, "until the daemon restarts");
  EXPECT_FAILURE(gpu->vtable->alloc(gpu, TD_MEMORY_DEVICE, 1, &buffer, &err), DEVICE_FAULT,
                 "illegal memory access");
  job_free(&work);
}

static void device_memory_has_an_exact_limit(void **state) {
  (void)state;
  job work;
  td_buffer *byte;
  job_init(&work, TD_OP_add, 100);
  EXPECT_OK(try_open((td_gpu_options){.memory_limit = 1200}, TD_CUDA_TUNING, &err));
  assert_int_equal(gpu->vtable->estimate(gpu, &work.made.plan).workspace_bytes, 1200);
  EXPECT_OK(gpu->vtable->alloc(gpu, TD_MEMORY_DEVICE, 1, &byte, &err));
  EXPECT_FAILURE(job_execute(&work, &err), OUT_OF_MEMORY, "of its limit of");
  td_buffer_release(byte);
  expect_works(TD_OP_add, 100);

  size_t memory = standin.memory;
  standin.memory = 1000;
  EXPECT_FAILURE(job_execute(&work, &err), OUT_OF_MEMORY, "another program may be using the GPU");
  standin.memory = memory;
  expect_works(TD_OP_add, 100);
  job_free(&work);
}

static void pinned_memory_is_bounded_and_reused(void **state) {
  (void)state;
  td_buffer *first, *second;
  EXPECT_OK(try_open((td_gpu_options){.pinned_limit = TD_MIB}, TD_CUDA_TUNING, &err));
  const td_backend_vtable *calls = gpu->vtable;
  long staging = standin.pinned_bytes, pinnings = standin.pinnings;
  EXPECT_OK(calls->alloc(gpu, TD_MEMORY_PINNED, 600 * TD_KIB, &first, &err));
  EXPECT_FAILURE(calls->alloc(gpu, TD_MEMORY_PINNED, 600 * TD_KIB, &second, &err), OUT_OF_MEMORY,
                 "cannot pin");
  EXPECT_FAILURE(calls->alloc(gpu, TD_MEMORY_PINNED, SIZE_MAX, &second, &err), OUT_OF_MEMORY,
                 "cannot pin");
  td_buffer_release(first);
  EXPECT_OK(calls->alloc(gpu, TD_MEMORY_PINNED, 590 * TD_KIB, &first, &err));
  assert_int_equal(standin.pinnings, pinnings + 1);
  td_buffer_release(first);

  /* The idle buffer makes way for one of another size. */
  EXPECT_OK(calls->alloc(gpu, TD_MEMORY_PINNED, TD_MIB, &first, &err));
  assert_int_equal(standin.pinned_bytes, staging + TD_MIB);
  td_buffer_release(first);
  calls->trim(gpu);
  assert_int_equal(standin.pinned_bytes, staging);
  assert_int_equal(standin.trims, 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      GPU_TEST(a_missing_gpu_is_explained),
      GPU_TEST(opening_may_fail_at_any_call),
      GPU_TEST(the_gpu_serves_on_after_a_passing_failure),
      GPU_TEST(a_lasting_failure_is_a_device_fault),
      GPU_TEST(a_kernel_that_crashes_fails_all_later_work),
      GPU_TEST(device_memory_has_an_exact_limit),
      GPU_TEST(pinned_memory_is_bounded_and_reused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
