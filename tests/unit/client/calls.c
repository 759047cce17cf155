#include "tests/unit/client/calls.h"

#include <stdio.h>
#include <time.h>

const char *daemon_address;

void expect(tensord_error *error, tensord_code code, const char *part) {
  if (tensord_error_code(error) != code)
    fail_msg("%s: %s", tensord_code_name(tensord_error_code(error)), tensord_error_message(error));
  assert_mentions(tensord_error_message(error), part);
  tensord_error_free(error);
}

void succeed(tensord_error *error) { expect(error, TENSORD_OK, ""); }

void expect_reason(tensord_error *error, const char *reason) {
  if (strcmp(tensord_error_reason(error), reason) != 0)
    fail_msg("%s, not %s: %s", tensord_error_reason(error), reason, tensord_error_message(error));
  tensord_error_free(error);
}

tensord_client *connect_with(tensord_connect_options options) {
  tensord_client *client;
  options.size = sizeof options;
  if (!options.address) options.address = daemon_address;
  succeed(tensord_connect(&options, &client));
  return client;
}

tensord_client *connect_to(const char *address) {
  return connect_with((tensord_connect_options){.address = address});
}

tensord_error *call(tensord_client *client, tensord_request *request, tensord_call_options options,
                    tensord_reply **out_reply) {
  tensord_reply *reply;
  options.size = sizeof options;
  tensord_error *error = tensord_call(client, request, &options, &reply);
  tensord_request_free(request);
  if (out_reply)
    *out_reply = reply;
  else
    tensord_reply_free(reply);
  return error;
}

const tensord_call_options plain = {.size = sizeof plain, .timeout = 60};

tensord_request *addition(int64_t a, int64_t b) {
  tensord_request *request = tensord_request_new("add");
  tensord_request_add_int(request, a);
  tensord_request_add_int(request, b);
  return request;
}

int64_t take_integer(tensord_reply *reply) {
  int64_t value = -1;
  if (reply)
    tensord_error_free(tensord_tensor_copy(tensord_reply_output(reply, 0), &value, sizeof value));
  tensord_reply_free(reply);
  return value;
}

sem_t ended;

void note(void *context, tensord_reply *reply, tensord_error *error) {
  outcome *out = context;
  *out = (outcome){out->calls + 1, take_integer(reply), error};
  sem_post(&ended);
}

tensord_ref new_handle(void) { return (tensord_ref){.handle = tensord_new_handle()}; }

void put_integer(tensord_client *client, tensord_ref as, int64_t value) {
  succeed(tensord_put(client, as, "i64", NULL, 0, &value, sizeof value, &plain, NULL));
}

int64_t get_integer(tensord_client *client, tensord_ref tensor) {
  int64_t value = -1;
  succeed(tensord_get(client, tensor, &value, sizeof value, &plain, NULL));
  return value;
}

void fill(uint8_t *data, size_t bytes, unsigned seed) {
  for (size_t i = 0; i < bytes; i++) data[i] = (uint8_t)((i + seed) % 251);
}

void order(const char *deed) {
  printf("order: %s\n", deed);
  fflush(stdout);
  assert_int_equal(getchar(), '\n');
}

void pause_ms(int milliseconds) {
  nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000L}, NULL);
}

int set_up(void **state) {
  *state = connect_to(daemon_address);
  return sem_init(&ended, 0, 0);
}

int tear_down(void **state) {
  tensord_close(*state);
  return sem_destroy(&ended);
}
