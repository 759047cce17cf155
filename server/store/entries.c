/* Handles and names. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/text.h"
#include "server/store/internal.h"

/* In a session's tree only the handle counts, and in the tree of names only the rest. */
typedef struct {
  const td_tenant *tenant;
  td_ref ref;
} entry_key;

static td_entry *entry_at(const td_tree_node *node) {
  return node ? TD_CONTAINER_OF(node, td_entry, node) : NULL;
}

static entry_key key_of(const td_entry *entry) {
  return (entry_key){entry->tenant, {entry->handle, entry->name}};
}

int td_compare_handles(const void *key, const td_tree_node *node) {
  uint64_t a = ((const entry_key *)key)->ref.handle, b = entry_at(node)->handle;
  return (a > b) - (a < b);
}

int td_compare_names(const void *key, const td_tree_node *node) {
  const entry_key *a = key;
  const td_entry *b = entry_at(node);
  if (a->tenant != b->tenant) return (uintptr_t)a->tenant < (uintptr_t)b->tenant ? -1 : 1;
  return strcmp(a->ref.name, b->name);
}

static td_entry *find(const td_tree *tree, const td_caller *caller, td_ref ref) {
  return entry_at(td_tree_find(tree, &(entry_key){caller->tenant, ref}));
}

td_ref_text td_format_ref(td_ref ref) {
  td_ref_text out;
  if (*ref.name)
    snprintf(out.text, sizeof out.text, "%s", td_quote(ref.name).text);
  else
    snprintf(out.text, sizeof out.text, "handle %" PRIu64, ref.handle);
  return out;
}

static td_status check_name(const char *name, td_error *err) {
  size_t length = strlen(name);
  if (length > TD_MAX_NAME_BYTES)
    return td_fail(err, TD_INVALID_ARGUMENT, "the name %s has %zu bytes, and the limit is %d",
                   td_quote(name).text, length, TD_MAX_NAME_BYTES);
  for (const uint8_t *at = (const uint8_t *)name; *at; at++) {
    /* The last are U+0080 to U+009F in UTF-8. */
    bool control = *at < ' ' || *at == 0x7f || (*at == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0);
    if (control || *at == '/')
      return td_fail(err, TD_INVALID_ARGUMENT, "the name %s has a %s, which no name may have",
                     td_quote(name).text, control ? "control character" : "'/'");
  }
  return TD_OK;
}

static td_status check_ref(td_ref ref, td_error *err) {
  if (ref.handle || *ref.name) return check_name(ref.name, err);
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "a resident tensor needs a name, or a handle that is not 0");
}

static void count_in(td_tensor_store *store, const td_resident *tensor) {
  if (tensor->buffer->residencies++) return;
  store->use.tensors[tensor->memory]++;
  store->use.bytes[tensor->memory] += tensor->buffer->bytes;
}

static void count_out(td_tensor_store *store, const td_resident *tensor) {
  if (--tensor->buffer->residencies) return;
  store->use.tensors[tensor->memory]--;
  store->use.bytes[tensor->memory] -= tensor->buffer->bytes;
}

static void retire(td_tensor_store *store, td_tree *tree, td_entry *entry) {
  if (!entry) return;
  entry_key key = key_of(entry);
  td_tree_remove(tree, &key);
  count_out(store, &entry->tensor);
  entry->next = store->retired.entries;
  store->retired.entries = entry;
}

void td_retire_entries(td_tensor_store *store, td_tree *tree) {
  while (tree->root) retire(store, tree, entry_at(tree->root));
}

void td_free_entries(td_entry *entries) {
  for (td_entry *next; entries; entries = next) {
    next = entries->next;
    td_buffer_release(entries->tensor.buffer);
    td_hold_release(&entries->charge);
    free(entries);
  }
}

static td_status look_up(td_tensor_store *store, const td_caller *caller, td_ref ref,
                         td_entry **out_entry, td_error *err) {
  TD_TRY(check_ref(ref, err));
  if (ref.handle && *ref.name)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "a tensor is read by its handle or by its name, and this has both");
  if (*ref.name) {
    td_session_find(store, caller);
    if ((*out_entry = find(&store->names, caller, ref))) return TD_OK;
    return td_refuse(err, UNKNOWN_TENSOR, "there is no tensor named %s", td_quote(ref.name).text);
  }
  td_session *session;
  td_status status = td_session_require(store, caller, &session, err);
  if (status != TD_OK) {
    td_error_prefix(err, "handle %" PRIu64, ref.handle);
    return status;
  }
  if ((*out_entry = find(&session->handles, caller, ref))) return TD_OK;
  return td_refuse(err, UNKNOWN_TENSOR,
                   "the session has no handle %" PRIu64
                   ": it was freed or never stored, or it was lost when an earlier lease ran out "
                   "or the daemon restarted",
                   ref.handle);
}

