/* The generated kernels, on the stand-in or, as test_gpu_kernels, on cuda:0. The conformance suite
 * covers the ops. This covers what a backend must get right for any op: every variant of indexing,
 * the order of a sum, fused chains and faults. */
#include <math.h>
#include <stdio.h>

#include "kernels/base/convert.h"
#include "kernels/cuda/device.h"
#include "kernels/ref/ref.h"
#include "tests/gpu/samples.h"
#include "tests/gpu/testing.h"
#include "tests/harness/one_op.h"

static td_host_pool *memory;
static td_backend *ref, *gpus[2]; /* With narrow and with wide indices. */
static sample made;
static td_buffer *buffers[SAMPLE_SLOTS];
static sample_coverage coverage;
static uint64_t seed;

static void set(size_t slot, size_t index, td_scalar value) {
  td_dtype dtype = made.step.group.loads[slot].dtype;
  td_element element = td_scalar_cast(value, dtype);
  memcpy((char *)buffers[slot]->data + index * td_dtype_size(dtype), &element,
         td_dtype_size(dtype));
}

static size_t length_of(size_t slot) {
  return made.slot_bytes[slot] / td_dtype_size(made.step.group.loads[slot].dtype);
}

static void release_buffers(void) {
  for (size_t slot = 0; slot < SAMPLE_SLOTS; slot++) td_buffer_release(buffers[slot]);
  memset(buffers, 0, sizeof buffers);
}

static void allocate_buffers(void) {
  release_buffers();
  for (size_t slot = 0; slot < made.plan.slot_count; slot++)
    EXPECT_OK(td_host_pool_alloc(memory, made.slot_bytes[slot], &buffers[slot], &err));
}

/* No element is 0. Integers repeat, so that there are ties, and floats vary in size, so that the
 * order of a sum shows. */
static void fill_buffers(void) {
  allocate_buffers();
  for (size_t slot = 0; slot < made.plan.input_count; slot++) {
    bool is_float = td_is_float(made.step.group.loads[slot].dtype);
    for (size_t i = 0; i < length_of(slot); i++) {
      uint64_t bits = td_test_random(&seed);
      double fraction =
          (bits & 1 ? 1 : -1) * ldexp(1 + td_test_uniform(&seed), (int)(bits >> 61) - 6);
      set(slot, i, is_float ? td_scalar_float(fraction) : td_scalar_uint(1 + bits % 120));
    }
  }
}

static td_status run(td_backend *backend, td_error *err) {
  for (size_t slot = made.plan.input_count; slot < made.plan.slot_count; slot++)
    memset(buffers[slot]->data, 0xee, made.slot_bytes[slot]);
  return td_backend_execute(backend, &made.plan, buffers, made.scalars, err);
}

/* Every NaN is alike. */
static void expect_same(const char *name, td_dtype dtype, const char *got, const char *want,
                        size_t bytes) {
  size_t size = td_dtype_size(dtype);
  for (size_t at = 0; at < bytes; at += size) {
    if (memcmp(got + at, want + at, size) == 0) continue;
    td_scalar a = td_scalar_read(dtype, got + at), b = td_scalar_read(dtype, want + at);
    EXPECT(td_is_float(dtype) && isnan(a.f) && isnan(b.f), "%s, %s: element %zu is %s and not %s",
           name, td_dtype_name(dtype), at / size, td_format_scalar(a).text,
           td_format_scalar(b).text);
  }
}

static void expect_as_ref(const char *name, bool wide) {
  const td_group *group = &made.step.group;
  const int count = group->store_count;
  td_buffer *wanted[TD_GROUP_MAX_STORES] = {0};
  EXPECT_OK(run(ref, &err));
  for (int i = 0; i < count; i++) {
    td_buffer **output = &buffers[group->stores[i].slot];
    wanted[i] = *output;
    EXPECT_OK(td_host_pool_alloc(memory, wanted[i]->bytes, output, &err));
  }
  EXPECT_OK(run(gpus[wide], &err));
  sample_cover(&coverage, &made, sample_thresholds(wide));
  for (int i = 0; i < count; i++) {
    expect_same(name, group->instrs[group->stores[i].value].dtype,
                buffers[group->stores[i].slot]->data, wanted[i]->data, wanted[i]->bytes);
    td_buffer_release(wanted[i]);
  }
}

