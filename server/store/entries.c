/* Handles and names: their trees, and finding them. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/text.h"
#include "server/store/internal.h"

int td_compare_handles(const void *key, const td_tree_node *node) {
  uint64_t a = ((const td_entry_key *)key)->ref.handle, b = td_entry_at(node)->handle;
  return (a > b) - (a < b);
}

int td_compare_names(const void *key, const td_tree_node *node) {
  const td_entry_key *a = key;
  const td_entry *b = td_entry_at(node);
  if (a->tenant != b->tenant) return (uintptr_t)a->tenant < (uintptr_t)b->tenant ? -1 : 1;
  return strcmp(a->ref.name, b->name);
}

int td_compare_shared(const void *key, const td_tree_node *node) {
  return strcmp(key, TD_CONTAINER_OF(node, td_entry, shared_node)->text);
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

td_status td_check_ref(td_ref ref, bool to_store, td_error *err) {
  const char *slash = to_store ? NULL : strchr(ref.name, '/');
  bool has_owner = slash && slash > ref.name && slash - ref.name <= TD_MAX_TENANT_NAME && slash[1];
  if (ref.handle || *ref.name) return check_name(has_owner ? slash + 1 : ref.name, err);
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "a resident tensor needs a name, or a handle that is not 0");
}

static td_tree *tree_of(td_tensor_store *store, const td_entry *entry) {
  return entry->session ? &entry->session->handles : &store->names;
}

void td_insert_entry(td_tensor_store *store, td_entry *entry) {
  td_entry_key key = td_key_of(entry);
  td_tree_insert(tree_of(store, entry), &key, &entry->node, td_store_random(store));
  if (entry->tensor.shared)
    td_tree_insert(&store->shared, entry->text, &entry->shared_node, td_store_random(store));
  if (entry->session)
    entry->session->handle_bytes += entry->tensor.buffer->bytes;
  else
    td_places_take(&store->name_places, entry->tenant);
  td_count_in(store, entry);
}

void td_remove_entry(td_tensor_store *store, td_entry *entry) {
  if (!entry) return;
  td_entry_key key = td_key_of(entry);
  td_tree_remove(tree_of(store, entry), &key);
  if (entry->tensor.shared) td_tree_remove(&store->shared, entry->text);
  if (entry->session)
    entry->session->handle_bytes -= entry->tensor.buffer->bytes;
  else
    td_places_return(&store->name_places, entry->tenant);
  td_count_out(store, entry);
  entry->next = store->retired.entries;
  store->retired.entries = entry;
}

void td_retire_entry(td_tensor_store *store, td_entry *entry) {
  td_remove_entry(store, entry);
  if (entry) td_settle(store, &entry->tensor);
}

void td_retire_entries(td_tensor_store *store, td_tree *tree) {
  while (tree->root) td_retire_entry(store, td_entry_at(tree->root));
}

void td_free_entries(td_entry *entries) {
  for (td_entry *next; entries; entries = next) {
    next = entries->next;
    td_buffer_release(entries->tensor.buffer);
    td_hold_release(&entries->charge);
    free(entries);
  }
}

static td_entry *find_name(td_tensor_store *store, const td_tenant *tenant, td_ref ref) {
  if (!strchr(ref.name, '/')) return td_entry_find(&store->names, tenant, ref);
  td_entry *entry = td_shared_entry_at(td_tree_find(&store->shared, ref.name));
  return entry && !store->absent[entry->tenant->number] ? entry : NULL;
}

td_status td_look_up(td_tensor_store *store, const td_caller *caller, td_ref ref,
                     td_entry **out_entry, td_error *err) {
  TD_TRY(td_check_ref(ref, false, err));
  if (ref.handle && *ref.name)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "a tensor is read by its handle or by its name, and this has both");
  if (*ref.name) {
    td_session_find(store, caller);
    if ((*out_entry = find_name(store, caller->tenant, ref))) return TD_OK;
    return td_refuse(err, UNKNOWN_TENSOR, "there is no %stensor named %s",
                     strchr(ref.name, '/') ? "shared " : "", td_quote(ref.name).text);
  }
  td_session *session;
  td_status status = td_session_require(store, caller, &session, err);
  if (status != TD_OK) {
    td_error_prefix(err, "handle %" PRIu64, ref.handle);
    return status;
  }
  if ((*out_entry = td_entry_find(&session->handles, caller->tenant, ref))) return TD_OK;
  return td_refuse(err, UNKNOWN_TENSOR,
                   "the session has no handle %" PRIu64
                   ": it was freed or never stored, or it was lost when an earlier lease ran out, "
                   "the daemon restarted, or a shared tensor's owner freed it",
                   ref.handle);
}

td_status td_store_acquire(td_tensor_store *store, const td_caller *caller, td_ref ref,
                           td_resident *out_tensor, td_error *err) {
  td_store_lock(store);
  td_entry *entry;
  td_status status = td_look_up(store, caller, ref, &entry, err);
  if (status == TD_OK && entry->tensor.memory == TD_ON_DISK_ONLY)
    status = td_fail(err, TD_FAILED_PRECONDITION,
                     "%s is on disk but not loaded: the daemon's log says why, and SIGHUP makes it "
                     "try again",
                     td_quote(ref.name).text);
  if (status == TD_OK) {
    td_buffer *buffer = entry->tensor.buffer;
    *out_tensor = entry->tensor;
    out_tensor->buffer = buffer->bytes ? td_buffer_retain(buffer) : NULL;
    out_tensor->borrowed = td_is_borrowed(buffer, caller->tenant);
  }
  td_store_unlock(store);
  return status;
}

static td_resident without_buffer(const td_entry *entry) {
  td_resident tensor = entry->tensor;
  tensor.buffer = NULL;
  return tensor;
}

bool td_store_peek(td_tensor_store *store, const td_tenant *tenant, const char *name,
                   td_resident *out_tensor) {
  td_store_lock(store);
  const td_entry *entry = td_entry_find(&store->names, tenant, (td_ref){0, name});
  if (entry) *out_tensor = without_buffer(entry);
  td_store_unlock(store);
  return entry != NULL;
}

typedef struct {
  const td_tenant *tenant;
  const char *prefix;
  td_listed *out;
  size_t count, room;
} page;

/* Returns false, and adds nothing, if the page is full or the name is past the prefix. */
static bool add_to_page(page *to, const td_entry *entry, const char *name) {
  if (to->count == to->room || strncmp(name, to->prefix, strlen(to->prefix)) != 0) return false;
  td_listed *listed = &to->out[to->count++];
  listed->handle = entry->handle;
  snprintf(listed->name, sizeof listed->name, "%s", name);
  listed->tensor = without_buffer(entry);
  return true;
}

