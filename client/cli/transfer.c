#include "client/cli/transfer.h"

#include <unistd.h>

#include "client/cli/interrupt.h"
#include "client/cli/progress.h"
#include "client/cli/result.h"
#include "client/cli/terminal.h"

typedef struct {
  td_input *input;
  td_sink *sink;
  bool begun;
  td_status status; /* Of this end. */
  td_error err;
} transfer;

/* A failure at this end is the cause, and the library's error only says that it was cancelled. */
static td_exit finish(const td_link *link, const transfer *t, tensord_error *error) {
  td_progress_end();
  td_interrupt_yield();
  if (t->sink) td_sink_reset(t->sink);
  if (t->status == TD_OK) return error ? td_report_error(link->line, error) : TD_EXIT_DONE;
  tensord_error_free(error);
  return td_report_failure(link->line, t->status, &t->err);
}

static bool read_piece(void *context, void *buffer, size_t bytes) {
  transfer *t = context;
  t->status = td_input_read(t->input, buffer, bytes, &t->err);
  td_interrupt_yield();
  if (t->status == TD_OK) td_progress_add(bytes);
  return t->status == TD_OK;
}

td_exit td_upload(const td_link *link, td_input *input, tensord_ref as, const char *device,
                  uint64_t flags, tensord_info **out_info) {
  transfer t = {.input = input};
  const td_type *type = &input->tensor.type;
  tensord_call_options options = td_link_options(link, device);
  options.flags = flags;
  td_progress_begin("sending", td_type_bytes(type));
  return finish(link, &t,
                tensord_put_from(link->client, as, td_dtype_name(type->dtype), type->shape.extents,
                                 (size_t)type->shape.rank, read_piece, &t, td_type_bytes(type),
                                 &options, out_info));
}

static td_status begin(td_sink *sink, const tensord_info *tensor, td_error *err) {
  td_type type;
  TD_TRY(td_resident_type(tensor, &type, err));
  TD_TRY(td_sink_begin(sink, &type, err));
  /* JSON that is scrolling by is its own sign of progress. */
  if (!sink->line_open || !isatty(STDOUT_FILENO))
    td_progress_begin("fetching", td_type_bytes(&type));
  return TD_OK;
}

static bool write_piece(void *context, const tensord_info *tensor, const void *data, size_t bytes) {
  transfer *t = context;
  if (!t->begun) t->status = begin(t->sink, tensor, &t->err);
  t->begun = true;
  if (t->status == TD_OK) t->status = td_sink_write(t->sink, data, bytes, &t->err);
  td_interrupt_yield();
  if (t->status == TD_OK) td_progress_add(bytes);
  return t->status == TD_OK;
}

td_exit td_download(const td_link *link, tensord_ref tensor, td_sink *sink) {
  transfer t = {.sink = sink};
  tensord_call_options options = td_link_options(link, NULL);
  tensord_error *error = tensord_get_to(link->client, tensor, write_piece, &t, &options, NULL);
  td_progress_end();
  if (!error) t.status = td_sink_end(sink, &t.err);
  return finish(link, &t, error);
}
