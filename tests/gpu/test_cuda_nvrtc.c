/* Compiles kernels with the real NVRTC, which needs no GPU, and reads the PTX. Given a folder, it
 * leaves each batch's source and cubin there, for cuobjdump. A second argument picks tests. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/compiler.h"
#include "kernels/cuda/emit.h"
#include "kernels/ops/complex_functions.h"
#include "kernels/plugin/load.h"
#include "tests/gpu/samples.h"
#include "tests/gpu/testing.h"

static const char *keep_folder;
static sample made;

/* Many kernels share one compilation, and each distinct one appears once. */
typedef struct {
  td_text source, seen;
  int count;
  bool may_use_local;
  sample_coverage coverage;
} batch;

static void add(batch *to, td_cuda_thresholds thresholds) {
  sample_cover(&to->coverage, &made, thresholds);
  td_cuda_passes passes = {.plan = &made.plan, .group = &made.step.group, .thresholds = thresholds};
  for (td_cuda_pass pass; td_cuda_next_pass(&passes, &pass);) {
    td_text text = {0};
    td_cuda_emit(passes.group, &pass.variant, "k", &text);
    if (!to->seen.data || !strstr(to->seen.data, text.data)) {
      char name[16];
      snprintf(name, sizeof name, "k%d", to->count++);
      td_cuda_emit(passes.group, &pass.variant, name, &to->source);
      td_text_append(&to->seen, text.data, text.length);
    }
    td_text_free(&text);
  }
}

static void keep(const char *name, int sm, const char *extension, const char *bytes, size_t size) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s.sm_%d.%s", keep_folder, name, sm, extension);
  FILE *file = fopen(path, "w");
  assert_true(file && fwrite(bytes, size, 1, file) == 1 && fclose(file) == 0);
}

/* Gives the PTX for the last architecture, and frees the batch. */
static char *compile(batch *all, const char *name) {
  static const int architectures[] = {ARCHITECTURES};
  char *ptx = NULL;
  for (size_t i = 0; i < TD_COUNTOF(architectures); i++) {
    td_cuda_compiler compiler;
    td_cubin cubin;
    free(ptx);
    EXPECT_OK(td_cuda_compiler_init(architectures[i], &compiler, &err));
    EXPECT_OK(td_cuda_compile(&compiler, all->source.data, &cubin, &ptx, &err));
    assert_memory_equal(cubin.bytes, "\177ELF", 4);
    if (keep_folder) {
      keep(name, architectures[i], "cubin", cubin.bytes, cubin.size);
      keep(name, architectures[i], "cu", all->source.data, all->source.length);
    }
    free(cubin.bytes);
    if (!all->may_use_local && strstr(ptx, ".local"))
      fail_msg("%s: a kernel uses local memory", name);
    /* Without a rounding mode, the assembler may fuse these. */
    static const char *const fusable[] = {"\tadd.f32", "\tmul.f32", "\tadd.f64", "\tmul.f64"};
    for (size_t k = 0; k < TD_COUNTOF(fusable); k++)
      if (strstr(ptx, fusable[k])) fail_msg("%s: a kernel has%s", name, fusable[k]);
  }
  td_text_free(&all->source);
  td_text_free(&all->seen);
  return ptx;
}

static int occurrences(const char *text, const char *word) {
  int count = 0;
  for (; (text = strstr(text, word)); text++) count++;
  return count;
}

static void every_template_compiles(void **state) {
  (void)state;
  batch all = {0};
  for (size_t i = 0; i < elementwise_layout_count; i++) {
    sample_binary(&made, &elementwise_layouts[i], TD_OP_add, TD_F16);
    add(&all, sample_thresholds(i % 2));
  }
  for (size_t i = 0; i < reduction_layout_count; i++) {
    sample_reduction(&made, &reduction_layouts[i], i % 3 ? TD_OP_sum : TD_OP_argmax, TD_F32,
                     TD_F32);
    add(&all, sample_thresholds(i % 4 == 1));
  }
  for (uint32_t axes = 0; axes < 3; axes++) {
    sample_quotient(&made, axes * axes);
    add(&all, sample_thresholds(false));
    sample_chain(&made, axes * axes);
    add(&all, sample_thresholds(false));
  }
  for (size_t i = 0; i < TD_COUNTOF(position_layouts); i++) {
    sample_random(&made, &position_layouts[i]);
    add(&all, sample_thresholds(i == 1));
  }
  assert_true(sample_covers_all(&all.coverage));
  free(compile(&all, "templates"));
}

