#include "client/cli/job.h"

#include <stdlib.h>
#include <string.h>

#include "client/cli/interrupt.h"
#include "client/cli/result.h"
#include "client/cli/terminal.h"
#include "client/cli/transfer.h"

enum { OUTPUT, FORMAT, KEEP, DEVICE, DRY_RUN, UNFUSED, REQUIRE, TIMEOUT, VERBOSE };

const td_flag td_job_flags[] = {
    [OUTPUT] = TD_OUTPUT_FLAG,
    [FORMAT] = TD_FORMAT_FLAG,
    [KEEP] = {"--keep", "NAME", .help = "Leave the result in the daemon, under this name"},
    [DEVICE] = TD_DEVICE_FLAG,
    [DRY_RUN] = {"--dry-run", .help = "Show the type, the plan and the memory; compute nothing"},
    [UNFUSED] = {"--unfused", .help = "Run each op by itself: slower, to compare with"},
    [REQUIRE] = {"--require", "CONTRACT", "Insist on deterministic, exact or max_ulp; repeatable",
                 .accumulates = true},
    [TIMEOUT] = TD_TIMEOUT_FLAG,
    [VERBOSE] = {"--verbose", NULL, "Show the device and the times on stderr", .alias = "-v"},
    {0},
};

/* Of the files that travel in the call itself, together. */
#define MOST_INLINE_BYTES (16 * TD_MIB)

typedef struct {
  td_job *job;
  const td_command_line *line;
  td_link link;
  td_sink sink;
  tensord_ref result; /* Where it is kept, unless it comes back inline. */
  tensord_reply *reply;
  tensord_error *refusal;
  td_error err;
} runner;

td_status td_job_reserve(td_job *job, size_t most, td_error *err) {
  job->inputs = calloc(most, sizeof *job->inputs);
  return job->inputs ? TD_OK : td_out_of_memory(err, most * sizeof *job->inputs);
}

void td_job_free(td_job *job) {
  for (size_t i = 0; i < job->input_count; i++) td_input_free(&job->inputs[i]);
  free(job->inputs);
}

static td_exit check(runner *r, td_status status) {
  return status == TD_OK ? TD_EXIT_DONE : td_report_failure(r->line, status, &r->err);
}

static td_status parse_flags(runner *r, td_error *err) {
  char *const *flags = r->line->flags;
  TD_TRY(td_sink_init(&r->sink, flags[OUTPUT], flags[FORMAT], td_wants_json(r->line), err));
  if (!flags[KEEP]) return TD_OK;
  if (flags[OUTPUT])
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "give --keep or -o, and not both; `tensorctl get` fetches a kept result");
  return td_parse_name(flags[KEEP], &r->result.name, err);
}

/* Sets either the reply or the refusal. */
static td_exit call(runner *r, bool dry_run) {
  tensord_reply_free(r->reply);
  tensord_error_free(r->refusal);
  r->reply = NULL;
  r->refusal = NULL;
  tensord_request *request = NULL;
  td_status status = r->job->build(r->job, &request, &r->err);
  if (status == TD_OK) {
    if (r->result.name || r->result.handle) tensord_request_keep(request, r->result);
    tensord_call_options options = td_link_options(&r->link, r->line->flags[DEVICE]);
    options.require = r->line->flags[REQUIRE];
    options.flags =
        (dry_run ? TENSORD_CALL_DRY_RUN : 0) | (r->line->flags[UNFUSED] ? TENSORD_CALL_UNFUSED : 0);
    r->refusal = tensord_call(r->link.client, request, &options, &r->reply);
  }
  tensord_request_free(request);
  td_interrupt_yield();
  return check(r, status);
}

static td_exit require_reply(runner *r) {
  tensord_error *refusal = r->refusal;
  r->refusal = NULL;
  return refusal ? r->job->report(r->job, r->line, refusal) : TD_EXIT_DONE;
}

static bool was_too_large(const runner *r) {
  return !strcmp(tensord_error_reason(r->refusal), td_reason_name(TD_REASON_TOO_LARGE));
}

static td_status only_type(const tensord_reply *reply, td_type *out_type, td_error *err) {
  size_t count = tensord_reply_output_count(reply);
  if (count == 1) return td_result_type(tensord_reply_output(reply, 0), out_type, err);
  return td_fail(err, TD_FAILED_PRECONDITION, "the reply has %zu outputs, not one", count);
}

/* A dry run has no use for the elements, and they may be what made the call too large. */
static td_exit call_with_types_only(runner *r) {
  td_job *job = r->job;
  td_job bare = {0};
  TD_STEP(check(r, td_job_reserve(&bare, job->input_count + 1, &r->err)));
  td_input *inputs = job->inputs;
  for (size_t i = 0; i < job->input_count; i++) {
    bare.inputs[i] = inputs[i];
    if (td_input_can_upload(&inputs[i])) bare.inputs[i].tensor.data = NULL;
  }
  job->inputs = bare.inputs;
  td_exit outcome = call(r, true);
  job->inputs = inputs;
  td_job_free(&bare);
  return outcome;
}

