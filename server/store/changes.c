/* Publishing, moving and freeing handles and names. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/text.h"
#include "server/store/internal.h"

static int order_by_handle(const void *a, const void *b) {
  uint64_t x = ((const td_ref *)a)->handle, y = ((const td_ref *)b)->handle;
  return (x > y) - (x < y);
}

static int order_by_name(const void *a, const void *b) {
  return strcmp(((const td_ref *)a)->name, ((const td_ref *)b)->name);
}

static td_status check_distinct(const td_ref *refs, size_t count, td_error *err) {
  if (count < 2) return TD_OK;
  td_ref *sorted = malloc(count * sizeof *sorted), twice = {0, ""};
  if (!sorted) return td_out_of_memory(err, count * sizeof *sorted);
  memcpy(sorted, refs, count * sizeof *sorted);
  qsort(sorted, count, sizeof *sorted, order_by_handle);
  for (size_t i = 1; i < count && !twice.handle; i++)
    if (sorted[i].handle == sorted[i - 1].handle) twice.handle = sorted[i].handle;
  qsort(sorted, count, sizeof *sorted, order_by_name);
  for (size_t i = 1; i < count && !*twice.name; i++)
    if (!strcmp(sorted[i].name, sorted[i - 1].name)) twice.name = sorted[i].name;
  free(sorted);
  if (!twice.handle && !*twice.name) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "two tensors are to be kept as %s",
                 td_format_ref(twice).text);
}

/* The session is NULL if the caller has none open, and then needs none. */
static td_status check_room(td_tensor_store *store, const td_caller *caller, const td_ref *refs,
                            size_t count, td_session **out_session, td_error *err) {
  td_session *session = *out_session = td_session_find(store, caller);
  size_t handles = session ? session->handles.count : 0, new_names = 0;
  for (size_t i = 0; i < count; i++) {
    new_names += *refs[i].name && !td_entry_find(&store->names, caller->tenant, refs[i]);
    if (!refs[i].handle) continue;
    if (!session) return td_session_require(store, caller, out_session, err);
    if (td_entry_find(&session->handles, caller->tenant, refs[i]))
      return td_refuse(err, HANDLE_IN_USE, "the session has handle %" PRIu64 " already",
                       refs[i].handle);
    handles++;
  }
  if (handles > TD_MAX_HANDLES)
    return td_refuse(err, OUT_OF_MEMORY, "the session would have %zu handles, and the limit is %d",
                     handles, TD_MAX_HANDLES);
  if (td_places_have_room(&store->name_places, caller->tenant, new_names, TD_MAX_NAMES))
    return TD_OK;
  return td_refuse(err, OUT_OF_MEMORY,
                   "the tenant would have %zu names, and the limit is %d for all tenants together",
                   store->name_places.held[caller->tenant->number] + new_names, TD_MAX_NAMES);
}

td_status td_store_check_vacant(td_tensor_store *store, const td_caller *caller, const td_ref *refs,
                                size_t count, td_error *err) {
  if (!count) return TD_OK;
  for (size_t i = 0; i < count; i++) TD_TRY(td_check_ref(refs[i], true, err));
  TD_TRY(check_distinct(refs, count, err));
  td_store_lock(store);
  td_session *session;
  td_status status = check_room(store, caller, refs, count, &session, err);
  td_store_unlock(store);
  return status;
}

static size_t disk_bytes_of(td_tensor_store *store, const td_tenant *tenant, const char *name) {
  const td_entry *entry = *name ? td_entry_find(&store->names, tenant, (td_ref){0, name}) : NULL;
  return entry ? entry->tensor.disk_bytes : 0;
}

static td_status check_disk(td_tensor_store *store, const td_tenant *tenant, const char *name,
                            size_t wanted, td_error *err) {
  size_t replaced = wanted ? disk_bytes_of(store, tenant, name) : 0;
  size_t others = tenant->durable_bytes - replaced, limit = tenant->max_durable_bytes;
  if (wanted <= replaced || td_add_saturating(others, wanted) <= limit) return TD_OK;
  td_error_set(err, wanted > limit ? TD_REASON_TOO_LARGE : TD_REASON_QUOTA,
               "%s needs %s on disk; the tenant's other durable tensors take %s, and its limit is "
               "%s (max_durable)",
               td_quote(name).text, td_format_size(wanted).text, td_format_size(others).text,
               td_format_size(limit).text);
  return TD_RESOURCE_EXHAUSTED;
}

