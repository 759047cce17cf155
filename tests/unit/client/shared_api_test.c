/* Shared memory. Usage: shared_api_test UNIX TCP, the addresses of one daemon whose --max-message
 * is 4 MiB. */
#include <stdio.h>

#include "tests/unit/client/calls.h"

enum { BYTES = (1 << 20) + 3, OVER_A_MESSAGE = (6 << 20) + 5, MAX_REGIONS = 16 };
static uint8_t original[OVER_A_MESSAGE], fetched[OVER_A_MESSAGE];
static const char *tcp_address;

/* Counts this process's regions: all of them, or those that hold an address. */
static int count_regions(const void *holding) {
  FILE *maps = fopen("/proc/self/maps", "re");
  assert_non_null(maps);
  int count = 0;
  for (char line[1024], *rest; fgets(line, sizeof line, maps);) {
    uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, NULL, 16);
    bool holds = !holding || (uintptr_t)holding - start < end - start;
    count += holds && strstr(line, "memfd:tensord");
  }
  fclose(maps);
  return count;
}

static tensord_request *increment(const uint8_t *data, int64_t bytes, int step) {
  tensord_request *request = tensord_request_new("add");
  tensord_request_add_tensor(request, "u8", &bytes, 1, data, (size_t)bytes);
  tensord_request_add_int(request, step);
  return request;
}

/* Returns where the elements are. */
static const void *assert_incremented(const tensord_tensor *tensor, const uint8_t *data,
                                      size_t bytes, int step) {
  const void *elements;
  succeed(tensord_tensor_data(tensor, &elements));
  assert_int_equal((uintptr_t)elements % 64, 0);
  assert_int_equal(tensord_tensor_bytes(tensor), bytes);
  succeed(tensord_tensor_copy(tensor, fetched, bytes));
  assert_int_equal(memcmp(elements, fetched, bytes), 0);
  for (size_t i = 0; i < bytes; i++)
    if (((const uint8_t *)elements)[i] != (uint8_t)(data[i] + step))
      fail_msg("byte %zu is wrong", i);
  return elements;
}

/* Makes a call, a put and a get. Returns how many times the bytes passed through shared memory. */
static uint64_t round_trips(tensord_client *client, const uint8_t *data, int64_t bytes) {
  uint64_t before = tensord_shared_traffic(client);
  tensord_reply *reply;
  succeed(call(client, increment(data, bytes, 1), plain, &reply));
  assert_incremented(tensord_reply_output(reply, 0), data, (size_t)bytes, 1);
  tensord_reply_free(reply);
  tensord_ref tensor = new_handle();
  memset(fetched, 0, (size_t)bytes);
  succeed(tensord_put(client, tensor, "u8", &bytes, 1, data, (size_t)bytes, &plain, NULL));
  succeed(tensord_get(client, tensor, fetched, (size_t)bytes, &plain, NULL));
  assert_int_equal(memcmp(data, fetched, (size_t)bytes), 0);
  return (tensord_shared_traffic(client) - before) / (uint64_t)bytes;
}

static void large_tensors_are_shared_on_a_unix_socket_unless_that_is_off(void **state) {
  assert_int_equal(round_trips(*state, original, 1000), 0);
  assert_int_equal(count_regions(NULL), 0);
  assert_int_equal(round_trips(*state, original, BYTES), 4);
  assert_int_equal(round_trips(*state, original + 1, BYTES), 4);
  assert_int_equal(count_regions(NULL), 2);
  assert_int_equal(round_trips(*state, original, OVER_A_MESSAGE), 4);
  const tensord_connect_options others[] = {{.address = tcp_address},
                                            {.flags = TENSORD_CONNECT_NO_SHARED_MEMORY}};
  for (size_t i = 0; i < TD_COUNTOF(others); i++) {
    tensord_client *client = connect_with(others[i]);
    void *memory;
    succeed(tensord_shared_alloc(client, BYTES, &memory));
    assert_int_equal(round_trips(client, memcpy(memory, original, BYTES), BYTES), 0);
    tensord_close(client);
  }
}

