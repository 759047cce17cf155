/* References to resident tensors, and what they ask of the session. */
#ifndef TD_CLIENT_REF_H
#define TD_CLIENT_REF_H

#include "client/include/tensord.h"
#include "kernels/base/status.h"
#include "tensord/v1/compute.pb-c.h"

/* In rising order. */
typedef enum {
  TD_SESSION_UNUSED,
  TD_SESSION_STORES, /* A new session would serve as well as the old one. */
  TD_SESSION_READS,  /* It needs a handle that the session holds. */
} td_session_use;

/* The message borrows the name. */
static inline td_status td_ref_message(tensord_ref ref, Tensord__V1__Ref *out, td_error *err) {
  tensord__v1__ref__init(out);
  out->handle = ref.handle;
  if (ref.name) out->name = (char *)ref.name;
  if (ref.handle || *out->name) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "a resident tensor needs a name or a handle");
}

#endif
