/* A backend runs plans on one device. It sees steps and never ops by name, so a new op does not
 * change this interface. Every slot but copy is required, and any thread may call it. */
#ifndef TD_BACKEND_BACKEND_H
#define TD_BACKEND_BACKEND_H

#include "kernels/backend/buffer.h"
#include "kernels/backend/fair.h"
#include "kernels/program/plan.h"

typedef struct td_backend td_backend;

/* A plan made ready for one backend. It may be launched many times, also at once. */
typedef struct td_run td_run;

typedef struct td_launch td_launch;

/* One execution of a run. The caller owns it, and keeps it and all that it points to alive and
 * unchanged until done is called. */
struct td_launch {
  /* One for each input and output slot, of at least the slot's size; NULL will do for 0 bytes.
   * Data is aligned to its dtype at least. A GPU takes its own device buffers as they are, and
   * copies host and pinned ones in and out. */
  td_buffer *const *buffers;
  /* NULL, or by input. One of the cost's scattered_inputs may have no buffer, and is then read
   * through these marks (kernels/base/spans.h), at any alignment. */
  const struct td_reader *const *scattered;
  const td_element *scalars;
  /* Any thread may set this at any time. Work then stops at the next chunk or kernel, and done
   * gets TD_CANCELLED unless the work had finished. */
  atomic_bool cancelled;
  /* Asks for the work to be done on the calling thread, before submit returns. Only a backend with
   * runs_on_caller heeds it, and its idle threads may help. */
  bool on_caller;
  /* Who is charged for the device's time, and takes turns with others. A share serves one backend.
   * It may be NULL, and the time of the calling thread is not charged. */
  td_share *share;
  int64_t busy_ns; /* Set for done: the time that it took, added up over its threads. */
  /* Fires exactly once, on any thread and maybe before submit returns, with none of the backend's
   * locks held. It may submit, discard and release, and must not block. err lasts for the call.
   * After a failure the outputs hold garbage that nobody may read. */
  void (*done)(td_launch *launch, td_status status, const td_error *err);
};

/* What a launch would take, with every bound buffer in host memory. */
typedef struct {
  int64_t ns; /* A rough time on an idle device, copies included. Depends on the plan alone. */
  /* Memory of the device that the backend takes for as long as the launch lasts: temporaries,
   * partial results and, on a GPU, its copies of the inputs and outputs. Sticks at SIZE_MAX. */
  size_t workspace_bytes;
  /* Bit i says that input i is read in order, so that it need not lie in one piece. */
  uint32_t scattered_inputs;
} td_cost;

typedef struct {
  /* Gives a buffer with one reference. TD_MEMORY_PINNED asks for the host memory that this device
   * reads fastest and TD_MEMORY_DEVICE for its own; on the CPU both are ordinary memory. A GPU's
   * pinned memory is bounded: when it fails with TD_RESOURCE_EXHAUSTED, use a host buffer. */
  td_status (*alloc)(td_backend *, td_memory, size_t bytes, td_buffer **out_buffer, td_error *);
  td_cost (*estimate)(td_backend *, const td_plan *);
  /* The plan must outlive the run. May compile, so may be slow; see slow_prepare. */
  td_status (*prepare)(td_backend *, const td_plan *, td_run **out_run, td_error *);
  /* Every launch of the run must have reached its done. */
  void (*discard)(td_backend *, td_run *);
  /* Queues the run's steps in order, and does not wait for them. On TD_OK done fires exactly once;
   * otherwise never. */
  td_status (*submit)(td_backend *, td_run *, td_launch *, td_error *);
  /* Gives idle memory back to the system or the driver. */
  void (*trim)(td_backend *);
  /* Every run must have been discarded and every buffer released. Not from inside a done. */
  void (*destroy)(td_backend *);
  /* Copies between one of its device buffers and another, or a host or pinned one either way,
   * and waits for that. It does not queue behind launches. NULL in a backend with no memory of its
   * own. */
  td_status (*copy)(td_backend *, td_buffer *to, size_t to_offset, const td_buffer *from,
                    size_t from_offset, size_t bytes, td_error *);
} td_backend_vtable;

struct td_backend {
  const td_backend_vtable *vtable;
  char name[16];         /* "cpu", "cuda:0" or "ref". */
  char description[160]; /* "avx2, 16 threads", or the GPU's model. */
  size_t memory_bytes;   /* What the backend may use on a GPU; 0 for the host. */
  int concurrency;      /* How many launches of one share keep it busy. More only wait inside it. */
  int threads;          /* A share is charged busy_ns divided by this. 0 counts as 1. */
  int bus_bytes_per_ns; /* The speed at which an estimate has host memory copied; 0 for none. */
  size_t run_step_bytes; /* The most host memory that a run takes for each step, if notable. */
  int panel_width;       /* In which it likes constant f32 weights to lie, or 0. */
  bool runs_on_caller;
  bool slow_prepare; /* prepare may take many milliseconds, so keep it off a network thread. */
};

/* Submits and waits, taking part in the work if the backend allows. For tests and benchmarks. */
TD_MUST_USE td_status td_backend_launch_and_wait(td_backend *backend, td_run *run,
                                                 td_buffer *const *buffers,
                                                 const td_element *scalars, td_error *err);

/* Prepares, launches on the backend's own threads, waits and discards. */
TD_MUST_USE td_status td_backend_execute(td_backend *backend, const td_plan *plan,
                                         td_buffer *const *buffers, const td_element *scalars,
                                         td_error *err);

#endif
