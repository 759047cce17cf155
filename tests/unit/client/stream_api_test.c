/* Streams. Usage: stream_api_test DAEMON MOCK.
 *
 * The mock never answers "stall", and answers "other" under another request's id. */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/unit/client/calls.h"

enum { WINDOW = 1024 };

static const char *mock_address;

static tensord_stream *open_stream(tensord_client *client) {
  tensord_stream *stream;
  succeed(tensord_stream_open(client, &plain, &stream));
  return stream;
}

static tensord_error *send(tensord_stream *stream, tensord_request *request,
                           tensord_callback *callback, void *context) {
  tensord_error *error = tensord_stream_send(stream, request, callback, context);
  tensord_request_free(request);
  return error;
}

static void forget_endings(void) {
  while (sem_trywait(&ended) == 0) continue;
}

static void a_lone_request_is_answered_with_none_behind_it(void **state) {
  tensord_stream *stream = open_stream(*state);
  for (int i = 0; i < 3; i++) {
    outcome out = {0};
    succeed(send(stream, addition(i, 1), note, &out));
    sem_wait(&ended);
    assert_int_equal(out.value, i + 1);
  }
  tensord_stream_close(stream);
}

static void requests_chain_without_waiting_and_a_failure_ends_nothing(void **state) {
  enum { STEPS = 3 * WINDOW };
  static outcome outcomes[STEPS];
  outcome failed = {0};
  tensord_ref total = new_handle();
  put_integer(*state, total, 0);
  tensord_stream *stream = open_stream(*state);
  for (int64_t i = 0; i < STEPS; i++) {
    tensord_request *step = tensord_request_new_program();
    tensord_value terms[] = {tensord_request_add_ref(step, total),
                             tensord_request_add_tensor(step, "i64", NULL, 0, &i, sizeof i)};
    tensord_value sum = tensord_request_add_node(step, "add", terms, 2);
    tensord_request_add_output(step, sum);
    tensord_request_add_output(step, sum);
    tensord_request_drop(step, total.handle);
    tensord_request_keep(step, total = new_handle());
    succeed(send(stream, step, note, &outcomes[i]));
    if (i == 100) succeed(send(stream, tensord_request_new("sigmod"), note, &failed));
  }
  tensord_stream_close(stream);
  forget_endings();
  expect_reason(failed.error, "UNKNOWN_OP");
  for (int i = 0; i < STEPS; i++) {
    succeed(outcomes[i].error);
    assert_int_equal(outcomes[i].calls, 1);
    assert_int_equal(outcomes[i].value, i * (i + 1) / 2);
  }
}

typedef struct {
  tensord_stream *stream;
  int64_t count;
  tensord_error *error;
} counter;

static void count_on(void *context, tensord_reply *reply, tensord_error *error) {
  counter *run = context;
  run->count = take_integer(reply);
  run->error = error;
  if (!error && run->count < 50)
    run->error = send(run->stream, addition(run->count, 1), count_on, run);
}

static void *start_counting(void *context) {
  counter *run = context;
  return send(run->stream, addition(0, 1), count_on, run);
}

static void threads_and_callbacks_send_and_close_waits_for_them(void **state) {
  tensord_stream *stream = open_stream(*state);
  counter runs[4];
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) {
    runs[i] = (counter){.stream = stream};
    assert_int_equal(pthread_create(&threads[i], NULL, start_counting, &runs[i]), 0);
  }
  for (int i = 0; i < 4; i++) {
    void *error;
    pthread_join(threads[i], &error);
    succeed(error);
  }
  tensord_stream_close(stream);
  for (int i = 0; i < 4; i++) {
    succeed(runs[i].error);
    assert_int_equal(runs[i].count, 50);
  }
}

typedef struct {
  tensord_stream *stream;
  int64_t bytes; /* Of each request's tensor. */
  int sent;
  atomic_int cancelled;
  tensord_error *refusal;
} flood;

static void count_cancelled(void *context, tensord_reply *reply, tensord_error *error) {
  ((flood *)context)->cancelled += tensord_error_code(error) == TENSORD_CANCELLED;
  tensord_reply_free(reply);
  tensord_error_free(error);
}

static void send_until_refused(void *context, tensord_reply *reply, tensord_error *error) {
  static const char zeros[16 << 20];
  flood *run = context;
  tensord_reply_free(reply);
  tensord_error_free(error);
  tensord_request *request = tensord_request_new("stall");
  tensord_request_add_tensor(request, "u8", &run->bytes, 1, zeros, (size_t)run->bytes);
  while (run->sent <= WINDOW &&
         !(run->refusal = tensord_stream_send(run->stream, request, count_cancelled, run)))
    run->sent++;
  tensord_request_free(request);
  sem_post(&ended);
}

static void a_stream_holds_only_so_much(void **state) {
  (void)state;
  static const int rows[][2] = {{1, WINDOW}, {16 << 20, 4}};
  tensord_client *client = connect_to(mock_address);
  for (size_t i = 0; i < TD_COUNTOF(rows); i++) {
    flood run = {open_stream(client), .bytes = rows[i][0]};
    tensord_request *request = addition(1, 2);
    succeed(tensord_call_async(client, request, &plain, send_until_refused, &run, NULL));
    tensord_request_free(request);
    sem_wait(&ended);
    expect_reason(run.refusal, "QUEUE_FULL");
    assert_int_equal(run.sent, rows[i][1]);
    tensord_stream_cancel(run.stream);
    expect(send(run.stream, addition(1, 2), note, NULL), TENSORD_CANCELLED, "cancelled");
    tensord_stream_close(run.stream);
    assert_int_equal(run.cancelled, run.sent);
  }
  tensord_close(client);
}

static void every_way_of_ending_answers_what_was_sent(void **state) {
  (void)state;
  tensord_client *client = connect_to(mock_address);
  tensord_stream *streams[3] = {open_stream(client), open_stream(client)};
  outcome outcomes[3] = {0};
  succeed(send(streams[0], tensord_request_new("stall"), note, &outcomes[0]));
  succeed(send(streams[1], tensord_request_new("other"), note, &outcomes[1]));
  succeed(tensord_stream_open(client, &(tensord_call_options){sizeof plain, .timeout = 0.5},
                              &streams[2]));
  succeed(send(streams[2], tensord_request_new("stall"), note, &outcomes[2]));
  for (int i = 0; i < 2; i++) sem_wait(&ended);
  tensord_close(client);
  assert_int_equal(sem_trywait(&ended), 0);
  static const tensord_code codes[] = {TENSORD_CANCELLED, TENSORD_INTERNAL,
                                       TENSORD_DEADLINE_EXCEEDED};
  for (int i = 0; i < 3; i++) {
    expect(outcomes[i].error, codes[i], "");
    expect(send(streams[i], addition(1, 2), note, NULL), codes[i], "");
    tensord_stream_close(streams[i]);
  }
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  daemon_address = argv[1];
  mock_address = argv[2];
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_lone_request_is_answered_with_none_behind_it),
      cmocka_unit_test(requests_chain_without_waiting_and_a_failure_ends_nothing),
      cmocka_unit_test(threads_and_callbacks_send_and_close_waits_for_them),
      cmocka_unit_test(a_stream_holds_only_so_much),
      cmocka_unit_test(every_way_of_ending_answers_what_was_sent),
  };
  return cmocka_run_group_tests(tests, set_up, tear_down);
}