static void a_program_mixes_shared_inline_and_kept_tensors(void **state) {
  tensord_request *program = tensord_request_new_program();
  tensord_value one = tensord_request_add_tensor(program, "u8", NULL, 0, "\1", 1);
  for (int i = 0; i < 3; i++) {
    tensord_value x =
        tensord_request_add_tensor(program, "u8", (int64_t[]){BYTES}, 1, original + i, BYTES);
    tensord_request_add_output(
        program, tensord_request_add_node(program, "add", (tensord_value[]){x, one}, 2));
    if (i == 1) tensord_request_keep(program, new_handle());
  }
  tensord_request_add_output(program, one);
  tensord_reply *reply;
  succeed(call(*state, program, plain, &reply));
  assert_int_equal(tensord_shared_traffic(*state), 5 * BYTES);
  assert_incremented(tensord_reply_output(reply, 0), original, BYTES, 1);
  assert_incremented(tensord_reply_output(reply, 2), original + 2, BYTES, 1);
  assert_incremented(tensord_reply_output(reply, 3), (const uint8_t *)"", 1, 1);
  tensord_reply_free(reply);
}

static void a_result_below_its_bound_has_its_true_size(void **state) {
  static const int64_t counts[] = {OVER_A_MESSAGE - 1, 3, 0}, bound = OVER_A_MESSAGE;
  static uint8_t mask[OVER_A_MESSAGE];
  for (size_t i = 0; i < TD_COUNTOF(counts); i++) {
    memset(memset(mask, 0, sizeof mask), 1, (size_t)counts[i]);
    tensord_request *request = tensord_request_new("compress");
    tensord_request_add_tensor(request, "u8", &bound, 1, original, sizeof original);
    tensord_request_add_tensor(request, "bool", &bound, 1, mask, sizeof mask);
    tensord_reply *reply;
    succeed(call(*state, request, plain, &reply));
    const tensord_tensor *result = tensord_reply_output(reply, 0);
    assert_int_equal(tensord_tensor_shape(result)[0], counts[i]);
    assert_true(tensord_tensor_extent_is_known(result, 0));
    assert_true(count_regions(assert_incremented(result, original, (size_t)counts[i], 0)));
    tensord_reply_free(reply);
  }
}

static void a_large_result_of_resident_inputs_is_shared_too(void **state) {
  tensord_ref tensor = new_handle();
  succeed(tensord_put(*state, tensor, "u8", (int64_t[]){OVER_A_MESSAGE}, 1, original,
                      OVER_A_MESSAGE, &plain, NULL));
  for (int i = 0; i < 2; i++) {
    tensord_request *request = tensord_request_new("add");
    tensord_request_add_ref(request, tensor);
    tensord_request_add_int(request, i);
    tensord_reply *reply;
    succeed(call(*state, request, plain, &reply));
    assert_incremented(tensord_reply_output(reply, 0), original, OVER_A_MESSAGE, i);
    tensord_reply_free(reply);
  }
}

static void an_error_names_its_own_cause_and_not_the_size(void **state) {
  tensord_request *request = increment(original, OVER_A_MESSAGE, 1);
  tensord_request_set_int(request, "colour", 1);
  expect(call(*state, request, plain, NULL), TENSORD_INVALID_ARGUMENT, "colour");
  tensord_ref tensor = new_handle();
  succeed(tensord_put(*state, tensor, "u8", (int64_t[]){BYTES}, 1, original, BYTES, &plain, NULL));
  expect(tensord_get(*state, tensor, fetched, BYTES - 1, &plain, NULL), TENSORD_INVALID_ARGUMENT,
         "room for 1048578");
}

static void replies_hold_a_bounded_pool_and_outlive_their_client(void **state) {
  tensord_reply *replies[MAX_REGIONS + 3];
  for (size_t i = 0; i < TD_COUNTOF(replies); i++)
    succeed(call(*state, increment(original, BYTES, (int)i), plain, &replies[i]));
  assert_int_equal(count_regions(NULL), MAX_REGIONS);
  tensord_close(*state);
  *state = NULL;
  for (size_t i = 0; i < TD_COUNTOF(replies); i++) {
    const void *data =
        assert_incremented(tensord_reply_output(replies[i], 0), original, BYTES, (int)i);
    assert_int_equal(count_regions(data), i < MAX_REGIONS - 1);
    tensord_reply_free(replies[i]);
  }
  assert_int_equal(count_regions(NULL), 0);
}

static void idle_regions_are_given_back(void **state) {
  assert_int_equal(round_trips(*state, original, BYTES), 4);
  for (int i = 0; i < 300 && count_regions(NULL); i++) pause_ms(100);
  assert_int_equal(count_regions(NULL), 0);
}

