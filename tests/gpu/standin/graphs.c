/* Graphs: the work that a stream was given while it was captured, to be queued again. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/standin/internal.h"

struct CUgraph_st {
  standin_work *first;
};

struct CUgraphExec_st {
  struct CUgraph_st graph;
};

static standin_work *copy_of(standin_work *work) {
  size_t bytes = malloc_usable_size(work);
  standin_work *copy = memcpy(standin_new(bytes), work, bytes);
  copy->next = NULL;
  return copy;
}

static void free_works(standin_work *work) {
  for (standin_work *next; work; work = next) {
    next = work->next;
    if (work->uses) --*work->uses;
    free(work);
  }
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
  STANDIN_ENTER();
  STANDIN_REQUIRE(mode != cudaStreamCaptureModeGlobal, "a capture would hinder other threads");
  standin_begin_capture(stream);
  return cudaSuccess;
}

/* As in CUDA, the capture is over even if this fails. */
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph) {
  standin_work *first = standin_end_capture(stream);
  cudaError_t code = standin_enter();
  if (code == cudaSuccess && standin.spoils_captures) code = cudaErrorStreamCaptureInvalidated;
  *pGraph = NULL;
  if (code != cudaSuccess) {
    free_works(first);
    return code;
  }
  *pGraph = standin_new(sizeof **pGraph);
  (*pGraph)->first = first;
  standin.objects++;
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  free_works(graph->first);
  free(graph);
  standin.objects--;
  return standin_health();
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                 unsigned long long flags) {
  STANDIN_ENTER();
  STANDIN_REQUIRE(!flags && graph->first, "a graph has flags, or no work");
  *pGraphExec = standin_new(sizeof **pGraphExec);
  standin_work **last = &(*pGraphExec)->graph.first;
  for (standin_work *work = graph->first; work; work = work->next, last = &(*last)->next) {
    *last = copy_of(work);
    if (work->uses) ++*work->uses;
  }
  standin.objects++;
  standin.graphs++;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  standin.graphs--;
  return cudaGraphDestroy(&graphExec->graph);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  STANDIN_ENTER();
  for (standin_work *work = graphExec->graph.first; work; work = work->next)
    standin_enqueue(stream, copy_of(work));
  standin.replays++;
  return cudaSuccess;
}
