/* Holds the CPU's ways of sorting, and its moves of large results, against ref, bit for bit. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/backend/hop.h"
#include "kernels/cpu/cpu.h"
#include "kernels/cpu/keys.h"
#include "kernels/ref/ref.h"
#include "tests/harness/check.h"
#include "tests/harness/one_op.h"

static td_error err;
static td_backend *ref, *cpus[2]; /* The baseline and the best. */

typedef enum { ANY_BITS, CLOSE, FITS_32, NEEDS_33, FEW, TIES, ENDS, FALLING, SPREAD_COUNT } spread;

static uint64_t draw(td_dtype dtype, spread how, int64_t i, uint64_t bits) {
  uint64_t sign = (uint64_t)1 << (8 * td_dtype_size(dtype) - 1), choice = bits >> 61;
  switch (how) {
    case ANY_BITS: return bits;
    case CLOSE: return choice << 60 | (bits & 0x3ffff); /* Alike in all but their last bits. */
    case FITS_32: return (i < 2 ? (uint64_t)i * UINT32_MAX : bits >> 32) + 77;
    case NEEDS_33: return (i < 2 ? (uint64_t)i << 32 : bits >> 32) + 77;
    case FEW: return choice ? 5 : bits % 11;
    case TIES: return (bits & sign) | (choice < 3 ? 0 : choice < 5 ? sign - 1 - bits % 3 : bits);
    case ENDS: return (choice & 1 ? sign : 0) + bits % 4 - 2;
    default: return (uint64_t)-i;
  }
}

static td_buffer buffer_of(size_t bytes) { return (td_buffer){.data = malloc(bytes), bytes}; }

static void compare(const char *name, const char *op, const td_program_input *inputs,
                    td_buffer *data, size_t count, const td_attr *attrs, size_t attr_count) {
  td_one_op planned;
  assert_ok(td_one_op_plan(op, inputs, count, attrs, attr_count, &planned, &err));
  size_t bytes = planned.plan.slot_bytes[count];
  td_buffer want = buffer_of(bytes), got = buffer_of(bytes), *slots[3] = {data, data + 1};
  slots[count] = &want;
  assert_ok(td_backend_execute(ref, &planned.plan, slots, planned.scalars, &err));
  slots[count] = &got;
  for (size_t i = 0; i < TD_COUNTOF(cpus); i++) {
    memset(got.data, 0xa5, bytes);
    assert_ok(td_backend_execute(cpus[i], &planned.plan, slots, planned.scalars, &err));
    if (memcmp(got.data, want.data, bytes) != 0)
      fail_msg("%s of %s differs on %s", op, name, cpus[i]->description);
  }
  free(want.data), free(got.data);
  td_one_op_free(&planned);
}

/* Each row has the next spread. A k of 0 sorts whole rows. */
static void compare_sort(td_dtype dtype, int64_t rows, int64_t width, int64_t k, bool positions,
                         bool descending) {
  size_t size = td_dtype_size(dtype);
  td_buffer x = buffer_of((size_t)(rows * width) * size);
  uint64_t random = (uint64_t)width;
  for (int64_t i = 0; i < rows * width; i++) {
    uint64_t bits = draw(dtype, i / width % SPREAD_COUNT, i % width, td_test_random(&random));
    memcpy((char *)x.data + (size_t)i * size, &bits, size);
  }
  char name[80];
  snprintf(name, sizeof name, "%s, %d wide, k %d", td_dtype_name(dtype), (int)width, (int)k);
  td_attr attrs[] = {{k ? "largest" : "descending", .scalar = td_scalar_bool(descending)},
                     {"k", .scalar = td_scalar_int(k)}};
  static const char *const ops[2][2] = {{"sort", "argsort"}, {"topk", "argtopk"}};
  compare(name, ops[k > 0][positions],
          &(td_program_input){.operand.type = {dtype, {2, {rows, width}}}}, &x, 1, attrs,
          k ? 2 : 1);
  free(x.data);
}

static void short_rows_sort_at_every_edge(void **state) {
  (void)state;
  static const td_dtype dtypes[] = {TD_I8, TD_U16, TD_F16, TD_U32, TD_F32, TD_I64, TD_U64, TD_F64};
  static const int64_t widths[] = {1, 6, 7, 32, 33, 64, 65, 128, 129, 255, 256, 263, 264, 1501};
  for (size_t d = 0; d < TD_COUNTOF(dtypes); d++) {
    for (size_t w = 0; w < TD_COUNTOF(widths); w++) {
      for (int positions = 0; positions < 2; positions++) {
        int64_t k = 1 + widths[w] / (d % 2 ? 3 : 100);
        compare_sort(dtypes[d], SPREAD_COUNT, widths[w], 0, positions, (d + w) % 2);
        compare_sort(dtypes[d], SPREAD_COUNT, widths[w], k, positions, (d + w + 1) % 2);
      }
    }
  }
}

static void long_rows_sort_in_every_way(void **state) {
  (void)state;
  compare_sort(TD_F32, SPREAD_COUNT, 32769, 0, false, true);
  compare_sort(TD_I32, SPREAD_COUNT, 32769, 0, false, false);
  compare_sort(TD_I64, SPREAD_COUNT, 32771, 0, false, true);
  compare_sort(TD_F64, SPREAD_COUNT, 32771, 0, false, false);
  compare_sort(TD_F64, 2, 32768, 9, true, true);
  compare_sort(TD_F64, 2, 50001, 20000, true, false);
  compare_sort(TD_BF16, 2, 32769, 3, false, true);
}