static void allocated_memory_is_read_where_it_lies(void **state) {
  void *memory;
  succeed(tensord_shared_alloc(*state, BYTES + 64, &memory));
  uint8_t *data = memcpy(memory, original, BYTES + 64);
  succeed(tensord_put(*state, new_handle(), "u8", (int64_t[]){BYTES}, 1, data + 64, BYTES, &plain,
                      NULL));
  assert_int_equal(tensord_shared_traffic(*state), BYTES);
  assert_int_equal(count_regions(NULL), 1);
  assert_int_equal(round_trips(*state, data + 64, BYTES), 4);
  assert_int_equal(count_regions(NULL), 2);
  assert_int_equal(round_trips(*state, data + 1, BYTES), 4);
  assert_int_equal(count_regions(NULL), 3);
  tensord_shared_free(*state, memory);
  assert_int_equal(count_regions(NULL), 2);
  expect_reason(tensord_shared_alloc(*state, SIZE_MAX, &memory), "OUT_OF_MEMORY");
}

static void a_region_that_the_daemon_may_still_write_is_never_reused(void **state) {
  tensord_ref tensor = new_handle();
  succeed(
      tensord_put(*state, tensor, "u8", (int64_t[]){BYTES}, 1, original + 9, BYTES, &plain, NULL));
  assert_int_equal(count_regions(NULL), 1);
  order("stop the daemon");
  tensord_error *late = tensord_get(*state, tensor, fetched, BYTES,
                                    &(tensord_call_options){sizeof plain, .timeout = 0.05}, NULL);
  int left = count_regions(NULL);
  order("continue the daemon");
  expect(late, TENSORD_DEADLINE_EXCEEDED, "");
  assert_int_equal(left, 0);

  /* This one is cancelled while it computes. */
  tensord_request *slow = tensord_request_new_program();
  tensord_value x =
      tensord_request_add_tensor(slow, "f32", (int64_t[]){1 << 20}, 1, original, 4 << 20);
  for (int i = 0; i < 2000; i++) x = tensord_request_add_node(slow, "gelu", &x, 1);
  tensord_request_add_output(slow, x);
  outcome out = {0};
  tensord_pending *pending;
  succeed(tensord_call_async(*state, slow, &plain, note, &out, &pending));
  for (int i = 0; i < 3000 && count_regions(NULL) < 2; i++) pause_ms(10);
  pause_ms(20);
  tensord_pending_cancel(pending);
  sem_wait(&ended);
  tensord_pending_free(pending);
  tensord_request_free(slow);
  expect(out.error, TENSORD_CANCELLED, "");
  assert_int_equal(count_regions(NULL), 0);
  assert_int_equal(round_trips(*state, original, 4 << 20), 4);
}

static void sharing_resumes_after_a_restart(void **state) {
  void *memory;
  succeed(tensord_shared_alloc(*state, OVER_A_MESSAGE, &memory));
  memcpy(memory, original, OVER_A_MESSAGE);
  for (int i = 0; i < 2; i++) {
    if (i) order("restart the daemon");
    assert_int_equal(round_trips(*state, original, OVER_A_MESSAGE), 4);
    assert_int_equal(round_trips(*state, memory, OVER_A_MESSAGE), 4);
  }
}

static void calls_go_inline_when_regions_are_refused(void **state) {
  order("refuse regions");
  assert_int_equal(round_trips(*state, original, BYTES), 0);
  order("remove the socket");
  tensord_close(*state);
  assert_int_equal(round_trips(*state = connect_to(daemon_address), original, BYTES), 0);
}

#define WITH_OWN_CLIENT(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  daemon_address = argv[1];
  tcp_address = argv[2];
  fill(original, sizeof original, 0);
  const struct CMUnitTest tests[] = {
      WITH_OWN_CLIENT(large_tensors_are_shared_on_a_unix_socket_unless_that_is_off),
      WITH_OWN_CLIENT(a_program_mixes_shared_inline_and_kept_tensors),
      WITH_OWN_CLIENT(a_result_below_its_bound_has_its_true_size),
      WITH_OWN_CLIENT(a_large_result_of_resident_inputs_is_shared_too),
      WITH_OWN_CLIENT(an_error_names_its_own_cause_and_not_the_size),
      WITH_OWN_CLIENT(replies_hold_a_bounded_pool_and_outlive_their_client),
      WITH_OWN_CLIENT(idle_regions_are_given_back),
      WITH_OWN_CLIENT(allocated_memory_is_read_where_it_lies),
      WITH_OWN_CLIENT(a_region_that_the_daemon_may_still_write_is_never_reused),
      WITH_OWN_CLIENT(sharing_resumes_after_a_restart),
      WITH_OWN_CLIENT(calls_go_inline_when_regions_are_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
