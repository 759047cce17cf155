/* The order of copies and kernels, launches side by side, and cancellation. The stand-in aborts if
 * memory is touched before or after its time. */
#include <unistd.h>

#include "kernels/cuda/stream.h"
#include "tests/gpu/fixture.h"

typedef struct {
  td_launch launch;
  job work;
  td_share *share;
  td_status status;
} flight;

static atomic_long at_kernel, gate_open, landed;

static void wait_at_gate(void) {
  at_kernel++;
  await_count(&gate_open, 1);
}

static void land(td_launch *launch, td_status status, const td_error *err) {
  (void)err;
  TD_CONTAINER_OF(launch, flight, launch)->status = status;
  landed++;
}

static void take_off(flight *one, td_run *run) {
  one->launch = (td_launch){.buffers = one->work.buffers, .share = one->share, .done = land};
  EXPECT_OK(gpu->vtable->submit(gpu, run, &one->launch, &err));
}

static int set_up(void **state) {
  (void)state;
  at_kernel = gate_open = landed = 0;
  EXPECT_OK(try_open((td_gpu_options){0}, TD_CUDA_TUNING, &err));
  return 0;
}

static void staging_keeps_every_byte_in_place(void **state) {
  (void)state;
  const int64_t chunk = TD_STAGING_CHUNK_BYTES / sizeof(int32_t);
  const int64_t counts[] = {1, chunk, chunk + 1, (TD_STAGING_CHUNKS + 1) * chunk + 3};
  for (size_t i = 0; i < TD_COUNTOF(counts); i++) expect_works(TD_OP_add, counts[i]);
}

static void pinned_and_resident_buffers_skip_copies(void **state) {
  (void)state;
  job work;
  td_buffer *pinned, *resident;
  job_init(&work, TD_OP_add, TD_STAGING_CHUNK_BYTES / sizeof(int32_t) + 1);
  size_t bytes = work.own[0].bytes;
  EXPECT_OK(gpu->vtable->alloc(gpu, TD_MEMORY_PINNED, bytes, &pinned, &err));
  EXPECT_OK(gpu->vtable->alloc(gpu, TD_MEMORY_DEVICE, bytes, &resident, &err));
  int32_t *values = memcpy(pinned->data, work.own[0].data, bytes);

  const td_plan *plan = &work.made.plan;
  EXPECT_OK(td_backend_execute(gpu, plan, (td_buffer *[]){pinned, pinned, resident}, NULL, &err));
  assert_int_equal(standin.copies, 2);
  EXPECT_OK(td_backend_execute(gpu, plan, (td_buffer *[]){resident, resident, pinned}, NULL, &err));
  assert_int_equal(standin.copies, 3);
  for (int64_t i = 0; i < work.count; i++)
    assert_int_equal(values[i], 4 * ((int32_t *)work.own[0].data)[i]);
  td_buffer_release(pinned);
  td_buffer_release(resident);
  job_free(&work);
}

static void every_stream_works_at_once_and_the_rest_may_be_cancelled(void **state) {
  (void)state;
  static flight flights[3 * TD_CUDA_STREAMS];
  td_run *run;
  for (size_t i = 0; i < TD_COUNTOF(flights); i++) job_init(&flights[i].work, TD_OP_add, 100);
  EXPECT_OK(gpu->vtable->prepare(gpu, &flights[0].work.made.plan, &run, &err));
  standin.before_kernel = wait_at_gate;
  for (size_t i = 0; i < TD_COUNTOF(flights); i++) take_off(&flights[i], run);
  await_count(&at_kernel, TD_CUDA_STREAMS);
  assert_int_equal(landed, 0);

  for (int i = TD_CUDA_STREAMS; i < 2 * TD_CUDA_STREAMS; i++) flights[i].launch.cancelled = true;
  gate_open = 1;
  await_count(&landed, TD_COUNTOF(flights));
  for (size_t i = 0; i < TD_COUNTOF(flights); i++) {
    assert_int_equal(flights[i].status, flights[i].launch.cancelled ? TD_CANCELLED : TD_OK);
    if (flights[i].status == TD_OK) job_check(&flights[i].work);
    job_free(&flights[i].work);
  }
  assert_int_equal(standin.kernels, 2 * TD_CUDA_STREAMS);
  gpu->vtable->discard(gpu, run);
}

static void take_a_millisecond(void) {
  at_kernel++;
  usleep(1000);
}

static void another_tenant_gets_by_long_kernels_on_every_stream(void **state) {
  (void)state;
  enum { LONG_JOBS = TD_CUDA_ALL_STREAMS, BLOCKS = 1000 };
  static flight longs[LONG_JOBS], small;
  static _Atomic uint64_t charged;
  static td_share shares[2] = {{.meter = &charged}};
  td_cuda_tuning tuning = TD_CUDA_TUNING;
  tuning.slices = (td_cuda_slices){1, 1};
  close_gpu();
  EXPECT_OK(try_open((td_gpu_options){0}, tuning, &err));
  td_run *long_run, *small_run;
  job_init(&longs[0].work, TD_OP_add, (int64_t)BLOCKS * 4096);
  job_init(&small.work, TD_OP_add, 100);
  small.share = &shares[1];
  EXPECT_OK(gpu->vtable->prepare(gpu, &longs[0].work.made.plan, &long_run, &err));
  EXPECT_OK(gpu->vtable->prepare(gpu, &small.work.made.plan, &small_run, &err));
  standin.before_kernel = take_a_millisecond;
  for (int i = 0; i < LONG_JOBS; i++) {
    longs[i].share = &shares[0];
    memcpy(longs[i].work.buffers, longs[0].work.buffers, sizeof longs[i].work.buffers);
    take_off(&longs[i], long_run);
  }
  await_count(&at_kernel, 1);
  take_off(&small, small_run);
  await_count(&landed, 1);
  assert_true(small.launch.busy_ns > 0 && small.status == TD_OK);
  job_check(&small.work);

  for (int i = 0; i < LONG_JOBS; i++) longs[i].launch.cancelled = true;
  await_count(&landed, LONG_JOBS + 1);
  int64_t busy_ns = 0;
  for (int i = 0; i < LONG_JOBS; i++) {
    assert_int_equal(longs[i].status, TD_CANCELLED);
    busy_ns += longs[i].launch.busy_ns;
  }
  assert_in_range(busy_ns, TD_MAX(charged / 100 * 99, 1), charged);
  gpu->vtable->discard(gpu, long_run);
  gpu->vtable->discard(gpu, small_run);
  job_free(&longs[0].work);
  job_free(&small.work);
}

