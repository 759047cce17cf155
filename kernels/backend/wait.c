#include <semaphore.h>

#include "kernels/backend/backend.h"

typedef struct {
  td_launch launch;
  sem_t finished;
  td_status status;
  td_error *err;
} waiter;

static void wake(td_launch *launch, td_status status, const td_error *err) {
  waiter *waiting = TD_CONTAINER_OF(launch, waiter, launch);
  waiting->status = status;
  if (status != TD_OK) *waiting->err = *err;
  sem_post(&waiting->finished);
}

static td_status launch_and_wait(td_backend *backend, td_run *run, td_buffer *const *buffers,
                                 const td_element *scalars, bool on_caller, td_error *err) {
  waiter waiting = {
      .launch = {.buffers = buffers, .scalars = scalars, .on_caller = on_caller, .done = wake},
      .err = err};
  sem_init(&waiting.finished, 0, 0);
  td_status status = backend->vtable->submit(backend, run, &waiting.launch, err);
  if (status == TD_OK) {
    while (sem_wait(&waiting.finished) != 0) continue; /* A signal interrupted it. */
    status = waiting.status;
  }
  sem_destroy(&waiting.finished);
  return status;
}

td_status td_backend_launch_and_wait(td_backend *backend, td_run *run, td_buffer *const *buffers,
                                     const td_element *scalars, td_error *err) {
  return launch_and_wait(backend, run, buffers, scalars, backend->runs_on_caller, err);
}

td_status td_backend_execute(td_backend *backend, const td_plan *plan, td_buffer *const *buffers,
                             const td_element *scalars, td_error *err) {
  td_run *run;
  TD_TRY(backend->vtable->prepare(backend, plan, &run, err));
  td_status status = launch_and_wait(backend, run, buffers, scalars, false, err);
  backend->vtable->discard(backend, run);
  return status;
}
