/* The conformance cases of the routines, with thresholds so low that they take the paths meant for
 * large ones: on the stand-in or, as test_gpu_routines, on cuda:0. Given no pattern for the names
 * of the cases, it takes those in f32, or all with TENSORD_SLOW_TESTS=1. */
#include <stdio.h>

#include "kernels/cuda/cuda.h"
#include "tests/conform/conform.h"
#include "tests/gpu/testing.h"

static const char *pattern;
static atomic_int trusted;

typedef struct {
  td_backend *gpu;
  bool needs_library;
  int passed, failed;
} tally;

static void note(bool is_warning, const char *line) {
  trusted += !is_warning && strstr(line, " uses ");
  printf("%s\n", line);
}

static void run_case(const conform_case *test, void *context) {
  tally *so_far = context;
  td_op_id op = test->op->id;
  bool has_library = td_is_float(test->dtype) && (op == TD_OP_matmul || op == TD_OP_conv ||
                                                  op == TD_OP_max_pool || op == TD_OP_avg_pool);
  bool has_stages = has_library || op == TD_OP_attention || op == TD_OP_scatter ||
                    op == TD_OP_nonzero || op == TD_OP_compress;
  /* The others have had the same with another layout. */
  bool is_first = test->dtype != TD_F32 || test->name[strlen(test->name) - 1] <= '2';
  if (strncmp(test->name, "routine/", 8) != 0 ||
      !(so_far->needs_library ? has_library : has_stages) || !is_first ||
      !strstr(test->name, pattern))
    return;
  td_error err;
  bool passes = conform_check_routine(test, so_far->gpu, &err);
  if (!passes) printf("FAILED %s: %s\n", test->name, err.text);
  so_far->passed += passes;
  so_far->failed += !passes;
}

static void run_cases(td_cuda_tuning tuning) {
  tally all = {.needs_library = !tuning.thresholds.library_terms};
  td_gpu_options options = {.cache_dir = getenv("TENSORD_TEST_KERNEL_CACHE"), .log = note};
  EXPECT_OK(td_cuda_open(0, &options, tuning, &all.gpu, &err));
  conform_each_case(run_case, &all);
  all.gpu->vtable->destroy(all.gpu);
  printf("routines: %d passed, %d failed\n", all.passed, all.failed);
  assert_true(all.passed && !all.failed);
}

static void long_loops_go_on_from_stage_to_stage(void **state) {
  (void)state;
  td_cuda_tuning tuning = TD_CUDA_TUNING;
  tuning.thresholds.serial_count = 32;
  tuning.thresholds.library_terms = INT64_MAX;
  tuning.slices = (td_cuda_slices){3, 3};
  run_cases(tuning);
}

static void libraries_take_routines_whole_and_in_pieces(void **state) {
  (void)state;
  td_cuda_tuning tuning = TD_CUDA_TUNING;
  tuning.thresholds.library_terms = 0;
  run_cases(tuning);
  if (!trusted) skip();
  tuning.thresholds.piece_ns = 1;
  run_cases(tuning);
}

int main(int argc, char **argv) {
  int count;
  td_error err;
  if (td_cuda_device_count(&count, &err) != TD_OK) {
    printf("SKIPPED: %s\n", err.text);
    return EXIT_SKIPPED;
  }
  setvbuf(stdout, NULL, _IOLBF, 0);
  const char *slow = getenv("TENSORD_SLOW_TESTS");
  pattern = argc > 1 ? argv[1] : slow && strcmp(slow, "1") == 0 ? "" : "/f32/";
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(long_loops_go_on_from_stage_to_stage),
      cmocka_unit_test(libraries_take_routines_whole_and_in_pieces),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
