/* Translates what requests say about sessions, resident tensors and shared memory, for the store
 * (server/store). Any thread may call. */
#ifndef TD_API_RESIDENT_H
#define TD_API_RESIDENT_H

#include "server/api/compute.h"
#include "server/store/region.h"
#include "server/store/session.h"
#include "tensord/v1/compute.pb-c.h"

/* The tenant, and the session that the tensord-session header names. Only from a method's begin.
 * It does not look whether the session is open. */
TD_MUST_USE td_status td_caller_read(td_rpc *rpc, const td_compute *compute, td_caller *out_caller,
                                     td_error *err);

/* A passive method with a small request, whose state begins with the td_caller that it reads. */
td_rpc_method td_caller_method(const char *path, const ProtobufCMessageDescriptor *request_type,
                               void (*request)(td_rpc *, const ProtobufCMessage *),
                               td_compute *compute);

/* Finishes with the reply, or with the error if there is one. */
void td_answer(td_rpc *rpc, td_status status, const td_error *err, const ProtobufCMessage *reply);

Tensord__V1__Limits td_compute_limits(const td_compute *compute);

/* It points into the message, which may be NULL. The store checks it. */
static inline td_ref td_ref_read(const Tensord__V1__Ref *ref) {
  return ref ? (td_ref){ref->handle, ref->name} : (td_ref){0, ""};
}

/* As td_store_acquire(), and refuses a tensor that was lost with its GPU. */
TD_MUST_USE td_status td_resident_acquire(const td_compute *compute, const td_caller *caller,
                                          const Tensord__V1__Ref *ref, td_resident *out_tensor,
                                          td_error *err);

/* These give a reference to the shared memory that holds a tensor of this type, or NULL if the type
 * has no bytes. A source has exactly the type's length, and a target at least that. Heed the
 * warning in server/store/region.h. */
TD_MUST_USE td_status td_shared_source(const td_compute *compute, const td_caller *caller,
                                       const Tensord__V1__SharedBytes *shared, const td_type *type,
                                       td_buffer **out_buffer, td_error *err);
TD_MUST_USE td_status td_shared_target(const td_compute *compute, const td_caller *caller,
                                       const Tensord__V1__SharedBytes *shared, const td_type *type,
                                       td_buffer **out_buffer, td_error *err);

/* Gives the tensor what a Put or a Copy asks for its name, or says why it cannot have that. The
 * tensor has its type and its memory. */
TD_MUST_USE td_status td_resident_qualify(const td_compute *compute, const td_caller *caller,
                                          td_ref keep, bool durable, bool shared,
                                          td_resident *tensor, td_error *err);

/* Fills a TensorInfo, whose ref it points at out_ref. Both point into ref and tensor. */
void td_resident_describe(const td_compute *compute, td_ref ref, const td_resident *tensor,
                          Tensord__V1__TensorInfo *out_info, Tensord__V1__Ref *out_ref);

/* As td_answer(), with the tensor's TensorInfo. */
void td_resident_reply(td_rpc *rpc, td_status status, const td_error *err, td_ref ref,
                       const td_resident *tensor);

#endif
