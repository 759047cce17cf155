/* Resident tensors and sessions. Usage: resident_api_test DAEMON MOCK.
 *
 * The mock answers a Get of "long", "short" or "bare" with too much, too little or no type. */
#include <pthread.h>
#include <stdio.h>

#include "tests/unit/client/calls.h"

enum { BYTES = (5 << 20) + 12 };
static uint8_t original[BYTES], fetched[BYTES];
static const char *mock_address;

typedef struct {
  uint8_t *data;
  size_t at, stop; /* It gives up once it has come to stop. */
  uint64_t announced;
} cursor;

static bool read_piece(void *context, void *buffer, size_t bytes) {
  cursor *from = context;
  memcpy(buffer, from->data + from->at, bytes);
  from->at += bytes;
  return from->at < from->stop;
}

static bool write_piece(void *context, const tensord_info *tensor, const void *data, size_t bytes) {
  cursor *to = context;
  if (!bytes && !to->at) to->announced = tensord_info_uint(tensor, "bytes", 0);
  memcpy(to->data + to->at, data, bytes);
  to->at += bytes;
  return to->at < to->stop;
}

/* With a semaphore it posts that, and is slow. */
static bool read_zeros(void *reading, void *buffer, size_t bytes) {
  memset(buffer, 0, bytes);
  if (reading && sem_post(reading) == 0) pause_ms(50);
  return true;
}

static tensord_error *put_pieces(tensord_client *client, tensord_ref as, int64_t bytes,
                                 size_t stop) {
  cursor from = {original, .stop = stop};
  return tensord_put_from(client, as, "u8", &bytes, 1, read_piece, &from, (uint64_t)bytes, &plain,
                          NULL);
}

static uint64_t daemon_count(tensord_client *client, const char *field) {
  tensord_info *status;
  succeed(tensord_status(client, &plain, &status));
  uint64_t count = tensord_info_uint(status, field, 0) +
                   tensord_info_uint(tensord_info_child(status, "devices", 0), field, 0);
  tensord_info_free(status);
  return count;
}

static void any_size_comes_back_equal_by_either_way(void **state) {
  static const int64_t sizes[] = {0, 1, 4095, 4096, 1 << 20, (1 << 20) + 1, 4 << 20, BYTES};
  for (size_t i = 0; i < 2 * TD_COUNTOF(sizes); i++) {
    int64_t size = sizes[i / 2];
    fill(original, (size_t)size, (unsigned)i);
    tensord_ref tensor = new_handle();
    if (i % 2) {
      succeed(put_pieces(*state, tensor, size, SIZE_MAX));
      succeed(tensord_get(*state, tensor, fetched, sizeof fetched, &plain, NULL));
    } else {
      cursor to = {fetched, .stop = SIZE_MAX, .announced = 99};
      succeed(tensord_put(*state, tensor, "u8", &size, 1, original, (size_t)size, &plain, NULL));
      succeed(tensord_get_to(*state, tensor, write_piece, &to, &plain, NULL));
      assert_int_equal(to.at, size);
      assert_int_equal(to.announced, size);
    }
    if (memcmp(original, fetched, (size_t)size) != 0) fail_msg("row %zu differs", i);
    succeed(tensord_drop(*state, &tensor, 1, &plain));
  }
}

