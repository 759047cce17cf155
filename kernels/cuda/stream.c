#include "kernels/cuda/stream.h"

#include <sched.h>
#include <string.h>

#include "kernels/base/clock.h"

static td_status create_event(td_cuda_device *device, cudaEvent_t *out_event, td_error *err) {
  cudaEvent_t event;
  cudaError_t code =
      cudaEventCreateWithFlags(&event, cudaEventBlockingSync | cudaEventDisableTiming);
  if (code == cudaSuccess) *out_event = event;
  return td_cuda_check(device, code, "creating an event", err);
}

td_status td_cuda_stream_init(td_cuda_stream *stream, td_cuda_device *device, td_error *err) {
  *stream = (td_cuda_stream){.device = device};
  cudaStream_t handle;
  TD_TRY(td_cuda_check(device, cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking),
                       "creating a stream", err));
  stream->handle = handle;
  for (size_t i = 0; i < TD_COUNTOF(stream->marks); i++)
    TD_TRY(create_event(device, &stream->marks[i], err));
  for (int i = 0; i < TD_STAGING_CHUNKS; i++)
    TD_TRY(create_event(device, &stream->chunks[i].copied, err));
  void *staging;
  size_t bytes = (size_t)TD_STAGING_CHUNKS * TD_STAGING_CHUNK_BYTES;
  TD_TRY(td_cuda_check(device, cudaHostAlloc(&staging, bytes, cudaHostAllocDefault),
                       "pinning its staging memory", err));
  stream->staging = staging;
  return TD_OK;
}

void td_cuda_stream_destroy(td_cuda_stream *stream) {
  if (!stream->handle) return;
  cudaStreamSynchronize(stream->handle);
  if (stream->staging) cudaFreeHost(stream->staging);
  for (int i = 0; i < TD_STAGING_CHUNKS; i++)
    if (stream->chunks[i].copied) cudaEventDestroy(stream->chunks[i].copied);
  for (size_t i = 0; i < TD_COUNTOF(stream->marks); i++)
    if (stream->marks[i]) cudaEventDestroy(stream->marks[i]);
  cudaStreamDestroy(stream->handle);
}

td_status td_cuda_heed(const atomic_bool *cancelled, td_error *err) {
  return atomic_load(cancelled) ? td_fail(err, TD_CANCELLED, "the work was cancelled") : TD_OK;
}

static td_status record(td_cuda_stream *stream, cudaEvent_t event, td_error *err) {
  return td_cuda_check(stream->device, cudaEventRecord(event, stream->handle), "recording an event",
                       err);
}

static td_status wait_for(td_cuda_stream *stream, cudaEvent_t event, td_error *err) {
  int64_t end = td_now_ns() + TD_CUDA_POLL_NS;
  cudaError_t code = cudaEventQuery(event);
  while (code == cudaErrorNotReady && td_now_ns() < end) {
    sched_yield();
    code = cudaEventQuery(event);
  }
  if (code == cudaErrorNotReady) code = cudaEventSynchronize(event);
  return td_cuda_check(stream->device, code, "waiting for its work", err);
}

/* Gives the chunk that was used longest ago, once its copy is over and its bytes are delivered. */
static td_status next_chunk(td_cuda_stream *stream, td_staging_chunk **out_chunk, char **out_data,
                            td_error *err) {
  unsigned index = stream->next_chunk++ % TD_STAGING_CHUNKS;
  td_staging_chunk *chunk = *out_chunk = &stream->chunks[index];
  *out_data = stream->staging + (size_t)index * TD_STAGING_CHUNK_BYTES;
  if (!chunk->busy) return TD_OK;
  TD_TRY(wait_for(stream, chunk->copied, err));
  if (chunk->destination) memcpy(chunk->destination, *out_data, chunk->bytes);
  chunk->busy = false;
  return TD_OK;
}

