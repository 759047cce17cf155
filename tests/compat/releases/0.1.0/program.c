/* A user's program, written against this release's header. It exits with 0 if all is as it was. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef TODAYS_HEADER
#include <tensord.h>
#else
#include "tensord.h"
#endif

static void expect(bool holds, const char *what) {
  if (holds) return;
  fprintf(stderr, "this no longer holds: %s\n", what);
  exit(1);
}

static void succeed(const tensord_error *error, const char *what) {
  if (!error) return;
  fprintf(stderr, "this now fails: %s: %s\n", what, tensord_error_message(error));
  exit(1);
}

#define EXPECT(condition) expect(condition, #condition)
#define SUCCEED(call) succeed(call, #call)
#define SAME(text, other) EXPECT(!strcmp(text, other))

static const int64_t shape[] = {2, 2};
static const float grid[] = {1, 2, 3, -4};

static void expect_pair(tensord_reply *reply, float first, float second) {
  const tensord_tensor *tensor = tensord_reply_output(reply, 0);
  float got[2];
  EXPECT(tensord_reply_output_count(reply) == 1 && tensord_tensor_bytes(tensor) == sizeof got);
  SAME(tensord_tensor_dtype(tensor), "f32");
  SUCCEED(tensord_tensor_copy(tensor, got, sizeof got));
  EXPECT(got[0] == first && got[1] == second);
  tensord_reply_free(reply);
}

static void call_an_op(tensord_client *client) {
  tensord_request *request = tensord_request_new("sum");
  tensord_request_add_tensor(request, "f32", shape, 2, grid, sizeof grid);
  tensord_request_set_ints(request, "axis", (int64_t[]){-1}, 1);
  tensord_request_set_bool(request, "keepdims", true);
  tensord_call_options options = {sizeof options, 60, "cpu", "deterministic", 0};
  tensord_reply *reply;
  SUCCEED(tensord_call(client, request, &options, &reply));
  SAME(tensord_reply_device(reply), "cpu");
  expect_pair(reply, 3, -1);

  options.flags = TENSORD_CALL_DRY_RUN;
  SUCCEED(tensord_call(client, request, &options, &reply));
  const tensord_tensor *tensor = tensord_reply_output(reply, 0);
  EXPECT(tensord_tensor_rank(tensor) == 2 && tensord_tensor_shape(tensor)[1] == 1);
  EXPECT(!tensord_tensor_bytes(tensor) && *tensord_reply_plan(reply));
  tensord_reply_free(reply);

  options.device = "cuda:0";
  tensord_error *error = tensord_call(client, request, &options, &reply);
  EXPECT(tensord_error_code(error) == TENSORD_FAILED_PRECONDITION && !reply);
  SAME(tensord_error_reason(error), "NO_DEVICE");
  tensord_error_free(error);
  tensord_request_free(request);
}

static void keep_reply(void *context, tensord_reply *reply, tensord_error *error) {
  SUCCEED(error);
  *(tensord_reply **)context = reply;
}

static void stream_a_program(tensord_client *client, tensord_ref input) {
  tensord_request *program = tensord_request_new_program();
  tensord_value x = tensord_request_add_ref(program, input);
  tensord_value operands[] = {x, tensord_request_add_float(program, 0.5)};
  tensord_value half = tensord_request_add_node(program, "mul", operands, 2);
  tensord_value most = tensord_request_add_node(program, "max", &half, 1);
  tensord_request_set_int(program, "axis", 0);
  tensord_request_add_output(program, most);
  tensord_stream *stream;
  tensord_reply *reply = NULL;
  SUCCEED(tensord_stream_open(client, NULL, &stream));
  SUCCEED(tensord_stream_send(stream, program, keep_reply, &reply));
  tensord_stream_close(stream);
  expect_pair(reply, 1.5f, 1);
  tensord_request_free(program);
}

static void keep_a_tensor(tensord_client *client) {
  tensord_ref refs[] = {{tensord_new_handle(), NULL}, {0, "from C"}, {0, "absent"}};
  tensord_call_options options = {.size = sizeof options};
  tensord_info *info;
  SUCCEED(tensord_put(client, refs[0], "f32", shape, 2, grid, sizeof grid, NULL, NULL));
  stream_a_program(client, refs[0]);
  options.flags = TENSORD_CALL_DURABLE | TENSORD_CALL_SHARED;
  SUCCEED(tensord_copy(client, refs[0], refs[1], &options, &info));
  EXPECT(tensord_info_bool(info, "durable", 0) && tensord_info_bool(info, "shared", 0));
  EXPECT(tensord_info_uint(info, "bytes", 0) == 16 && tensord_info_int(info, "shape", 1) == 2);
  SAME(tensord_info_string(tensord_info_child(info, "ref", 0), "name", 0), "from C");
  tensord_info_free(info);
  float got[4];
  SUCCEED(tensord_get(client, refs[1], got, sizeof got, NULL, NULL));
  for (int i = 0; i < 4; i++) EXPECT(got[i] == grid[i]);
  options.flags = TENSORD_CALL_MISSING_OK;
  SUCCEED(tensord_drop(client, refs, 3, &options));
}

static void call_a_model(tensord_client *client) {
  tensord_request *request = tensord_request_new_inference("negate", NULL);
  tensord_request_add_named_tensor(request, "x", "FP32", (int64_t[]){1, 2}, 2, grid, 8);
  tensord_request_add_named_output(request, "y");
  tensord_reply *reply;
  SUCCEED(tensord_call(client, request, NULL, &reply));
  SAME(tensord_reply_model_version(reply), "1");
  expect_pair(reply, -1, -2);
  tensord_request_free(request);
}

int main(void) {
  /* Ones follow the options, so a library that reads past their size does not find defaults. */
  struct {
    tensord_connect_options options;
    unsigned char rest[64];
  } given = {.options = {.size = sizeof given.options, .lease = 60}};
  memset(given.rest, 0xff, sizeof given.rest);
  given.options.flags = TENSORD_CONNECT_NO_RETRY | TENSORD_CONNECT_NO_SHARED_MEMORY;
  tensord_client *client;
  SUCCEED(tensord_connect(&given.options, &client));
  tensord_info *status;
  SUCCEED(tensord_status(client, NULL, &status));
  SAME(tensord_info_string(status, "tenant", 0), "ann");
  tensord_info_free(status);
  call_an_op(client);
  keep_a_tensor(client);
  call_a_model(client);
  tensord_close(client);
  return 0;
}
