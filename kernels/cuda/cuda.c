#include "kernels/cuda/cuda.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/base/clock.h"
#include "kernels/cuda/pinned_pool.h"

enum { WATCH_NS = 1000000 };

typedef struct queued_launch {
  STAILQ_ENTRY(queued_launch) link;
  td_cuda_run *run;
  td_launch *launch;
} queued_launch;

typedef struct {
  struct cuda_backend *backend;
  td_cuda_stream stream;
  pthread_t thread;
  bool started;
  const td_launch *launch; /* What it has in hand, under the backend's lock. */
} worker;

/* For copies outside launches. A GPU can copy both ways at once, so there is one for each way. */
typedef struct {
  pthread_mutex_t lock;
  td_cuda_stream stream;
} copy_lane;

typedef struct cuda_backend {
  td_backend base;
  td_cuda_device device;
  td_cuda_context context;
  td_pinned_pool pinned;
  worker workers[TD_CUDA_ALL_STREAMS];
  copy_lane up, down;
  td_cuda_turns turns;

  pthread_mutex_t lock;
  pthread_cond_t wake;
  STAILQ_HEAD(, queued_launch) queue;
  bool stopping;
  bool watched; /* A worker is awake and looks at arrivals, so none need be woken. */
  atomic_uint arrivals;
} cuda_backend;

static cuda_backend *from_base(td_backend *base) {
  return TD_CONTAINER_OF(base, cuda_backend, base);
}

/* The oldest launch of the tenants with the fewest streams, if it may have one more. */
static queued_launch *choose_launch(const cuda_backend *backend) {
  int idle = 0;
  for (int i = 0; i < TD_CUDA_ALL_STREAMS; i++) idle += !backend->workers[i].launch;
  int fewest = idle > TD_CUDA_SPARE_STREAMS ? TD_CUDA_STREAMS : 1;
  queued_launch *chosen = NULL;
  for (queued_launch *at = STAILQ_FIRST(&backend->queue); at && fewest;
       at = STAILQ_NEXT(at, link)) {
    int held = 0;
    for (int i = 0; i < TD_CUDA_ALL_STREAMS; i++)
      held += backend->workers[i].launch && backend->workers[i].launch->share == at->launch->share;
    if (held >= fewest) continue;
    fewest = held;
    chosen = at;
  }
  return chosen;
}

/* Waking a thread can take longer than a small model does, so the last worker to finish stays awake
 * for a client's next call. The lock is held before and after. */
static void watch_queue(cuda_backend *backend) {
  unsigned arrivals = backend->arrivals;
  backend->watched = true;
  pthread_mutex_unlock(&backend->lock);
  for (int64_t end = td_now_ns() + WATCH_NS; backend->arrivals == arrivals && td_now_ns() < end;)
    sched_yield();
  pthread_mutex_lock(&backend->lock);
  backend->watched = false;
}

/* Gives NULL when the backend stops. */
static queued_launch *next_launch(worker *self, bool has_worked) {
  cuda_backend *backend = self->backend;
  pthread_mutex_lock(&backend->lock);
  if (has_worked && !backend->watched && !choose_launch(backend)) watch_queue(backend);
  queued_launch *queued;
  while (!(queued = choose_launch(backend)) && !backend->stopping)
    pthread_cond_wait(&backend->wake, &backend->lock);
  if (queued) {
    STAILQ_REMOVE(&backend->queue, queued, queued_launch, link);
    self->launch = queued->launch;
    if (choose_launch(backend)) pthread_cond_signal(&backend->wake);
  }
  pthread_mutex_unlock(&backend->lock);
  return queued;
}

static void *work(void *argument) {
  worker *self = argument;
  cuda_backend *backend = self->backend;
  pthread_setname_np(pthread_self(), "td-cuda");
  for (queued_launch *queued = next_launch(self, false); queued; queued = next_launch(self, true)) {
    td_launch *launch = queued->launch;
    td_error err = {0};
    td_status status = td_cuda_device_enter(&backend->device, &err);
    if (status == TD_OK)
      status = td_cuda_execute(queued->run, launch, &self->stream, &backend->turns, &err);
    free(queued);
    pthread_mutex_lock(&backend->lock);
    self->launch = NULL;
    pthread_mutex_unlock(&backend->lock);
    launch->done(launch, status, &err);
  }
  return NULL;
}

