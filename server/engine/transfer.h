/* Memory on a device that outlives a job, and copies from one device to another. A device goes by
 * the number of its memory here: TD_HOST_MEMORY is the CPU. Any thread may call. */
#ifndef TD_ENGINE_TRANSFER_H
#define TD_ENGINE_TRANSFER_H

#include "server/engine/engine.h"
#include "server/engine/workers.h"

/* From "cpu" or "cuda:N". "cuda" is the least-used GPU, and so are "" and "auto" if there is one.
 */
TD_MUST_USE td_status td_engine_find_memory(td_engine *engine, const char *device_name,
                                            int *out_memory, td_error *err);

/* "cpu" or "cuda:N". It lasts as long as the engine. */
const char *td_engine_memory_name(td_engine *engine, int memory);

/* That of the backend of a device that is served. */
int td_engine_panel_width(td_engine *engine, int memory);

/* Fails with DEVICE_FAULT if the device has failed, and what it held is lost. */
TD_MUST_USE td_status td_engine_check_memory(td_engine *engine, int memory, td_error *err);

/* Gives a buffer in the device's own memory, charged to the tenant until its last release. One of
 * no bytes is NULL. */
TD_MUST_USE td_status td_engine_alloc(td_engine *engine, td_tenant *tenant, int memory,
                                      size_t bytes, td_buffer **out_buffer, td_error *err);

/* The same in host memory, of the kind that this device copies fastest. Not for keeping. */
TD_MUST_USE td_status td_engine_alloc_staging(td_engine *engine, td_tenant *tenant, int memory,
                                              size_t bytes, td_buffer **out_buffer, td_error *err);

/* Runs a task on the workers that copy, for what is too slow for a network thread. */
void td_engine_post(td_engine *engine, const td_tenant *tenant, td_task *task);

/* memory counts only for a TD_MEMORY_DEVICE buffer. */
typedef struct {
  td_buffer *buffer;
  int memory;
  size_t offset;
} td_location;

typedef struct td_transfer td_transfer;

/* The owner starts from zeros, and keeps it and its buffers alive until it is over. */
struct td_transfer {
  td_engine *engine;
  td_tenant *tenant; /* Pays for the chunk through which one GPU's bytes reach another. */
  td_location to, from;
  size_t bytes;
  const atomic_bool *cancelled; /* Optional. The copy stops soon after it is set. */
  /* For td_transfer_submit(). Fires exactly once, on a worker, and must not block. It may submit
   * the transfer again. */
  void (*done)(td_transfer *transfer, td_status status, const td_error *err);

  /* The engine's own. */
  td_task task;
  size_t copied;
};

/* Copies on this thread, and waits for any GPU. Not for a network thread. */
TD_MUST_USE td_status td_transfer_run(td_transfer *transfer, td_error *err);

/* Copies on the engine's workers, where a long transfer takes turns with other work. */
void td_transfer_submit(td_transfer *transfer);

#endif
