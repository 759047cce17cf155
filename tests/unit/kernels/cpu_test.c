#include "kernels/cpu/cpu.h"

#include <math.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels/base/numeric.h"
#include "kernels/cpu/resources.h"
#include "tests/harness/check.h"
#include "tests/harness/one_op.h"

static const char *const levels[] = {TD_LEVELS};
static td_host_pool *memory;
static td_error err;

static td_backend *open_cpu(int threads) {
  td_backend *cpu;
  assert_ok(td_cpu_open(&(td_cpu_options){threads, NULL}, memory, &cpu, &err));
  return cpu;
}

static void run_unary(td_backend *cpu, const char *op, const td_program_input *input,
                      const td_attr *attr, td_buffer in, td_buffer out) {
  td_one_op planned;
  assert_ok(td_one_op_plan(op, input, 1, attr, attr != NULL, &planned, &err));
  assert_ok(
      td_backend_execute(cpu, &planned.plan, (td_buffer *[]){&in, &out}, planned.scalars, &err));
  td_one_op_free(&planned);
}

#define BUFFER(array) ((td_buffer){.data = (array), .bytes = sizeof(array)})

static void sums_do_not_change_with_the_threads(void **state) {
  (void)state;
  enum { ROWS = 1500, COLUMNS = 1100 };
  static float x[ROWS * COLUMNS], first[4 * COLUMNS], again[4 * COLUMNS];
  uint64_t random = 1;
  for (size_t i = 0; i < TD_COUNTOF(x); i++) x[i] = (float)exp(td_test_uniform(&random) * 20);
  /* One thread takes the second's columns in wider tiles than many do. */
  static const td_shape shapes[] = {{2, {ROWS, COLUMNS}}, {2, {ROWS / 4, 4 * COLUMNS}}};
  td_backend *one = open_cpu(1), *many = open_cpu(7);
  for (int k = 0; k < 6; k++) {
    td_program_input input = {.operand.type = {TD_F32, shapes[k / 3]}};
    int axis = k % 3 - 1;
    td_attr attr = {"axis", .scalar = td_scalar_int(axis)};
    run_unary(one, "sum", &input, axis < 0 ? NULL : &attr, BUFFER(x), BUFFER(first));
    run_unary(many, "sum", &input, axis < 0 ? NULL : &attr, BUFFER(x), BUFFER(again));
    assert_memory_equal(first, again, sizeof first);
  }
  one->vtable->destroy(one);
  many->vtable->destroy(many);
}

/* Row i has one odd element, at i. A long row is first tried with bare comparisons. */
static void extremes_see_one_odd_element_anywhere(void **state) {
  (void)state;
  enum { SIDE = 203 };
  static const struct {
    const char *op;
    float usual, odd;
  } cases[] = {{"max", -3, -2},
               {"min", 3, 2},
               {"max", 1, NAN},
               {"min", 1, -NAN},
               {"max", -0.0f, 0},
               {"min", 0, -0.0f},
               {"max", -INFINITY, INFINITY},
               {"argmax", 1, 2},
               {"argmin", 1, NAN}};
  static float x[SIDE * SIDE];
  union {
    float values[SIDE];
    int64_t places[SIDE];
  } out;
  td_program_input input = {.operand.type = {TD_F32, {2, {SIDE, SIDE}}}};
  td_backend *cpu = open_cpu(2);
  for (size_t k = 0; k < 2 * TD_COUNTOF(cases); k++) {
    const char *op = cases[k / 2].op;
    float odd = cases[k / 2].odd;
    for (int i = 0; i < SIDE * SIDE; i++) x[i] = i % (SIDE + 1) ? cases[k / 2].usual : odd;
    td_attr axis = {"axis", .scalar = td_scalar_int((int64_t)k % 2)};
    run_unary(cpu, op, &input, &axis, BUFFER(x), BUFFER(out.places));
    for (int i = 0; i < SIDE; i++) {
      float got = out.values[i];
      bool same = isnan(odd) ? isnan(got) : got == odd && !signbit(got) == !signbit(odd);
      if (op[0] == 'a' ? out.places[i] != i : !same)
        fail_msg("%s with %g, axis %zu: result %d", op, odd, k % 2, i);
    }
  }
  cpu->vtable->destroy(cpu);
}

