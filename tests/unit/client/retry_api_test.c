/* Retries, and a daemon that freezes or restarts. tests/e2e/test_c_resident.py has the servers: the
 * daemon on a Unix socket and on TCP, and a relay that fails calls to order. */
#include <stdlib.h>
#include <string.h>

#include "tests/unit/client/calls.h"

#define DOUBT "may or may not have taken effect"

enum { LARGE_BYTES = 24 << 20, BULK_BYTES = 3 << 20 };

static const char *relay_address, *tcp_address;
static uint8_t large[LARGE_BYTES];

static int use_relay(void **state) {
  *state = connect_to(relay_address);
  return 0;
}

static tensord_request *successor(tensord_ref of, tensord_ref as) {
  tensord_request *request = tensord_request_new("add");
  tensord_request_add_ref(request, of);
  tensord_request_add_int(request, 1);
  tensord_request_keep(request, as);
  return request;
}

static tensord_request *largest(size_t bytes) {
  tensord_request *request = tensord_request_new("max");
  tensord_request_add_tensor(request, "u8", (int64_t[]){(int64_t)bytes}, 1, large, bytes);
  return request;
}

static void a_keep_whose_reply_is_lost_takes_effect_once(void **state) {
  tensord_ref old = new_handle();
  put_integer(*state, old, 1);
  static const char *const plans[] = {"fail Run lose", "fail Run drop", "fail Run lose lose",
                                      "fail Run lose pass lose"};
  for (size_t i = 0; i < sizeof plans / sizeof *plans; i++) {
    tensord_ref next = new_handle();
    tensord_request *request = successor(old, next);
    tensord_request_drop(request, old.handle);
    order(plans[i]);
    tensord_reply *reply;
    succeed(call(*state, request, plain, &reply));
    assert_int_equal(tensord_reply_output_count(reply), 1);
    assert_string_equal(tensord_tensor_dtype(tensord_reply_output(reply, 0)), "i64");
    assert_string_equal(tensord_reply_device(reply), "cpu");
    assert_string_equal(tensord_reply_plan(reply), "");
    tensord_reply_free(reply);
    assert_int_equal(get_integer(*state, old = next), i + 2);
  }
  order("fail Call lose");
  tensord_ref last = new_handle();
  succeed(call(*state, successor(old, last), plain, NULL));
  assert_int_equal(get_integer(*state, last), 6);
}

static void a_handle_that_was_in_use_is_not_taken_for_the_result(void **state) {
  tensord_ref used = new_handle();
  put_integer(*state, used, 1);
  order("fail Call lose");
  expect(call(*state, successor(used, used), plain, NULL), TENSORD_UNAVAILABLE, DOUBT);
  order("fail Put lose");
  expect(tensord_put(*state, used, "u8", NULL, 0, large, 1, NULL, NULL), TENSORD_UNAVAILABLE,
         DOUBT);
  assert_int_equal(get_integer(*state, used), 1);
  order("fail Free lose");
  expect(tensord_drop(*state, &used, 1, NULL), TENSORD_UNAVAILABLE, DOUBT);
}

static void a_result_that_was_lost_beside_a_kept_one_is_reported(void **state) {
  tensord_request *program = tensord_request_new_program();
  tensord_value x = tensord_request_add_tensor(program, "u8", NULL, 0, large, 1);
  tensord_request_add_output(program, x);
  tensord_request_add_output(program, x);
  tensord_request_keep(program, new_handle());
  order("fail Run lose");
  expect(call(*state, program, plain, NULL), TENSORD_UNAVAILABLE, DOUBT);
}

static void transfers_outlast_lost_replies(void **state) {
  static uint8_t back[BULK_BYTES];
  for (size_t bytes = 3; bytes <= BULK_BYTES; bytes <<= 20) {
    tensord_ref first = new_handle(), second = new_handle();
    tensord_info *info;
    order("fail Put drop lose");
    succeed(tensord_put(*state, first, "u8", (int64_t[]){(int64_t)bytes}, 1, large, bytes, NULL,
                        &info));
    assert_int_equal(tensord_info_uint(info, "bytes", 0), bytes);
    tensord_info_free(info);
    order("fail Copy lose");
    succeed(tensord_copy(*state, first, second, NULL, NULL));
    order("fail Get cut");
    succeed(tensord_get(*state, second, back, bytes, NULL, NULL));
    assert_memory_equal(back, large, bytes);
  }
}

static void start(tensord_client *client, tensord_request *request, outcome *seen,
                  tensord_pending **out_pending) {
  succeed(tensord_call_async(client, request, NULL, note, seen, out_pending));
  tensord_request_free(request);
}

static void cancel_and_close_end_a_pause(void **state) {
  (void)state;
  tensord_client *client = connect_to(relay_address);
  outcome seen[2] = {0};
  tensord_pending *pending;
  order("fail Call QUEUE_FULL always");
  start(client, addition(1, 2), &seen[0], &pending);
  start(client, addition(1, 2), &seen[1], NULL);
  pause_ms(50);
  tensord_pending_cancel(pending);
  tensord_pending_free(pending);
  tensord_close(client);
  for (int i = 0; i < 2; i++) {
    sem_wait(&ended);
    assert_int_equal(seen[i].calls, 1);
    expect(seen[i].error, TENSORD_CANCELLED, "");
  }
  order("fail Call");
}

