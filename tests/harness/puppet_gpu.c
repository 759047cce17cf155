/* A GPU module whose behaviour a test directs, so that queues, cancellation, faults and drains can
 * be checked with no race against the clock. It has two GPUs, which compute with the reference
 * backend, one launch at a time.
 *
 * It obeys the files in the folder that PUPPET_GPU_DIR names. While one exists:
 *   hold         a launch waits, unless it is cancelled;
 *   hold-copies  a copy waits, and adds "copy" and the kind of its host memory to "launches";
 *   hold-OP      preparing a plan that begins with that op waits;
 *   slow         a launch says that it took a minute;
 *   fault        a launch or a copy on cuda:0 fails with DEVICE_FAULT;
 *   fault-once   the same, and the first of them removes the file;
 *   wrong        cuda:0 gives wrong results;
 *   no-pinned    pinned memory is exhausted.
 * Each launch adds a line to the file "launches": its op, and the memory of its first input. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/backend/gpu_module.h"
#include "kernels/ref/ref.h"

/* Dearer than a small job on the CPU, and cheaper than a large one. */
enum { COST_NS = 100000 };

typedef struct {
  td_backend base;
  int index;
  td_host_pool *pool;
  td_backend *ref;
  atomic_int threads;
} puppet;

typedef struct {
  puppet *gpu;
  const td_plan *plan;
  td_launch *launch;
} errand;

/* The reference backend takes only host buffers, which these are in all but name. */
static td_status compute(const errand *e, td_error *err) {
  size_t count = e->plan->input_count + e->plan->output_count;
  td_buffer *twins = calloc(count + 1, sizeof *twins), **bound = calloc(count + 1, sizeof *bound);
  TD_ASSERT(twins && bound);
  for (size_t i = 0; i < count; i++) {
    const td_buffer *given = e->launch->buffers[i];
    if (given) twins[i] = (td_buffer){.data = given->data, .bytes = given->bytes};
    bound[i] = &twins[i];
  }
  td_status status = td_backend_execute(e->gpu->ref, e->plan, bound, e->launch->scalars, err);
  free(bound);
  free(twins);
  return status;
}

typedef struct {
  char text[4096];
} path;

static path path_of(const char *name) {
  path file;
  snprintf(file.text, sizeof file.text, "%s/%s", getenv("PUPPET_GPU_DIR"), name);
  return file;
}

static bool told(const char *name) { return !access(path_of(name).text, F_OK); }

static void note_launch(const char *what, const td_buffer *buffer) {
  FILE *launches = fopen(path_of("launches").text, "a");
  TD_ASSERT(launches);
  fprintf(launches, "%s %s\n", what,
          buffer && buffer->memory == TD_MEMORY_PINNED ? "pinned" : "host");
  fclose(launches);
}

static td_status check_fault(const puppet *gpu, td_error *err) {
  if (gpu->index == 0 && (told("fault") || !unlink(path_of("fault-once").text)))
    return td_refuse(err, DEVICE_FAULT, "it fell off the bus");
  return TD_OK;
}

static td_status perform(const errand *e, td_error *err) {
  td_buffer *const *buffers = e->launch->buffers;
  note_launch(e->plan->node_names[0], buffers[0]);
  while (told("hold") && !e->launch->cancelled) usleep(1000);
  if (e->launch->cancelled) return td_fail(err, TD_CANCELLED, "cancelled");
  TD_TRY(check_fault(e->gpu, err));
  TD_TRY(compute(e, err));
  if (told("slow")) e->launch->busy_ns = INT64_C(60000000000);
  if (e->gpu->index == 0 && told("wrong")) *(char *)buffers[e->plan->input_count]->data ^= 1;
  return TD_OK;
}

static void *run_errand(void *argument) {
  errand e = *(errand *)argument;
  free(argument);
  td_error err;
  e.launch->done(e.launch, perform(&e, &err), &err);
  e.gpu->threads--;
  return NULL;
}