td_status td_store_check_disk(td_tensor_store *store, const td_tenant *tenant, const char *name,
                              size_t disk_bytes, td_error *err) {
  td_store_lock(store);
  td_status status = check_disk(store, tenant, name, disk_bytes, err);
  td_store_unlock(store);
  return status;
}

/* Lets go of the lock while the step runs. */
static td_status pass_disk(td_tensor_store *store, const td_tenant *tenant, const td_ref *refs,
                           size_t count, td_disk_step *step, td_error *err) {
  if (step) {
    td_store_unlock(store);
    td_status status = step->run(step, err);
    td_store_lock(store);
    return status;
  }
  for (size_t i = 0; tenant->durable_bytes && i < count; i++)
    if (disk_bytes_of(store, tenant, refs[i].name))
      return td_fail(err, TD_NEEDS_DISK, "%s is durable", td_quote(refs[i].name).text);
  return TD_OK;
}

/* Puts a new entry, for a ref with one part, at the head of the list. It is there after a failure
 * too, if it was allocated. */
static td_status make_entry(td_tenant *tenant, td_ref ref, td_resident tensor, td_entry **list,
                            td_error *err) {
  if (ref.handle) tensor = (td_resident){tensor.type, tensor.buffer, .memory = tensor.memory};
  size_t name_at = tensor.shared ? strlen(tenant->name) + 1 : 0, name_bytes = strlen(ref.name) + 1;
  td_entry *entry = malloc(sizeof *entry + name_at + name_bytes);
  if (!entry) return td_out_of_memory(err, sizeof *entry + name_at + name_bytes);
  *entry = (td_entry){.next = *list,
                      .charge = {.account = &tenant->accounts[TD_HOST_MEMORY]},
                      .tenant = tenant,
                      .tensor = tensor,
                      .handle = ref.handle,
                      .name = entry->text + name_at};
  if (name_at) snprintf(entry->text, name_at + 1, "%s/", tenant->name);
  memcpy(entry->text + name_at, ref.name, name_bytes);
  td_buffer_retain(tensor.buffer);
  *list = entry;
  if (tensor.memory == TD_ON_DISK_ONLY) return TD_OK;
  td_status status = td_hold_resize(&entry->charge, TD_ENTRY_BYTES, err);
  if (status != TD_OK) td_error_prefix(err, "the record of %s", td_format_ref(ref).text);
  return status;
}

static void free_placeholder(td_buffer *buffer) { free(buffer); }

static td_status make_entries(td_tenant *tenant, td_ref ref, td_resident tensor, td_entry **list,
                              td_error *err) {
  td_buffer *placeholder = NULL;
  if (!td_type_bytes(&tensor.type) || tensor.memory == TD_ON_DISK_ONLY) {
    if (!(placeholder = malloc(sizeof *placeholder))) return td_out_of_memory(err, sizeof tensor);
    *placeholder = (td_buffer){.references = 1, .destroy = free_placeholder};
    tensor.buffer = placeholder;
  }
  td_status status = TD_OK;
  if (ref.handle) status = make_entry(tenant, (td_ref){ref.handle, ""}, tensor, list, err);
  if (*ref.name && status == TD_OK)
    status = make_entry(tenant, (td_ref){0, ref.name}, tensor, list, err);
  td_buffer_release(placeholder);
  return status;
}

/* Takes the entries from the list, but for the handles that have lost their session or their place
 * while a step ran. */
static void enter_all(td_tensor_store *store, td_session *session, td_entry **list) {
  for (td_entry *entry; (entry = *list);) {
    td_ref ref = {entry->handle, entry->name};
    if (ref.handle && (!session || td_entry_find(&session->handles, entry->tenant, ref))) {
      list = &entry->next;
      continue;
    }
    *list = entry->next;
    entry->session = ref.handle ? session : NULL;
    td_entry *old = ref.handle ? NULL : td_entry_find(&store->names, entry->tenant, ref);
    td_remove_entry(store, old);
    td_insert_entry(store, entry);
    if (old) td_settle(store, &old->tensor);
    td_settle(store, &entry->tensor);
  }
}

td_status td_store_publish(td_tensor_store *store, const td_caller *caller, const td_ref *refs,
                           const td_resident *tensors, size_t count, td_disk_step *step,
                           td_error *err) {
  if (!count) return TD_OK;
  td_entry *made = NULL;
  td_status status = TD_OK;
  for (size_t i = 0; i < count && status == TD_OK; i++)
    status = make_entries(caller->tenant, refs[i], tensors[i], &made, err);

  td_store_lock(store);
  td_session *session = NULL;
  if (status == TD_OK) status = check_room(store, caller, refs, count, &session, err);
  for (size_t i = 0; step && i < count && status == TD_OK; i++)
    status = check_disk(store, caller->tenant, refs[i].name, tensors[i].disk_bytes, err);
  if (status == TD_OK) status = pass_disk(store, caller->tenant, refs, count, step, err);
  if (status == TD_OK) {
    enter_all(store, step ? td_session_find(store, caller) : session, &made);
    if (made) status = check_room(store, caller, refs, count, &session, err);
  }
  td_store_unlock(store);
  td_free_entries(made);
  return status;
}