#define IS_ROW(name, arity) op->id == TD_OP_##name ||

static bool computes_in(const td_op *op, td_dtype dtype) {
  if (dtype != td_working_dtype(dtype)) return false;
  if (td_is_complex(dtype))
    return TD_EACH_COMPLEX_ARITHMETIC(IS_ROW) TD_EACH_COMPLEX_FUNCTION(IS_ROW) false;
  if (op->form == TD_FORM_MATH) return td_is_float(dtype);
  return op->form == TD_FORM_EXPRESSION && op->source[td_dtype_kind(dtype)];
}

/* libdevice reduces a huge angle in an array, which is local memory. */
static bool takes_angle(td_op_id op, td_dtype dtype) {
  if (td_is_complex(dtype) && td_ops[op].form == TD_FORM_MATH) return true;
  return op == TD_OP_sin || op == TD_OP_cos || op == TD_OP_tan;
}

/* For each dtype, a few kernels chain every row that computes in it and every cast from it. */
static void compile_rows(bool of_angles, bool *applied) {
  static const sample_layout layout = {"small", {1, {100}}, .offset = 0};
  batch all = {.may_use_local = of_angles};
  for (td_dtype dtype = 0; dtype < TD_DTYPE_COUNT; dtype++) {
    if (of_angles && !computes_in(&td_ops[TD_OP_sin], dtype)) continue;
    for (td_op_id op = 0; op < TD_OP_COUNT;) {
      sample_begin(&made, &layout);
      uint8_t value = sample_load(&made, &layout, dtype),
              other = sample_load(&made, &layout, dtype);
      for (; op < TD_OP_COUNT; op++) {
        if (!computes_in(&td_ops[op], dtype) || takes_angle(op, dtype) != of_angles) continue;
        if (made.builder.group.instr_count + 2 * TD_DTYPE_COUNT >= TD_GROUP_MAX_INSTRS) break;
        value = sample_apply(&made, op, value, other);
        applied[op] = true;
      }
      for (td_dtype to = 0; !of_angles && op == TD_OP_COUNT && to < TD_DTYPE_COUNT; to++)
        value = td_group_cast(&made.builder, td_group_cast(&made.builder, value, to), dtype);
      sample_store(&made, value);
      sample_finish(&made);
      add(&all, TD_CUDA_THRESHOLDS);
    }
  }
  free(compile(&all, of_angles ? "angles" : "rows"));
}

static void every_row_compiles_in_every_dtype(void **state) {
  (void)state;
  bool applied[TD_OP_COUNT] = {0};
  compile_rows(false, applied);
  compile_rows(true, applied);
  for (td_op_id op = 0; op < TD_OP_COUNT; op++)
    assert_true(applied[op] || td_ops[op].form == TD_FORM_RECIPE ||
                td_ops[op].form == TD_FORM_CREATION || td_ops[op].kind != TD_OP_ELEMENTWISE);
}

static void every_reduction_compiles_in_every_kind(void **state) {
  (void)state;
  static const sample_layout layout = {"small", {1, {100}}, .reduced_axes = 1};
  static const td_dtype dtypes[TD_KIND_COUNT][4] = {
      [TD_KIND_BOOL] = {TD_BOOL, TD_BOOL, TD_BOOL, TD_BOOL},
      [TD_KIND_SIGNED] = {TD_I8, TD_I16, TD_I32, TD_I64},
      [TD_KIND_UNSIGNED] = {TD_U8, TD_U16, TD_U32, TD_U64},
      [TD_KIND_FLOAT] = {TD_F32, TD_F64, TD_F32, TD_F64},
      [TD_KIND_COMPLEX] = {TD_C64, TD_C128, TD_C64, TD_C128},
  };
  batch all = {0};
  for (td_op_id op = 0; op < TD_OP_COUNT; op++) {
    for (td_kind kind = 0; td_ops[op].form == TD_FORM_REDUCE && kind < TD_KIND_COUNT; kind++) {
      int by = td_ops[op].combine->id;
      if (kind == TD_KIND_COMPLEX && by != TD_OP_add && by != TD_OP_mul) continue;
      sample_reduction(&made, &layout, op, dtypes[kind][op % 4], dtypes[kind][op % 4]);
      add(&all, TD_CUDA_THRESHOLDS);
    }
  }
  free(compile(&all, "reductions"));
}