static td_status submit(td_backend *backend, td_run *run, td_launch *launch, td_error *err) {
  errand *e = malloc(sizeof *e);
  if (!e) return td_out_of_memory(err, sizeof *e);
  *e = (errand){(puppet *)backend, (const td_plan *)run, launch};
  e->gpu->threads++;
  pthread_t thread;
  TD_ASSERT(!pthread_create(&thread, NULL, run_errand, e));
  pthread_detach(thread);
  return TD_OK;
}

static td_status alloc(td_backend *backend, td_memory memory, size_t bytes, td_buffer **out_buffer,
                       td_error *err) {
  if (memory == TD_MEMORY_PINNED && told("no-pinned")) return td_out_of_memory(err, bytes);
  TD_TRY(td_host_pool_alloc(((puppet *)backend)->pool, bytes, out_buffer, err));
  (*out_buffer)->memory = memory;
  return TD_OK;
}

static td_status copy(td_backend *backend, td_buffer *to, size_t to_offset, const td_buffer *from,
                      size_t from_offset, size_t bytes, td_error *err) {
  TD_ASSERT(to->memory == TD_MEMORY_DEVICE || from->memory == TD_MEMORY_DEVICE);
  if (told("hold-copies")) note_launch("copy", to->memory == TD_MEMORY_DEVICE ? from : to);
  while (told("hold-copies")) usleep(1000);
  TD_TRY(check_fault((puppet *)backend, err));
  memcpy((char *)to->data + to_offset, (const char *)from->data + from_offset, bytes);
  return TD_OK;
}

static td_cost estimate(td_backend *backend, const td_plan *plan) {
  (void)backend;
  return (td_cost){COST_NS, .workspace_bytes = td_plan_bytes(plan, 0, plan->slot_count)};
}

static td_status prepare(td_backend *backend, const td_plan *plan, td_run **out_run,
                         td_error *err) {
  (void)backend, (void)err;
  char order[64];
  snprintf(order, sizeof order, "hold-%s", plan->node_names[0]);
  while (told(order)) usleep(1000);
  *out_run = (td_run *)plan;
  return TD_OK;
}

static void discard(td_backend *backend, td_run *run) { (void)backend, (void)run; }

static void trim(td_backend *backend) { td_host_pool_trim(((puppet *)backend)->pool, 0); }

static void destroy(td_backend *backend) {
  puppet *gpu = (puppet *)backend;
  while (gpu->threads) usleep(1000);
  gpu->ref->vtable->destroy(gpu->ref);
  td_host_pool_destroy(gpu->pool);
  free(gpu);
}

static td_status count_gpus(int *out_count, td_error *err) {
  (void)err;
  *out_count = 2;
  return TD_OK;
}

static td_status open_gpu(int index, const td_gpu_options *options, td_backend **out_backend,
                          td_error *err) {
  static const td_backend_vtable vtable = {alloc,  estimate, prepare, discard,
                                           submit, trim,     destroy, copy};
  puppet *gpu = calloc(1, sizeof *gpu);
  TD_ASSERT(gpu && td_host_pool_create(0, &gpu->pool, err) == TD_OK &&
            td_ref_open(gpu->pool, &gpu->ref, err) == TD_OK);
  gpu->index = index;
  gpu->base = (td_backend){&vtable, .concurrency = 1, .slow_prepare = true,
                           .memory_bytes = options->memory_limit ? options->memory_limit : TD_GIB};
  snprintf(gpu->base.name, sizeof gpu->base.name, "cuda:%d", index);
  snprintf(gpu->base.description, sizeof gpu->base.description, "puppet, cache %s",
           options->cache_dir ? options->cache_dir : "off");
  *out_backend = &gpu->base;
  return TD_OK;
}

__attribute__((visibility("default")))
const td_gpu_module td_gpu_module_v1 = {TD_VERSION, count_gpus, open_gpu};
