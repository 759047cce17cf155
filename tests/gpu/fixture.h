/* A backend on the stand-in, and a small job for it, for the tests of the host's side. */
#ifndef TD_TESTS_GPU_FIXTURE_H
#define TD_TESTS_GPU_FIXTURE_H

#include "tests/gpu/samples.h"
#include "tests/gpu/standin/standin.h"
#include "tests/gpu/testing.h"

extern td_backend *gpu;

TD_MUST_USE td_status try_open(td_gpu_options options, td_cuda_tuning tuning, td_error *err);

/* Destroys the backend, if there is one, and checks that nothing of CUDA's is left. */
void close_gpu(void);

/* A cmocka teardown: closes, and resets the stand-in. */
int tear_down(void **state);

#define GPU_TEST(test) cmocka_unit_test_teardown(test, tear_down)

enum { JOB_SLOTS = 3 };

/* An op on two i32 vectors: add, sub, mul or div. It must stay where it is. */
typedef struct {
  sample made;
  td_op_id op;
  int64_t count;
  td_buffer own[JOB_SLOTS]; /* Ordinary host memory. */
  td_buffer *buffers[JOB_SLOTS];
} job;

/* Each job has other data. */
void job_init(job *out, td_op_id op, int64_t count);
void job_free(job *done);
TD_MUST_USE td_status job_execute(job *work, td_error *err);

/* Checks the result in own[2], and wipes it. */
void job_check(job *done);

/* Makes, runs, checks and frees a job. */
void expect_works(td_op_id op, int64_t count);

/* Waits for another thread to raise the counter that far, and aborts if it never does. */
void await_count(const atomic_long *counter, long count);

#endif
