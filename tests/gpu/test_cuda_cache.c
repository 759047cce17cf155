/* The kernel cache, in memory and on disk. */
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels/cuda/disk_cache.h"
#include "tests/gpu/fixture.h"

static char folder[64];
static glob_t files;

/* Lists the folder in files, and gives its size. */
static size_t list_files(void) {
  char pattern[sizeof folder + 2];
  snprintf(pattern, sizeof pattern, "%s/*", folder);
  globfree(&files);
  files = (glob_t){0};
  glob(pattern, 0, NULL, &files);
  size_t total = 0;
  struct stat info;
  for (size_t i = 0; i < files.gl_pathc; i++)
    if (stat(files.gl_pathv[i], &info) == 0) total += (size_t)info.st_size;
  return total;
}

static int make_folder(void **state) {
  (void)state;
  snprintf(folder, sizeof folder, "/tmp/tensord-kernels-XXXXXX");
  return mkdtemp(folder) ? 0 : -1;
}

static int remove_folder(void **state) {
  list_files();
  for (size_t i = 0; i < files.gl_pathc; i++) remove(files.gl_pathv[i]);
  return rmdir(folder) | tear_down(state);
}

static void open_with_room_for(size_t kernels) {
  td_cuda_tuning tuning = TD_CUDA_TUNING;
  tuning.loaded_kernels = kernels;
  EXPECT_OK(try_open((td_gpu_options){0}, tuning, &err));
}

static void the_kernel_used_longest_ago_is_unloaded(void **state) {
  (void)state;
  static const struct {
    td_op_id op;
    long compilations;
  } calls[] = {{TD_OP_add, 1}, {TD_OP_add, 1}, {TD_OP_sub, 2}, {TD_OP_add, 2},
               {TD_OP_mul, 3}, {TD_OP_add, 3}, {TD_OP_sub, 4}};
  open_with_room_for(2);
  for (size_t i = 0; i < TD_COUNTOF(calls); i++) {
    expect_works(calls[i].op, 100 + (int64_t)i); /* A new size needs no new kernel. */
    assert_int_equal(standin.compilations, calls[i].compilations);
    assert_in_range(standin.libraries, 1, 2);
  }
}

static void a_kernel_stays_while_a_run_holds_it(void **state) {
  (void)state;
  job work;
  td_run *run;
  open_with_room_for(1);
  job_init(&work, TD_OP_add, 100);
  EXPECT_OK(gpu->vtable->prepare(gpu, &work.made.plan, &run, &err));
  expect_works(TD_OP_sub, 100);
  expect_works(TD_OP_mul, 100);
  EXPECT_OK(td_backend_launch_and_wait(gpu, run, work.buffers, NULL, &err));
  job_check(&work);
  gpu->vtable->discard(gpu, run);
  expect_works(TD_OP_sub, 100);
  assert_int_equal(standin.libraries, 1);
  job_free(&work);
}

static atomic_long may_compile;

static void wait_in_compiler(void) { await_count(&may_compile, 1); }

static void *execute(void *work) {
  td_error err;
  return job_execute(work, &err) == TD_OK ? work : NULL;
}

static void one_compilation_serves_all_and_holds_up_no_other_kernel(void **state) {
  (void)state;
  static job jobs[4];
  pthread_t threads[TD_COUNTOF(jobs)];
  open_with_room_for(8);
  expect_works(TD_OP_add, 100);
  standin.while_compiling = wait_in_compiler;
  for (size_t i = 0; i < TD_COUNTOF(jobs); i++) {
    job_init(&jobs[i], TD_OP_sub, 100);
    assert_int_equal(pthread_create(&threads[i], NULL, execute, &jobs[i]), 0);
  }
  await_count(&standin.compilations, 2);
  expect_works(TD_OP_add, 100);
  may_compile = 1;
  for (size_t i = 0; i < TD_COUNTOF(jobs); i++) {
    void *result;
    pthread_join(threads[i], &result);
    assert_non_null(result);
    job_check(&jobs[i]);
    job_free(&jobs[i]);
  }
  assert_int_equal(standin.compilations, 2);
}

