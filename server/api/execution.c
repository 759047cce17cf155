#include "server/api/execution.h"

#include <string.h>

#include "server/api/result.h"
#include "server/api/tensor.h"
#include "server/engine/transfer.h"

/* A program with more nodes, inputs, outputs and frees is planned on a worker. */
enum { SMALL_PROGRAM_PARTS = 128 };
/* A StreamReply's id, and the tag and length of what it wraps. */
enum { STREAM_WRAPPING_BYTES = 17 };
#define SMALL_ARENA_LIMIT (16 * TD_MIB)
#define LARGE_ARENA_LIMIT TD_GIB

static td_execution *from_job(td_job *job) { return TD_CONTAINER_OF(job, td_execution, job); }

void td_execution_abandon(td_execution *execution) {
  td_rpc_drop(execution->rpc, &execution->message);
  td_request_release(&execution->request);
  td_job_release(&execution->job);
}

static void fail(td_execution *execution, td_status status, td_error *err) {
  status = td_job_explain(&execution->job, status, err);
  if (execution->origin == TD_FROM_STREAM && !execution->request.run)
    execution->id = td_rpc_peek(&execution->message, 1);
  td_execution_abandon(execution);
  execution->done(execution, status, err, (td_rpc_message){0});
}

static void succeed(td_execution *execution, td_rpc_message encoded) {
  td_result_retire(&execution->request);
  td_execution_abandon(execution);
  execution->done(execution, TD_OK, NULL, encoded);
}

/* A reply that waits until the kept outputs are published, which for a durable name takes a while.
 */
typedef struct {
  td_change change;
  td_execution *execution;
  td_rpc_message encoded;
} held_reply;

static void published(td_change *change, td_status status, const td_error *failure) {
  held_reply *held = TD_CONTAINER_OF(change, held_reply, change);
  if (status == TD_OK) {
    succeed(held->execution, held->encoded);
    return;
  }
  td_error err = *failure;
  td_rpc_drop(held->execution->rpc, &held->encoded);
  fail(held->execution, status, &err);
}

/* On TD_OK the execution is done, or will be. The reply is encoded first, so that an error never
 * leaves anything kept or freed. */
static td_status answer(td_execution *execution, td_error *err) {
  const td_job *job = &execution->job;
  Tensord__V1__StreamReply wrapped = TENSORD__V1__STREAM_REPLY__INIT;
  wrapped.id = execution->id;
  wrapped.outcome_case = TENSORD__V1__STREAM_REPLY__OUTCOME_REPLY;
  wrapped.reply = &execution->reply;
  const ProtobufCMessage *reply =
      execution->origin == TD_FROM_STREAM ? &wrapped.base : &execution->reply.base;
  bool ran = !execution->request.run->dry_run;
  td_rpc_message encoded;
  TD_TRY(td_rpc_encode(execution->rpc, reply, job->outputs, ran ? job->plan->output_count : 0,
                       &encoded, err));
  if (!ran || !execution->request.keep_count) {
    succeed(execution, encoded);
    return TD_OK;
  }
  held_reply *held = TD_ARENA_NEW(&execution->arena, held_reply, 1);
  if (!held) {
    td_rpc_drop(execution->rpc, &encoded);
    return td_out_of_memory(err, sizeof *held);
  }
  *held = (held_reply){{.done = published}, execution, encoded};
  td_result_publish(&execution->request, job, &held->change);
  return TD_OK;
}

static void load_input(td_job *job, size_t input, size_t offset, size_t bytes, void *out) {
  const td_request *request = &from_job(job)->request;
  td_tensor_copy(request->run->inputs[input]->tensor, &request->program.inputs[input].operand,
                 offset, bytes, out);
}

static void inputs_loaded(td_job *job) { td_rpc_drop(from_job(job)->rpc, &from_job(job)->message); }

static td_status sized(td_job *job, td_error *err) {
  return td_result_judge_sizes(&from_job(job)->request, job, &from_job(job)->reply, err);
}

static void job_done(td_job *job, td_status status, const td_error *failure) {
  td_execution *execution = from_job(job);
  td_error err;
  if (status == TD_OK) {
    td_result_fill(&execution->request, job, &execution->reply);
    status = answer(execution, &err);
  } else {
    err = *failure;
  }
  if (status != TD_OK) fail(execution, status, &err);
}

/* Where a put would go. If that cannot be said, placing the job finds out why. */
static int home_of(const td_request *request) {
  if (!request->keep_count) return TD_NO_HOME;
  td_error ignored;
  td_session_terms terms;
  const td_compute *compute = request->compute;
  if (request->session &&
      td_session_renew(compute->store, request->caller, &terms, &ignored) == TD_OK)
    return terms.memory;
  int memory;
  return td_engine_find_memory(compute->engine, "", &memory, &ignored) == TD_OK ? memory
                                                                                : TD_NO_HOME;
}