static td_backend *open_level(size_t level, int threads) {
  td_backend *cpu;
  assert_ok(td_cpu_open(&(td_cpu_options){threads, levels[level]}, memory, &cpu, &err));
  return cpu;
}

static void a_sum_of_bf16_has_the_order_of_one_of_f32(void **state) {
  (void)state;
  enum { ROWS = 16, LENGTH = 1024 + 64 * 3 + 27 };
  static uint16_t narrow[ROWS * LENGTH];
  static float wide[ROWS * LENGTH];
  uint64_t random = 1;
  for (int i = 0; i < ROWS * LENGTH; i++) {
    narrow[i] = td_bf16_from_f32((float)exp(td_test_uniform(&random) * 20));
    wide[i] = td_widen_bf16(narrow[i]);
  }
  td_attr attrs[] = {{"axis", .scalar = td_scalar_int(1)},
                     {"dtype", TD_VALUE_STRING, .string = "f32"}};
  td_program_input input = {.operand.type = {TD_F32, {2, {ROWS, LENGTH}}}};
  td_program_input narrow_input = {.operand.type = {TD_BF16, input.operand.type.shape}};
  td_one_op planned;
  assert_ok(td_one_op_plan("sum", &narrow_input, 1, attrs, 2, &planned, &err));
  for (size_t level = 0; level < TD_COUNTOF(levels); level++) {
    td_backend *cpu = open_level(level, 1);
    float want[ROWS], got[ROWS];
    run_unary(cpu, "sum", &input, attrs, BUFFER(wide), BUFFER(want));
    td_buffer *buffers[] = {&BUFFER(narrow), &BUFFER(got)};
    assert_ok(td_backend_execute(cpu, &planned.plan, buffers, planned.scalars, &err));
    assert_memory_equal(got, want, sizeof want);
    cpu->vtable->destroy(cpu);
  }
  td_one_op_free(&planned);
}

static void a_sum_of_i32_carries_out_of_both_halves(void **state) {
  (void)state;
  enum { LENGTH = 4096 + 200 };
  static const int32_t values[] = {INT32_MIN, INT32_MAX, -1, 0xffff};
  static int32_t x[TD_COUNTOF(values) * LENGTH];
  for (size_t i = 0; i < TD_COUNTOF(x); i++) x[i] = values[i / LENGTH];
  td_program_input input = {.operand.type = {TD_I32, {2, {TD_COUNTOF(values), LENGTH}}}};
  td_attr axis = {"axis", .scalar = td_scalar_int(1)};
  int64_t sums[TD_COUNTOF(values)] = {0};
  td_backend *cpu = open_cpu(1);
  run_unary(cpu, "sum", &input, &axis, BUFFER(x), BUFFER(sums));
  for (size_t i = 0; i < TD_COUNTOF(values); i++)
    assert_int_equal(sums[i], (int64_t)values[i] * LENGTH);
  cpu->vtable->destroy(cpu);
}

/* Column i has its best element in row i and in every row below. The widths end in part of a
 * vector, in less than a vector, and several times within a tile. */
