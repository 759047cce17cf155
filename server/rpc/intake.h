/* Bounds the memory that gRPC takes for incoming messages.
 *
 * gRPC hands over a message only once it has buffered all of it, whatever its length. Its one
 * defence is a quota for the whole server, past which it resets streams. A fixed quota would either
 * reset a burst of legal messages or let one huge message take as much as a burst. So the quota
 * follows the requests that are expected at the moment. Any thread may call. */
#ifndef TD_RPC_INTAKE_H
#define TD_RPC_INTAKE_H

#include <grpc/grpc.h>
#include <pthread.h>

typedef struct {
  grpc_resource_quota *quota;
  size_t limit; /* The most that expected adds to the quota. */
  pthread_mutex_t lock;
  size_t expected;
} td_intake;

void td_intake_init(td_intake *intake, size_t limit);
void td_intake_destroy(td_intake *intake);

/* Changes what one call may hold from *share to bytes. A share starts and ends as 0. */
void td_intake_expect(td_intake *intake, size_t *share, size_t bytes);

#endif
