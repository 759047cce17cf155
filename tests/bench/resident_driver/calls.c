/* An f32 add of two tensors: large ones one at a time, and small ones many at once. */
#include <semaphore.h>
#include <stdlib.h>

#include "kernels/base/clock.h"
#include "tests/bench/resident_driver/driver.h"

enum { IN_FLIGHT = 64 };

typedef struct {
  const load *work;
  float *operands[2], *copy; /* With no copy, the sum is read where it lies. */
  tensord_request *request;
  tensord_stream *stream;
  int64_t start, stop;
  long answered;
  sem_t ended;
} adder;

static adder new_adder(const load *work, bool preshared) {
  adder add = {work, .request = tensord_request_new("add")};
  int64_t count = (int64_t)(work->bytes / sizeof(float));
  for (int i = 0; i < 2; i++) {
    add.operands[i] = new_elements(work, preshared);
    tensord_request_add_tensor(add.request, "f32", &count, 1, add.operands[i], work->bytes);
  }
  return add;
}

static void free_adder(adder *add, bool preshared) {
  tensord_request_free(add->request);
  for (int i = 0; i < 2 && !preshared; i++) free(add->operands[i]);
  free(add->copy);
}

static void take_sum(const adder *add, tensord_reply *reply, tensord_error *error) {
  must(error);
  const tensord_tensor *output = tensord_reply_output(reply, 0);
  const void *sum = add->copy;
  must(sum ? tensord_tensor_copy(output, add->copy, add->work->bytes)
           : tensord_tensor_data(output, &sum));
  size_t last = add->work->bytes / sizeof(float) - 1;
  check(((const float *)sum)[last] == 2 * add->operands[0][last], "the sum is wrong");
  tensord_reply_free(reply);
}

static void call_and_wait(const load *work, void *state) {
  tensord_reply *reply;
  tensord_error *error = tensord_call(work->client, ((adder *)state)->request, NULL, &reply);
  take_sum(state, reply, error);
}

static double one_at_a_time(const load *work, bool shared, bool preshared) {
  adder add = new_adder(work, preshared);
  if (!shared) add.copy = new_elements(work, false);
  double rate = repeat(work, call_and_wait, &add);
  check(shared == (tensord_shared_traffic(work->client) > 0), "the tensors took the other way");
  free_adder(&add, preshared);
  return rate;
}

double load_inline(const load *work) { return one_at_a_time(work, false, false); }
double load_shared(const load *work) { return one_at_a_time(work, true, false); }
double load_preshared(const load *work) { return one_at_a_time(work, true, true); }

static void send_one(adder *add, tensord_callback *callback) {
  must(add->stream
           ? tensord_stream_send(add->stream, add->request, callback, add)
           : tensord_call_async(add->work->client, add->request, NULL, callback, add, NULL));
}

static void count(void *context, tensord_reply *reply, tensord_error *error) {
  take_sum(context, reply, error);
  ((adder *)context)->answered++;
}

static void count_and_send(void *context, tensord_reply *reply, tensord_error *error) {
  adder *add = context;
  count(add, reply, error);
  if (td_now_ns() < add->stop)
    send_one(add, count_and_send);
  else
    sem_post(&add->ended);
}

/* With none in flight to keep up, one thread sends as fast as the stream takes them. */
static double many_at_once(const load *work, bool streamed, int in_flight) {
  adder add = new_adder(work, false);
  add.copy = new_elements(work, false);
  sem_init(&add.ended, 0, 0);
  call_and_wait(work, &add);
  if (streamed) must(tensord_stream_open(work->client, NULL, &add.stream));
  add.start = td_now_ns();
  add.stop = add.start + (int64_t)(work->seconds * 1e9);
  for (int i = 0; i < in_flight; i++) send_one(&add, count_and_send);
  for (int i = 0; i < in_flight; i++) sem_wait(&add.ended);
  while (td_now_ns() < add.stop) send_one(&add, count);
  tensord_stream_close(add.stream);
  double rate = (double)add.answered * 1e9 / (double)(td_now_ns() - add.start);
  free_adder(&add, false);
  return rate;
}

double load_calls(const load *work) { return many_at_once(work, false, IN_FLIGHT); }
double load_stream(const load *work) { return many_at_once(work, true, IN_FLIGHT); }
double load_stream_loop(const load *work) { return many_at_once(work, true, 0); }
