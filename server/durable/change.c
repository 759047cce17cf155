/* Changes to names that are or become durable. A new file is written aside, in turns with others,
 * and then the folder and the store change together. */
#include <stdio.h>
#include <stdlib.h>

#include "kernels/base/text.h"
#include "server/durable/internal.h"
#include "server/engine/transfer.h"
#include "server/observe/log.h"
#include "server/store/session.h"

typedef struct td_draft {
  td_file_name name;
  td_file file;
  size_t written; /* Of the elements. */
} td_draft;

static td_label label_of(td_durable *durable, const td_tenant *tenant, const char *name,
                         const td_resident *tensor) {
  td_label label = {.shared = tensor->shared, .type = tensor->type};
  snprintf(label.tenant, sizeof label.tenant, "%s", tenant->name);
  snprintf(label.name, sizeof label.name, "%s", name);
  snprintf(label.device, sizeof label.device, "%s",
           td_engine_memory_name(durable->engine, tensor->memory));
  return label;
}

td_status td_durable_measure(td_durable *durable, const td_tenant *tenant, const char *name,
                             td_resident *tensor, td_error *err) {
  td_label label = label_of(durable, tenant, name, tensor);
  TD_TRY(td_file_measure(&label, &tensor->disk_bytes, err));
  return td_store_check_disk(durable->store, tenant, name, tensor->disk_bytes, err);
}

static bool adds_file(const td_change *change) {
  return change->tensors && change->count && change->tensors->disk_bytes;
}

static bool has_file(const td_change *change, const char *name) {
  td_resident tensor;
  return *name && td_store_peek(change->durable->store, change->caller->tenant, name, &tensor) &&
         tensor.disk_bytes;
}

static td_status install_file(td_disk_step *step, td_error *err) {
  td_change *change = TD_CONTAINER_OF(step, td_change, step);
  const char *name = change->refs->name;
  td_file_name file;
  TD_TRY(td_name_file(change->caller->tenant->name, name, &file, err));
  return td_folder_install(change->durable->folder, &change->draft->name, &file,
                           has_file(change, name), err);
}

static td_status remove_files(td_disk_step *step, td_error *err) {
  td_change *change = TD_CONTAINER_OF(step, td_change, step);
  td_file_name *files = malloc(change->count * sizeof *files);
  if (!files) return td_out_of_memory(err, change->count * sizeof *files);
  size_t count = 0;
  td_status status = TD_OK;
  for (const td_ref *ref = change->refs; ref < change->refs + change->count && !status; ref++)
    if (has_file(change, ref->name))
      status = td_name_file(change->caller->tenant->name, ref->name, &files[count++], err);
  if (status == TD_OK && count)
    status = td_folder_remove(change->durable->folder, files, count, err);
  free(files);
  return status;
}

static td_status apply(td_tensor_store *store, td_change *change, td_disk_step *step,
                       td_error *err) {
  if (change->tensors)
    return td_store_publish(store, change->caller, change->refs, change->tensors, change->count,
                            step, err);
  return td_store_free(store, change->caller, change->refs, change->count, change->missing_ok, step,
                       err);
}

static td_status check_wanted(const td_change *change, td_error *err) {
  if (!change->cancelled || !*change->cancelled) return TD_OK;
  return td_refuse(err, CANCELLED, "the call was cancelled");
}

static td_status commit(td_change *change, td_error *err) {
  td_durable *durable = change->durable;
  change->step.run = adds_file(change) ? install_file : remove_files;
  pthread_mutex_lock(&durable->commit);
  td_status status = check_wanted(change, err);
  if (status == TD_OK) status = apply(durable->store, change, &change->step, err);
  pthread_mutex_unlock(&durable->commit);
  return status;
}

/* Each of many copies of one tensor fits max_durable until the first is done. Together they could
 * fill the disk. */
static td_status reserve_disk(td_change *change, td_error *err) {
  const td_tenant *tenant = change->caller->tenant;
  size_t bytes = change->tensors->disk_bytes, limit = tenant->max_durable_bytes;
  size_t others = atomic_fetch_add(&change->durable->drafted[tenant->number], bytes);
  if (!others || td_add_saturating(others, bytes) <= limit) return TD_OK;
  return td_refuse(err, QUOTA,
                   "%s needs %s on disk; the tenant is writing %s already, and its limit is %s "
                   "(max_durable)",
                   td_format_ref(*change->refs).text, td_format_size(bytes).text,
                   td_format_size(others).text, td_format_size(limit).text);
}