/* The inputs go to the device that the dry run chose. */
static td_exit upload_inputs(runner *r) {
  for (size_t i = 0; i < r->job->input_count; i++) {
    td_input *input = &r->job->inputs[i];
    if (!td_input_can_upload(input)) continue;
    tensord_ref as;
    TD_STEP(check(r, td_scratch_handle(&as, &r->err)));
    TD_STEP(td_upload(&r->link, input, as, tensord_reply_device(r->reply), 0, NULL));
    td_input_free(input);
    input->ref = as;
  }
  return TD_EXIT_DONE;
}

static td_exit call_in_chunks(runner *r, bool uploads) {
  if (!r->result.name && !r->result.handle)
    TD_STEP(check(r, td_scratch_handle(&r->result, &r->err)));
  if (uploads || r->line->flags[DRY_RUN]) {
    td_type type;
    TD_STEP(call_with_types_only(r));
    if (r->refusal || r->line->flags[DRY_RUN]) return TD_EXIT_DONE;
    TD_STEP(check(r, only_type(r->reply, &type, &r->err)));
    TD_STEP(check(r, td_sink_check(&r->sink, &type, &r->err)));
    TD_STEP(upload_inputs(r));
  }
  return call(r, false);
}

/* The daemon's limit on a message is learned by meeting it, which spares small jobs a round trip.
 * A call that it refuses has not run. */
static td_exit compute(runner *r) {
  bool dry_run = r->line->flags[DRY_RUN] != NULL, unread = false, resident = false;
  size_t room = dry_run ? 0 : MOST_INLINE_BYTES;
  for (size_t i = 0; i < r->job->input_count; i++) {
    td_input *input = &r->job->inputs[i];
    TD_STEP(check(r, td_input_open(input, &room, &r->err)));
    unread |= input->file != NULL;
    resident |= input->kind == TD_WORD_RESIDENT;
  }
  if (!dry_run && unread) return call_in_chunks(r, true);
  TD_STEP(!dry_run && resident ? call_in_chunks(r, false) : call(r, dry_run));
  return was_too_large(r) ? call_in_chunks(r, true) : TD_EXIT_DONE;
}

static td_status write_whole(td_sink *sink, const td_type *type, const void *data, td_error *err) {
  TD_TRY(td_sink_begin(sink, type, err));
  TD_TRY(td_sink_write(sink, data, td_type_bytes(type), err));
  return td_sink_end(sink, err);
}

static td_exit deliver_inline(runner *r, const tensord_tensor *tensor) {
  td_type type;
  const void *data;
  TD_STEP(check(r, td_result_type(tensor, &type, &r->err)));
  tensord_error *error = tensord_tensor_data(tensor, &data);
  if (error) return td_report_error(r->line, error);
  td_status status = write_whole(&r->sink, &type, data, &r->err);
  td_interrupt_yield();
  return check(r, status);
}

static td_exit deliver(runner *r) {
  const tensord_reply *reply = r->reply;
  if (r->line->flags[VERBOSE]) {
    td_put_text(stderr, tensord_reply_device(reply), 0);
    fprintf(stderr, ": queued %.1f us, ran %.1f us\n", (double)tensord_reply_queue_ns(reply) / 1e3,
            (double)tensord_reply_run_ns(reply) / 1e3);
  }
  if (r->line->flags[DRY_RUN]) return td_show_dry_run(r->line, reply);
  size_t count = tensord_reply_output_count(reply);
  td_type type;
  /* Only stdout has room for several. */
  if (!count || *r->sink.path || r->result.name || r->result.handle)
    TD_STEP(check(r, only_type(reply, &type, &r->err)));
  if (r->result.name)
    return td_show_named(r->line, r->result.name, &type, tensord_reply_device(reply), NULL);
  if (r->result.handle) return td_download(&r->link, r->result, &r->sink);
  for (size_t i = 0; i < count; i++) TD_STEP(deliver_inline(r, tensord_reply_output(reply, i)));
  return TD_EXIT_DONE;
}

static td_exit perform(runner *r) {
  if (parse_flags(r, &r->err) != TD_OK) return td_report_usage(r->line, &r->err);
  TD_STEP(td_link_open(r->line, TIMEOUT, 0, &r->link));
  TD_STEP(compute(r));
  TD_STEP(require_reply(r));
  return deliver(r);
}

td_exit td_job_run(td_job *job, const td_command_line *line) {
  runner r = {.job = job, .line = line};
  td_exit outcome = perform(&r);
  td_sink_reset(&r.sink);
  tensord_reply_free(r.reply);
  tensord_error_free(r.refusal);
  td_link_close(&r.link);
  return outcome;
}