static void the_first_best_of_a_column_is_picked(void **state) {
  (void)state;
  enum { ROWS = 131, WIDEST = 4096 + 77 };
  static const int64_t widths[] = {WIDEST, 4096 + 3, 300};
  static const struct {
    const char *op;
    td_dtype dtype;
    td_element usual, best;
  } cases[] = {
      {"argmax", TD_I8, {{0x80}}, {{0x7f}}},           {"argmin", TD_U16, {{0, 0x80}}, {{1}}},
      {"argmax", TD_U64, {{1}}, {{[7] = 0x80}}},       {"argmin", TD_F32, {{0}}, {{[3] = 0xc0}}},
      {"argmax", TD_F32, {{0}}, {{[2] = 0xc0, 0xff}}}, /* NaN. */
      {"argmin", TD_F64, {{0}}, {{[6] = 0xf8, 0x7f}}}, /* NaN. */
  };
  static uint64_t x[ROWS * WIDEST];
  static int64_t places[WIDEST];
  td_attr axis = {"axis", .scalar = td_scalar_int(0)};
  for (size_t k = 0; k < TD_COUNTOF(cases) * TD_COUNTOF(widths); k++) {
    size_t row = k / TD_COUNTOF(widths), size = td_dtype_size(cases[row].dtype);
    int64_t width = widths[k % TD_COUNTOF(widths)];
    for (int64_t i = 0; i < ROWS * width; i++)
      memcpy((char *)x + (size_t)i * size,
             i / width >= i % width % ROWS ? &cases[row].best : &cases[row].usual, size);
    td_program_input input = {.operand.type = {cases[row].dtype, {2, {ROWS, width}}}};
    for (size_t level = 0; level < TD_COUNTOF(levels); level++) {
      td_backend *cpu = open_level(level, 1);
      memset(places, 0xff, sizeof places);
      run_unary(cpu, cases[row].op, &input, &axis, BUFFER(x), BUFFER(places));
      for (int i = 0; i < width; i++)
        if (places[i] != i % ROWS) fail_msg("%s: case %zu, column %d", levels[level], k, i);
      cpu->vtable->destroy(cpu);
    }
  }
}

/* Results this large bypass the cache. The last tile has whole vectors and then a part of one. */
static void large_results_are_whole(void **state) {
  (void)state;
  static _Alignas(64) int16_t x[(9 << 20) + 37], out[TD_COUNTOF(x)];
  for (size_t i = 0; i < TD_COUNTOF(x); i++) x[i] = (int16_t)(i % 40009);
  td_program_input input = {.operand.type = {TD_I16, {1, {TD_COUNTOF(x)}}}};
  for (size_t level = 0; level < TD_COUNTOF(levels); level++) {
    td_backend *cpu = open_level(level, 2);
    memset(out, 0xff, sizeof out); /* relu never gives -1. */
    run_unary(cpu, "relu", &input, NULL, BUFFER(x), BUFFER(out));
    size_t wrong = 0;
    for (size_t i = 0; i < TD_COUNTOF(x); i++) wrong += out[i] != (x[i] < 0 ? 0 : x[i]);
    assert_int_equal(wrong, 0);
    cpu->vtable->destroy(cpu);
  }
}

/* These bypass the cache too, but for the last few, which do not fill a line. */
static void large_results_of_a_reduction_are_whole(void **state) {
  (void)state;
  enum { COUNT = (1 << 20) + 5 };
  static _Alignas(64) int64_t x[2 * COUNT], out[COUNT];
  for (int i = 0; i < 2 * COUNT; i++) x[i] = i;
  td_backend *cpu = open_cpu(2);
  for (int axis = 0; axis < 2; axis++) {
    td_program_input input = {.operand.type = {TD_I64, {2, {COUNT, COUNT}}}};
    input.operand.type.shape.extents[axis] = 2;
    run_unary(cpu, "sum", &input, &(td_attr){"axis", .scalar = td_scalar_int(axis)}, BUFFER(x),
              BUFFER(out));
    size_t wrong = 0;
    for (int i = 0; i < COUNT; i++) wrong += out[i] != (axis ? 4 * i + 1 : 2 * i + COUNT);
    assert_int_equal(wrong, 0);
  }
  cpu->vtable->destroy(cpu);
}