static void a_long_plan_stops_soon_after_it_is_cancelled(void **state) {
  (void)state;
  static flight one;
  td_step steps[20];
  td_run *run;
  job_init(&one.work, TD_OP_add, 100);
  td_plan plan = one.work.made.plan;
  for (size_t i = 0; i < TD_COUNTOF(steps); i++) steps[i] = one.work.made.step;
  plan.steps = steps;
  plan.step_count = TD_COUNTOF(steps);
  EXPECT_OK(gpu->vtable->prepare(gpu, &plan, &run, &err));
  standin.before_kernel = wait_at_gate;
  take_off(&one, run);
  await_count(&at_kernel, 1);
  one.launch.cancelled = true;
  gate_open = 1;
  await_count(&landed, 1);
  assert_int_equal(one.status, TD_CANCELLED);
  assert_in_range(standin.kernels, 1, 2);
  assert_int_equal(standin.device_bytes[0], 0);

  EXPECT_OK(td_backend_launch_and_wait(gpu, run, one.work.buffers, NULL, &err));
  job_check(&one.work);
  gpu->vtable->discard(gpu, run);
  job_free(&one.work);
}

static void a_gpu_refuses_the_buffers_of_another(void **state) {
  (void)state;
  job work;
  td_backend *other;
  standin.devices = 2;
  job_init(&work, TD_OP_add, 100);
  EXPECT_OK(td_cuda_open(1, &(td_gpu_options){0}, TD_CUDA_TUNING, &other, &err));
  EXPECT_OK(td_backend_execute(other, &work.made.plan, work.buffers, NULL, &err));
  job_check(&work);
  EXPECT_OK(other->vtable->alloc(other, TD_MEMORY_DEVICE, 400, &work.buffers[1], &err));
  EXPECT_FAILURE(job_execute(&work, &err), INTERNAL, "a buffer of another device");
  EXPECT_FAILURE(gpu->vtable->copy(gpu, work.buffers[1], 0, &work.own[0], 0, 400, &err), INTERNAL,
                 "a buffer of another device");
  td_buffer_release(work.buffers[1]);
  other->vtable->destroy(other);
  job_free(&work);
}

static void copies_go_on_while_every_stream_is_busy(void **state) {
  (void)state;
  static flight flights[TD_CUDA_STREAMS];
  td_run *run;
  for (size_t i = 0; i < TD_COUNTOF(flights); i++) job_init(&flights[i].work, TD_OP_add, 100);
  EXPECT_OK(gpu->vtable->prepare(gpu, &flights[0].work.made.plan, &run, &err));
  standin.before_kernel = wait_at_gate;
  for (size_t i = 0; i < TD_COUNTOF(flights); i++) take_off(&flights[i], run);
  await_count(&at_kernel, TD_CUDA_STREAMS);

  job data;
  td_buffer *resident;
  job_init(&data, TD_OP_add, (TD_STAGING_CHUNKS + 1) * (TD_STAGING_CHUNK_BYTES / sizeof(int32_t)));
  size_t bytes = data.own[0].bytes - 7;
  EXPECT_OK(gpu->vtable->alloc(gpu, TD_MEMORY_DEVICE, bytes + 5, &resident, &err));
  EXPECT_OK(gpu->vtable->copy(gpu, resident, 5, &data.own[0], 3, bytes, &err));
  EXPECT_OK(gpu->vtable->copy(gpu, &data.own[2], 7, resident, 5, bytes, &err));
  assert_memory_equal((char *)data.own[2].data + 7, (char *)data.own[0].data + 3, bytes);
  td_buffer_release(resident);
  job_free(&data);

  gate_open = 1;
  await_count(&landed, TD_COUNTOF(flights));
  for (size_t i = 0; i < TD_COUNTOF(flights); i++) job_free(&flights[i].work);
  gpu->vtable->discard(gpu, run);
}

#define STREAM_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
  const struct CMUnitTest tests[] = {
      STREAM_TEST(staging_keeps_every_byte_in_place),
      STREAM_TEST(pinned_and_resident_buffers_skip_copies),
      STREAM_TEST(every_stream_works_at_once_and_the_rest_may_be_cancelled),
      STREAM_TEST(another_tenant_gets_by_long_kernels_on_every_stream),
      STREAM_TEST(a_long_plan_stops_soon_after_it_is_cancelled),
      STREAM_TEST(copies_go_on_while_every_stream_is_busy),
      STREAM_TEST(a_gpu_refuses_the_buffers_of_another),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
