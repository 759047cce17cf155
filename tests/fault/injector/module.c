/* The CUDA module's own wrappers. It gets the rest from the daemon. */
#include "kernels/cuda/compiler.h"
#include "tests/fault/injector/injector.h"

/* What caches.c does for plans, this does for kernels. */
WRAP(td_status, td_digest_extend, const td_digest *start, const void *bytes, size_t size,
     td_digest *out_digest, td_error *err) {
  uint64_t epoch = caches_epoch;
  td_digest salted;
  TD_TRY(__real_td_digest_extend(start, &epoch, sizeof epoch, &salted, err));
  return __real_td_digest_extend(&salted, bytes, size, out_digest, err);
}

/* libgcc has a function of this name, which the linker would take before the daemon's. */
WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
     void *argument) {
  return fault_start_thread(thread, attributes, run, argument);
}