static void compile_stage(const td_cuda_stage *stage) {
  char name[64];
  snprintf(name, sizeof name, "%s.%s.%d.%d", stage->function, td_dtype_name(stage->dtype),
           stage->arguments[0], stage->arguments[1]);
  batch one = {0};
  td_cuda_emit_stage(stage, "k", &one.source);
  free(compile(&one, name));
}

/* The stages' kernels depend on the dtype, and on these sizes. Only a sample is compiled, unless
 * TENSORD_SLOW_TESTS is 1. */
static void every_routine_compiles(void **state) {
  (void)state;
  static const struct {
    td_routine_kind kind;
    int64_t extents[5];
  } shapes[] = {
      {TD_ROUTINE_MATMUL, {1, 1, 1, 1, 1}},        {TD_ROUTINE_CONV, {1, 1, 1, 1, 1}},
      {TD_ROUTINE_MAX_POOL, {1, 1, 1, 1, 1}},      {TD_ROUTINE_SCATTER, {1, 1, 1, 1, 1}},
      {TD_ROUTINE_SCAN, {1, 1, 1, 1, 1}},          {TD_ROUTINE_SORT, {1, 1, 1, 1, 1}},
      {TD_ROUTINE_GATHER, {1, 1, 1, 1, 1}},        {TD_ROUTINE_PAD, {1, 1, 1, 1, 1}},
      {TD_ROUTINE_SEARCH, {1, 1, 1, 1, 1}},        {TD_ROUTINE_PASTE, {1, 1, 1, 1, 1}},
      {TD_ROUTINE_SOFTMAX, {1, 1, 1, 1, 1}},       {TD_ROUTINE_SOFTMAX, {1, 5000, 1, 1, 1}},
      {TD_ROUTINE_LAYER_NORM, {1, 1, 1, 1, 1}},    {TD_ROUTINE_LAYER_NORM, {1, 5000, 1, 1, 1}},
      {TD_ROUTINE_ATTENTION, {1, 1, 1, 32, 1}},    {TD_ROUTINE_ATTENTION, {1, 1, 1, 64, 1}},
      {TD_ROUTINE_ATTENTION, {1, 1, 1, 128, 1}},   {TD_ROUTINE_ATTENTION, {256, 1, 64, 32, 1}},
      {TD_ROUTINE_ATTENTION, {256, 1, 64, 64, 1}}, {TD_ROUTINE_ATTENTION, {256, 1, 64, 128, 1}},
  };
  const char *slow = getenv("TENSORD_SLOW_TESTS");
  bool in_every_dtype = slow && strcmp(slow, "1") == 0;
  for (size_t i = 0; i < TD_COUNTOF(shapes); i++) {
    td_routine_kind kind = shapes[i].kind;
    bool needs_floats =
        kind == TD_ROUTINE_CONV || (kind >= TD_ROUTINE_SOFTMAX && kind <= TD_ROUTINE_ATTENTION);
    for (td_dtype dtype = 0; dtype < TD_DTYPE_COUNT; dtype++) {
      if (td_is_complex(dtype) ? kind != TD_ROUTINE_SCATTER && kind != TD_ROUTINE_SCAN
          : in_every_dtype     ? needs_floats && !td_is_float(dtype)
                               : dtype != TD_F16 + i % 3 || i % 2 || i > 14)
        continue;
      td_array array = {true, .type = {dtype, {5, {0}}}};
      memcpy(array.type.shape.extents, shapes[i].extents, sizeof shapes[i].extents);
      td_routine routine = {kind, .operands = {array, array, array}, .result = array,
                            .product = {.window.extents = {1, 1, 1}, .groups = 1}};
      td_cuda_stage stage;
      td_cuda_stage_at(&routine, TD_CUDA_THRESHOLDS, 0, &stage);
      compile_stage(&stage);
      if (kind == TD_ROUTINE_MATMUL && td_cuda_finish_stage(&routine, true, &stage))
        compile_stage(&stage);
    }
  }
}

/* It moves words, so one kernel serves every dtype. */
static void the_filter_compiles(void **state) {
  (void)state;
  td_array mask = {true, .type = {TD_BOOL, {1, {1}}}};
  td_cuda_stage stage;
  td_cuda_stage_at(&(td_routine){TD_ROUTINE_FILTER, .operands = {mask}, .result = mask},
                   TD_CUDA_THRESHOLDS, 0, &stage);
  compile_stage(&stage);
}

