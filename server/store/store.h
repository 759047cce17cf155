/* Resident tensors, keyed by tenant and name or by session and handle. Sessions and their leases
 * are in session.h, and shared memory is in region.h. Any thread may call.
 *
 * A tensor never changes. The store holds a reference to its buffer for each handle and name, and
 * gives one to each user. So freeing a tensor in use is safe, and its memory is refunded when the
 * last user is done. Every call that finds the caller's session renews its lease.
 *
 * The store knows which names are durable, and server/durable keeps their files. */
#ifndef TD_STORE_STORE_H
#define TD_STORE_STORE_H

#include "kernels/base/shape.h"
#include "server/tenant/directory.h"

typedef struct td_tensor_store td_tensor_store;

enum {
  TD_MAX_NAME_BYTES = 255,
  TD_MAX_HANDLES = 1 << 20, /* Of one session. */
  TD_MAX_NAMES = 1 << 20,   /* Of all tenants, but one that is under its share may pass it. */
  TD_MAX_SHARED_NAME_BYTES = TD_MAX_TENANT_NAME + 1 + TD_MAX_NAME_BYTES, /* OWNER/NAME */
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

/* The place of a durable tensor that is not loaded. It can be listed, freed and replaced. */
enum { TD_ON_DISK_ONLY = -1 };

typedef struct {
  td_type type;
  td_buffer *buffer; /* Dense and row-major. NULL if the type has no bytes. */
  int memory;        /* Where it is: TD_HOST_MEMORY, or a GPU's number among the memories. */
  bool borrowed;     /* From td_store_acquire(): another tenant is charged for the buffer. */
  /* These two are about its name, and a handle has neither. */
  bool shared;
  size_t disk_bytes; /* The size of its file if it is durable, or else 0. */
} td_resident;

/* The part of a change that is on disk. The store calls run once nothing else can refuse the
 * change, without its lock, and changes nothing if that fails. Only one thread at a time may be
 * inside a call that has a step, so meanwhile no name becomes durable or ceases to be. */
typedef struct td_disk_step {
  td_status (*run)(struct td_disk_step *step, td_error *err);
} td_disk_step;

/* What a call without a step gives, having changed nothing, if a name is durable. */
#define TD_NEEDS_DISK TD_ABORTED

/* wake fires when td_store_expire() must be called sooner than it last said. */
TD_MUST_USE td_status td_store_create(td_hook wake, td_tensor_store **out_store, td_error *err);

/* Ends the sessions of the tenants that the directory no longer has, and hides what they share
 * until they are back. Call it after each td_directory_apply(). */
void td_store_follow(td_tensor_store *store, td_directory *directory);

/* Frees all that it holds. No pin or watch may be left. Takes NULL too. */
void td_store_destroy(td_tensor_store *store);

/* Gives the caller a reference to out_tensor->buffer. A name may be OWNER/NAME. */
TD_MUST_USE td_status td_store_acquire(td_tensor_store *store, const td_caller *caller, td_ref ref,
                                       td_resident *out_tensor, td_error *err);

/* Says, before the work is done, whether tensors could be published under refs: they are well
 * formed and distinct, the session is open, and no handle is in use. */
TD_MUST_USE td_status td_store_check_vacant(td_tensor_store *store, const td_caller *caller,
                                            const td_ref *refs, size_t count, td_error *err);

/* Publishes tensors[i] under refs[i], all or none. The refs have passed td_store_check_vacant().
 * The store takes its own references, and the caller's are untouched either way. Each buffer is
 * charged to the tenant already, or borrowed for a handle, and nobody writes to it again. */
TD_MUST_USE td_status td_store_publish(td_tensor_store *store, const td_caller *caller,
                                       const td_ref *refs, const td_resident *tensors, size_t count,
                                       td_disk_step *step, td_error *err);

/* Says whether the tenant's max_durable has room for a file of so many bytes under this name. */
TD_MUST_USE td_status td_store_check_disk(td_tensor_store *store, const td_tenant *tenant,
                                          const char *name, size_t disk_bytes, td_error *err);

/* Says whether the caller may free or move it. */
TD_MUST_USE td_status td_store_check_own(td_tensor_store *store, const td_caller *caller,
                                         td_ref ref, td_error *err);

/* Makes ref, which gave old, lead to moved: the same elements in another memory. If ref has been
 * given a newer tensor since, that one stays. */
TD_MUST_USE td_status td_store_relocate(td_tensor_store *store, const td_caller *caller, td_ref ref,
                                        const td_resident *old, const td_resident *moved,
                                        td_error *err);

/* Retires the handles and names, all or none. With missing_ok, unknown ones are passed over. */
TD_MUST_USE td_status td_store_free(td_tensor_store *store, const td_caller *caller,
                                    const td_ref *refs, size_t count, bool missing_ok,
                                    td_disk_step *step, td_error *err);

/* Retires those of the handles that the caller's session has, if it has a session. */
void td_store_free_handles(td_tensor_store *store, const td_caller *caller, const uint64_t *handles,
                           size_t count);

typedef struct {
  uint64_t handle;
  char name[TD_MAX_SHARED_NAME_BYTES + 1];
  td_resident tensor; /* Without its buffer. */
} td_listed;

/* Describes up to room tensors that come after the one given, and returns how many: the tenant's
 * names that begin with prefix, those that others share, and then, if prefix is empty, the
 * session's handles. A ref with neither part comes before all. */
size_t td_store_list(td_tensor_store *store, const td_caller *caller, const char *prefix,
                     td_ref after, td_listed *out_tensors, size_t room);

/* Describes the tenant's own name, without its buffer. False if there is none. */
bool td_store_peek(td_tensor_store *store, const td_tenant *tenant, const char *name,
                   td_resident *out_tensor);

/* Enters a name whose file was found, with memory TD_ON_DISK_ONLY. No limit refuses it. */
TD_MUST_USE td_status td_store_enter_file(td_tensor_store *store, td_tenant *tenant,
                                          const char *name, const td_resident *tensor,
                                          td_error *err);

/* Handles and names that share their memory count once. */
typedef struct {
  size_t sessions;
  size_t tensors[TD_MAX_MEMORIES], bytes[TD_MAX_MEMORIES];
} td_store_use;

td_store_use td_store_report(td_tensor_store *store);

#endif
