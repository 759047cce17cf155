/* Streams and events. Each stream has a thread, which puts its work off until somebody waits for
 * it or some time has passed. So code that leaves a wait out sees work that is not done. */
#include <pthread.h>
#include <stdlib.h>

#include "kernels/base/clock.h"
#include "tests/gpu/standin/internal.h"

enum { DELAY_NS = 20 * 1000 * 1000 };

struct CUstream_st {
  int device;
  pthread_t thread;
  pthread_mutex_t lock;
  pthread_cond_t changed;
  standin_work *first, **last;
  long queued, wanted, finished; /* Counts of work. */
  bool stopping;
  standin_work *captured, **capture_end; /* The second is NULL unless it is being captured. */
};

struct CUevent_st {
  int device;
  cudaStream_t stream;
  long after; /* It has happened when its stream has finished this much. */
};

static pthread_mutex_t running = PTHREAD_MUTEX_INITIALIZER;

static void *serve(void *argument) {
  cudaStream_t stream = argument;
  pthread_mutex_lock(&stream->lock);
  while (!stream->stopping) {
    standin_work *work = stream->first;
    if (!work) {
      pthread_cond_wait(&stream->changed, &stream->lock);
    } else if (stream->finished >= stream->wanted && td_now_ns() < work->due_ns) {
      struct timespec due = {work->due_ns / 1000000000, work->due_ns % 1000000000};
      pthread_cond_clockwait(&stream->changed, &stream->lock, CLOCK_MONOTONIC, &due);
    } else {
      if (!(stream->first = work->next)) stream->last = &stream->first;
      pthread_mutex_unlock(&stream->lock);
      if (work->prepare) work->prepare();
      pthread_mutex_lock(&running);
      work->run(work, !standin.faults[stream->device]);
      pthread_mutex_unlock(&running);
      if (work->uses) --*work->uses;
      free(work);
      pthread_mutex_lock(&stream->lock);
      stream->finished++;
      pthread_cond_broadcast(&stream->changed);
    }
  }
  pthread_mutex_unlock(&stream->lock);
  return NULL;
}

static void require_own(cudaStream_t stream) {
  STANDIN_REQUIRE(stream, "the default stream would hold up the others");
  STANDIN_REQUIRE(stream->device == standin_device(),
                  "a stream was used from another GPU's thread");
}

void standin_require_running(cudaStream_t stream) {
  require_own(stream);
  STANDIN_REQUIRE(!stream->capture_end, "only kernels may go to a stream that is being captured");
}

void standin_begin_capture(cudaStream_t stream) {
  standin_require_running(stream);
  stream->captured = NULL;
  stream->capture_end = &stream->captured;
}

standin_work *standin_end_capture(cudaStream_t stream) {
  STANDIN_REQUIRE(stream->capture_end, "a capture ended that had not begun");
  stream->capture_end = NULL;
  return stream->captured;
}

void standin_enqueue(cudaStream_t stream, standin_work *work) {
  require_own(stream);
  if (work->uses) ++*work->uses;
  if (stream->capture_end) {
    *stream->capture_end = work;
    stream->capture_end = &work->next;
    return;
  }
  work->device = stream->device;
  work->due_ns = td_now_ns() + DELAY_NS;
  pthread_mutex_lock(&stream->lock);
  *stream->last = work;
  stream->last = &work->next;
  stream->queued++;
  if (stream->first == work) pthread_cond_broadcast(&stream->changed);
  pthread_mutex_unlock(&stream->lock);
}

static long queued_on(cudaStream_t stream) {
  standin_require_running(stream);
  pthread_mutex_lock(&stream->lock);
  long queued = stream->queued;
  pthread_mutex_unlock(&stream->lock);
  return queued;
}

static cudaError_t reach(cudaStream_t stream, long count, bool waits) {
  pthread_mutex_lock(&stream->lock);
  if (count > stream->wanted) {
    stream->wanted = count;
    pthread_cond_broadcast(&stream->changed);
  }
  while (waits && stream->finished < count) pthread_cond_wait(&stream->changed, &stream->lock);
  bool reached = stream->finished >= count;
  pthread_mutex_unlock(&stream->lock);
  return reached ? standin_health() : cudaErrorNotReady;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned int flags) {
  STANDIN_ENTER();
  STANDIN_REQUIRE(flags == cudaStreamNonBlocking, "a stream would wait for the default one");
  cudaStream_t stream = *pStream = standin_new(sizeof *stream);
  *stream = (struct CUstream_st){standin_device(), .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .changed = PTHREAD_COND_INITIALIZER, .last = &stream->first};
  STANDIN_REQUIRE(pthread_create(&stream->thread, NULL, serve, stream) == 0, "no thread");
  standin.objects++;
  return cudaSuccess;
}

/* On a faulty GPU this still waits, for the work to be thrown away. */
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  cudaError_t code = standin_enter();
  if (code != cudaSuccess && standin_health() == cudaSuccess) return code;
  return reach(stream, queued_on(stream), true);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  cudaError_t code = reach(stream, queued_on(stream), true);
  pthread_mutex_lock(&stream->lock);
  stream->stopping = true;
  pthread_cond_broadcast(&stream->changed);
  pthread_mutex_unlock(&stream->lock);
  pthread_join(stream->thread, NULL);
  free(stream);
  standin.objects--;
  return code;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned int flags) {
  STANDIN_ENTER();
  STANDIN_REQUIRE(flags & cudaEventBlockingSync, "waiting for this event would spin");
  *event = standin_new(sizeof **event);
  (*event)->device = standin_device();
  standin.objects++;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  free(event);
  standin.objects--;
  return standin_health();
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  STANDIN_ENTER();
  STANDIN_REQUIRE(event->device == standin_device(), "an event was recorded on another GPU");
  event->after = queued_on(stream);
  event->stream = stream;
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  STANDIN_ENTER();
  STANDIN_REQUIRE(event->stream, "an event was waited for and never recorded");
  return reach(event->stream, event->after, true);
}

/* How often a wait polls depends on timing, so this is not among the calls that are counted. */
cudaError_t cudaEventQuery(cudaEvent_t event) {
  STANDIN_REQUIRE(event->stream, "an event was waited for and never recorded");
  cudaError_t health = standin_health();
  return health != cudaSuccess ? health : reach(event->stream, event->after, false);
}
