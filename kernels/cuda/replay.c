#include "kernels/cuda/replay.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/base/clock.h"
#include "kernels/cuda/pass.h"

#define LEAST_BOOTH_BYTES (32 * TD_MIB)

/* A graph counts as at least this many launches, which bounds the length of the list. */
enum { LEAST_LAUNCHES = 64 };

enum { IDLE_NS = 1000000000 };

void td_cuda_replays_init(td_cuda_replays *replays, td_device_pool *pool, size_t launch_limit) {
  *replays =
      (td_cuda_replays){pool, .launch_limit = launch_limit, .lock = PTHREAD_MUTEX_INITIALIZER};
  TAILQ_INIT(&replays->graphs);
}

static size_t weight_of(const td_cuda_graph *graph) {
  return TD_MAX(graph->launches, LEAST_LAUNCHES);
}

static void destroy_graph(td_cuda_graph *graph) {
  for (int i = 0; i < graph->part_count; i++) cudaGraphExecDestroy(graph->parts[i]);
  free(graph);
}

/* Destroys the graphs of a run or a booth, and the oldest of those past the limit. That is done
 * under the lock, so that no graph outlives its run's kernels. */
static void drop_graphs(td_cuda_replays *replays, const void *owner) {
  pthread_mutex_lock(&replays->lock);
  for (td_cuda_graph *graph = TAILQ_LAST(&replays->graphs, td_cuda_graphs), *newer; graph;
       graph = newer) {
    newer = TAILQ_PREV(graph, td_cuda_graphs, link);
    bool is_over = replays->launches > replays->launch_limit && !graph->in_use;
    if (!is_over && graph->key.run != owner && graph->key.booth != owner) continue;
    TAILQ_REMOVE(&replays->graphs, graph, link);
    replays->launches -= weight_of(graph);
    cudaSetDevice(replays->pool->device->index);
    destroy_graph(graph);
  }
  pthread_mutex_unlock(&replays->lock);
}

void td_cuda_replays_forget(td_cuda_replays *replays, const void *run) {
  drop_graphs(replays, run);
}

static void empty_booth(td_cuda_replays *replays, td_cuda_booth *booth, cudaStream_t stream) {
  if (!booth->memory) return;
  drop_graphs(replays, booth);
  cudaFreeAsync(booth->memory, stream);
  booth->memory = NULL;
  booth->bytes = 0;
}

static bool claim(td_cuda_replays *replays, td_cuda_booth *booth) {
  pthread_mutex_lock(&replays->lock);
  bool was_free = !booth->taken;
  booth->taken = true;
  pthread_mutex_unlock(&replays->lock);
  return was_free;
}

void td_cuda_booth_leave(td_cuda_replays *replays, td_cuda_booth *booth, td_cuda_graph *graph) {
  pthread_mutex_lock(&replays->lock);
  if (graph) graph->in_use = false;
  booth->taken = false;
  pthread_mutex_unlock(&replays->lock);
}

static bool has_graphs(td_cuda_replays *replays, const td_cuda_booth *booth) {
  pthread_mutex_lock(&replays->lock);
  td_cuda_graph *graph = TAILQ_FIRST(&replays->graphs);
  while (graph && graph->key.booth != booth) graph = TAILQ_NEXT(graph, link);
  pthread_mutex_unlock(&replays->lock);
  return graph;
}

void td_cuda_replays_trim(td_cuda_replays *replays) {
  for (int i = 0; i < TD_CUDA_BOOTHS; i++) {
    td_cuda_booth *booth = &replays->booths[i];
    if (!claim(replays, booth)) continue;
    bool is_wanted = i == 0 || td_now_ns() < booth->used_ns + IDLE_NS;
    if (!is_wanted || !has_graphs(replays, booth)) {
      empty_booth(replays, booth, replays->pool->stream);
      if (booth->tray) cudaFreeHost(booth->tray);
      booth->tray = NULL;
    }
    td_cuda_booth_leave(replays, booth, NULL);
  }
}

/* Growing costs the booth its graphs, so it at least doubles. */
static bool furnish(td_cuda_replays *replays, td_cuda_booth *booth, size_t bytes,
                    cudaStream_t stream) {
  void *made;
  if (!booth->tray) {
    if (cudaHostAlloc(&made, TD_CUDA_TRAY_BYTES, cudaHostAllocDefault) != cudaSuccess) return false;
    booth->tray = made;
  }
  if (booth->memory && booth->bytes >= bytes) return true;
  empty_booth(replays, booth, stream);
  size_t room = LEAST_BOOTH_BYTES;
  while (room < bytes) room *= 2;
  room = TD_MIN(room, replays->booth_limit);
  if (cudaMallocFromPoolAsync(&made, room, replays->pool->pool, stream) != cudaSuccess)
    return false;
  booth->memory = made;
  booth->bytes = room;
  return true;
}

