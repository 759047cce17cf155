/* Plans that are launched again and again, kept as CUDA graphs.
 *
 * A graph has its addresses and scalars built in. So a launch that replays does not allocate: it
 * borrows a booth, whose memory stays where it is, and finds the graph that was recorded there with
 * the same resident buffers and scalars. Any thread may call, after entering the device. */
#ifndef TD_CUDA_REPLAY_H
#define TD_CUDA_REPLAY_H

#include "kernels/cuda/device_pool.h"
#include "kernels/cuda/queue.h"

enum {
  TD_CUDA_BOOTHS = 8,
  TD_CUDA_TRAY_BYTES = 256 << 10,
  TD_CUDA_GRAPH_PARTS = 32, /* Each is a graph of one slice's work, and others may go between. */
};

/* One launch has it at a time. */
typedef struct {
  bool taken;
  int64_t used_ns; /* When a launch last took it. */
  char *memory;    /* On the device, and outside the pool's limit. */
  size_t bytes;
  char *tray; /* Pinned. Small inputs and outputs cross in it together. */
} td_cuda_booth;

/* What a graph is good for. */
typedef struct {
  const void *run;
  const td_cuda_booth *booth;
  const uint64_t *words;
  size_t word_count; /* The same for all of a run's. */
} td_cuda_graph_key;

typedef struct td_cuda_graph {
  TAILQ_ENTRY(td_cuda_graph) link;
  td_cuda_graph_key key;
  size_t launches; /* Kernels and library calls. */
  bool in_use;
  int part_count;
  cudaGraphExec_t parts[TD_CUDA_GRAPH_PARTS];
  uint64_t words[];
} td_cuda_graph;

typedef struct {
  td_device_pool *pool;
  size_t booth_limit;  /* Bytes, for each. Until the owner sets it, nothing replays. */
  size_t launch_limit; /* In all graphs. Past it, those used longest ago go. */
  pthread_mutex_t lock;
  td_cuda_booth booths[TD_CUDA_BOOTHS];
  TAILQ_HEAD(td_cuda_graphs, td_cuda_graph) graphs; /* The latest to be used comes first. */
  size_t launches;
  atomic_int recordings, complaints; /* For the log. */
} td_cuda_replays;

void td_cuda_replays_init(td_cuda_replays *replays, td_device_pool *pool, size_t launch_limit);

/* Empties idle booths, but for the first while it has graphs, so that a rare call still replays.
 * Once every run is forgotten, that leaves nothing to destroy. */
void td_cuda_replays_trim(td_cuda_replays *replays);

/* Destroys the graphs of a run that has no launches. */
void td_cuda_replays_forget(td_cuda_replays *replays, const void *run);

/* Gives a booth with that much memory for what is queued on stream from now on, or else NULL. */
td_cuda_booth *td_cuda_booth_take(td_cuda_replays *replays, size_t bytes, cudaStream_t stream);

/* Once the stream has finished. graph is the one that was found or recorded there, or NULL. */
void td_cuda_booth_leave(td_cuda_replays *replays, td_cuda_booth *booth, td_cuda_graph *graph);

/* Or NULL. The caller has the key's booth, here and below. */
td_cuda_graph *td_cuda_graph_find(td_cuda_replays *replays, td_cuda_graph_key key);

/* What a recording calls, to have the work queued. */
typedef struct {
  td_status (*launch)(void *context, td_cuda_queue *queue, td_error *err);
  void *context;
} td_cuda_script;

/* Records the script on stream, which runs none of it, in parts of slice blocks. Whatever happens,
 * the stream is left as it was. */
TD_MUST_USE td_status td_cuda_graph_record(td_cuda_replays *replays, td_cuda_graph_key key,
                                           td_cuda_script script, cudaStream_t stream,
                                           int64_t slice, td_cuda_graph **out_graph, td_error *err);

#endif