static td_status alloc(td_backend *base, td_memory memory, size_t bytes, td_buffer **out_buffer,
                       td_error *err) {
  cuda_backend *backend = from_base(base);
  TD_TRY(td_cuda_device_enter(&backend->device, err));
  if (memory == TD_MEMORY_DEVICE)
    return td_device_pool_alloc(&backend->context.memory, bytes, out_buffer, err);
  return td_pinned_pool_alloc(&backend->pinned, bytes, out_buffer, err);
}

static td_cost estimate(td_backend *base, const td_plan *plan) {
  return td_cuda_estimate(plan, from_base(base)->context.thresholds);
}

static td_status prepare(td_backend *base, const td_plan *plan, td_run **out_run, td_error *err) {
  cuda_backend *backend = from_base(base);
  td_cuda_run *run;
  TD_TRY(td_cuda_device_enter(&backend->device, err));
  TD_TRY(td_cuda_prepare(&backend->context, plan, &run, err));
  *out_run = (td_run *)run;
  return TD_OK;
}

static void discard(td_backend *base, td_run *run) {
  (void)base;
  td_cuda_discard((td_cuda_run *)run);
}

static td_status submit(td_backend *base, td_run *run, td_launch *launch, td_error *err) {
  cuda_backend *backend = from_base(base);
  queued_launch *queued = malloc(sizeof *queued);
  if (!queued) return td_out_of_memory(err, sizeof *queued);
  *queued = (queued_launch){.run = (td_cuda_run *)run, .launch = launch};
  pthread_mutex_lock(&backend->lock);
  STAILQ_INSERT_TAIL(&backend->queue, queued, link);
  if (!backend->watched) pthread_cond_signal(&backend->wake);
  backend->arrivals++;
  pthread_mutex_unlock(&backend->lock);
  return TD_OK;
}

static td_status copy(td_backend *base, td_buffer *to, size_t to_offset, const td_buffer *from,
                      size_t from_offset, size_t bytes, td_error *err) {
  cuda_backend *backend = from_base(base);
  bool up = to->memory == TD_MEMORY_DEVICE;
  const td_device_pool *pool = &backend->context.memory;
  if ((up && !td_device_pool_owns(pool, to)) ||
      ((!up || from->memory == TD_MEMORY_DEVICE) && !td_device_pool_owns(pool, from)))
    return td_fail(err, TD_INTERNAL, "%s was given a buffer of another device", base->name);
  TD_TRY(td_cuda_device_enter(&backend->device, err));
  td_buffer target = {.data = (char *)to->data + to_offset, .memory = to->memory};
  td_buffer source = {.data = (char *)from->data + from_offset, .memory = from->memory};
  atomic_bool never = false;

  copy_lane *lane = up ? &backend->up : &backend->down;
  pthread_mutex_lock(&lane->lock);
  td_status status = up ? td_cuda_upload(&lane->stream, target.data, &source, bytes, &never, err)
                        : td_cuda_download(&lane->stream, &target, source.data, bytes, &never, err);
  status = td_cuda_stream_finish(&lane->stream, status, err);
  pthread_mutex_unlock(&lane->lock);
  return status;
}

static void trim(td_backend *base) {
  cuda_backend *backend = from_base(base);
  td_error ignored;
  if (td_cuda_device_enter(&backend->device, &ignored) != TD_OK) return;
  td_cuda_replays_trim(&backend->context.replays);
  td_device_pool_trim(&backend->context.memory);
  td_pinned_pool_trim(&backend->pinned);
}

/* Also takes a backend that failed to start. */
static void destroy(td_backend *base) {
  cuda_backend *backend = from_base(base);
  pthread_mutex_lock(&backend->lock);
  backend->stopping = true;
  pthread_cond_broadcast(&backend->wake);
  pthread_mutex_unlock(&backend->lock);
  cudaSetDevice(backend->device.index);
  for (int i = 0; i < TD_CUDA_ALL_STREAMS; i++)
    if (backend->workers[i].started) pthread_join(backend->workers[i].thread, NULL);
  /* cuDNN's handle still names the last stream that used it. */
  td_cuda_libraries_destroy(&backend->context.libraries);
  for (int i = 0; i < TD_CUDA_ALL_STREAMS; i++) td_cuda_stream_destroy(&backend->workers[i].stream);
  td_cuda_stream_destroy(&backend->up.stream);
  td_cuda_stream_destroy(&backend->down.stream);
  td_cuda_replays_trim(&backend->context.replays);
  td_kernel_cache_destroy(&backend->context.kernels);
  td_pinned_pool_trim(&backend->pinned);
  TD_ASSERT(backend->pinned.pinned == 0);
  td_device_pool_destroy(&backend->context.memory);
  free(backend);
}

static const td_backend_vtable vtable = {alloc,  estimate, prepare, discard,
                                         submit, trim,     destroy, copy};

