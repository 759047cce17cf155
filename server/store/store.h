/* Resident tensors, keyed by tenant and name or by session and handle. Sessions and their leases
 * are in session.h, and shared memory is in region.h. Any thread may call.
 *
 * A tensor never changes. The store holds a reference to its buffer for each handle and name, and
 * gives one to each user. So freeing a tensor in use is safe, and its memory is refunded when the
 * last user is done. Every call that finds the caller's session renews its lease. */
#ifndef TD_STORE_STORE_H
#define TD_STORE_STORE_H

#include "kernels/base/shape.h"
#include "server/tenant/tenant.h"

typedef struct td_tensor_store td_tensor_store;

enum {
  TD_MAX_NAME_BYTES = 255,
  TD_MAX_HANDLES = 1 << 20, /* Of one session. */
  TD_MAX_NAMES = 1 << 20,   /* Of all tenants. */
  /* The host memory that each handle and name is charged, so that no tensor is free of charge. */
  TD_ENTRY_BYTES = 512,
};

typedef struct {
  uint8_t bytes[16];
} td_session_id;

/* Who is asking. */
typedef struct {
  td_tenant *tenant;
  bool has_session;
  td_session_id session;
} td_caller;

/* From 32 hex digits. */
TD_MUST_USE td_status td_session_id_parse(const char *text, size_t length, td_session_id *out_id,
                                          td_error *err);

/* To read a tensor it has one of the two, and to store one it has either or both. */
typedef struct {
  uint64_t handle;  /* 0 for none. */
  const char *name; /* Empty for none, and never NULL. */
} td_ref;

/* "handle 7" or "'weights'". */
typedef struct {
  char text[160];
} td_ref_text;

td_ref_text td_format_ref(td_ref ref);

typedef struct {
  td_type type;
  td_buffer *buffer; /* Dense and row-major. NULL if the type has no bytes. */
  int memory;        /* Where it is: TD_HOST_MEMORY, or a GPU's number among the memories. */
} td_resident;

/* wake fires when td_store_expire() must be called sooner than it last said. */
TD_MUST_USE td_status td_store_create(td_hook wake, td_tensor_store **out_store, td_error *err);

/* Frees all that it holds. No pin or watch may be left. Takes NULL too. */
void td_store_destroy(td_tensor_store *store);

/* Gives the caller a reference to out_tensor->buffer. */
TD_MUST_USE td_status td_store_acquire(td_tensor_store *store, const td_caller *caller, td_ref ref,
                                       td_resident *out_tensor, td_error *err);

/* Says, before the work is done, whether tensors could be published under refs: they are well
 * formed and distinct, the session is open, and no handle is in use. */
TD_MUST_USE td_status td_store_check_vacant(td_tensor_store *store, const td_caller *caller,
                                            const td_ref *refs, size_t count, td_error *err);

/* Publishes tensors[i] under refs[i], all or none. The refs have passed td_store_check_vacant().
 * The store takes its own references, and the caller's are untouched either way. Each buffer is
 * charged to the tenant already, and nobody writes to it again. */
TD_MUST_USE td_status td_store_publish(td_tensor_store *store, const td_caller *caller,
                                       const td_ref *refs, const td_resident *tensors, size_t count,
                                       td_error *err);

/* Makes ref, which gave old, lead to moved: the same elements in another memory. If ref has been
 * given a newer tensor since, that one stays. */
TD_MUST_USE td_status td_store_relocate(td_tensor_store *store, const td_caller *caller, td_ref ref,
                                        const td_resident *old, const td_resident *moved,
                                        td_error *err);

/* Retires the handles and names, all or none. With missing_ok, unknown ones are passed over. */
TD_MUST_USE td_status td_store_free(td_tensor_store *store, const td_caller *caller,
                                    const td_ref *refs, size_t count, bool missing_ok,
                                    td_error *err);

/* Retires those of the handles that the caller's session has, if it has a session. */
void td_store_free_handles(td_tensor_store *store, const td_caller *caller, const uint64_t *handles,
                           size_t count);

typedef struct {
  uint64_t handle;
  char name[TD_MAX_NAME_BYTES + 1];
  td_type type;
  int memory;
} td_listed;

/* Describes up to room tensors that come after the one given, and returns how many: the tenant's
 * names that begin with prefix, and then, if that is empty, the session's handles. A ref with
 * neither part comes before all. */
size_t td_store_list(td_tensor_store *store, const td_caller *caller, const char *prefix,
                     td_ref after, td_listed *out_tensors, size_t room);

/* Handles and names that share their memory count once. */
typedef struct {
  size_t sessions;
  size_t tensors[TD_MAX_MEMORIES], bytes[TD_MAX_MEMORIES];
} td_store_use;

td_store_use td_store_report(td_tensor_store *store);

#endif