/* Long rows take their element of a column as a scalar. Chunks and tiles begin inside the rows. */
static void columns_meet_their_own_rows(void **state) {
  (void)state;
  static const int64_t shapes[][2] = {{5, 255}, {5, 256}, {700, 301}, {3, 2500}, {1, 999}};
  static float x[700 * 301], column[700], out[TD_COUNTOF(x)];
  for (size_t i = 0; i < TD_COUNTOF(x); i++) x[i] = (float)(i % 251);
  for (size_t i = 0; i < TD_COUNTOF(column); i++) column[i] = (float)(1000 * (i + 1));
  td_backend *cpu = open_cpu(2);
  for (size_t k = 0; k < TD_COUNTOF(shapes); k++) {
    int64_t rows = shapes[k][0], width = shapes[k][1];
    td_program_input inputs[] = {{.operand.type = {TD_F32, {2, {rows, 1}}}},
                                 {.operand.type = {TD_F32, {2, {rows, width}}}}};
    td_one_op planned;
    assert_ok(td_one_op_plan("sub", inputs, 2, NULL, 0, &planned, &err));
    td_buffer *buffers[] = {&BUFFER(column), &BUFFER(x), &BUFFER(out)};
    memset(out, 0, sizeof out);
    assert_ok(td_backend_execute(cpu, &planned.plan, buffers, planned.scalars, &err));
    td_one_op_free(&planned);
    for (int i = 0; i < rows * width; i++)
      if (out[i] != column[i / width] - x[i]) fail_msg("shape %zu: element %d", k, i);
  }
  cpu->vtable->destroy(cpu);
}

static void large_transposes_are_whole(void **state) {
  (void)state;
  enum { ROWS = 1501, COLUMNS = 1488 }; /* Whole cache lines, and neither whole blocks. */
  static _Alignas(64) int32_t x[COLUMNS][ROWS], out[ROWS][COLUMNS];
  for (int i = 0; i < ROWS * COLUMNS; i++) x[i % COLUMNS][i / COLUMNS] = i;
  td_program_input input = {.operand.type = {TD_I32, {2, {ROWS, COLUMNS}}},
                            .strides = (int64_t[]){1, ROWS}};
  td_backend *cpu = open_cpu(2);
  run_unary(cpu, "relu", &input, NULL, BUFFER(x), BUFFER(out));
  size_t wrong = 0;
  for (int i = 0; i < ROWS * COLUMNS; i++) wrong += out[i / COLUMNS][i % COLUMNS] != i;
  assert_int_equal(wrong, 0);
  cpu->vtable->destroy(cpu);
}

/* Rows that fit one block are transposed straight into the result, and wider ones by way of it. */
static void transposed_copies_are_whole(void **state) {
  (void)state;
  static const td_dtype dtypes[] = {TD_U8, TD_U16, TD_U32, TD_U64, TD_C128};
  static const int64_t shapes[][2] = {{16, 9}, {64, 64}, {67, 277}, {300, 131}};
  static _Alignas(64) uint8_t x[300 * 131 * 16], out[sizeof x];
  for (size_t i = 0; i < sizeof x; i++) x[i] = (uint8_t)(i % 251);
  td_backend *cpu = open_cpu(2);
  for (size_t i = 0; i < TD_COUNTOF(dtypes) * TD_COUNTOF(shapes); i++) {
    td_dtype dtype = dtypes[i / TD_COUNTOF(shapes)];
    const int64_t *shape = shapes[i % TD_COUNTOF(shapes)];
    td_program_input input = {.operand.type = {dtype, {2, {shape[0], shape[1]}}}};
    memset(out, 0xff, sizeof out);
    run_unary(cpu, "permute_dims", &input, NULL, BUFFER(x), BUFFER(out));
    size_t size = td_dtype_size(dtype), rows = (size_t)shape[0], columns = (size_t)shape[1];
    for (size_t at = 0; at < rows * columns; at++)
      if (memcmp(out + (at % columns * rows + at / columns) * size, x + at * size, size) != 0)
        fail_msg("%s [%zu,%zu]: element %zu", td_dtype_name(dtype), rows, columns, at);
  }
  cpu->vtable->destroy(cpu);
}