/* Each sample of nine finds only the lowest code that is left, so each partition at it would take
 * off those nine alone. Until a code is chosen, its place holds the position that it came from. */
static void spoil_samples(const td_loops *loops, int32_t *x, int32_t *places, int32_t count) {
  for (int32_t i = 0; i < count; i++) x[i] = places[i] = i;
  for (int32_t lowest = INT32_MIN; count >= 9; lowest++, places += 9, count -= 9) {
    for (int32_t i = 0, step = count / 9; i < 9; i++) {
      int32_t *place = &places[step / 2 + i * step];
      x[*place] = lowest, *place = lowest;
    }
    assert_int_equal(loops->codes->partition(places, sizeof *places, count, lowest + 1), 9);
  }
}

static void bad_samples_do_not_make_a_sort_quadratic(void **state) {
  (void)state;
  enum { COUNT = 8192, MOST_PASSES = 3 * 32 };
  static int32_t x[COUNT], places[COUNT];
  static const char *const levels[] = {"baseline", NULL};
  for (size_t level = 0; level < TD_COUNTOF(levels); level++) {
    td_loops loops;
    assert_ok(td_loops_select(levels[level], &loops, &err));
    spoil_samples(&loops, x, places, COUNT);
    assert_in_range(loops.codes->sort(x, sizeof *x, COUNT, COUNT) / COUNT, 1, MOST_PASSES);
    for (int i = 1; i < COUNT; i++) assert_true(x[i - 1] <= x[i]);
  }
}

/* Results of 8 MiB bypass the cache. Their rows begin and end inside lines. */
static void large_moves_are_whole(void **state) {
  (void)state;
  enum { ROWS = 530, COLUMNS = 1001 };
  td_program_input inputs[] = {{.operand.type = {TD_C128, {2, {ROWS, COLUMNS}}}},
                               {.operand.type = {TD_I64, {1, {ROWS}}}}};
  td_buffer data[] = {buffer_of(td_type_bytes(&inputs[0].operand.type)),
                      buffer_of(td_type_bytes(&inputs[1].operand.type))};
  for (int i = 0; i < 2 * ROWS * COLUMNS; i++) ((double *)data[0].data)[i] = i;
  for (int i = 0; i < ROWS; i++) ((int64_t *)data[1].data)[i] = i * 7 % (2 * ROWS) - ROWS;
  compare("rows", "take", inputs, data, 2, &(td_attr){"axis", .scalar = td_scalar_int(0)}, 1);
  td_scalar ones[] = {td_scalar_int(1), td_scalar_int(1)};
  compare("rows", "pad", inputs, data, 1,
          &(td_attr){"before", TD_VALUE_LIST, .list = ones, .list_count = 2}, 1);
  free(data[0].data), free(data[1].data);
}

/* The estimate decides how long a chunk is, and whether a network thread runs the job itself. */
static void assert_too_long_for_caller(const char *op, const td_program_input *inputs, size_t count,
                                       const td_attr *attrs, size_t attr_count) {
  td_one_op planned;
  assert_ok(td_one_op_plan(op, inputs, count, attrs, attr_count, &planned, &err));
  assert_in_range(cpus[0]->vtable->estimate(cpus[0], &planned.plan).ns, TD_THREAD_HOP_NS + 1,
                  INT64_MAX);
  td_one_op_free(&planned);
}

static void slow_moves_are_not_estimated_as_copies(void **state) {
  (void)state;
  td_program_input inputs[] = {{.operand.type = {TD_U16, {1, {2}}}},
                               {.operand.type = {TD_I64, {1, {20000}}}},
                               {.operand.type = {TD_U16, {1, {20000}}}}};
  td_attr far = {"after", .scalar = td_scalar_int(1000000)};
  td_attr wraps[] = {{"after", .scalar = td_scalar_int(100000)},
                     {"mode", TD_VALUE_STRING, .string = "wrap"}};
  td_attr adds = {"combine", TD_VALUE_STRING, .string = "add"};
  assert_too_long_for_caller("pad", inputs, 1, &far, 1);
  assert_too_long_for_caller("pad", inputs, 1, wraps, 2);
  assert_too_long_for_caller("scatter", inputs, 3, &adds, 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(short_rows_sort_at_every_edge),
      cmocka_unit_test(long_rows_sort_in_every_way),
      cmocka_unit_test(bad_samples_do_not_make_a_sort_quadratic),
      cmocka_unit_test(large_moves_are_whole),
      cmocka_unit_test(slow_moves_are_not_estimated_as_copies),
  };
  td_host_pool *memory;
  if (td_host_pool_create(TD_MIB, &memory, &err) != TD_OK ||
      td_ref_open(memory, &ref, &err) != TD_OK ||
      td_cpu_open(&(td_cpu_options){3, "baseline"}, memory, &cpus[0], &err) != TD_OK ||
      td_cpu_open(&(td_cpu_options){3, NULL}, memory, &cpus[1], &err) != TD_OK)
    return 1;
  int failed = cmocka_run_group_tests(tests, NULL, NULL);
  for (size_t i = 0; i < TD_COUNTOF(cpus); i++) cpus[i]->vtable->destroy(cpus[i]);
  ref->vtable->destroy(ref);
  td_host_pool_destroy(memory);
  return failed;
}