static void a_failed_transfer_leaves_nothing_and_the_client_works_on(void **state) {
  uint64_t before = daemon_count(*state, "resident_tensors");
  tensord_ref tensor = new_handle();
  int64_t size = BYTES;
  expect(put_pieces(*state, tensor, BYTES, 3 << 20), TENSORD_CANCELLED, "reader");
  expect(put_pieces(*state, tensor, BYTES, BYTES), TENSORD_CANCELLED, "reader");
  expect(tensord_put(*state, tensor, "u8", &size, 1, original, BYTES - 1, &plain, NULL),
         TENSORD_INVALID_ARGUMENT, "needs 5242892 bytes");
  expect(tensord_put(*state, tensor, "u9", &size, 1, original, BYTES, &plain, NULL),
         TENSORD_INVALID_ARGUMENT, "u9");
  expect(put_pieces(*state, (tensord_ref){0}, 1, SIZE_MAX), TENSORD_INVALID_ARGUMENT, "a name");
  int64_t huge = INT64_C(1) << 50;
  expect(tensord_put_from(*state, tensor, "u8", &huge, 1, read_zeros, NULL, (uint64_t)huge, &plain,
                          NULL),
         TENSORD_RESOURCE_EXHAUSTED, "");
  tensord_call_options dry = {sizeof dry, .flags = TENSORD_CALL_DRY_RUN};
  expect(tensord_put(*state, tensor, "u8", NULL, 0, original, 1, &dry, NULL),
         TENSORD_INVALID_ARGUMENT, "dry run");
  expect_reason(tensord_get(*state, tensor, fetched, BYTES, &plain, NULL), "UNKNOWN_TENSOR");
  assert_int_equal(daemon_count(*state, "resident_tensors"), before);

  succeed(put_pieces(*state, tensor, BYTES, SIZE_MAX));
  expect_reason(put_pieces(*state, tensor, BYTES, SIZE_MAX), "HANDLE_IN_USE");
  expect(tensord_get(*state, tensor, fetched, BYTES - 1, &plain, NULL), TENSORD_INVALID_ARGUMENT,
         "room for");
  for (size_t stop = 0; stop < 2; stop++)
    expect(
        tensord_get_to(*state, tensor, write_piece, &(cursor){fetched, .stop = stop}, &plain, NULL),
        TENSORD_CANCELLED, "writer");
  succeed(tensord_drop(*state, &tensor, 1, &plain));
}

static void a_get_that_breaks_its_length_is_an_error(void **state) {
  (void)state;
  tensord_client *client = connect_to(mock_address);
  static const char *const rows[][2] = {
      {"long", "ran past"}, {"short", "stopped short"}, {"bare", "without the tensor's type"}};
  for (size_t i = 0; i < TD_COUNTOF(rows); i++)
    expect(tensord_get(client, (tensord_ref){.name = rows[i][0]}, fetched, 4, &plain, NULL),
           TENSORD_INTERNAL, rows[i][1]);
  tensord_close(client);
}

static void a_copy_keeps_the_value_that_a_name_had(void **state) {
  tensord_ref name = {.name = "copied"}, handle = new_handle();
  put_integer(*state, name, 1);
  succeed(tensord_copy(*state, name, handle, &plain, NULL));
  succeed(tensord_put(*state, name, "float32", (int64_t[]){2, 3}, 2, original, 24, &plain, NULL));
  assert_int_equal(get_integer(*state, handle), 1);
  succeed(tensord_move(*state, handle, "cpu", &plain, NULL));
  expect_reason(tensord_move(*state, handle, "cuda:7", &plain, NULL), "NO_DEVICE");

  tensord_info *info;
  succeed(tensord_describe(*state, name, &plain, &info));
  assert_int_equal(tensord_info_int(info, "shape", 1), 3);
  char *json = tensord_info_json(info);
  assert_mentions(json,
                  "\"dtype\": \"f32\", \"shape\": [2, 3], \"device\": \"cpu\", \"bytes\": 24");
  free(json);
  tensord_info_free(info);

  tensord_ref all[] = {name, handle, {.name = "absent"}};
  expect(tensord_drop(*state, all, 3, &plain), TENSORD_NOT_FOUND, "absent");
  assert_int_equal(get_integer(*state, handle), 1);
  succeed(tensord_drop(*state, all, 3,
                       &(tensord_call_options){sizeof plain, .flags = TENSORD_CALL_MISSING_OK}));
  expect_reason(tensord_describe(*state, name, &plain, &info), "UNKNOWN_TENSOR");
}

static void a_list_has_every_page(void **state) {
  enum { COUNT = 2500 }; /* A page has 1,000. */
  tensord_request *request = tensord_request_new_program();
  tensord_value input = tensord_request_add_tensor(request, "u8", NULL, 0, "", 1);
  char name[16];
  for (int i = 0; i < COUNT; i++) {
    snprintf(name, sizeof name, "row%04d", i);
    tensord_request_add_output(request, input);
    tensord_request_keep(request, (tensord_ref){.name = name});
  }
  succeed(call(*state, request, plain, NULL));
  put_integer(*state, (tensord_ref){.name = "other"}, 0);
  tensord_info *list;
  succeed(tensord_list(*state, "row", &plain, &list));
  assert_int_equal(tensord_info_count(list, "tensors"), COUNT);
  for (int i = 0; i < COUNT; i++) {
    snprintf(name, sizeof name, "row%04d", i);
    const tensord_info *ref =
        tensord_info_child(tensord_info_child(list, "tensors", (size_t)i), "ref", 0);
    assert_string_equal(tensord_info_string(ref, "name", 0), name);
  }
  tensord_info_free(list);
}