/* Starts a backend for one job, and gives how often it compiled. */
static long compilations_with(const char *cache_dir) {
  standin.compilations = 0;
  EXPECT_OK(try_open((td_gpu_options){.cache_dir = cache_dir}, TD_CUDA_TUNING, &err));
  expect_works(TD_OP_add, 100);
  close_gpu();
  return standin.compilations;
}

static void a_restart_reads_the_disk_unless_the_gpu_differs(void **state) {
  (void)state;
  assert_int_equal(compilations_with(folder), 1);
  assert_int_equal(compilations_with(folder), 0);
  standin.sm = 80;
  assert_int_equal(compilations_with(folder), 1);
}

static void a_damaged_file_is_compiled_again_and_replaced(void **state) {
  (void)state;
  assert_int_equal(compilations_with(folder), 1);
  off_t size = (off_t)list_files();
  assert_int_equal(files.gl_pathc, 1);
  const struct {
    off_t length, flip_at;
  } damage[] = {{0, -1},   {5, -1},          {size - 1, -1},  {size + 1, -1},
                {size, 0}, {size, size / 2}, {size, size - 1}};
  for (size_t i = 0; i < TD_COUNTOF(damage); i++) {
    int file = open(files.gl_pathv[0], O_RDWR);
    assert_int_equal(ftruncate(file, damage[i].length), 0);
    if (damage[i].flip_at >= 0) {
      char byte = 0;
      assert_int_equal(pread(file, &byte, 1, damage[i].flip_at), 1);
      byte ^= 1;
      assert_int_equal(pwrite(file, &byte, 1, damage[i].flip_at), 1);
    }
    close(file);
    assert_int_equal(compilations_with(folder), 1);
    assert_int_equal(compilations_with(folder), 0);
  }
}

static void a_folder_that_cannot_be_used_only_costs_time(void **state) {
  (void)state;
  assert_int_equal(compilations_with(folder), 1);
  list_files();
  for (int i = 0; i < 2; i++) assert_int_equal(compilations_with(files.gl_pathv[0]), 1);
}

static void the_folder_is_bounded_and_keeps_what_is_not_ours(void **state) {
  (void)state;
  enum { LIMIT = 64 * 1024, WRITES = 200 };
  static char code[1000];
  char notes[sizeof folder + 8];
  snprintf(notes, sizeof notes, "%s/notes", folder);
  close(creat(notes, 0600));
  td_disk_cache cache;
  td_cubin read;
  td_disk_cache_init(&cache, folder, LIMIT);
  for (int i = 0; i < WRITES; i++) {
    td_disk_cache_write(&cache, &(td_digest){{(unsigned char)i}}, &(td_cubin){code, sizeof code});
    assert_in_range(list_files(), sizeof code, LIMIT);
    /* File times are coarse, so the new file is dated by hand. Key 0 is in constant use. */
    struct timespec written[] = {{.tv_sec = i}, {.tv_sec = i}};
    assert_int_equal(utimensat(AT_FDCWD, files.gl_pathv[files.gl_pathc - 2], written, 0), 0);
    assert_true(td_disk_cache_read(&cache, &(td_digest){{0}}, &read));
    free(read.bytes);
  }
  assert_true(list_files() > LIMIT / 2);
  assert_false(td_disk_cache_read(&cache, &(td_digest){{1}}, &read));
  assert_int_equal(access(notes, F_OK), 0);
}

#define DISK_TEST(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)

int main(void) {
  const struct CMUnitTest tests[] = {
      GPU_TEST(the_kernel_used_longest_ago_is_unloaded),
      GPU_TEST(a_kernel_stays_while_a_run_holds_it),
      GPU_TEST(one_compilation_serves_all_and_holds_up_no_other_kernel),
      DISK_TEST(a_restart_reads_the_disk_unless_the_gpu_differs),
      DISK_TEST(a_damaged_file_is_compiled_again_and_replaced),
      DISK_TEST(a_folder_that_cannot_be_used_only_costs_time),
      DISK_TEST(the_folder_is_bounded_and_keeps_what_is_not_ours),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