static void large_data_moves_in_vectors(void **state) {
  (void)state;
  static const struct {
    sample_layout layout;
    td_op_id op;
    td_dtype dtype;
    int loads, stores; /* Of 16 bytes. */
  } cases[] = {
      {{"dense", {1, {1 << 24}}, .offset = 0}, TD_OP_add, TD_F32, 8, 4},
      {{"bytes", {1, {(1 << 24) + 1}}, .offset = 0}, TD_OP_add, TD_U8, 4, 2},
      {{"row", {2, {4096, 4096}}, .strides = {0, 1}}, TD_OP_mul, TD_BF16, 8, 4},
      {{"misaligned", {1, {1 << 24}}, .offset = 1}, TD_OP_add, TD_F32, 6, 2},
      {{"rows", {2, {4096, 4096}}, .reduced_axes = 2}, TD_OP_sum, TD_F32, 4, 0},
      {{"odd-rows", {2, {4096, 4097}}, .reduced_axes = 2}, TD_OP_argmax, TD_F16, 8, 0},
      {{"columns", {2, {256, 65536}}, .reduced_axes = 1}, TD_OP_sum, TD_F32, 8, 2},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    batch one = {0};
    const sample_layout *layout = &cases[i].layout;
    if (layout->reduced_axes)
      sample_reduction(&made, layout, cases[i].op, cases[i].dtype,
                       td_working_dtype(cases[i].dtype));
    else
      sample_binary(&made, layout, cases[i].op, cases[i].dtype);
    add(&one, TD_CUDA_THRESHOLDS);
    char *ptx = compile(&one, layout->name);
    int loads = occurrences(ptx, "ld.global.nc.v4.u32"),
        stores = occurrences(ptx, "st.global.wb.v4.u32");
    if (loads != cases[i].loads || stores != cases[i].stores ||
        loads != occurrences(ptx, "ld.global") || strstr(ptx, "fma."))
      fail_msg("%s: %d vector loads and %d vector stores in\n%s", layout->name, loads, stores, ptx);
    free(ptx);
  }
}

static void failures_name_the_cause(void **state) {
  (void)state;
  td_cuda_compiler compiler, later_of_its_line;
  td_cubin cubin;
  EXPECT_FAILURE(td_cuda_compiler_init(990, &compiler, &err), NO_DEVICE, "compute capability 99.0");
  EXPECT_OK(td_cuda_compiler_init(99, &later_of_its_line, &err));
  EXPECT_OK(td_cuda_compiler_init(90, &compiler, &err));
  assert_string_equal(later_of_its_line.architecture, compiler.architecture);
  EXPECT_FAILURE(td_cuda_compile(&compiler, "no_such_type x;", &cubin, NULL, &err), INTERNAL,
                 "no_such_type");
}

static void a_plugins_expression_compiles(void **state) {
  (void)state;
  const td_op *huber;
  EXPECT_OK(td_plugin_add(tensord_plugin_describe(TENSORD_PLUGIN_INTERFACE), "example", &err));
  EXPECT_OK(td_op_find("example.huber", &huber, &err));
  batch all = {0};
  for (td_dtype dtype = TD_F32; dtype <= TD_F64; dtype++) {
    const sample_layout *layout = dtype == TD_F32 ? elementwise_layouts : reduction_layouts;
    sample_begin(&made, layout);
    uint8_t args[TD_MAX_ARITY];
    for (int i = 0; i < TD_MAX_ARITY; i++) args[i] = sample_load(&made, layout, dtype);
    uint8_t value = td_group_apply(&made.builder, huber, args);
    if (layout->reduced_axes) value = td_group_reduce(&made.builder, &td_ops[TD_OP_sum], value);
    sample_store(&made, value);
    sample_finish(&made);
    add(&all, sample_thresholds(false));
  }
  assert_null(strstr(all.source.data, "huber"));
  char *ptx = compile(&all, "plugin");
  assert_true(strstr(ptx, "abs.f32") && strstr(ptx, "abs.f64"));
  assert_null(strstr(ptx, "\tcall"));
  free(ptx);
}

int main(int argc, char **argv) {
  keep_folder = argc > 1 ? argv[1] : NULL;
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_template_compiles),
      cmocka_unit_test(every_row_compiles_in_every_dtype),
      cmocka_unit_test(every_reduction_compiles_in_every_kind),
      cmocka_unit_test(every_routine_compiles),
      cmocka_unit_test(the_filter_compiles),
      cmocka_unit_test(large_data_moves_in_vectors),
      cmocka_unit_test(a_plugins_expression_compiles),
      cmocka_unit_test(failures_name_the_cause),
  };
  if (argc > 2) cmocka_set_test_filter(argv[2]);
  return cmocka_run_group_tests(tests, NULL, NULL);
}
