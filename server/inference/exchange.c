#include "server/inference/exchange.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "kernels/base/clock.h"
#include "proto/wire/decode.h"
#include "server/inference/classify.h"
#include "server/inference/describe.h"

/* Printing or ranking more elements than this is worth a thread hop. */
enum { LIGHT_ELEMENTS = 2048 };

static td_exchange *from_inference(td_inference *inference) {
  return TD_CONTAINER_OF(inference, td_exchange, inference);
}

td_status td_exchange_charge(td_exchange *exchange, size_t bytes, td_error *err) {
  return td_hold_resize(&exchange->hold, td_add_saturating(exchange->hold.bytes, bytes), err);
}

static bool pay_for_arena(void *owner, size_t bytes) {
  td_exchange *exchange = owner;
  exchange->refusal = td_exchange_charge(exchange, bytes, &exchange->refusal_text);
  return exchange->refusal == TD_OK;
}

td_status td_exchange_check_reply(const td_exchange *exchange, size_t bytes, const char *advice,
                                  td_error *err) {
  size_t limit = exchange->service->max_message;
  if (bytes <= limit) return TD_OK;
  return td_refuse(err, TOO_LARGE,
                   "the response needs at least %s, and the limit of a message is %s "
                   "(--max-message)%s",
                   td_format_size(bytes).text, td_format_size(limit).text, advice);
}

static void let_go_of_model(td_exchange *exchange) {
  td_inference_release(&exchange->inference);
  td_model_release(exchange->inference.model);
  exchange->inference.model = NULL;
}

/* Whoever ran out of arena cannot know that a quota was the cause. */
static void finish(td_exchange *exchange, td_status status, const td_error *err) {
  let_go_of_model(exchange);
  if (status != TD_OK && exchange->refusal != TD_OK)
    exchange->transport->done(exchange, exchange->refusal, &exchange->refusal_text);
  else
    exchange->transport->done(exchange, status, err);
}

void td_exchange_fail(td_exchange *exchange, td_status status, const td_error *err) {
  finish(exchange, status, err);
}

static void move_to_worker(td_exchange *exchange, void (*run)(td_task *task)) {
  exchange->task = (td_task){.run = run};
  td_workers_post(td_engine_copiers(exchange->service->engine), exchange->inference.tenant,
                  &exchange->task);
}

td_status td_exchange_check_wanted(const td_exchange *exchange, td_error *err) {
  if (!exchange->cancelled) return TD_OK;
  return td_refuse(err, CANCELLED, "the request was cancelled, or ran out of time");
}

static td_infer_wish wish_for(const td_exchange *exchange, size_t output) {
  const td_infer_request *request = &exchange->request;
  td_infer_wish wish = request->wish_count ? request->wishes[output] : (td_infer_wish){0};
  if (!wish.chooses_form) wish.binary = request->binary;
  if (!exchange->transport->has_text_form) wish.binary = true;
  return wish;
}

static td_status make_result(td_exchange *exchange, size_t index, td_infer_result *result,
                             td_error *err) {
  const td_inference_output *output = &exchange->inference.outputs[index];
  td_infer_wish wish = wish_for(exchange, index);
  *result = (td_infer_result){output->port->port.name, output->type, .binary = wish.binary};
  if (output->buffer) {
    result->buffer = td_buffer_retain(output->buffer);
    result->data = (const char *)output->buffer->data + output->offset;
    result->bytes = td_type_bytes(&output->type);
  }
  if (!wish.classes) return TD_OK;
  td_status status = td_classify(exchange, output->port, wish.classes, result, err);
  if (status != TD_OK) td_error_prefix(err, "output %s", td_quote(result->name).text);
  return status;
}

static td_status write_reply(td_exchange *exchange, td_error *err) {
  TD_TRY(td_exchange_check_wanted(exchange, err));
  size_t count = exchange->inference.output_count, bytes = 0;
  exchange->results = TD_ARENA_NEW(&exchange->arena, td_infer_result, count);
  if (!exchange->results) return td_out_of_memory(err, count * sizeof *exchange->results);
  exchange->result_count = count;
  for (size_t i = 0; i < count; i++) {
    TD_TRY(make_result(exchange, i, &exchange->results[i], err));
    if (exchange->results[i].binary) bytes += exchange->results[i].bytes;
  }
  TD_TRY(td_exchange_check_reply(exchange, bytes, "", err));
  snprintf(exchange->version, sizeof exchange->version, "%" PRId64, exchange->model->version);
  return exchange->transport->write(exchange, err);
}

