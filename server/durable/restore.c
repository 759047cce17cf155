/* Brings the files of the state folder back as tensors. No file is changed here.
 *
 * Each file is first entered in the store as a name that is only on disk, so that it counts against
 * max_durable and can be freed or replaced even if it is never loaded. */
#include <stdlib.h>
#include <string.h>

#include "kernels/base/text.h"
#include "server/durable/internal.h"
#include "server/engine/transfer.h"
#include "server/observe/log.h"

typedef struct td_unloaded {
  struct td_unloaded *next;
  td_caller owner;
  td_file_name file;
  char name[];
} td_unloaded;

typedef struct {
  td_durable *durable;
  td_unloaded **end;
  bool starved; /* A file that may be sound was passed over for want of memory. */
} scan;

static td_status open_file(td_durable *durable, const char *name, td_file *file,
                           td_label *out_label, td_error *err) {
  TD_TRY(td_folder_read(durable->folder, name, &file->fd, &file->bytes, err));
  TD_TRY(td_file_read_label(file, out_label, err));
  td_file_name proper;
  TD_TRY(td_name_file(out_label->tenant, out_label->name, &proper, err));
  if (!strcmp(name, proper.text)) return TD_OK;
  return td_fail(err, TD_DATA_LOSS, "it holds %s of tenant %s, whose file has another name",
                 td_quote(out_label->name).text, td_quote(out_label->tenant).text);
}

static td_status enter(scan *at, const char *file_name, td_file *file, td_error *err) {
  td_label label;
  TD_TRY(open_file(at->durable, file_name, file, &label, err));
  td_tenant *tenant;
  TD_TRY(td_directory_enrol(td_engine_directory(at->durable->engine), label.tenant, &tenant, err));
  size_t name_bytes = strlen(label.name) + 1;
  td_unloaded *found = malloc(sizeof *found + name_bytes);
  if (!found) return td_out_of_memory(err, sizeof *found + name_bytes);
  *found = (td_unloaded){.owner.tenant = tenant};
  memcpy(found->file.text, file_name, strlen(file_name) + 1);
  memcpy(found->name, label.name, name_bytes);
  *at->end = found;
  at->end = &found->next;
  td_resident tensor = {label.type, .memory = TD_ON_DISK_ONLY, .shared = label.shared,
                        .disk_bytes = file->bytes};
  return td_store_enter_file(at->durable->store, tenant, label.name, &tensor, err);
}

static void visit(void *context, const char *file_name) {
  scan *at = context;
  td_file file = {.fd = -1};
  td_error err;
  if (enter(at, file_name, &file, &err) != TD_OK) {
    at->starved |= err.reason == TD_REASON_OUT_OF_MEMORY;
    td_log(TD_LOG_WARNING, "%s/%s is not loaded, and is left as it is: %s",
           td_folder_path(at->durable->folder), file_name, err.text);
  }
  td_file_close(&file);
}

static td_status read_piece(td_durable *durable, td_tenant *tenant, td_file *file, td_location to,
                            size_t bytes, td_error *err) {
  if (durable->closing) return td_refuse(err, CANCELLED, "the daemon is stopping");
  if (to.memory == TD_HOST_MEMORY)
    return td_file_read(file, (char *)to.buffer->data + to.offset, bytes, err);
  td_transfer send = {durable->engine, tenant, to, .bytes = bytes};
  TD_TRY(td_engine_alloc_staging(send.engine, tenant, to.memory, bytes, &send.from.buffer, err));
  td_status status = td_file_read(file, send.from.buffer->data, bytes, err);
  if (status == TD_OK) status = td_transfer_run(&send, err);
  td_buffer_release(send.from.buffer);
  return status;
}

static td_status read_elements(td_durable *durable, td_tenant *tenant, td_file *file,
                               td_resident *tensor, td_error *err) {
  size_t total = td_type_bytes(&tensor->type);
  TD_TRY(td_engine_alloc(durable->engine, tenant, tensor->memory, total, &tensor->buffer, err));
  for (size_t at = 0; at < total; at += TD_DISK_PIECE_BYTES)
    TD_TRY(read_piece(durable, tenant, file, (td_location){tensor->buffer, tensor->memory, at},
                      TD_MIN(total - at, TD_DISK_PIECE_BYTES), err));
  return td_file_verify(file, err);
}

static bool is_waiting(td_durable *durable, const td_unloaded *which) {
  td_resident tensor;
  return td_store_peek(durable->store, which->owner.tenant, which->name, &tensor) &&
         tensor.memory == TD_ON_DISK_ONLY;
}