td_status td_store_acquire(td_tensor_store *store, const td_caller *caller, td_ref ref,
                           td_resident *out_tensor, td_error *err) {
  td_store_lock(store);
  td_entry *entry;
  td_status status = look_up(store, caller, ref, &entry, err);
  if (status == TD_OK) {
    *out_tensor = entry->tensor;
    out_tensor->buffer = entry->tensor.buffer->bytes ? td_buffer_retain(out_tensor->buffer) : NULL;
  }
  td_store_unlock(store);
  return status;
}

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
  size_t handles = session ? session->handles.count : 0, names = store->names.count;
  for (size_t i = 0; i < count; i++) {
    names += *refs[i].name && !find(&store->names, caller, refs[i]);
    if (!refs[i].handle) continue;
    if (!session) return td_session_require(store, caller, out_session, err);
    if (find(&session->handles, caller, refs[i]))
      return td_refuse(err, HANDLE_IN_USE, "the session has handle %" PRIu64 " already",
                       refs[i].handle);
    handles++;
  }
  if (handles > TD_MAX_HANDLES)
    return td_refuse(err, OUT_OF_MEMORY, "the session would have %zu handles, and the limit is %d",
                     handles, TD_MAX_HANDLES);
  if (names > TD_MAX_NAMES)
    return td_refuse(err, OUT_OF_MEMORY, "there would be %zu names, and the limit is %d", names,
                     TD_MAX_NAMES);
  return TD_OK;
}

td_status td_store_check_vacant(td_tensor_store *store, const td_caller *caller, const td_ref *refs,
                                size_t count, td_error *err) {
  if (!count) return TD_OK;
  for (size_t i = 0; i < count; i++) TD_TRY(check_ref(refs[i], err));
  TD_TRY(check_distinct(refs, count, err));
  td_store_lock(store);
  td_session *session;
  td_status status = check_room(store, caller, refs, count, &session, err);
  td_store_unlock(store);
  return status;
}

/* Puts a new entry, for a ref with one part, at the head of the list. It is there after a failure
 * too, if it was allocated. */
static td_status make_entry(td_tenant *tenant, td_ref ref, const td_resident *tensor,
                            td_entry **list, td_error *err) {
  size_t name_bytes = strlen(ref.name) + 1;
  td_entry *entry = malloc(sizeof *entry + name_bytes);
  if (!entry) return td_out_of_memory(err, sizeof *entry + name_bytes);
  *entry = (td_entry){.next = *list,
                      .charge = {.account = &tenant->accounts[TD_HOST_MEMORY]},
                      .tenant = tenant,
                      .tensor = *tensor,
                      .handle = ref.handle};
  memcpy(entry->name, ref.name, name_bytes);
  td_buffer_retain(tensor->buffer);
  *list = entry;
  td_status status = td_hold_resize(&entry->charge, TD_ENTRY_BYTES, err);
  if (status != TD_OK) td_error_prefix(err, "the record of %s", td_format_ref(ref).text);
  return status;
}

static void free_placeholder(td_buffer *buffer) { free(buffer); }

static td_status make_entries(td_tenant *tenant, td_ref ref, td_resident tensor, td_entry **list,
                              td_error *err) {
  td_buffer *placeholder = NULL;
  if (!td_type_bytes(&tensor.type)) {
    if (!(placeholder = malloc(sizeof *placeholder))) return td_out_of_memory(err, sizeof tensor);
    *placeholder = (td_buffer){.references = 1, .destroy = free_placeholder};
    tensor.buffer = placeholder;
  }
  td_status status = TD_OK;
  if (ref.handle) status = make_entry(tenant, (td_ref){ref.handle, ""}, &tensor, list, err);
  if (*ref.name && status == TD_OK)
    status = make_entry(tenant, (td_ref){0, ref.name}, &tensor, list, err);
  td_buffer_release(placeholder);
  return status;
}