/* Overlapping rows give 2^32 elements and more from a small buffer, whose last byte is seen once.
 */
static void positions_pass_32_bits(void **state) {
  (void)state;
#ifdef TD_SANITIZED
  skip(); /* It would take minutes. */
#endif
  enum { SIDE = 66000 };
  static uint8_t x[2 * SIDE - 1];
  x[sizeof x - 1] = 1;
  td_program_input input = {.operand.type = {TD_U8, {2, {SIDE, SIDE}}},
                            .strides = (int64_t[]){1, 1}};
  int64_t index[1] = {0};
  td_backend *cpu = open_cpu(2);
  run_unary(cpu, "argmax", &input, NULL, BUFFER(x), BUFFER(index));
  assert_int_equal(index[0], (int64_t)SIDE * SIDE - 1);
  cpu->vtable->destroy(cpu);
}

typedef struct {
  td_launch launch;
  td_status status;
  sem_t done;
} watched;

static void note_done(td_launch *launch, td_status status, const td_error *failure) {
  (void)failure;
  watched *job = TD_CONTAINER_OF(launch, watched, launch);
  job->status = status;
  sem_post(&job->done);
}

static void a_long_launch_lets_others_by_and_can_be_cancelled(void **state) {
  (void)state;
  /* Minutes of work, on one thread. */
  uint8_t x[1] = {3}, out[1] = {0}, small[1] = {0};
  td_program_input endless = {.operand.type = {TD_U8, {2, {1 << 22, 1 << 21}}},
                              .strides = (int64_t[]){0, 0}};
  td_backend *cpu = open_cpu(1);
  td_one_op planned;
  td_run *run;
  assert_ok(td_one_op_plan("max", &endless, 1, NULL, 0, &planned, &err));
  assert_ok(cpu->vtable->prepare(cpu, &planned.plan, &run, &err));
  watched job = {
      .launch = {.buffers = (td_buffer *[]){&BUFFER(x), &BUFFER(out)}, .done = note_done}};
  sem_init(&job.done, 0, 0);
  assert_ok(cpu->vtable->submit(cpu, run, &job.launch, &err));

  run_unary(cpu, "relu", &(td_program_input){.operand.type.dtype = TD_U8}, NULL, BUFFER(x),
            BUFFER(small));
  assert_int_equal(small[0], 3);
  assert_int_equal(sem_trywait(&job.done), -1);
  job.launch.cancelled = true;
  sem_wait(&job.done);
  assert_int_equal(job.status, TD_CANCELLED);
  cpu->vtable->discard(cpu, run);
  td_one_op_free(&planned);
  cpu->vtable->destroy(cpu);
}

/* Threads begin at different parts of a task, and the caller's and the pool's must agree. */
static void the_first_bad_index_is_reported_by_any_threads(void **state) {
  (void)state;
  enum { COUNT = 1 << 19 };
  static int32_t x[4], out[COUNT], indices[COUNT];
  for (int i = COUNT / 7; i < COUNT; i++) indices[i] = i;
  td_program_input inputs[] = {{.operand.type = {TD_I32, {1, {4}}}},
                               {.operand.type = {TD_I32, {1, {COUNT}}}}};
  td_buffer *buffers[] = {&BUFFER(x), &BUFFER(indices), &BUFFER(out)};
  td_backend *cpu = open_cpu(5);
  td_one_op planned;
  td_run *run;
  assert_ok(td_one_op_plan("take", inputs, 2, NULL, 0, &planned, &err));
  assert_ok(cpu->vtable->prepare(cpu, &planned.plan, &run, &err));
  for (int i = 0; i < 20; i++) {
    assert_int_not_equal(i % 2 ? td_backend_execute(cpu, &planned.plan, buffers, NULL, &err)
                               : td_backend_launch_and_wait(cpu, run, buffers, NULL, &err),
                         TD_OK);
    assert_mentions(err.text, "74898");
  }
  cpu->vtable->discard(cpu, run);
  td_one_op_free(&planned);
  cpu->vtable->destroy(cpu);
}

