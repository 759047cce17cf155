#include "server/api/result.h"

#include <string.h>

#include "server/api/message.h"
#include "server/api/tensor.h"

/* The two times, and the tags and lengths around one output's elements. */
enum { TIMES_BYTES = 20, ELEMENTS_FRAME_BYTES = 12 };
/* Well inside what a stock client takes. */
#define MOST_PLAN_TEXT_BYTES TD_MIB

static td_binding *output_binding(const td_request *request, size_t output) {
  return &request->bindings[request->program.input_count + output];
}

static td_status refuse_size(const td_request *request, const td_type *type, size_t output,
                             size_t reply_bytes, td_error *err) {
  td_size_text limit = td_format_size(request->compute->max_message);
  if (request->is_call)
    return td_refuse(err, TOO_LARGE,
                     "the result %s%s has %s and needs a reply of %zu bytes, and the limit of a "
                     "message is %s (--max-message)",
                     td_dtype_name(type->dtype), td_format_shape(&type->shape).text,
                     td_format_size(td_type_bytes(type)).text, reply_bytes, limit.text);
  return td_refuse(err, TOO_LARGE,
                   "output %zu: with this %s%s the reply needs %zu bytes, and the limit of a "
                   "message is %s (--max-message); keep it, and fetch it with Get",
                   output, td_dtype_name(type->dtype), td_format_shape(&type->shape).text,
                   reply_bytes, limit.text);
}

/* Adds the most that its elements take on the wire to *reply_bytes. */
static td_status make_room(td_request *request, size_t output, const td_type *type,
                           Tensord__V1__Tensor *tensor, size_t *reply_bytes, td_error *err) {
  const Tensord__V1__RunRequest *run = request->run;
  td_binding *binding = output_binding(request, output);
  if (binding->kind == TD_BOUND_SHARED)
    return td_shared_target(request->compute, request->caller, run->outputs[output]->into, type,
                            &binding->buffer, err);
  if (binding->kind == TD_BOUND_RESIDENT || run->dry_run) return TD_OK;
  *reply_bytes += ELEMENTS_FRAME_BYTES;
  if (run->as_values) return td_tensor_add_values(tensor, type, request->arena, reply_bytes, err);
  *reply_bytes = td_add_saturating(*reply_bytes, td_type_bytes(type));
  return TD_OK;
}

/* The size of an output with an unknown extent is judged after the run, and so is apart from the
 * others'. Shared memory must have room for its bound. */
static td_status make_rooms(td_request *request, const td_plan *plan, const td_type *types,
                            bool has_run, Tensord__V1__CallReply *reply, td_error *err) {
  for (size_t i = 0; i < plan->output_count; i++) {
    bool is_late =
        td_plan_unknown_axis(plan, i) >= 0 && output_binding(request, i)->kind == TD_BOUND_INLINE;
    if (is_late != has_run) continue;
    td_status status =
        make_room(request, i, &types[i], reply->outputs[i], &request->reply_bytes, err);
    if (status != TD_OK && !request->is_call) td_error_prefix(err, "output %zu", i);
    TD_TRY(status);
    if (request->reply_bytes > request->compute->max_message)
      return refuse_size(request, &types[i], i, request->reply_bytes, err);
  }
  return TD_OK;
}

static td_status prepare(td_request *request, const td_job *job, size_t wrapping_bytes,
                         Tensord__V1__CallReply *reply, td_error *err) {
  size_t count = job->plan->output_count;
  const td_type *types = job->plan->output_types;
  tensord__v1__call_reply__init(reply);
  reply->outputs = td_new_messages(request->arena, &tensord__v1__tensor__descriptor, count);
  if (!reply->outputs) return td_out_of_memory(err, count * sizeof **reply->outputs);
  reply->n_outputs = count;
  reply->device = (char *)job->placed_on;
  for (size_t i = 0; i < count; i++) {
    Tensord__V1__Tensor *tensor = reply->outputs[i];
    td_tensor_describe(&types[i], tensor);
    int axis = td_plan_unknown_axis(job->plan, i);
    if (axis < 0 || !request->run->dry_run) continue;
    if (!(tensor->unknown_axes = TD_ARENA_NEW(request->arena, uint32_t, 1)))
      return td_out_of_memory(err, sizeof *tensor->unknown_axes);
    tensor->unknown_axes[tensor->n_unknown_axes++] = (uint32_t)axis;
  }
  request->reply_bytes =
      tensord__v1__call_reply__get_packed_size(reply) + TIMES_BYTES + wrapping_bytes;
  return make_rooms(request, job->plan, types, false, reply, err);
}

