/* Programs, and resident operands and results. Usage: program_api_test DAEMON. */
#include "tests/unit/client/calls.h"

static const float matrix[2][3] = {{1, 5, 2}, {7, 0, 3}};

/* The row sums of matrix * 2 + 1, and its column maxima. Its inputs come between its nodes. */
static tensord_request *sums_and_maxima(void) {
  tensord_request *program = tensord_request_new_program();
  tensord_value x =
      tensord_request_add_tensor(program, "f32", (int64_t[]){2, 3}, 2, matrix, sizeof matrix);
  tensord_value two = tensord_request_add_int(program, 2);
  x = tensord_request_add_node(program, "mul", (tensord_value[]){x, two}, 2);
  tensord_value one = tensord_request_add_float(program, 1);
  x = tensord_request_add_node(program, "add", (tensord_value[]){x, one}, 2);
  tensord_request_add_output(program, tensord_request_add_node(program, "sum", &x, 1));
  tensord_request_set_int(program, "axis", 1);
  tensord_value maxima = tensord_request_add_node(program, "max", &x, 1);
  tensord_request_set_int(program, "axis", 0);
  tensord_request_add_output(program, maxima);
  return program;
}

static void assert_floats(const tensord_tensor *tensor, const float *want, size_t count) {
  const void *data;
  succeed(tensord_tensor_data(tensor, &data));
  assert_int_equal(tensord_tensor_bytes(tensor), count * sizeof *want);
  assert_memory_equal(data, want, count * sizeof *want);
}

static void a_program_gives_the_same_fused_or_not(void **state) {
  uint64_t peaks[2];
  for (int i = 0; i < 2; i++) {
    tensord_call_options options = {.flags = i ? TENSORD_CALL_UNFUSED : 0};
    tensord_reply *reply;
    succeed(call(*state, sums_and_maxima(), options, &reply));
    assert_floats(tensord_reply_output(reply, 0), (float[]){19, 23}, 2);
    assert_floats(tensord_reply_output(reply, 1), (float[]){15, 11, 7}, 3);
    tensord_reply_free(reply);

    tensord_request *program = tensord_request_new_program();
    tensord_value x = tensord_request_add_tensor(program, "f32", (int64_t[]){1 << 20}, 1, NULL, 0);
    x = tensord_request_add_node(program, "relu", &x, 1);
    tensord_request_add_output(program, tensord_request_add_node(program, "sum", &x, 1));
    options.flags |= TENSORD_CALL_DRY_RUN;
    succeed(call(*state, program, options, &reply));
    peaks[i] = tensord_reply_peak_bytes(reply);
    tensord_reply_free(reply);
  }
  assert_true(peaks[1] > peaks[0] + (2 << 20));
}

static void outputs_are_kept_or_inline(void **state) {
  tensord_ref maxima = new_handle(), total = {.name = "total"};
  tensord_request *request = sums_and_maxima();
  tensord_request_keep(request, maxima);
  tensord_reply *reply;
  succeed(call(*state, request, plain, &reply));
  assert_floats(tensord_reply_output(reply, 0), (float[]){19, 23}, 2);
  const tensord_tensor *kept = tensord_reply_output(reply, 1);
  assert_int_equal(tensord_tensor_shape(kept)[0], 3);
  float value;
  expect(tensord_tensor_copy(kept, &value, sizeof value), TENSORD_FAILED_PRECONDITION, "kept");
  tensord_reply_free(reply);

  request = tensord_request_new("sum");
  tensord_request_keep(request, total);
  tensord_request_add_ref(request, maxima);
  tensord_request_drop(request, maxima.handle);
  succeed(call(*state, request, plain, NULL));
  succeed(tensord_get(*state, total, &value, sizeof value, &plain, NULL));
  assert_true(value == 33);
  expect_reason(tensord_drop(*state, &maxima, 1, &plain), "UNKNOWN_TENSOR");
}

/* The call sends its request only once the session has opened, which is after the change. */
static void a_first_asynchronous_call_opens_the_session_and_keeps_its_request(void **state) {
  (void)state;
  tensord_client *client = connect_to(daemon_address);
  tensord_ref kept = new_handle();
  tensord_request *request = tensord_request_new("cast");
  tensord_request_add_tensor(request, "f32", NULL, 0, &matrix[1][0], sizeof(float));
  tensord_request_set_string(request, "dtype", "i64");
  tensord_request_keep(request, kept);
  char device[] = "cpu";
  outcome out = {0};
  succeed(tensord_call_async(
      client, request, &(tensord_call_options){sizeof plain, .device = device}, note, &out, NULL));
  memset(device, 'x', 3);
  tensord_request_set_string(request, "dtype", "f64");
  tensord_request_keep(request, new_handle());
  tensord_request_add_int(request, 1);
  tensord_request_free(request);
  sem_wait(&ended);
  succeed(out.error);
  assert_int_equal(get_integer(client, kept), 7);
  tensord_close(client);
}

static void misuse_is_named(void **state) {
  enum { ROWS = 8 };
  tensord_request *requests[ROWS] = {addition(1, 2),
                                     addition(1, 2),
                                     sums_and_maxima(),
                                     sums_and_maxima(),
                                     sums_and_maxima(),
                                     sums_and_maxima(),
                                     tensord_request_new_program(),
                                     tensord_request_new_program()};
  tensord_request_add_node(requests[0], "relu", (tensord_value[]){1}, 1);
  tensord_request_keep(requests[1], (tensord_ref){0});
  tensord_request_add_node(requests[2], "relu", (tensord_value[]){0}, 1);
  tensord_request_add_output(requests[3], 4);
  tensord_request_set_int(requests[4], "axis", 9);
  tensord_request_drop(requests[5], 0);
  tensord_request_set_int(requests[6], "axis", 0);
  tensord_request_keep(requests[7], new_handle());
  static const char *const causes[ROWS] = {"tensord_request_new_program",
                                           "a name or a handle",
                                           "node 4: an input is not a value",
                                           "an output is not a value",
                                           "node 3",
                                           "is 0",
                                           "no node yet",
                                           "no output yet"};
  for (int i = 0; i < ROWS; i++)
    expect(call(*state, requests[i], plain, NULL), TENSORD_INVALID_ARGUMENT, causes[i]);
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  daemon_address = argv[1];
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_program_gives_the_same_fused_or_not),
      cmocka_unit_test(outputs_are_kept_or_inline),
      cmocka_unit_test(a_first_asynchronous_call_opens_the_session_and_keeps_its_request),
      cmocka_unit_test(misuse_is_named),
  };
  return cmocka_run_group_tests(tests, set_up, tear_down);
}
