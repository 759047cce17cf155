/* A CUDA stream, with its events and the pinned chunks through which ordinary host memory travels.
 * One thread at a time may use it, after entering the device. */
#ifndef TD_CUDA_STREAM_H
#define TD_CUDA_STREAM_H

#include "kernels/backend/buffer.h"
#include "kernels/cuda/device.h"

/* The thread fills or empties one chunk while the GPU copies the others. */
enum { TD_STAGING_CHUNKS = 4, TD_STAGING_CHUNK_BYTES = 1 << 20 };

/* Waking from a blocking wait took 0.25 ms in a virtual machine, and streams that end together
 * leave the GPU idle for that long. So a wait first polls, and lets other threads have the core. */
enum { TD_CUDA_POLL_NS = 5 * 1000 * 1000 };

typedef struct {
  cudaEvent_t copied;
  bool busy;
  void *destination; /* Where a download's bytes go once they are in the chunk; or NULL. */
  size_t bytes;
} td_staging_chunk;

typedef struct {
  td_cuda_device *device;
  cudaStream_t handle;
  cudaEvent_t marks[2];
  unsigned mark_count; /* Since the last td_cuda_stream_finish(). */
  char *staging;
  td_staging_chunk chunks[TD_STAGING_CHUNKS];
  unsigned next_chunk;
} td_cuda_stream;

/* Whether or not this succeeds, destroy the stream. */
TD_MUST_USE td_status td_cuda_stream_init(td_cuda_stream *stream, td_cuda_device *device,
                                          td_error *err);
void td_cuda_stream_destroy(td_cuda_stream *stream);

/* Gives TD_CANCELLED if the flag is set. */
TD_MUST_USE td_status td_cuda_heed(const atomic_bool *cancelled, td_error *err);

/* These queue a copy of a host or pinned buffer's first bytes, and stop between chunks if
 * cancelled. The first takes one of the device's own too. The buffer is in use until
 * td_cuda_stream_finish() returns. */
TD_MUST_USE td_status td_cuda_upload(td_cuda_stream *stream, void *to, const td_buffer *from,
                                     size_t bytes, const atomic_bool *cancelled, td_error *err);
TD_MUST_USE td_status td_cuda_download(td_cuda_stream *stream, td_buffer *to, const void *from,
                                       size_t bytes, const atomic_bool *cancelled, td_error *err);

/* Waits for all that was queued before the previous call. What is queued cannot be cancelled, so a
 * call between kernels keeps that to two, without letting the GPU run dry. */
TD_MUST_USE td_status td_cuda_stream_pace(td_cuda_stream *stream, td_error *err);

/* Waits for all that is queued. */
TD_MUST_USE td_status td_cuda_stream_settle(td_cuda_stream *stream, td_error *err);

/* Waits until nothing queued can touch memory any more, also after a failure, which status and err
 * then hold. Returns the status of the whole, in which DEVICE_FAULT outranks all else. */
TD_MUST_USE td_status td_cuda_stream_finish(td_cuda_stream *stream, td_status status,
                                            td_error *err);

#endif