static td_status queue_copy(td_cuda_stream *stream, void *to, const void *from, size_t bytes,
                            enum cudaMemcpyKind kind, td_error *err) {
  return td_cuda_check(stream->device, cudaMemcpyAsync(to, from, bytes, kind, stream->handle),
                       "copying a tensor", err);
}

static td_status copy_staged(td_cuda_stream *stream, char *to, const char *from, size_t bytes,
                             enum cudaMemcpyKind kind, const atomic_bool *cancelled,
                             td_error *err) {
  bool up = kind == cudaMemcpyHostToDevice;
  for (size_t at = 0; at < bytes; at += TD_STAGING_CHUNK_BYTES) {
    size_t size = TD_MIN(bytes - at, (size_t)TD_STAGING_CHUNK_BYTES);
    td_staging_chunk *chunk;
    char *data;
    TD_TRY(next_chunk(stream, &chunk, &data, err));
    TD_TRY(td_cuda_heed(cancelled, err));
    if (up) memcpy(data, from + at, size);
    TD_TRY(queue_copy(stream, up ? to + at : data, up ? data : from + at, size, kind, err));
    TD_TRY(record(stream, chunk->copied, err));
    *chunk = (td_staging_chunk){chunk->copied, true, up ? NULL : to + at, size};
  }
  return TD_OK;
}

td_status td_cuda_upload(td_cuda_stream *stream, void *to, const td_buffer *from, size_t bytes,
                         const atomic_bool *cancelled, td_error *err) {
  if (from->memory == TD_MEMORY_DEVICE)
    return queue_copy(stream, to, from->data, bytes, cudaMemcpyDeviceToDevice, err);
  if (from->memory == TD_MEMORY_PINNED)
    return queue_copy(stream, to, from->data, bytes, cudaMemcpyHostToDevice, err);
  return copy_staged(stream, to, from->data, bytes, cudaMemcpyHostToDevice, cancelled, err);
}

td_status td_cuda_download(td_cuda_stream *stream, td_buffer *to, const void *from, size_t bytes,
                           const atomic_bool *cancelled, td_error *err) {
  if (to->memory == TD_MEMORY_PINNED)
    return queue_copy(stream, to->data, from, bytes, cudaMemcpyDeviceToHost, err);
  return copy_staged(stream, to->data, from, bytes, cudaMemcpyDeviceToHost, cancelled, err);
}

td_status td_cuda_stream_pace(td_cuda_stream *stream, td_error *err) {
  unsigned mark = stream->mark_count++;
  TD_TRY(record(stream, stream->marks[mark % 2], err));
  return mark ? wait_for(stream, stream->marks[(mark - 1) % 2], err) : TD_OK;
}

td_status td_cuda_stream_settle(td_cuda_stream *stream, td_error *err) {
  stream->mark_count = 0;
  TD_TRY(record(stream, stream->marks[0], err));
  return wait_for(stream, stream->marks[0], err);
}

static td_status drain(td_cuda_stream *stream, bool delivers, td_error *err) {
  TD_TRY(record(stream, stream->marks[0], err));
  for (int i = 0; delivers && i < TD_STAGING_CHUNKS; i++) {
    td_staging_chunk *chunk;
    char *data;
    TD_TRY(next_chunk(stream, &chunk, &data, err));
  }
  return wait_for(stream, stream->marks[0], err);
}

td_status td_cuda_stream_finish(td_cuda_stream *stream, td_status status, td_error *err) {
  td_error later;
  td_status drained = drain(stream, status == TD_OK, &later);
  if (drained != TD_OK) {
    /* A stream that cannot be waited for in either way may still be using anything. */
    cudaError_t code = cudaStreamSynchronize(stream->handle);
    if (code != cudaSuccess) drained = td_cuda_device_fail(stream->device, code, &later);
    if (status == TD_OK || later.reason == TD_REASON_DEVICE_FAULT) {
      status = drained;
      *err = later;
    }
  }
  for (int i = 0; i < TD_STAGING_CHUNKS; i++) stream->chunks[i].busy = false;
  stream->mark_count = 0;
  return status;
}