static void elementwise_reads_any_layout(void **state) {
  (void)state;
  static const td_dtype dtypes[] = {TD_U8, TD_F16, TD_I32, TD_F64};
  for (size_t i = 0; i < elementwise_layout_count * TD_COUNTOF(dtypes); i++) {
    const sample_layout *layout = &elementwise_layouts[i / TD_COUNTOF(dtypes)];
    /* A division, so that a lane past the end that raised a fault would show too. */
    sample_binary(&made, layout, TD_OP_div, dtypes[i % TD_COUNTOF(dtypes)]);
    fill_buffers();
    expect_as_ref(layout->name, false);
    if (i % TD_COUNTOF(dtypes) == 1) expect_as_ref(layout->name, true);
  }
}

static void random_bits_go_with_the_position(void **state) {
  (void)state;
  for (size_t i = 0; i < TD_COUNTOF(position_layouts); i++) {
    sample_random(&made, &position_layouts[i]);
    fill_buffers();
    expect_as_ref(position_layouts[i].name, i == 1);
  }
}

/* The largest power of two goes to the left. */
static float pairwise(const float *x, int64_t count) {
  if (count == 1) return x[0];
  int64_t left = (int64_t)1 << (63 - __builtin_clzll((uint64_t)count - 1));
  return pairwise(x, left) + pairwise(x + left, count - left);
}

static void expect_pairwise(const char *name, bool wide) {
  const td_group *group = &made.step.group;
  const td_view *view = &group->loads[0];
  td_split split = td_group_split(group);
  int64_t kept = split.outer * split.inner;
  float *rows = calloc((size_t)(kept * (split.reduced + 1)), sizeof *rows),
        *sums = rows + kept * split.reduced;
  for (int64_t flat = 0; flat < kept * split.reduced; flat++) {
    int64_t rest[] = {flat / split.reduced, flat % split.reduced}, offset = view->offset;
    for (int axis = group->shape.rank - 1; axis >= 0; axis--) {
      int64_t *side = &rest[group->reduced_axes >> axis & 1];
      offset += *side % group->shape.extents[axis] * view->strides[axis];
      *side /= group->shape.extents[axis];
    }
    td_convert(TD_F32, &rows[flat], view->dtype,
               (char *)buffers[0]->data + offset * (int64_t)td_dtype_size(view->dtype));
  }
  for (int64_t i = 0; i < kept; i++) sums[i] = pairwise(rows + i * split.reduced, split.reduced);
  EXPECT_OK(run(gpus[wide], &err));
  sample_cover(&coverage, &made, sample_thresholds(wide));
  expect_same(name, TD_F32, buffers[1]->data, (char *)sums, made.slot_bytes[1]);
  free(rows);
}

static void a_sum_has_one_order_whatever_the_layout(void **state) {
  (void)state;
  for (size_t i = 0; i < reduction_layout_count * 2; i++) {
    sample_reduction(&made, &reduction_layouts[i / 2], TD_OP_sum, i % 2 ? TD_F16 : TD_F32, TD_F32);
    fill_buffers();
    expect_pairwise(reduction_layouts[i / 2].name, false);
  }
  /* Three passes, so that one reads partial results while it writes others. */
  sample_reduction(&made, &(sample_layout){"tall", {2, {70001, 32}}, 1, .strides = {2, 1}},
                   TD_OP_sum, TD_F32, TD_F32);
  fill_buffers();
  expect_pairwise("tall", false);
}

static void positions_are_of_the_first_best(void **state) {
  (void)state;
  for (size_t i = 0; i < reduction_layout_count; i++) {
    const sample_layout *layout = &reduction_layouts[i];
    sample_reduction(&made, layout, TD_OP_argmax, TD_U8, TD_U8);
    fill_buffers();
    expect_as_ref(layout->name, false);

    sample_reduction(&made, layout, TD_OP_argmin, TD_F64, TD_F64);
    fill_buffers();
    expect_as_ref(layout->name, true);
    for (size_t k = 0; k < 3 + length_of(0) / 4000; k++)
      set(0, td_test_random(&seed) % length_of(0), td_scalar_float(NAN));
    expect_as_ref(layout->name, true);
  }
}

static void the_longest_chain_changes_no_bit(void **state) {
  (void)state;
  static const uint32_t axes[] = {0, 1, 4, 7};
  for (size_t i = 0; i < TD_COUNTOF(axes); i++) {
    sample_chain(&made, axes[i]);
    fill_buffers();
    expect_as_ref("chain", i % 2);
  }
}