static void bad_options_are_refused(void **state) {
  (void)state;
  td_backend *cpu;
  assert_int_equal(td_cpu_open(&(td_cpu_options){1, "mmx"}, memory, &cpu, &err),
                   TD_INVALID_ARGUMENT);
  assert_mentions(err.text, "'mmx'");
  assert_int_equal(td_cpu_open(&(td_cpu_options){-1, NULL}, memory, &cpu, &err),
                   TD_INVALID_ARGUMENT);
}

static void cgroup_limits_are_the_tightest_on_the_way_up(void **state) {
  (void)state;
  /* A NULL text makes a folder. */
  static const char *const files[][2] = {
      {"v2", "0::/a/b\n"},
      {"a", NULL},
      {"a/cpu.max", "250000 100000\n"},
      {"a/memory.max", "max\n"},
      {"a/b", NULL},
      {"a/b/cpu.max", "max 100000\n"},
      {"a/b/memory.max", "1048576\n"},
      {"v1", "4:cpu,cpuacct:/hidden/by/the/container\n"},
      {"cpu,cpuacct", NULL},
      {"cpu,cpuacct/cpu.cfs_quota_us", "50000\n"},
      {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
  };
  char folder[] = "/tmp/tensord-cgroup-XXXXXX";
  assert_int_equal(chdir(mkdtemp(folder) ? folder : ""), 0);
  for (size_t i = 0; i < TD_COUNTOF(files); i++) {
    FILE *file = files[i][1] ? fopen(files[i][0], "w") : NULL;
    if (file) fputs(files[i][1], file);
    assert_int_equal(file ? fclose(file) : mkdir(files[i][0], 0700), 0);
  }
  td_cgroup_limits v2 = td_cgroup_read("v2", "."), v1 = td_cgroup_read("v1", ".");
  td_cgroup_limits none = td_cgroup_read("absent", ".");
  for (size_t i = TD_COUNTOF(files); i-- > 0;) remove(files[i][0]);
  remove(folder);
  assert_true(v2.processors == 2.5 && v2.memory_bytes == 1048576);
  assert_true(v1.processors == 0.5 && isinf(v1.memory_bytes));
  assert_true(isinf(none.processors));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(sums_do_not_change_with_the_threads),
      cmocka_unit_test(extremes_see_one_odd_element_anywhere),
      cmocka_unit_test(a_sum_of_bf16_has_the_order_of_one_of_f32),
      cmocka_unit_test(a_sum_of_i32_carries_out_of_both_halves),
      cmocka_unit_test(the_first_best_of_a_column_is_picked),
      cmocka_unit_test(large_results_are_whole),
      cmocka_unit_test(large_results_of_a_reduction_are_whole),
      cmocka_unit_test(columns_meet_their_own_rows),
      cmocka_unit_test(large_transposes_are_whole),
      cmocka_unit_test(transposed_copies_are_whole),
      cmocka_unit_test(positions_pass_32_bits),
      cmocka_unit_test(a_long_launch_lets_others_by_and_can_be_cancelled),
      cmocka_unit_test(the_first_bad_index_is_reported_by_any_threads),
      cmocka_unit_test(bad_options_are_refused),
      cmocka_unit_test(cgroup_limits_are_the_tightest_on_the_way_up),
  };
  if (td_host_pool_create(TD_MIB, &memory, &err) != TD_OK) return 1;
  int failed = cmocka_run_group_tests(tests, NULL, NULL);
  td_host_pool_destroy(memory);
  return failed;
}