/* Pinned memory cannot be swapped or reclaimed, so it takes a small share of the host's. */
static size_t default_pinned_limit(void) {
  return TD_MIN(TD_GIB, (size_t)sysconf(_SC_PHYS_PAGES) / 16 * (size_t)sysconf(_SC_PAGESIZE));
}

/* All the booths together add a sixteenth to the memory limit at most. */
static size_t booth_limit(size_t memory_bytes, td_cuda_tuning tuning) {
  const char *graphs = secure_getenv("TENSORD_CUDA_GRAPHS");
  if (graphs && strcmp(graphs, "0") == 0) return 0;
  return TD_MIN(tuning.booth_bytes, memory_bytes / 16 / TD_CUDA_BOOTHS / TD_KIB * TD_KIB);
}

static td_status start(cuda_backend *backend, const td_gpu_options *options, td_cuda_tuning tuning,
                       td_error *err) {
  td_cuda_device *device = &backend->device;
  td_backend *base = &backend->base;
  snprintf(base->name, sizeof base->name, "cuda:%d", device->index);
  snprintf(base->description, sizeof base->description, "%s, sm_%d", device->model, device->sm);
  /* The rest is for loaded kernels, for the pool's rounding and for other programs. */
  size_t share = device->free_bytes / 10 * 9 / TD_MIB * TD_MIB;
  base->memory_bytes = options->memory_limit ? options->memory_limit : share;
  if (base->memory_bytes > device->total_bytes)
    return td_refuse(err, NO_DEVICE, "the memory limit of %s is more than the %s that cuda:%d has",
                     td_format_size(base->memory_bytes).text,
                     td_format_size(device->total_bytes).text, device->index);

  backend->context.replays.booth_limit = booth_limit(base->memory_bytes, tuning);
  td_pinned_pool_init(&backend->pinned, device,
                      options->pinned_limit ? options->pinned_limit : default_pinned_limit());
  TD_TRY(td_kernel_cache_init(&backend->context.kernels, device, tuning.loaded_kernels,
                              options->cache_dir, tuning.disk_bytes, err));
  TD_TRY(td_device_pool_init(&backend->context.memory, device, base->memory_bytes, err));
  TD_TRY(td_cuda_stream_init(&backend->up.stream, device, err));
  TD_TRY(td_cuda_stream_init(&backend->down.stream, device, err));
  for (int i = 0; i < TD_CUDA_ALL_STREAMS; i++) {
    worker *each = &backend->workers[i];
    each->backend = backend;
    TD_TRY(td_cuda_stream_init(&each->stream, device, err));
    int code = pthread_create(&each->thread, NULL, work, each);
    if (code) return td_refuse(err, OUT_OF_MEMORY, "cannot start a thread: %s", strerror(code));
    each->started = true;
  }
  return TD_OK;
}

td_status td_cuda_open(int index, const td_gpu_options *options, td_cuda_tuning tuning,
                       td_backend **out_backend, td_error *err) {
  td_cuda_device device;
  TD_TRY(td_cuda_device_open(index, &device, err));
  device.log = options->log;
  cuda_backend *backend = malloc(sizeof *backend);
  if (!backend) return td_out_of_memory(err, sizeof *backend);
  *backend = (cuda_backend){
      .base = {&vtable, .concurrency = TD_CUDA_STREAMS,
               .bus_bytes_per_ns = TD_CUDA_BUS_BYTES_PER_NS,
               .run_step_bytes = sizeof(td_cuda_ways) + 64, .slow_prepare = true},
      .context.thresholds = tuning.thresholds,
      .device = device,
      .turns.slices = tuning.slices,
      .pinned.lock = PTHREAD_MUTEX_INITIALIZER,
      .context.kernels.lock = PTHREAD_MUTEX_INITIALIZER,
      .up.lock = PTHREAD_MUTEX_INITIALIZER,
      .down.lock = PTHREAD_MUTEX_INITIALIZER,
      .lock = PTHREAD_MUTEX_INITIALIZER,
      .wake = PTHREAD_COND_INITIALIZER,
  };
  STAILQ_INIT(&backend->queue);
  td_floor_init(&backend->turns.floor);
  td_cuda_context *context = &backend->context;
  td_cuda_libraries_init(&context->libraries, &context->memory);
  td_cuda_replays_init(&context->replays, &context->memory, tuning.recorded_launches);
  td_status status = start(backend, options, tuning, err);
  if (status == TD_OK)
    *out_backend = &backend->base;
  else
    destroy(&backend->base);
  return status;
}