static void ride_out(int outage_ms) {
  tensord_client *client = connect_to(daemon_address);
  succeed(call(client, largest(BULK_BYTES), plain, NULL));
  order("end the daemon");
  outcome seen[2] = {0};
  tensord_request *keeping = addition(3, 4);
  tensord_ref kept = new_handle();
  tensord_request_keep(keeping, kept);
  start(client, largest(BULK_BYTES), &seen[0], NULL);
  start(client, keeping, &seen[1], NULL);
  pause_ms(outage_ms);
  order("start the daemon");
  for (int i = 0; i < 2; i++) sem_wait(&ended);
  for (int i = 0; i < 2; i++) succeed(seen[i].error);
  assert_int_equal(get_integer(client, kept), 7);
  tensord_close(client);
}

static void calls_ride_out_a_restart(void **state) {
  (void)state;
  ride_out(100);
}

static tensord_client *warmed_up(const char *address, uint64_t flags) {
  tensord_client *client = connect_with((tensord_connect_options){
      .address = address, .flags = flags | TENSORD_CONNECT_NO_SHARED_MEMORY});
  succeed(call(client, largest(LARGE_BYTES), plain, NULL));
  return client;
}

/* The daemon goes on only after these have returned. */
static void a_full_socket_holds_up_no_timeout_cancel_or_close(void **state) {
  (void)state;
  tensord_client *timed = warmed_up(daemon_address, 0), *closed = warmed_up(daemon_address, 0),
                 *cancelled = warmed_up(tcp_address, 0);
  outcome seen[3] = {0};
  tensord_pending *pending;
  order("stop the daemon");
  tensord_request *request = largest(LARGE_BYTES);
  succeed(tensord_call_async(timed, request, &(tensord_call_options){sizeof plain, .timeout = 0.1},
                             note, &seen[0], NULL));
  start(closed, request, &seen[1], NULL);
  start(cancelled, largest(LARGE_BYTES), &seen[2], &pending);
  pause_ms(100);
  tensord_pending_cancel(pending);
  tensord_pending_free(pending);
  tensord_close(closed);
  for (int i = 0; i < 3; i++) sem_wait(&ended);
  order("continue the daemon");
  for (int i = 0; i < 3; i++)
    expect(seen[i].error, i ? TENSORD_CANCELLED : TENSORD_DEADLINE_EXCEEDED, "");
  succeed(call(timed, addition(1, 2), plain, NULL));
  tensord_close(timed);
  tensord_close(cancelled);
}

static void a_put_to_a_frozen_daemon_ends_and_stores_nothing(void **state) {
  (void)state;
  tensord_client *client = warmed_up(daemon_address, 0);
  tensord_ref name = {.name = "late"};
  put_integer(client, name, 1);
  order("stop the daemon");
  tensord_error *error = tensord_put(client, name, "u8", (int64_t[]){1 << 20}, 1, large, 1 << 20,
                                     &(tensord_call_options){sizeof plain, .timeout = 0.1}, NULL);
  order("continue the daemon");
  expect(error, TENSORD_DEADLINE_EXCEEDED, "");
  assert_int_equal(get_integer(client, name), 1);
  tensord_close(client);
}

static void calls_ride_out_ten_seconds(void **state) {
  (void)state;
  ride_out(10000);
}

static void a_dead_link_is_noticed(void **state) {
  (void)state;
  tensord_client *clients[4];
  outcome seen[4] = {0};
  for (int i = 0; i < 4; i++)
    clients[i] = warmed_up(i % 2 ? tcp_address : daemon_address, TENSORD_CONNECT_NO_RETRY);
  order("stop the daemon");
  for (int i = 0; i < 4; i++) start(clients[i], largest(i < 2 ? 1 : LARGE_BYTES), &seen[i], NULL);
  for (int i = 0; i < 4; i++) sem_wait(&ended);
  order("continue the daemon");
  for (int i = 0; i < 4; i++) {
    expect(seen[i].error, TENSORD_UNAVAILABLE, "lost the link");
    tensord_close(clients[i]);
  }
}

int main(int argc, char **argv) {
  if (argc != 5) return 2;
  daemon_address = argv[1];
  tcp_address = argv[2];
  relay_address = argv[3];
  sem_init(&ended, 0, 0);
  fill(large, sizeof large, 1);
  const struct CMUnitTest quick[] = {
      cmocka_unit_test(a_keep_whose_reply_is_lost_takes_effect_once),
      cmocka_unit_test(a_handle_that_was_in_use_is_not_taken_for_the_result),
      cmocka_unit_test(a_result_that_was_lost_beside_a_kept_one_is_reported),
      cmocka_unit_test(transfers_outlast_lost_replies),
      cmocka_unit_test(cancel_and_close_end_a_pause),
      cmocka_unit_test(a_full_socket_holds_up_no_timeout_cancel_or_close),
      cmocka_unit_test(a_put_to_a_frozen_daemon_ends_and_stores_nothing),
      cmocka_unit_test(calls_ride_out_a_restart),
  };
  const struct CMUnitTest slow[] = {
      cmocka_unit_test(a_dead_link_is_noticed),
      cmocka_unit_test(calls_ride_out_ten_seconds),
  };
  return strcmp(argv[4], "slow") ? cmocka_run_group_tests(quick, use_relay, tear_down)
                                 : cmocka_run_group_tests(slow, NULL, NULL);
}