static td_status name_the_op(const td_request *request, td_status status, td_error *err) {
  if (status != TD_OK && request->is_call) td_error_prefix(err, "%s", request->program.nodes[0].op);
  return status;
}

td_status td_result_prepare(td_request *request, const td_job *job, size_t wrapping_bytes,
                            Tensord__V1__CallReply *out_reply, td_error *err) {
  return name_the_op(request, prepare(request, job, wrapping_bytes, out_reply, err), err);
}

/* A copy in the arena, of as many whole lines as fit in room. NULL if the arena is full. */
static char *abridge(const td_text *text, size_t room, td_arena *arena) {
  static const char ending[] = "(the rest is left out)\n";
  size_t length = text->length;
  if (length > room) {
    length = room - TD_MIN(room, sizeof ending);
    while (length && text->data[length - 1] != '\n') length--;
  }
  char *copy = td_arena_alloc(arena, length + sizeof ending, 1);
  if (copy && length) memcpy(copy, text->data, length);
  if (copy && length < text->length && room >= sizeof ending)
    memcpy(copy + length, ending, sizeof ending);
  return copy;
}

td_status td_result_add_plan(const td_request *request, td_job *job, Tensord__V1__CallReply *reply,
                             td_error *err) {
  enum { OTHER_FIELDS_BYTES = 64 };
  size_t peak;
  TD_TRY(td_job_peak(job, &peak, err));
  reply->peak_bytes = peak;
  size_t limit = request->compute->max_message;
  size_t taken = tensord__v1__call_reply__get_packed_size(reply) + OTHER_FIELDS_BYTES;
  size_t room = TD_MIN(limit - TD_MIN(limit, taken), MOST_PLAN_TEXT_BYTES);

  td_text text = {0};
  td_plan_print(job->plan, &text);
  size_t length = text.length;
  reply->plan = text.failed ? NULL : abridge(&text, room, request->arena);
  td_text_free(&text);
  return reply->plan ? TD_OK : td_out_of_memory(err, length);
}

td_status td_result_judge_sizes(td_request *request, const td_job *job,
                                Tensord__V1__CallReply *reply, td_error *err) {
  return name_the_op(request, make_rooms(request, job->plan, job->output_types, true, reply, err),
                     err);
}

void td_result_fill(const td_request *request, const td_job *job, Tensord__V1__CallReply *reply) {
  for (size_t i = 0; i < reply->n_outputs; i++) {
    const td_type *type = &job->output_types[i];
    const td_buffer *result = job->outputs[i];
    reply->outputs[i]->shape = (int64_t *)type->shape.extents;
    if (!result || output_binding(request, i)->kind != TD_BOUND_INLINE) continue;
    if (request->run->as_values)
      td_tensor_set_values(reply->outputs[i], type, result->data);
    else
      reply->outputs[i]->data = (ProtobufCBinaryData){td_type_bytes(type), result->data};
  }
  reply->queue_ns = (uint64_t)job->queue_ns;
  reply->run_ns = (uint64_t)job->run_ns;
}

void td_result_publish(const td_request *request, const td_job *job, td_change *change) {
  td_resident *kept = TD_ARENA_NEW(request->arena, td_resident, request->keep_count);
  if (!kept) {
    td_error err;
    change->done(change, td_out_of_memory(&err, request->keep_count * sizeof *kept), &err);
    return;
  }
  for (size_t i = 0, count = 0; i < job->plan->output_count; i++)
    if (output_binding(request, i)->kind == TD_BOUND_RESIDENT)
      kept[count++] =
          (td_resident){job->output_types[i], job->outputs[i], .memory = job->placed_in};
  *change =
      (td_change){request->caller, request->keeps, kept, request->keep_count, .done = change->done};
  td_change_make(request->compute->store, request->compute->durable, change);
}

void td_result_retire(const td_request *request) {
  const Tensord__V1__RunRequest *run = request->run;
  if (run->n_free && !run->dry_run)
    td_store_free_handles(request->compute->store, request->caller, run->free, run->n_free);
}