static void a_session_opens_when_needed_and_ends_with_its_client(void **state) {
  uint64_t sessions = daemon_count(*state, "sessions");
  uint64_t tensors = daemon_count(*state, "resident_tensors");
  tensord_client *client = connect_to(daemon_address);
  tensord_ref name = {.name = "lasting"}, handle = new_handle();
  put_integer(client, name, 7);
  succeed(call(client, addition(1, 2), plain, NULL));
  assert_int_equal(daemon_count(*state, "sessions"), sessions);
  put_integer(client, handle, 8);
  assert_int_equal(daemon_count(*state, "sessions"), sessions + 1);
  expect_reason(tensord_get(*state, handle, fetched, 8, &plain, NULL), "UNKNOWN_TENSOR");
  tensord_close(client);
  assert_int_equal(daemon_count(*state, "sessions"), sessions);
  assert_int_equal(daemon_count(*state, "resident_tensors"), tensors + 1);
  assert_int_equal(get_integer(*state, name), 7);
}

static void a_lease_is_renewed_until_the_client_stops(void **state) {
  (void)state;
  tensord_client *client = connect_with((tensord_connect_options){.lease = 1});
  tensord_ref handle = new_handle();
  put_integer(client, handle, 5);
  pause_ms(1600);
  assert_int_equal(get_integer(client, handle), 5);
  order("stop the client for 1.3 s");
  expect(tensord_get(client, handle, fetched, 8, &plain, NULL), TENSORD_NOT_FOUND, "session");
  put_integer(client, handle, 6);
  tensord_close(client);
}

static void *put_slowly(void *client) {
  int64_t size = 200 << 20;
  return tensord_put_from(client, new_handle(), "u8", &size, 1, read_zeros, &ended, (uint64_t)size,
                          &plain, NULL);
}

static void close_ends_a_transfer_on_another_thread(void **state) {
  (void)state;
  tensord_client *client = connect_to(daemon_address);
  pthread_t thread;
  assert_int_equal(pthread_create(&thread, NULL, put_slowly, client), 0);
  sem_wait(&ended);
  tensord_close(client);
  void *error;
  pthread_join(thread, &error);
  expect(error, TENSORD_CANCELLED, "cancelled");
}

static void after_a_restart_old_handles_fail_and_new_ones_work(void **state) {
  (void)state;
  tensord_client *clients[3];
  tensord_ref old = new_handle();
  for (int i = 0; i < 3; i++) put_integer(clients[i] = connect_to(daemon_address), old, 1);
  order("restart the daemon");
  tensord_info *info;
  expect_reason(tensord_describe(clients[0], old, &plain, &info), "SESSION_EXPIRED");
  put_integer(clients[1], new_handle(), 2);
  succeed(put_pieces(clients[2], new_handle(), BYTES, SIZE_MAX));
  for (int i = 0; i < 3; i++) {
    put_integer(clients[i], new_handle(), 3);
    expect_reason(tensord_describe(clients[i], old, &plain, &info), "SESSION_EXPIRED");
    expect_reason(tensord_get(clients[i], old, fetched, 8, &plain, NULL), "SESSION_EXPIRED");
    expect_reason(tensord_describe(clients[i], new_handle(), &plain, &info), "UNKNOWN_TENSOR");
    tensord_close(clients[i]);
  }
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  daemon_address = argv[1];
  mock_address = argv[2];
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(any_size_comes_back_equal_by_either_way),
      cmocka_unit_test(a_failed_transfer_leaves_nothing_and_the_client_works_on),
      cmocka_unit_test(a_get_that_breaks_its_length_is_an_error),
      cmocka_unit_test(a_copy_keeps_the_value_that_a_name_had),
      cmocka_unit_test(a_list_has_every_page),
      cmocka_unit_test(a_session_opens_when_needed_and_ends_with_its_client),
      cmocka_unit_test(a_lease_is_renewed_until_the_client_stops),
      cmocka_unit_test(close_ends_a_transfer_on_another_thread),
      cmocka_unit_test(after_a_restart_old_handles_fail_and_new_ones_work),
  };
  return cmocka_run_group_tests(tests, set_up, tear_down);
}