static td_status leave_disk_alone(td_disk_step *step, td_error *err) {
  (void)step, (void)err;
  return TD_OK;
}

/* Gives the name its tensor, or with NULL drops it, unless a client has got there first. A name
 * never goes back to being only on disk, so one that still is has the file that was read. */
static td_status resolve(td_durable *durable, const td_unloaded *which, const td_resident *tensor,
                         td_error *err) {
  td_ref ref = {0, which->name};
  td_disk_step step = {leave_disk_alone};
  td_status status = TD_OK;
  pthread_mutex_lock(&durable->commit);
  if (is_waiting(durable, which))
    status = tensor ? td_store_publish(durable->store, &which->owner, &ref, tensor, 1, &step, err)
                    : td_store_free(durable->store, &which->owner, &ref, 1, true, &step, err);
  pthread_mutex_unlock(&durable->commit);
  return status;
}

/* Where it was put, or else on the host, which every device can read from. */
static td_status load(td_durable *durable, const td_unloaded *which, bool on_host, td_error *err) {
  td_tenant *tenant = which->owner.tenant;
  if (!td_directory_is_active(td_engine_directory(durable->engine), tenant))
    return td_fail(err, TD_FAILED_PRECONDITION, "the tenant is not configured");
  td_file file = {.fd = -1};
  td_label label = {0};
  td_status status = open_file(durable, which->file.text, &file, &label, err);
  td_resident tensor = {label.type, .shared = label.shared, .disk_bytes = file.bytes};
  bool of_gpu = status == TD_OK && strcmp(label.device, "cpu") != 0;
  if (of_gpu && !on_host)
    status = td_engine_find_memory(durable->engine, label.device, &tensor.memory, err);
  if (status == TD_OK) status = read_elements(durable, tenant, &file, &tensor, err);
  if (status == TD_OK) status = resolve(durable, which, &tensor, err);
  if (status == TD_OK && of_gpu && on_host)
    td_log(TD_LOG_WARNING,
           "durable tensor %s of tenant %s is in host memory, since %s is not there or has no room",
           td_quote(which->name).text, tenant->name, label.device);
  td_buffer_release(tensor.buffer);
  td_file_close(&file);
  return status;
}

static void report(td_durable *durable, const td_unloaded *which, const td_error *err) {
  td_log(TD_LOG_WARNING,
         "durable tensor %s of tenant %s is not loaded, and %s/%s is left as it is: %s",
         td_quote(which->name).text, which->owner.tenant->name, td_folder_path(durable->folder),
         which->file.text, err->text);
}

/* Returns how many were loaded. */
static size_t load_each(td_durable *durable, bool on_host) {
  size_t loaded = 0;
  for (td_unloaded **link = &durable->unloaded, *which; (which = *link) && !durable->closing;) {
    if (is_waiting(durable, which)) {
      td_error err;
      td_status status = load(durable, which, on_host, &err);
      loaded += status == TD_OK;
      if (status == TD_DATA_LOSS || (status != TD_OK && on_host)) report(durable, which, &err);
      if (status == TD_DATA_LOSS) status = resolve(durable, which, NULL, &err);
      if (status != TD_OK) {
        link = &which->next;
        continue;
      }
    }
    *link = which->next;
    free(which);
  }
  return loaded;
}

/* Those that have lost their GPU come last, so that they take no other tensor's room. */
void td_restore_unloaded(td_durable *durable) {
  size_t loaded = load_each(durable, false);
  loaded += load_each(durable, true);
  if (loaded)
    td_log(TD_LOG_INFO, "loaded %zu durable tensor%s from %s", loaded, loaded == 1 ? "" : "s",
           td_folder_path(durable->folder));
}

td_status td_restore_all(td_durable *durable, td_error *err) {
  scan all = {durable, &durable->unloaded, false};
  TD_TRY(td_folder_scan(durable->folder, visit, &all, err));
  if (all.starved) return td_refuse(err, OUT_OF_MEMORY, "out of memory while listing its tensors");
  td_store_follow(durable->store, td_engine_directory(durable->engine));
  td_restore_unloaded(durable);
  return TD_OK;
}

void td_forget_unloaded(td_durable *durable) {
  for (td_unloaded *next; durable->unloaded; durable->unloaded = next) {
    next = durable->unloaded->next;
    free(durable->unloaded);
  }
}