/* The first that is free, so that a lone client always finds its graph. */
td_cuda_booth *td_cuda_booth_take(td_cuda_replays *replays, size_t bytes, cudaStream_t stream) {
  for (int i = 0; i < TD_CUDA_BOOTHS && bytes <= replays->booth_limit; i++) {
    td_cuda_booth *booth = &replays->booths[i];
    if (!claim(replays, booth)) continue;
    booth->used_ns = td_now_ns();
    if (furnish(replays, booth, bytes, stream)) return booth;
    td_cuda_booth_leave(replays, booth, NULL);
    break;
  }
  return NULL;
}

td_cuda_graph *td_cuda_graph_find(td_cuda_replays *replays, td_cuda_graph_key key) {
  pthread_mutex_lock(&replays->lock);
  td_cuda_graph *graph = TAILQ_FIRST(&replays->graphs);
  while (graph && (graph->key.run != key.run || graph->key.booth != key.booth ||
                   memcmp(graph->words, key.words, key.word_count * sizeof *key.words) != 0))
    graph = TAILQ_NEXT(graph, link);
  if (graph) {
    graph->in_use = true;
    TAILQ_REMOVE(&replays->graphs, graph, link);
    TAILQ_INSERT_HEAD(&replays->graphs, graph, link);
  }
  pthread_mutex_unlock(&replays->lock);
  return graph;
}

typedef struct {
  td_cuda_queue queue;
  td_cuda_graph *graph;
  int64_t slice;
  bool capturing;
  double part_ns;
} recorder;

/* In the relaxed mode, a library may load its kernels and allocate meanwhile, on any thread. */
static td_status begin_part(recorder *self, td_error *err) {
  if (self->graph->part_count == TD_CUDA_GRAPH_PARTS)
    return td_refuse(err, TOO_LARGE, "it is too long");
  cudaError_t code = cudaStreamBeginCapture(self->queue.stream, cudaStreamCaptureModeRelaxed);
  self->capturing = code == cudaSuccess;
  self->part_ns = 0;
  return td_cuda_check(self->queue.device, code, "starting to record", err);
}

static td_status end_part(recorder *self, td_error *err) {
  cudaGraph_t captured = NULL;
  td_cuda_graph *graph = self->graph;
  self->capturing = false;
  cudaError_t code = cudaStreamEndCapture(self->queue.stream, &captured);
  if (code == cudaSuccess) {
    code = cudaGraphInstantiate(&graph->parts[graph->part_count], captured, 0);
    graph->part_count += code == cudaSuccess;
    cudaGraphDestroy(captured);
  }
  return td_cuda_check(self->queue.device, code, "making a graph", err);
}

static td_status admit(td_cuda_queue *queue, double block_ns, int64_t *blocks, td_error *err) {
  recorder *self = TD_CONTAINER_OF(queue, recorder, queue);
  int64_t most = td_cuda_slice_blocks(self->slice, block_ns);
  *blocks = TD_MIN(*blocks, most);
  double ns = TD_CUDA_KERNEL_NS + (double)*blocks * block_ns;
  if (self->part_ns > 0 && self->part_ns + ns > (double)self->slice * TD_CUDA_BLOCK_NS) {
    TD_TRY(end_part(self, err));
    TD_TRY(begin_part(self, err));
  }
  self->part_ns += ns;
  self->graph->launches++;
  return TD_OK;
}

td_status td_cuda_graph_record(td_cuda_replays *replays, td_cuda_graph_key key,
                               td_cuda_script script, cudaStream_t stream, int64_t slice,
                               td_cuda_graph **out_graph, td_error *err) {
  size_t key_bytes = key.word_count * sizeof *key.words;
  td_cuda_graph *graph = malloc(sizeof *graph + key_bytes);
  if (!graph) return td_out_of_memory(err, sizeof *graph + key_bytes);
  *graph = (td_cuda_graph){.key = key, .in_use = true};
  graph->key.words = memcpy(graph->words, key.words, key_bytes);

  recorder self = {{replays->pool->device, stream, admit, .records = true}, graph, .slice = slice};
  td_status status = begin_part(&self, err);
  if (status == TD_OK) status = script.launch(script.context, &self.queue, err);
  if (status == TD_OK) status = end_part(&self, err);
  if (status != TD_OK) {
    cudaGraph_t captured = NULL;
    if (self.capturing && cudaStreamEndCapture(stream, &captured) == cudaSuccess)
      cudaGraphDestroy(captured);
    destroy_graph(graph);
    return status;
  }

  pthread_mutex_lock(&replays->lock);
  TAILQ_INSERT_HEAD(&replays->graphs, graph, link);
  replays->launches += weight_of(graph);
  pthread_mutex_unlock(&replays->lock);
  *out_graph = graph;
  drop_graphs(replays, NULL);
  return TD_OK;
}