static td_status begin_draft(td_change *change, td_error *err) {
  td_draft *draft = malloc(sizeof *draft);
  if (!draft) return td_out_of_memory(err, sizeof *draft);
  *draft = (td_draft){.file.fd = -1};
  change->draft = draft;
  TD_TRY(reserve_disk(change, err));
  TD_TRY(td_folder_draft(change->durable->folder, &draft->name, &draft->file.fd, err));
  td_label label =
      label_of(change->durable, change->caller->tenant, change->refs->name, change->tensors);
  return td_file_write_label(&draft->file, &label, err);
}

static td_status write_piece(td_change *change, size_t bytes, td_error *err) {
  const td_resident *tensor = change->tensors;
  td_draft *draft = change->draft;
  if (tensor->memory == TD_HOST_MEMORY)
    return td_file_write(&draft->file, (char *)tensor->buffer->data + draft->written, bytes, err);
  td_transfer fetch = {change->durable->engine, change->caller->tenant,
                       .from = {tensor->buffer, tensor->memory, draft->written}, .bytes = bytes};
  TD_TRY(td_engine_alloc_staging(fetch.engine, fetch.tenant, tensor->memory, bytes,
                                 &fetch.to.buffer, err));
  td_status status = td_transfer_run(&fetch, err);
  if (status == TD_OK) status = td_file_write(&draft->file, fetch.to.buffer->data, bytes, err);
  td_buffer_release(fetch.to.buffer);
  return status;
}

static td_status write_some(td_change *change, bool *out_more, td_error *err) {
  TD_TRY(check_wanted(change, err));
  if (!change->draft) TD_TRY(begin_draft(change, err));
  size_t left = td_type_bytes(&change->tensors->type) - change->draft->written;
  size_t bytes = TD_MIN(left, TD_DISK_PIECE_BYTES);
  if (bytes) TD_TRY(write_piece(change, bytes, err));
  change->draft->written += bytes;
  *out_more = bytes < left;
  return *out_more ? TD_OK : td_file_finish(&change->draft->file, err);
}

static void conclude(td_change *change, td_status status, td_error *err) {
  td_durable *durable = change->durable;
  td_draft *draft = change->draft;
  if (draft) {
    if (status != TD_OK && draft->file.fd >= 0) td_folder_discard(durable->folder, &draft->name);
    td_file_close(&draft->file);
    free(draft);
    durable->drafted[change->caller->tenant->number] -= change->tensors->disk_bytes;
  }
  if (status != TD_OK && err->reason == TD_REASON_DISK) {
    if (change->count == 1) td_error_prefix(err, "%s", td_format_ref(*change->refs).text);
    td_log(TD_LOG_ERROR, "%s: tenant %s: %s", td_folder_path(durable->folder),
           change->caller->tenant->name, err->text);
  }
  td_session_unpin(durable->store, change->pin);
  change->done(change, status, err);
}

static void take_turn(td_task *task) {
  td_change *change = TD_CONTAINER_OF(task, td_change, task);
  td_error err;
  bool more = false;
  td_status status = adds_file(change) ? write_some(change, &more, &err) : TD_OK;
  if (more) {
    td_workers_post(change->durable->workers, change->caller->tenant, task);
    return;
  }
  if (status == TD_OK) status = commit(change, &err);
  conclude(change, status, &err);
}

void td_change_make(td_tensor_store *store, td_durable *durable, td_change *change) {
  td_error err;
  td_status status = adds_file(change) ? TD_NEEDS_DISK : apply(store, change, NULL, &err);
  if (status != TD_NEEDS_DISK) {
    change->done(change, status, &err);
    return;
  }
  change->durable = durable;
  change->pin = td_session_pin(store, change->caller);
  change->task.run = take_turn;
  td_workers_post(durable->workers, change->caller->tenant, &change->task);
}
