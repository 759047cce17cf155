/* gRPC tells a socket mutator of each socket that it opens. Its public headers name the type and
 * the argument that takes it, and give no layout, so this is that of its private socket_mutator.h.
 */
#ifndef TD_CLIENT_MUTATOR_H
#define TD_CLIENT_MUTATOR_H

#include <grpc/grpc.h>
#include <grpc/support/sync.h>
#include <stdbool.h>
#include <stdlib.h>

/* With no second mutate function, the first is used. */
typedef struct {
  bool (*mutate)(int fd, grpc_socket_mutator *mutator);
  int (*compare)(grpc_socket_mutator *a, grpc_socket_mutator *b);
  void (*destroy)(grpc_socket_mutator *mutator);
  void (*mutate_with_usage)(void);
} td_mutator_vtable;

struct grpc_socket_mutator {
  const td_mutator_vtable *vtable;
  gpr_refcount references;
};

/* Whether a gRPC with this grpc_version_string() may be given one. The layout is the same in gRPC
 * 1.51, whose core is 29, and in 1.83, whose core is 56. Compare it before raising the bound. */
static inline bool td_mutator_fits(const char *core_version) {
  char *end;
  long major = strtol(core_version, &end, 10);
  return *end == '.' && major >= 29 && major <= 56;
}

#endif