/* On TD_OK the execution is done, or will be. */
static td_status perform(td_execution *execution, td_error *err) {
  td_request *request = &execution->request;
  td_job *job = &execution->job;
  TD_TRY(td_request_translate(request, err));
  job->bindings = request->bindings;
  job->device_name = request->run->device;
  job->home = home_of(request);
  TD_TRY(td_job_plan(job, err));
  size_t wrapping = execution->origin == TD_FROM_STREAM ? STREAM_WRAPPING_BYTES : 0;
  TD_TRY(td_result_prepare(request, job, wrapping, &execution->reply, err));
  if (request->run->dry_run) {
    TD_TRY(td_result_add_plan(request, job, &execution->reply, err));
    return answer(execution, err);
  }
  td_job_submit(job);
  return TD_OK;
}

static td_status decode(td_execution *execution, const td_wire_rules *rules, td_error *err) {
  ProtobufCMessage *message;
  TD_TRY(
      td_rpc_decode(execution->rpc, &execution->message, rules, &execution->arena, &message, err));
  const Tensord__V1__RunRequest **run = &execution->request.run;
  if (execution->origin == TD_FROM_CALL)
    return td_call_as_run((const Tensord__V1__CallRequest *)message, &execution->arena, run, err);
  if (execution->origin == TD_FROM_RUN) {
    *run = (const Tensord__V1__RunRequest *)message;
    return TD_OK;
  }
  const Tensord__V1__StreamRequest *wrapped = (const Tensord__V1__StreamRequest *)message;
  execution->id = wrapped->id;
  *run = wrapped->run;
  return *run ? TD_OK : td_fail(err, TD_INVALID_ARGUMENT, "the request has no run");
}

static td_status perform_on_worker(td_execution *execution, td_error *err) {
  execution->arena.limit = LARGE_ARENA_LIMIT;
  if (!execution->request.run) TD_TRY(decode(execution, &td_program_rules, err));
  return perform(execution, err);
}

static void resume(td_job *job, td_status status, const td_error *failure) {
  td_error err;
  if (status == TD_OK)
    status = perform_on_worker(from_job(job), &err);
  else
    err = *failure;
  if (status != TD_OK) fail(from_job(job), status, &err);
}

td_status td_execution_reserve(td_execution *execution, size_t bytes, td_error *err) {
  td_status status = td_job_reserve(&execution->job, bytes, err);
  if (status != TD_OK) td_error_prefix(err, "the request");
  return status;
}

static bool is_small(const Tensord__V1__RunRequest *run) {
  return run->n_nodes + run->n_inputs + run->n_outputs + run->n_free <= SMALL_PROGRAM_PARTS;
}

/* Only decoding tells how large a program is, so that is tried here first, within tight bounds. */
static td_status start(td_execution *execution, td_error *err) {
  bool is_call = execution->origin == TD_FROM_CALL;
  td_status status = decode(execution, is_call ? &td_call_rules : &td_small_program_rules, err);
  if (status == TD_OK && (is_call || is_small(execution->request.run)))
    return perform(execution, err);
  bool too_long = execution->message.length > execution->request.compute->max_message;
  if (status != TD_OK && (is_call || too_long || err->reason != TD_REASON_TOO_LARGE)) return status;
  TD_TRY(td_execution_reserve(execution, execution->message.length, err));
  return td_job_defer(&execution->job, err);
}

void td_execution_start(td_execution *execution, td_rpc_message request) {
  execution->message = request;
  execution->job.message_bytes = request.length;
  td_error err;
  td_status status = start(execution, &err);
  if (status != TD_OK) fail(execution, status, &err);
}

void td_execution_cancel(td_execution *execution) { td_job_cancel(&execution->job); }

void td_execution_init(td_execution *execution, td_rpc *rpc, td_origin origin,
                       const td_caller *caller, td_execution_done *done) {
  memset(execution, 0, offsetof(td_execution, job.refusal_text));
  execution->rpc = rpc;
  execution->origin = origin;
  execution->done = done;
  td_arena_init(&execution->arena, execution->first_block, sizeof execution->first_block,
                SMALL_ARENA_LIMIT);

  td_request *request = &execution->request;
  request->compute = td_rpc_context(rpc);
  request->caller = caller;
  request->arena = &execution->arena;
  request->is_call = origin == TD_FROM_CALL;

  td_job *job = &execution->job;
  job->engine = request->compute->engine;
  job->tenant = caller->tenant;
  job->program = &request->program;
  job->deadline_ns = td_rpc_deadline(rpc);
  job->arena = &execution->arena;
  job->load = load_input;
  job->loaded = inputs_loaded;
  job->sized = sized;
  job->resume = resume;
  job->done = job_done;
  td_job_charge_arena(job);
}
