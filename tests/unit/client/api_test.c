/* libtensord through its public header. Usage: api_test DAEMON MOCK.
 *
 * The mock never answers "slow" or "stall". It answers "started" once one more stall has reached
 * it, and "cancelled" once one more has been given up. */
#include <pthread.h>

#include "tests/unit/client/calls.h"

static const char *mock_address;

static void wait_for_mock(tensord_client *client, const char *event) {
  succeed(call(client, tensord_request_new(event), plain, NULL));
}

static void a_large_reply_outlives_its_client(void **state) {
  (void)state;
  enum { COUNT = 3 << 19 }; /* Past gRPC's default limit of 4 MiB. */
  static int32_t numbers[COUNT];
  for (int i = 0; i < COUNT; i++) numbers[i] = i;
  tensord_request *request = tensord_request_new("mul");
  tensord_request_add_tensor(request, "i32", (int64_t[]){3, COUNT / 3}, 2, numbers, sizeof numbers);
  tensord_request_add_int(request, -2);
  tensord_client *client = connect_to(daemon_address);
  tensord_reply *reply;
  succeed(call(client, request, plain, &reply));
  tensord_close(client);

  const tensord_tensor *product = tensord_reply_output(reply, 0);
  assert_null(tensord_reply_output(reply, 1));
  assert_string_equal(tensord_reply_device(reply), "cpu");
  assert_true(tensord_reply_run_ns(reply) > 0);
  assert_string_equal(tensord_tensor_dtype(product), "i32");
  assert_int_equal(tensord_tensor_rank(product), 2);
  assert_int_equal(tensord_tensor_shape(product)[1], COUNT / 3);
  expect(tensord_tensor_copy(product, numbers, sizeof numbers - 1), TENSORD_INVALID_ARGUMENT,
         "room for");
  succeed(tensord_tensor_copy(product, numbers, sizeof numbers));
  for (int i = 0; i < COUNT; i++)
    if (numbers[i] != -2 * i) fail_msg("element %d is %d", i, numbers[i]);
  const void *data;
  succeed(tensord_tensor_data(product, &data));
  assert_int_equal((uintptr_t)data % 64, 0);
  assert_int_equal(memcmp(data, numbers, sizeof numbers), 0);
  tensord_reply_free(reply);
}

static void a_dry_run_needs_and_gives_no_elements(void **state) {
  tensord_request *request = tensord_request_new("sum");
  tensord_request_add_tensor(request, "f16", (int64_t[]){5, 6, 7}, 3, NULL, 0);
  tensord_request_set_int(request, "axis", 1);
  tensord_request_set_ints(request, "axis", (int64_t[]){0, -1}, 2);
  tensord_request_set_string(request, "dtype", "f64");
  tensord_reply *reply;
  succeed(call(*state, request, (tensord_call_options){.flags = TENSORD_CALL_DRY_RUN}, &reply));
  const tensord_tensor *sum = tensord_reply_output(reply, 0);
  assert_string_equal(tensord_tensor_dtype(sum), "f64");
  assert_int_equal(tensord_tensor_rank(sum), 1);
  assert_int_equal(tensord_tensor_shape(sum)[0], 6);
  assert_mentions(tensord_reply_plan(reply), "sum");
  const void *data;
  expect(tensord_tensor_data(sum, &data), TENSORD_FAILED_PRECONDITION, "dry run");
  tensord_reply_free(reply);
}

static void errors_name_their_cause(void **state) {
  tensord_error *error = call(*state, tensord_request_new("sigmod"), plain, NULL);
  assert_string_equal(tensord_error_reason(error), "UNKNOWN_OP");
  expect(error, TENSORD_NOT_FOUND, "sigmoid");
  expect(call(*state, addition(1, 2), (tensord_call_options){.device = "cuda:7"}, NULL),
         TENSORD_FAILED_PRECONDITION, "cuda:7");
  expect(call(*state, addition(1, 2), (tensord_call_options){.timeout = -1}, NULL),
         TENSORD_INVALID_ARGUMENT, "timeout");
  expect(call(*state, NULL, plain, NULL), TENSORD_RESOURCE_EXHAUSTED, "memory");

  tensord_request *request = tensord_request_new("add");
  tensord_request_add_tensor(request, "f32", NULL, 0, NULL, 4);
  tensord_request_set_string(request, NULL, "");
  expect(call(*state, request, plain, NULL), TENSORD_INVALID_ARGUMENT, "data is NULL");

  /* The size is refused before any byte is read. */
  request = tensord_request_new("relu");
  tensord_request_add_tensor(request, "u8", (int64_t[]){INT64_C(1) << 31}, 1, "", 1u << 31);
  expect(call(*state, request, plain, NULL), TENSORD_RESOURCE_EXHAUSTED, "2 GiB");
}