static void answer(td_task *task) {
  td_exchange *exchange = TD_CONTAINER_OF(task, td_exchange, task);
  td_error err;
  finish(exchange, write_reply(exchange, &err), &err);
}

static void ran(td_inference *inference, td_status status, const td_error *failure) {
  td_exchange *exchange = from_inference(inference);
  if (status != TD_OK) {
    td_error err = *failure; /* It may lie in what the release frees. */
    finish(exchange, status, &err);
    return;
  }
  int64_t elements = 0;
  for (size_t i = 0; i < inference->output_count; i++) {
    td_infer_wish wish = wish_for(exchange, i);
    if (wish.classes || !wish.binary) elements += td_shape_count(&inference->outputs[i].type.shape);
  }
  if (elements > LIGHT_ELEMENTS)
    move_to_worker(exchange, answer);
  else
    answer(&exchange->task);
}

static void load(td_inference *inference, size_t input, size_t offset, size_t bytes, void *out) {
  const td_infer_source *source = &from_inference(inference)->request.sources[input];
  if (source->field)
    td_wire_copy_part(source->field, offset, bytes, out);
  else if (bytes)
    memcpy(out, (const char *)source->data + offset, bytes);
}

static td_status prepare(td_exchange *exchange, td_error *err) {
  TD_TRY(td_exchange_check_wanted(exchange, err));
  TD_TRY(exchange->transport->read(exchange, err));
  const td_infer_request *request = &exchange->request;
  td_inference *inference = &exchange->inference;
  TD_TRY(
      td_find_model(exchange->service, request->model, request->version, &inference->model, err));
  exchange->model = td_model_describe(inference->model);
  const char **names = TD_ARENA_NEW(&exchange->arena, const char *, request->wish_count);
  if (!names) return td_out_of_memory(err, request->wish_count * sizeof *names);
  for (size_t i = 0; i < request->wish_count; i++) names[i] = request->wishes[i].name;
  inference->inputs = request->inputs;
  inference->input_count = request->input_count;
  inference->output_names = names;
  inference->output_name_count = request->wish_count;
  if (request->timeout_us && request->timeout_us < INT64_MAX / 4000)
    inference->deadline_ns =
        TD_MIN(inference->deadline_ns, exchange->began_ns + (int64_t)request->timeout_us * 1000);
  exchange->submitted = true;
  return td_exchange_check_wanted(exchange, err);
}

static void submit(td_task *task) {
  td_exchange *exchange = TD_CONTAINER_OF(task, td_exchange, task);
  td_error err;
  td_status status = prepare(exchange, &err);
  if (status == TD_OK)
    td_inference_submit(&exchange->inference);
  else
    finish(exchange, status, &err);
}

void td_exchange_start(td_exchange *exchange, bool heavy) {
  exchange->began_ns = td_now_ns();
  if (heavy)
    move_to_worker(exchange, submit);
  else
    submit(&exchange->task);
}

void td_exchange_cancel(td_exchange *exchange) {
  exchange->cancelled = true;
  if (exchange->submitted) td_inference_cancel(&exchange->inference);
}

void td_exchange_init(td_exchange *exchange, const td_inference_service *service,
                      const td_exchange_transport *transport, td_tenant *tenant,
                      int64_t deadline_ns) {
  memset(exchange, 0, offsetof(td_exchange, refusal_text));
  exchange->service = service;
  exchange->transport = transport;
  exchange->hold.account = &tenant->accounts[TD_HOST_MEMORY];
  exchange->inference.tenant = tenant;
  exchange->inference.deadline_ns = deadline_ns;
  exchange->inference.load = load;
  exchange->inference.done = ran;
  td_arena_init(&exchange->arena, exchange->first_block, sizeof exchange->first_block, SIZE_MAX);
  exchange->arena.may_take = pay_for_arena;
  exchange->arena.owner = exchange;
}

void td_exchange_release(td_exchange *exchange) {
  for (size_t i = 0; i < exchange->result_count; i++)
    td_buffer_release(exchange->results[i].buffer);
  exchange->result_count = 0;
  td_arena_free(&exchange->arena);
  td_hold_release(&exchange->hold);
}
