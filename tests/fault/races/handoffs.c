/* Tells ThreadSanitizer the order that gRPC guarantees, which it cannot see in a library that was
 * built without it. Each edge is keyed by one tag or one slice, so it orders nothing else. */
#include <grpc/grpc.h>
#include <sanitizer/tsan_interface.h>
#include <stdlib.h>

#include "kernels/base/macros.h"
#include "tests/fault/wrap.h"

/* These pass over the calls to libc that gRPC and its own libraries make. No frame of ours is
 * named. */
__attribute__((visibility("default"))) const char *__tsan_default_suppressions(void) {
  return "called_from_lib:libgrpc.so\n"
         "called_from_lib:libgpr.so\n"
         "called_from_lib:libupb.so\n"
         "called_from_lib:libcares.so\n"
         "called_from_lib:libssl.so\n"
         "called_from_lib:libcrypto.so\n"
         "called_from_lib:libstdc++.so\n"
         "called_from_lib:libabsl_cord.so\n"
         "called_from_lib:libabsl_cord_internal.so\n"
         "called_from_lib:libabsl_graphcycles_internal.so\n"
         "called_from_lib:libabsl_malloc_internal.so\n"
         "called_from_lib:libabsl_raw_hash_set.so\n"
         "called_from_lib:libabsl_status.so\n"
         "called_from_lib:libabsl_statusor.so\n"
         "called_from_lib:libabsl_str_format_internal.so\n"
         "called_from_lib:libabsl_strings.so\n"
         "called_from_lib:libabsl_synchronization.so\n"
         "called_from_lib:libabsl_time.so\n"
         "called_from_lib:libabsl_time_zone.so\n";
}

WRAP(grpc_event, grpc_completion_queue_next, grpc_completion_queue *queue, gpr_timespec deadline,
     void *reserved) {
  grpc_event event = __real_grpc_completion_queue_next(queue, deadline, reserved);
  if (event.type == GRPC_OP_COMPLETE) __tsan_acquire(event.tag);
  return event;
}

WRAP(grpc_call_error, grpc_call_start_batch, grpc_call *call, const grpc_op *ops, size_t count,
     void *tag, void *reserved) {
  __tsan_release(tag);
  return __real_grpc_call_start_batch(call, ops, count, tag, reserved);
}

WRAP(void, grpc_server_shutdown_and_notify, grpc_server *server, grpc_completion_queue *queue,
     void *tag) {
  __tsan_release(tag);
  __real_grpc_server_shutdown_and_notify(server, queue, tag);
}

typedef struct {
  void (*destroy)(void *);
  void *user_data;
} loan;

static void return_loan(void *pointer) {
  __tsan_acquire(pointer);
  loan returned = *(loan *)pointer;
  free(pointer);
  returned.destroy(returned.user_data);
}

WRAP(grpc_slice, grpc_slice_new_with_user_data, void *data, size_t bytes, void (*destroy)(void *),
     void *user_data) {
  loan *lent = malloc(sizeof *lent);
  TD_ASSERT(lent);
  *lent = (loan){destroy, user_data};
  __tsan_release(lent);
  return __real_grpc_slice_new_with_user_data(data, bytes, return_loan, lent);
}
