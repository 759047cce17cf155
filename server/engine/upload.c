#include "server/engine/upload.h"

#define LANE_BYTES (2 * TD_MIB)
#define HUGE_PAGE_BYTES (2 * TD_MIB)
/* Pages are supplied this far ahead, so a client that stalls makes the daemon touch little. */
#define POPULATE_AHEAD_BYTES (32 * TD_MIB)

void td_upload_init(td_upload *upload) { pthread_mutex_init(&upload->lock, NULL); }

void td_upload_destroy(td_upload *upload) { pthread_mutex_destroy(&upload->lock); }

bool td_upload_enter(td_upload *upload) {
  pthread_mutex_lock(&upload->lock);
  bool open = !upload->over;
  upload->users += open;
  pthread_mutex_unlock(&upload->lock);
  return open;
}

void td_upload_leave(td_upload *upload, bool ends, td_status status, const td_error *err) {
  pthread_mutex_lock(&upload->lock);
  if (status != TD_OK && upload->status == TD_OK) {
    upload->status = status;
    upload->err = *err;
    upload->failed = true;
  }
  upload->over |= ends || status != TD_OK;
  bool last = !--upload->users && upload->over;
  pthread_mutex_unlock(&upload->lock);
  if (!last) return;
  for (size_t i = 0; i < TD_COUNTOF(upload->lanes); i++)
    td_buffer_release(upload->lanes[i].transfer.from.buffer);
  upload->done(upload, upload->status, &upload->err);
}

/* It keeps clear of the page being written and the next: two threads that fault on one huge page
 * both clear it. */
static void populate(td_task *task) {
  td_upload *upload = TD_CONTAINER_OF(task, td_upload, populate);
  size_t end = TD_MIN(upload->buffer->bytes, upload->received + POPULATE_AHEAD_BYTES);
  while (!upload->failed) {
    size_t clear = td_align_up(upload->received, HUGE_PAGE_BYTES) + HUGE_PAGE_BYTES;
    size_t at = TD_MAX(upload->populated, clear);
    if (at >= end) break;
    td_host_pool_populate(upload->buffer, at, TD_MIN(HUGE_PAGE_BYTES, upload->buffer->bytes - at));
    upload->populated = at + HUGE_PAGE_BYTES;
  }
  upload->populating = false;
  td_upload_leave(upload, false, TD_OK, NULL);
}

static void populate_ahead(td_upload *upload) {
  size_t received = upload->received, total = upload->buffer->bytes;
  if (upload->populating || total - received <= 2 * HUGE_PAGE_BYTES ||
      upload->populated >= TD_MIN(total, received + POPULATE_AHEAD_BYTES / 2) ||
      !td_upload_enter(upload))
    return;
  upload->populating = true;
  upload->populate.run = populate;
  td_engine_post(upload->engine, upload->tenant, &upload->populate);
}

static void load(td_upload *upload, size_t bytes, void *out) {
  upload->load(upload, upload->loaded, bytes, out);
  upload->loaded += bytes;
}

static void fill_in_place(td_upload *upload) {
  /* Counted first, so that pages are supplied beyond the piece. */
  size_t at = atomic_fetch_add(&upload->received, upload->length);
  populate_ahead(upload);
  load(upload, upload->length, (char *)upload->buffer->data + at);
}

/* Returns false if the lane is busy, and this thread is no longer the feeder. */
static bool fill_lane(td_upload *upload) {
  td_upload_lane *lane = &upload->lanes[upload->filling];
  pthread_mutex_lock(&upload->lock);
  bool waits = upload->feeder_waits = lane->busy;
  pthread_mutex_unlock(&upload->lock);
  if (waits) return false;

  td_transfer *transfer = &lane->transfer;
  td_buffer *staging = transfer->from.buffer;
  size_t bytes = TD_MIN(upload->length - upload->loaded, staging->bytes - upload->filled);
  load(upload, bytes, (char *)staging->data + upload->filled);
  upload->filled += bytes;
  upload->received += bytes;
  if (upload->filled < staging->bytes && upload->received < upload->buffer->bytes) return true;

  transfer->bytes = upload->filled;
  transfer->to.offset = upload->received - upload->filled;
  upload->filled = 0;
  upload->filling ^= 1;
  pthread_mutex_lock(&upload->lock);
  upload->users++;
  lane->busy = true;
  pthread_mutex_unlock(&upload->lock);
  td_transfer_submit(transfer);
  return true;
}

static void use_up_piece(td_upload *upload) {
  while (upload->loaded < upload->length && !upload->failed) {
    if (upload->buffer->memory != TD_MEMORY_DEVICE)
      fill_in_place(upload);
    else if (!fill_lane(upload))
      return;
  }
  if (!upload->failed) upload->fed(upload);
}

void td_upload_feed(td_upload *upload, size_t length) {
  upload->length = length;
  upload->loaded = 0;
  use_up_piece(upload);
}

static void lane_emptied(td_transfer *transfer, td_status status, const td_error *err) {
  td_upload_lane *lane = TD_CONTAINER_OF(transfer, td_upload_lane, transfer);
  td_upload *upload = lane->upload;
  pthread_mutex_lock(&upload->lock);
  lane->busy = false;
  bool resumes = upload->feeder_waits && lane == &upload->lanes[upload->filling];
  if (resumes) upload->feeder_waits = false;
  pthread_mutex_unlock(&upload->lock);
  if (resumes && status == TD_OK) use_up_piece(upload);
  td_upload_leave(upload, false, status, err);
}

td_status td_upload_allocate(td_upload *upload, int memory, size_t bytes, bool in_pieces,
                             td_error *err) {
  TD_TRY(td_engine_alloc(upload->engine, upload->tenant, memory, bytes, &upload->buffer, err));
  if (memory == TD_HOST_MEMORY || !in_pieces) return TD_OK;
  td_transfer transfer = {upload->engine, upload->tenant, .to = {upload->buffer, memory, 0},
                          .cancelled = &upload->failed, .done = lane_emptied};
  for (size_t i = 0; i < TD_COUNTOF(upload->lanes) && i * LANE_BYTES < bytes; i++) {
    TD_TRY(td_engine_alloc_staging(upload->engine, upload->tenant, memory,
                                   TD_MIN(bytes, LANE_BYTES), &transfer.from.buffer, err));
    upload->lanes[i] = (td_upload_lane){upload, transfer, false};
  }
  return TD_OK;
}
