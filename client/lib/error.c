#include "client/lib/error.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct tensord_error {
  td_status code;
  const char *reason, *message;
  td_fate fate;
};

static const tensord_error no_memory = {TD_RESOURCE_EXHAUSTED, "OUT_OF_MEMORY", "out of memory",
                                        TD_FATE_FINAL};

static const char *general_reason(td_status code) {
  td_reason reason = td_general_reason(code);
  return reason == TD_REASON_INTERNAL ? td_status_name(code) : td_reason_name(reason);
}

tensord_error *td_client_error_new(td_status code, const char *reason, const char *message) {
  if (!*reason) reason = general_reason(code);
  size_t reason_bytes = strlen(reason) + 1, message_bytes = strlen(message) + 1;
  tensord_error *error = malloc(sizeof *error + reason_bytes + message_bytes);
  if (!error) return (tensord_error *)&no_memory;
  char *text = (char *)(error + 1);
  error->code = code;
  error->fate = TD_FATE_FINAL;
  error->reason = memcpy(text, reason, reason_bytes);
  error->message = memcpy(text + reason_bytes, message, message_bytes);
  return error;
}

tensord_error *td_outcome_error(const td_outcome *outcome) {
  tensord_error *error = td_client_error_new(outcome->code, outcome->reason, outcome->message);
  td_error_set_fate(error, outcome->fate);
  return error;
}

td_fate td_error_fate(const tensord_error *error) { return error ? error->fate : TD_FATE_FINAL; }

void td_error_set_fate(tensord_error *error, td_fate fate) {
  if (error != &no_memory) error->fate = fate;
}

tensord_error *td_client_error(td_status status, const td_error *err) {
  if (status == TD_OK) return NULL;
  return td_client_error_new(status, td_reason_name(err->reason), err->text);
}

tensord_error *td_null_error(const char *what) {
  td_error err;
  return td_client_error(td_fail(&err, TD_INVALID_ARGUMENT, "%s is NULL", what), &err);
}

tensord_error *td_memory_error(size_t bytes) {
  td_error err;
  return td_client_error(td_out_of_memory(&err, bytes), &err);
}

tensord_error *td_no_room_error(uint64_t bytes, size_t capacity) {
  td_error err;
  return td_client_error(
      td_fail(&err, TD_INVALID_ARGUMENT,
              "the tensor has %" PRIu64 " bytes, and there is room for %zu", bytes, capacity),
      &err);
}

tensord_error *td_bad_reply(const char *fault) {
  td_error err;
  return td_client_error(td_fail(&err, TD_INTERNAL, "bad reply: %s", fault), &err);
}

bool td_error_is(const tensord_error *error, td_reason reason) {
  return error && !strcmp(error->reason, td_reason_name(reason));
}

const char *tensord_code_name(tensord_code code) { return td_status_name((td_status)code); }

tensord_code tensord_error_code(const tensord_error *error) {
  return error ? (tensord_code)error->code : TENSORD_OK;
}

const char *tensord_error_reason(const tensord_error *error) { return error ? error->reason : ""; }

const char *tensord_error_message(const tensord_error *error) {
  return error ? error->message : "";
}

void tensord_error_free(tensord_error *error) {
  if (error != &no_memory) free(error);
}