static void a_fault_names_the_first_node_that_raised_it(void **state) {
  (void)state;
  static const uint32_t axes[] = {0, 1, 4, 7};
  for (size_t i = 0; i < TD_COUNTOF(axes); i++) {
    sample_quotient(&made, axes[i]);
    fill_buffers();
    expect_as_ref("quotient", false);
    set(2, length_of(2) - 1, td_scalar_int(0));
    EXPECT_FAILURE(run(gpus[0], &err), ARITHMETIC, "third");
    set(2, 0, td_scalar_int(0));
    set(1, 20, td_scalar_int(0));
    EXPECT_FAILURE(run(gpus[0], &err), ARITHMETIC, "second");
  }
}

static void all_that_reached_every_variant(void **state) {
  (void)state;
  assert_true(sample_covers_all(&coverage));
}

/* With the thresholds for narrow indices as they are in the module. */
static void counts_pass_32_bits(void **state) {
  (void)state;
  const int64_t row = 65537, count = row * 65539;
  if (gpus[0]->memory_bytes < 4 * (size_t)count) {
    print_message("skipped: this needs 16 GiB of device memory\n");
    skip();
  }
  sample_layout layout = {"huge", {2, {count / row, row}}, .strides = {0, 1}};
  sample_binary(&made, &layout, TD_OP_add, TD_U8);
  allocate_buffers();
  uint8_t *a = buffers[0]->data, *b = buffers[1]->data, *sum = buffers[2]->data;
  for (int64_t i = 0; i < row; i++) a[i] = (uint8_t)(i % 97);
  for (int64_t i = 0; i < count / row; i++) memset(b + i * row, (int)(i % 101), (size_t)row);
  b[count - 3] = 150;
  EXPECT_OK(run(gpus[0], &err));
  for (int64_t i = 0; i < count; i += row)
    for (int64_t k = 0; k < row; k++)
      EXPECT(sum[i + k] == (uint8_t)(a[k] + b[i + k]), "element %lld is wrong", (long long)(i + k));

  int64_t position;
  td_buffer result = {.data = &position, .bytes = sizeof position};
  sample_reduction(&made, &(sample_layout){"huge", {1, {count}}, .reduced_axes = 1}, TD_OP_argmax,
                   TD_U8, TD_U8);
  EXPECT_OK(
      td_backend_execute(gpus[0], &made.plan, (td_buffer *[]){buffers[1], &result}, NULL, &err));
  assert_int_equal(position, count - 3);
}

static int open_backends(void **state) {
  (void)state;
  EXPECT_OK(td_host_pool_create(0, &memory, &err));
  EXPECT_OK(td_ref_open(memory, &ref, &err));
  for (int wide = 0; wide < 2; wide++) {
    td_cuda_tuning tuning = TD_CUDA_TUNING;
    tuning.thresholds = sample_thresholds(wide);
    if (wide) tuning.slices = (td_cuda_slices){3, 3};
    td_gpu_options options = {.cache_dir = getenv("TENSORD_TEST_KERNEL_CACHE")};
    EXPECT_OK(td_cuda_open(0, &options, tuning, &gpus[wide], &err));
  }
  print_message("%s (%s)\n", gpus[0]->name, gpus[0]->description);
  return 0;
}

static int close_backends(void **state) {
  (void)state;
  release_buffers();
  td_backend *all[] = {gpus[0], gpus[1], ref};
  for (size_t i = 0; i < TD_COUNTOF(all); i++)
    if (all[i]) all[i]->vtable->destroy(all[i]);
  td_host_pool_destroy(memory);
  return 0;
}

/* An argument is a pattern for the tests to leave out. */
int main(int argc, char **argv) {
  int count;
  td_error err;
  if (td_cuda_device_count(&count, &err) != TD_OK) {
    printf("SKIPPED: %s\n", err.text);
    return EXIT_SKIPPED;
  }
  if (argc > 1) cmocka_set_skip_filter(argv[1]);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(elementwise_reads_any_layout),
      cmocka_unit_test(random_bits_go_with_the_position),
      cmocka_unit_test(a_sum_has_one_order_whatever_the_layout),
      cmocka_unit_test(positions_are_of_the_first_best),
      cmocka_unit_test(the_longest_chain_changes_no_bit),
      cmocka_unit_test(a_fault_names_the_first_node_that_raised_it),
      cmocka_unit_test(all_that_reached_every_variant),
      cmocka_unit_test(counts_pass_32_bits),
  };
  return cmocka_run_group_tests(tests, open_backends, close_backends);
}