td_status td_store_enter_file(td_tensor_store *store, td_tenant *tenant, const char *name,
                              const td_resident *tensor, td_error *err) {
  td_ref ref = {0, name};
  TD_TRY(td_check_ref(ref, true, err));
  td_entry *made = NULL;
  td_status status = make_entries(tenant, ref, *tensor, &made, err);
  td_store_lock(store);
  if (status == TD_OK) enter_all(store, NULL, &made);
  td_store_unlock(store);
  td_free_entries(made);
  return status;
}

static td_status look_up_own(td_tensor_store *store, const td_caller *caller, td_ref ref,
                             td_entry **out_entry, td_error *err) {
  TD_TRY(td_look_up(store, caller, ref, out_entry, err));
  if (!strchr(ref.name, '/')) return TD_OK;
  return td_refuse(err, FORBIDDEN, "%s is read-only: only its owner can free or move it, as %s",
                   td_quote(ref.name).text, td_quote((*out_entry)->name).text);
}

td_status td_store_check_own(td_tensor_store *store, const td_caller *caller, td_ref ref,
                             td_error *err) {
  td_entry *entry;
  td_store_lock(store);
  td_status status = look_up_own(store, caller, ref, &entry, err);
  td_store_unlock(store);
  return status;
}

td_status td_store_relocate(td_tensor_store *store, const td_caller *caller, td_ref ref,
                            const td_resident *old, const td_resident *moved, td_error *err) {
  td_entry *made = NULL, *entry;
  td_status status = make_entries(caller->tenant, ref, *moved, &made, err);
  td_store_lock(store);
  if (status == TD_OK) status = look_up_own(store, caller, ref, &entry, err);
  if (status == TD_OK && made &&
      (old->buffer ? entry->tensor.buffer == old->buffer : !entry->tensor.buffer->bytes)) {
    td_resident before = entry->tensor;
    td_count_out(store, entry);
    entry->tensor.buffer = made->tensor.buffer;
    entry->tensor.memory = moved->memory;
    made->tensor = before;
    td_count_in(store, entry);
    td_settle(store, &before);
  }
  td_store_unlock(store);
  td_free_entries(made);
  return status;
}

static td_status check_known(td_tensor_store *store, const td_caller *caller, td_ref ref,
                             bool missing_ok, td_error *err) {
  TD_TRY(td_check_ref(ref, false, err));
  td_entry *entry;
  td_status status = TD_OK;
  if (ref.handle) status = td_look_up(store, caller, (td_ref){ref.handle, ""}, &entry, err);
  if (*ref.name && (status == TD_OK || (missing_ok && status == TD_NOT_FOUND)))
    status = look_up_own(store, caller, (td_ref){0, ref.name}, &entry, err);
  return missing_ok && status == TD_NOT_FOUND ? TD_OK : status;
}

td_status td_store_free(td_tensor_store *store, const td_caller *caller, const td_ref *refs,
                        size_t count, bool missing_ok, td_disk_step *step, td_error *err) {
  td_tenant *tenant = caller->tenant;
  td_store_lock(store);
  td_status status = TD_OK;
  for (size_t i = 0; i < count && status == TD_OK; i++)
    status = check_known(store, caller, refs[i], missing_ok, err);
  if (status == TD_OK) status = pass_disk(store, tenant, refs, count, step, err);
  td_session *session = td_session_find(store, caller);
  for (size_t i = 0; i < count && status == TD_OK; i++) {
    if (session) td_retire_entry(store, td_entry_find(&session->handles, tenant, refs[i]));
    if (*refs[i].name) td_retire_entry(store, td_entry_find(&store->names, tenant, refs[i]));
  }
  td_store_unlock(store);
  return status;
}

void td_store_free_handles(td_tensor_store *store, const td_caller *caller, const uint64_t *handles,
                           size_t count) {
  if (!count) return;
  td_store_lock(store);
  td_session *session = td_session_find(store, caller);
  for (size_t i = 0; session && i < count; i++)
    td_retire_entry(store,
                    td_entry_find(&session->handles, caller->tenant, (td_ref){handles[i], ""}));
  td_store_unlock(store);
}
