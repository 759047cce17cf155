#include "tests/gpu/fixture.h"

#include <unistd.h>

td_backend *gpu;

td_status try_open(td_gpu_options options, td_cuda_tuning tuning, td_error *err) {
  return td_cuda_open(0, &options, tuning, &gpu, err);
}

void close_gpu(void) {
  if (gpu) gpu->vtable->destroy(gpu);
  gpu = NULL;
  assert_int_equal(standin.objects, 0);
  assert_int_equal(standin.pinned_bytes, 0);
  assert_int_equal(standin.device_bytes[0], 0);
}

int tear_down(void **state) {
  (void)state;
  close_gpu();
  standin_reset();
  return 0;
}

void job_init(job *out, td_op_id op, int64_t count) {
  static int32_t serial;
  sample_binary(&out->made, &(sample_layout){.shape = {1, {count}}}, op, TD_I32);
  out->op = op;
  out->count = count;
  for (int slot = 0; slot < JOB_SLOTS; slot++) {
    int32_t *data = calloc((size_t)count, sizeof *data);
    EXPECT(data, "out of memory");
    for (int64_t i = 0; i < count && slot < 2; i++)
      data[i] = (int32_t)(slot ? 1 + i % 13 : 100 + i + serial);
    out->own[slot] = (td_buffer){.data = data, .bytes = (size_t)count * sizeof *data};
    out->buffers[slot] = &out->own[slot];
  }
  serial++;
}

void job_free(job *done) {
  for (int slot = 0; slot < JOB_SLOTS; slot++) free(done->own[slot].data);
}

td_status job_execute(job *work, td_error *err) {
  return td_backend_execute(gpu, &work->made.plan, work->buffers, NULL, err);
}

static int32_t apply(td_op_id op, int32_t a, int32_t b) {
  return op == TD_OP_add ? a + b : op == TD_OP_sub ? a - b : op == TD_OP_mul ? a * b : a / b;
}

void job_check(job *done) {
  int32_t *a = done->own[0].data, *b = done->own[1].data, *result = done->own[2].data;
  for (int64_t i = 0; i < done->count; i++)
    EXPECT(result[i] == apply(done->op, a[i], b[i]), "element %lld is %d", (long long)i, result[i]);
  memset(result, 0, done->own[2].bytes);
}

void expect_works(td_op_id op, int64_t count) {
  job work;
  job_init(&work, op, count);
  EXPECT_OK(job_execute(&work, &err));
  job_check(&work);
  job_free(&work);
}

void await_count(const atomic_long *counter, long count) {
  for (int waited_ms = 0; *counter < count; waited_ms++) {
    TD_ASSERT(waited_ms < 120 * 1000);
    usleep(1000);
  }
}