static void list_own(page *to, const td_tree *tree, const td_tree_node *first) {
  const td_entry *entry = td_entry_at(first);
  while (entry && entry->tenant == to->tenant && add_to_page(to, entry, entry->name)) {
    td_entry_key key = td_key_of(entry);
    entry = td_entry_at(td_tree_first_after(tree, &key));
  }
}

static void list_shared(page *to, const td_tensor_store *store, const char *after) {
  const td_tree *tree = &store->shared;
  const td_tree_node *node = strcmp(after, to->prefix) < 0 ? td_tree_first_from(tree, to->prefix)
                                                           : td_tree_first_after(tree, after);
  for (const td_entry *entry; (entry = td_shared_entry_at(node));) {
    if (entry->tenant == to->tenant || store->absent[entry->tenant->number]) {
      char past_owner[TD_MAX_TENANT_NAME + 2];
      snprintf(past_owner, sizeof past_owner, "%s%c", entry->tenant->name, '/' + 1);
      node = td_tree_first_from(tree, past_owner);
      continue;
    }
    if (!add_to_page(to, entry, entry->text)) return;
    node = td_tree_first_after(tree, entry->text);
  }
}

size_t td_store_list(td_tensor_store *store, const td_caller *caller, const char *prefix,
                     td_ref after, td_listed *out_tensors, size_t room) {
  td_entry_key last = {caller->tenant, after}, start = {caller->tenant, {0, prefix}};
  page to = {caller->tenant, prefix, out_tensors, 0, room};
  bool among_shared = strchr(after.name, '/') != NULL;
  td_store_lock(store);
  if (!after.handle && !among_shared)
    list_own(&to, &store->names,
             strcmp(after.name, prefix) < 0 ? td_tree_first_from(&store->names, &start)
                                            : td_tree_first_after(&store->names, &last));
  if (!after.handle) list_shared(&to, store, among_shared ? after.name : "");
  td_session *session = td_session_find(store, caller);
  if (session && !*prefix)
    list_own(&to, &session->handles, td_tree_first_after(&session->handles, &last));
  td_store_unlock(store);
  return to.count;
}