td_status td_store_publish(td_tensor_store *store, const td_caller *caller, const td_ref *refs,
                           const td_resident *tensors, size_t count, td_error *err) {
  if (!count) return TD_OK;
  td_entry *made = NULL;
  td_status status = TD_OK;
  for (size_t i = 0; i < count && status == TD_OK; i++)
    status = make_entries(caller->tenant, refs[i], tensors[i], &made, err);

  td_store_lock(store);
  td_session *session = NULL;
  if (status == TD_OK) status = check_room(store, caller, refs, count, &session, err);
  for (td_entry *entry; status == TD_OK && (entry = made);) {
    made = entry->next;
    td_tree *tree = entry->handle ? &session->handles : &store->names;
    entry_key key = key_of(entry);
    retire(store, tree, entry_at(td_tree_find(tree, &key)));
    td_tree_insert(tree, &key, &entry->node, td_store_random(store));
    count_in(store, &entry->tensor);
  }
  td_store_unlock(store);
  td_free_entries(made);
  return status;
}

td_status td_store_relocate(td_tensor_store *store, const td_caller *caller, td_ref ref,
                            const td_resident *old, const td_resident *moved, td_error *err) {
  td_entry *made = NULL, *entry;
  td_status status = make_entries(caller->tenant, ref, *moved, &made, err);
  td_store_lock(store);
  if (status == TD_OK) status = look_up(store, caller, ref, &entry, err);
  if (status == TD_OK && made &&
      (old->buffer ? entry->tensor.buffer == old->buffer : !entry->tensor.buffer->bytes)) {
    td_resident before = entry->tensor;
    entry->tensor.buffer = made->tensor.buffer;
    entry->tensor.memory = moved->memory;
    made->tensor = before;
    count_out(store, &before);
    count_in(store, &entry->tensor);
  }
  td_store_unlock(store);
  td_free_entries(made);
  return status;
}

static td_status check_known(td_tensor_store *store, const td_caller *caller, td_ref ref,
                             bool missing_ok, td_error *err) {
  TD_TRY(check_ref(ref, err));
  td_entry *entry;
  td_status status = TD_OK;
  if (ref.handle) status = look_up(store, caller, (td_ref){ref.handle, ""}, &entry, err);
  if (*ref.name && status == TD_OK)
    status = look_up(store, caller, (td_ref){0, ref.name}, &entry, err);
  return missing_ok && status == TD_NOT_FOUND ? TD_OK : status;
}

td_status td_store_free(td_tensor_store *store, const td_caller *caller, const td_ref *refs,
                        size_t count, bool missing_ok, td_error *err) {
  td_store_lock(store);
  td_status status = TD_OK;
  for (size_t i = 0; i < count && status == TD_OK; i++)
    status = check_known(store, caller, refs[i], missing_ok, err);
  td_session *session = td_session_find(store, caller);
  for (size_t i = 0; i < count && status == TD_OK; i++) {
    if (*refs[i].name) retire(store, &store->names, find(&store->names, caller, refs[i]));
    if (session) retire(store, &session->handles, find(&session->handles, caller, refs[i]));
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
    retire(store, &session->handles, find(&session->handles, caller, (td_ref){handles[i], ""}));
  td_store_unlock(store);
}

/* Describes entries from first on, while they are the tenant's and have the prefix. */
static size_t list_from(const td_tree *tree, const td_tree_node *first, const td_tenant *tenant,
                        const char *prefix, td_listed *out, size_t room) {
  size_t count = 0, prefix_length = strlen(prefix);
  const td_entry *entry = entry_at(first);
  while (entry && count < room && entry->tenant == tenant &&
         !strncmp(entry->name, prefix, prefix_length)) {
    td_listed *listed = &out[count++];
    listed->handle = entry->handle;
    snprintf(listed->name, sizeof listed->name, "%s", entry->name);
    listed->type = entry->tensor.type;
    listed->memory = entry->tensor.memory;
    entry_key key = key_of(entry);
    entry = entry_at(td_tree_first_after(tree, &key));
  }
  return count;
}

size_t td_store_list(td_tensor_store *store, const td_caller *caller, const char *prefix,
                     td_ref after, td_listed *out_tensors, size_t room) {
  entry_key last = {caller->tenant, after}, start = {caller->tenant, {0, prefix}};
  size_t count = 0;
  td_store_lock(store);
  if (!after.handle) {
    td_tree_node *first = strcmp(after.name, prefix) < 0
                              ? td_tree_first_from(&store->names, &start)
                              : td_tree_first_after(&store->names, &last);
    count = list_from(&store->names, first, caller->tenant, prefix, out_tensors, room);
  }
  td_session *session = td_session_find(store, caller);
  if (session && !*prefix)
    count += list_from(&session->handles, td_tree_first_after(&session->handles, &last),
                       caller->tenant, "", out_tensors + count, room - count);
  td_store_unlock(store);
  return count;
}
