#include "server/rpc/intake.h"

#include "kernels/base/macros.h"

/* For connections, calls, and the flow-control windows of requests that are not being read. */
#define SPARE_BYTES (256 * TD_MIB)

void td_intake_init(td_intake *intake, size_t limit) {
  *intake = (td_intake){.quota = grpc_resource_quota_create("tensord"),
                        .limit = TD_MIN(limit, SIZE_MAX / 4)};
  pthread_mutex_init(&intake->lock, NULL);
  grpc_resource_quota_resize(intake->quota, SPARE_BYTES);
}

void td_intake_destroy(td_intake *intake) {
  grpc_resource_quota_unref(intake->quota);
  pthread_mutex_destroy(&intake->lock);
}

void td_intake_expect(td_intake *intake, size_t *share, size_t bytes) {
  if (*share == bytes) return;
  pthread_mutex_lock(&intake->lock);
  size_t before = TD_MIN(intake->expected, intake->limit);
  intake->expected += bytes - *share;
  size_t after = TD_MIN(intake->expected, intake->limit);
  if (after != before) grpc_resource_quota_resize(intake->quota, SPARE_BYTES + after);
  pthread_mutex_unlock(&intake->lock);
  *share = bytes;
}
