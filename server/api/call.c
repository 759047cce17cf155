/* Compute.Call */
#include "server/api/compute.h"
#include "server/api/request.h"
#include "server/api/tensor.h"
#include "server/engine/job.h"

/* The tags and lengths around an output's elements, and the two times. */
enum { REPLY_SLACK_BYTES = 32 };

typedef struct {
  td_rpc *rpc;
  const Tensord__V1__CallRequest *request;
  td_program program;
  td_job job;
  Tensord__V1__CallReply reply;
  Tensord__V1__Tensor output, *outputs[1];
} call_state;

static void load_input(td_job *job, size_t input, size_t offset, size_t bytes, void *out) {
  call_state *call = TD_CONTAINER_OF(job, call_state, job);
  td_tensor_copy(call->request->inputs[input]->tensor, &call->program.inputs[input].operand, offset,
                 bytes, out);
}

static void inputs_loaded(td_job *job) {
  td_rpc_drop_request_bytes(TD_CONTAINER_OF(job, call_state, job)->rpc);
}

static void job_done(td_job *job, td_status status, const td_error *err) {
  call_state *call = TD_CONTAINER_OF(job, call_state, job);
  if (status != TD_OK) {
    td_rpc_finish(call->rpc, status, err);
    return;
  }
  const td_type *type = job->plan.output_types;
  td_buffer *result = job->outputs[0];
  if (result && call->request->as_values)
    td_tensor_set_values(&call->output, type, result->data);
  else if (result)
    call->output.data = (ProtobufCBinaryData){td_type_bytes(type), result->data};
  call->reply.queue_ns = (uint64_t)job->queue_ns;
  call->reply.run_ns = (uint64_t)job->run_ns;
  td_rpc_reply(call->rpc, &call->reply.base, job->outputs, 1);
}

static void describe_reply(call_state *call) {
  td_tensor_describe(call->job.plan.output_types, &call->output);
  call->outputs[0] = &call->output;
  tensord__v1__call_reply__init(&call->reply);
  call->reply.outputs = call->outputs;
  call->reply.n_outputs = 1;
  call->reply.device = (char *)call->job.placed_on;
}

static td_status answer_dry_run(call_state *call, td_error *err) {
  td_text plan = {0};
  td_plan_print(&call->job.plan, &plan);
  td_status status = plan.failed ? td_out_of_memory(err, plan.length) : TD_OK;
  if (plan.data) call->reply.plan = plan.data;
  if (status == TD_OK) td_rpc_reply(call->rpc, &call->reply.base, NULL, 0);
  td_text_free(&plan);
  return status;
}

/* Refuses, before anything is computed, a result that could not be sent. */
static td_status make_room_for_result(call_state *call, size_t max_message, td_error *err) {
  const td_type *type = call->job.plan.output_types;
  size_t bytes = tensord__v1__call_reply__get_packed_size(&call->reply) + REPLY_SLACK_BYTES;
  if (call->request->as_values)
    TD_TRY(td_tensor_add_values(&call->output, type, call->job.arena, &bytes, err));
  else
    bytes += td_type_bytes(type);
  if (bytes <= max_message) return TD_OK;
  return td_refuse(err, TOO_LARGE,
                   "the result %s%s has %s and needs a reply of %zu bytes, and the limit of a "
                   "message is %s (--max-message)",
                   td_dtype_name(type->dtype), td_format_shape(&type->shape).text,
                   td_format_size(td_type_bytes(type)).text, bytes,
                   td_format_size(max_message).text);
}

/* On TD_OK the call is finished, or will be. */
static td_status start(call_state *call, const td_compute *compute, td_error *err) {
  td_job *job = &call->job;
  job->device_name = call->request->device;
  TD_TRY(td_request_to_program(call->request, job->arena, &call->program, err));
  TD_TRY(td_job_plan(job, err));
  describe_reply(call);
  if (call->request->dry_run) return answer_dry_run(call, err);
  td_status status = make_room_for_result(call, compute->max_message, err);
  if (status == TD_OK)
    td_job_submit(job);
  else
    td_error_prefix(err, "%s", call->request->op);
  return status;
}

static td_status begin(td_rpc *rpc, td_error *err) {
  const td_compute *compute = td_rpc_context(rpc);
  call_state *call = td_rpc_state(rpc);
  call->rpc = rpc;
  td_job *job = &call->job;
  job->engine = compute->engine;
  job->tenant = td_engine_anonymous(compute->engine);
  job->program = &call->program;
  job->deadline_ns = td_rpc_deadline(rpc);
  job->arena = td_rpc_arena(rpc);
  job->load = load_input;
  job->loaded = inputs_loaded;
  job->done = job_done;
  td_status status = td_job_reserve(job, td_rpc_declared_bytes(rpc), err);
  if (status != TD_OK) td_error_prefix(err, "the request");
  return status;
}

static void request(td_rpc *rpc, const ProtobufCMessage *message) {
  call_state *call = td_rpc_state(rpc);
  call->request = (const Tensord__V1__CallRequest *)message;
  td_error err;
  td_status status = start(call, td_rpc_context(rpc), &err);
  if (status != TD_OK) td_rpc_finish(rpc, status, &err);
}

static void cancelled(td_rpc *rpc) { td_job_cancel(&((call_state *)td_rpc_state(rpc))->job); }

static void end(td_rpc *rpc) { td_job_abandon(&((call_state *)td_rpc_state(rpc))->job); }

void td_compute_serve_call(td_rpc_server *server, td_compute *compute) {
  td_rpc_server_add(server, &(td_rpc_method){
                                .path = "/tensord.v1.Compute/Call",
                                .request_type = &tensord__v1__call_request__descriptor,
                                .rules = td_call_rules,
                                .max_message = compute->max_message,
                                .max_message_flag = "--max-message",
                                .state_bytes = sizeof(call_state),
                                .context = compute,
                                .counts = &compute->calls,
                                .begin = begin,
                                .request = request,
                                .cancelled = cancelled,
                                .end = end,
                            });
}