static void options_may_be_older_or_newer(void **state) {
  static const struct {
    size_t size;
    uint64_t flags, later;
    const char *refusal;
  } rows[] = {
      {offsetof(tensord_call_options, flags), 64, 1, NULL},
      {sizeof(tensord_call_options) + 8, 0, 0, NULL},
      {sizeof(tensord_call_options) + 8, 0, 1, "does not know"},
      {sizeof(tensord_call_options), 64, 0, "does not know"},
      {0, 0, 0, "sizeof"},
  };
  tensord_request *request = addition(1, 2);
  for (size_t i = 0; i < TD_COUNTOF(rows); i++) {
    struct {
      tensord_call_options known;
      uint64_t later;
    } options = {{.size = rows[i].size, .flags = rows[i].flags}, rows[i].later};
    tensord_reply *reply;
    tensord_error *error = tensord_call(*state, request, &options.known, &reply);
    if (rows[i].refusal)
      expect(error, TENSORD_INVALID_ARGUMENT, rows[i].refusal);
    else
      succeed(error);
    assert_int_equal(take_integer(reply), rows[i].refusal ? -1 : 3);
  }
  tensord_request_free(request);
}

static void info_is_read_by_field_name(void **state) {
  tensord_info *info;
  succeed(tensord_status(*state, NULL, &info));
  assert_string_equal(tensord_info_string(info, "version", 0), tensord_version());
  assert_int_equal(tensord_info_uint(tensord_info_child(info, "limits", 0), "max_rank", 0), 16);
  assert_null(tensord_info_child(info, "devices", 1));
  assert_null(tensord_info_string(info, "requests", 0));
  assert_int_equal(tensord_info_count(info, "absent"), 0);
  tensord_info_free(info);

  succeed(tensord_list_ops(*state, "tensor.add", NULL, &info));
  assert_int_equal(tensord_info_count(info, "ops"), 1);
  char *json = tensord_info_json(tensord_info_child(info, "ops", 0));
  assert_mentions(json, "{\"name\": \"add\"");
  free(json);
  tensord_info_free(info);
}

static void start(tensord_client *client, tensord_request *request, outcome *out,
                  tensord_pending **out_pending) {
  succeed(tensord_call_async(client, request, &plain, note, out, out_pending));
  tensord_request_free(request);
}

static void each_call_gets_its_own_reply_once(void **state) {
  outcome outcomes[100] = {0};
  for (int i = 0; i < 100; i++) start(*state, addition(i, 1000), &outcomes[i], NULL);
  for (int i = 0; i < 100; i++) sem_wait(&ended);
  for (int i = 0; i < 100; i++) {
    succeed(outcomes[i].error);
    assert_int_equal(outcomes[i].calls, 1);
    assert_int_equal(outcomes[i].value, i + 1000);
  }
}

static void *count_by_calls(void *client) {
  int64_t count = 0;
  for (int i = 0; i < 50; i++) {
    tensord_reply *reply;
    tensord_error_free(call(client, addition(count, 1), plain, &reply));
    count = take_integer(reply);
  }
  return (void *)(intptr_t)count;
}

static void threads_share_a_client(void **state) {
  pthread_t threads[4];
  for (int i = 0; i < 4; i++)
    assert_int_equal(pthread_create(&threads[i], NULL, count_by_calls, *state), 0);
  for (int i = 0; i < 4; i++) {
    void *count;
    pthread_join(threads[i], &count);
    assert_int_equal((intptr_t)count, 50);
  }
}

typedef struct {
  tensord_client *client;
  tensord_error *blocking, *starting;
  outcome next;
} chain;

static void call_again(void *context, tensord_reply *reply, tensord_error *error) {
  chain *links = context;
  tensord_error_free(error);
  links->blocking = call(links->client, addition(1, 1), plain, NULL);
  tensord_request *request = addition(take_integer(reply), 10);
  links->starting = tensord_call_async(links->client, request, &plain, note, &links->next, NULL);
  tensord_request_free(request);
  if (links->starting) sem_post(&ended);
}

static void start_chain(chain *links, tensord_request *request) {
  succeed(tensord_call_async(links->client, request, &plain, call_again, links, NULL));
  tensord_request_free(request);
}

static void a_callback_may_start_a_call_but_not_wait(void **state) {
  chain links = {.client = *state};
  start_chain(&links, addition(1, 2));
  sem_wait(&ended);
  expect(links.blocking, TENSORD_FAILED_PRECONDITION, "tensord_call_async");
  succeed(links.starting);
  assert_int_equal(links.next.value, 13);
}

static void cancel_and_timeout_end_a_call(void **state) {
  (void)state;
  tensord_client *client = connect_to(mock_address);
  outcome out = {0};
  tensord_pending *pending;
  start(client, tensord_request_new("stall"), &out, &pending);
  wait_for_mock(client, "started");
  tensord_pending_cancel(pending);
  sem_wait(&ended);
  wait_for_mock(client, "cancelled");
  tensord_pending_cancel(pending);
  tensord_pending_free(pending);
  expect(call(client, tensord_request_new("slow"), (tensord_call_options){.timeout = 0.05}, NULL),
         TENSORD_DEADLINE_EXCEEDED, mock_address);
  tensord_close(client);
  assert_int_equal(out.calls, 1);
  expect(out.error, TENSORD_CANCELLED, "cancelled");
}

