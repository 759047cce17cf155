/* For seeded random programs: fused equals unfused, and both equal the nodes run one by one, bit
 * for bit and whatever the number of threads.
 *
 * Usage: fusion cpu|cuda FIRST_SEED COUNT. Exits with 77 if there is no such device. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/backend/gpu_module.h"
#include "kernels/cpu/cpu.h"
#include "tests/fusion/draw.h"

enum { EXIT_USAGE = 2, EXIT_SKIPPED = 77, BACKENDS = 3 };

/* A NaN's payload is outside every promise, and any byte but 0 is true. */
static td_status compare(const td_type *type, const td_buffer *got, const td_buffer *want,
                         td_error *err) {
  if (!memcmp(got->data, want->data, got->bytes)) return TD_OK;
  td_dtype dtype = td_part_dtype(type->dtype);
  size_t size = td_dtype_size(dtype);
  for (size_t at = 0; at < got->bytes; at += size) {
    td_scalar a = td_scalar_read(dtype, (char *)got->data + at);
    td_scalar b = td_scalar_read(dtype, (char *)want->data + at);
    if (a.u == b.u || (td_is_float(dtype) && isnan(a.f) && isnan(b.f))) continue;
    return td_fail(err, TD_INTERNAL, "element %zu has %s, and not %s",
                   at / td_dtype_size(type->dtype), td_format_scalar(a).text,
                   td_format_scalar(b).text);
  }
  return TD_OK;
}

static td_status run_plan(drawn *test, const td_plan *plan, const td_element *scalars,
                          td_backend *backend, td_error *err) {
  td_buffer results[MOST_OUTPUTS] = {0}, *buffers[MOST_INPUTS + MOST_OUTPUTS];
  size_t inputs = plan->input_count, outputs = plan->output_count;
  for (size_t i = 0; i < inputs; i++) buffers[i] = &test->elements[i];
  for (size_t i = 0; i < outputs; i++) {
    results[i] = new_elements(&test->values[test->outputs[i]].operand.type);
    buffers[inputs + i] = &results[i];
  }
  td_status status = td_backend_execute(backend, plan, buffers, scalars, err);
  for (size_t i = 0; status == TD_OK && i < outputs; i++) {
    status = compare(&plan->output_types[i], &results[i], &test->elements[test->outputs[i]], err);
    if (status != TD_OK) td_error_prefix(err, "output %zu", i);
  }
  for (size_t i = 0; i < outputs; i++) free(results[i].data);
  return status;
}

static td_status check(drawn *test, td_backend *backend, size_t *steps, td_error *err) {
  td_arena arena;
  td_arena_init(&arena, NULL, 0, 16 * TD_MIB);
  td_graph graph;
  td_plan plan = {0};
  const td_element *scalars;
  td_status status = td_program_validate(&test->program, &arena, &graph, err);
  if (status == TD_OK) status = td_plan_build(&graph, &arena, &plan, &scalars, err);
  if (status == TD_OK) status = run_plan(test, &plan, scalars, backend, err);
  *steps += plan.step_count;
  if (status != TD_OK) {
    td_text text = {0};
    td_plan_print(&plan, &text);
    if (text.data) fputs(text.data, stdout);
    td_text_free(&text);
    td_error_prefix(err, "%s on %s", test->program.unfused ? "unfused" : "fused",
                    backend->description);
  }
  td_arena_free(&arena);
  return status;
}

/* The first backend works out the values, the second runs fused and the third unfused. */
static int check_seeds(td_backend *const *backends, uint64_t first, uint64_t count) {
  static drawn test;
  size_t steps[2] = {0};
  for (uint64_t seed = first; seed < first + count; seed++) {
    draw_program(seed, backends[0], &test);
    td_error err;
    td_status status = TD_OK;
    for (int unfused = 0; status == TD_OK && unfused < 2; unfused++) {
      test.program.unfused = unfused;
      status = check(&test, backends[1 + unfused], &steps[unfused], &err);
    }
    drawn_free(&test);
    if (status == TD_OK) continue;
    printf("FAILED seed %" PRIu64 ": %s\n", seed, err.text);
    return EXIT_FAILURE;
  }
  printf("%" PRIu64 " programs took %zu groups fused and %zu unfused\n", count, steps[0], steps[1]);
  /* A few short programs may have nothing to fuse. */
  return count < 4 || steps[0] < steps[1] ? EXIT_SUCCESS : EXIT_FAILURE;
}

static td_status open_backends(bool gpu, td_host_pool *memory, td_backend **out, td_error *err) {
  static const int threads[BACKENDS] = {1, 5, 2};
  for (int i = 0; !gpu && i < BACKENDS; i++)
    TD_TRY(td_cpu_open(&(td_cpu_options){threads[i], NULL}, memory, &out[i], err));
  if (!gpu) return TD_OK;
  const td_gpu_module *module;
  int count;
  if (td_gpu_module_load(&module, err) != TD_OK || module->count(&count, err) != TD_OK)
    return TD_FAILED_PRECONDITION;
  if (module->open(0, &(td_gpu_options){0}, &out[0], err) != TD_OK) return TD_INTERNAL;
  out[1] = out[2] = out[0];
  return TD_OK;
}

int main(int argc, char **argv) {
  if (argc != 4 || (strcmp(argv[1], "cpu") != 0 && strcmp(argv[1], "cuda") != 0)) {
    fputs("Usage: fusion cpu|cuda FIRST_SEED COUNT\n", stderr);
    return EXIT_USAGE;
  }
  bool gpu = !strcmp(argv[1], "cuda");
  td_host_pool *memory;
  td_backend *backends[BACKENDS];
  td_error err;
  td_status status = td_host_pool_create(64 * TD_MIB, &memory, &err);
  if (status == TD_OK) status = open_backends(gpu, memory, backends, &err);
  if (status != TD_OK) {
    printf("%s: %s\n", status == TD_FAILED_PRECONDITION ? "SKIPPED" : "FAILED", err.text);
    return status == TD_FAILED_PRECONDITION ? EXIT_SKIPPED : EXIT_FAILURE;
  }
  int result = check_seeds(backends, strtoull(argv[2], NULL, 10), strtoull(argv[3], NULL, 10));
  for (int i = 0; i < (gpu ? 1 : BACKENDS); i++) backends[i]->vtable->destroy(backends[i]);
  td_host_pool_destroy(memory);
  return result;
}