static void close_ends_the_calls_in_flight(void **state) {
  (void)state;
  chain links = {.client = connect_to(mock_address)};
  outcome out = {0};
  tensord_pending *pending;
  start(links.client, tensord_request_new("stall"), &out, &pending);
  start_chain(&links, tensord_request_new("stall"));
  for (int i = 0; i < 2; i++) wait_for_mock(links.client, "started");
  tensord_close(links.client);
  for (int i = 0; i < 2; i++) assert_int_equal(sem_trywait(&ended), 0);
  expect(out.error, TENSORD_CANCELLED, "cancelled");
  expect(links.starting, TENSORD_CANCELLED, "being closed");
  assert_int_equal(links.next.calls, 0);
  tensord_error_free(links.blocking);
  tensord_pending_cancel(pending);
  tensord_pending_free(pending);
}

/* AddressSanitizer sees it if the transport reads an input after its callback. */
static void an_input_may_be_freed_once_a_cancelled_call_has_ended(void **state) {
  enum { BYTES = 8 << 20 };
  for (int i = 0; i < 10; i++) {
    void *data = calloc(BYTES, 1);
    tensord_request *request = tensord_request_new("sum");
    tensord_request_add_tensor(request, "u8", (int64_t[]){BYTES}, 1, data, BYTES);
    outcome out = {0};
    tensord_pending *pending;
    start(*state, request, &out, &pending);
    nanosleep(&(struct timespec){.tv_nsec = i * 200000}, NULL);
    tensord_pending_cancel(pending);
    sem_wait(&ended);
    free(data);
    tensord_pending_free(pending);
    if (out.value != 0) expect(out.error, TENSORD_CANCELLED, "cancelled");
  }
  succeed(call(*state, addition(1, 2), plain, NULL));
}

static void a_request_for_a_model_refuses_what_only_ops_take(void **state) {
  const tensord_call_options for_ops[] = {{sizeof plain, .device = "cpu"},
                                          {sizeof plain, .require = "exact"},
                                          {sizeof plain, .flags = TENSORD_CALL_DRY_RUN}};
  for (size_t i = 0; i < sizeof for_ops / sizeof *for_ops; i++)
    expect(call(*state, tensord_request_new_inference("m", NULL), for_ops[i], NULL),
           TENSORD_INVALID_ARGUMENT, "no device, contract or flag");
  expect(call(*state, tensord_request_new_inference(NULL, NULL), plain, NULL),
         TENSORD_INVALID_ARGUMENT, "the model's name is NULL");
  expect(call(*state, tensord_request_new_inference("m", "2"), plain, NULL), TENSORD_NOT_FOUND,
         "no model 'm'");

  tensord_request *request = tensord_request_new_inference("m", NULL);
  tensord_stream *stream;
  succeed(tensord_stream_open(*state, NULL, &stream));
  expect(tensord_stream_send(stream, request, note, NULL), TENSORD_INVALID_ARGUMENT, "a stream");
  tensord_stream_close(stream);
  tensord_request_add_int(request, 1);
  expect(call(*state, request, plain, NULL), TENSORD_INVALID_ARGUMENT, "only named tensors");

  request = tensord_request_new("relu");
  tensord_request_add_named_tensor(request, "x", "f32", NULL, 0, &(float){1}, sizeof(float));
  expect(call(*state, request, plain, NULL), TENSORD_INVALID_ARGUMENT, "new_inference");
  tensord_request_add_named_tensor(NULL, "x", "f32", NULL, 0, NULL, 0);
  tensord_request_add_named_output(NULL, "y");
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  daemon_address = argv[1];
  mock_address = argv[2];
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_large_reply_outlives_its_client),
      cmocka_unit_test(a_dry_run_needs_and_gives_no_elements),
      cmocka_unit_test(errors_name_their_cause),
      cmocka_unit_test(a_request_for_a_model_refuses_what_only_ops_take),
      cmocka_unit_test(options_may_be_older_or_newer),
      cmocka_unit_test(info_is_read_by_field_name),
      cmocka_unit_test(each_call_gets_its_own_reply_once),
      cmocka_unit_test(threads_share_a_client),
      cmocka_unit_test(a_callback_may_start_a_call_but_not_wait),
      cmocka_unit_test(cancel_and_timeout_end_a_call),
      cmocka_unit_test(close_ends_the_calls_in_flight),
      cmocka_unit_test(an_input_may_be_freed_once_a_cancelled_call_has_ended),
  };
  return cmocka_run_group_tests(tests, set_up, tear_down);
}
