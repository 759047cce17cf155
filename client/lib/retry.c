#include "client/lib/retry.h"

#include "client/lib/error.h"
#include "kernels/base/clock.h"

#define FIRST_PAUSE_NS (TD_SECOND_NS / 20)
#define LONGEST_PAUSE_NS TD_SECOND_NS

/* A daemon is back 10 s after a GPU fault, and dialling it and the last pause take one each. */
#define PATIENCE_NS (15 * TD_SECOND_NS)

static tensord_error *in_doubt(tensord_error *error) {
  td_error text;
  td_error_set(&text, 0, "%s; the request may or may not have taken effect",
               tensord_error_message(error));
  tensord_error *full = td_client_error_new((td_status)tensord_error_code(error),
                                            tensord_error_reason(error), text.text);
  tensord_error_free(error);
  return full;
}

/* From half of it to all of it. Clients that fail together differ in their clocks' lowest digits.
 */
static int64_t jitter(int64_t pause_ns, int64_t now) {
  uint64_t mixed = (uint64_t)now * UINT64_C(0x9e3779b97f4a7c15) >> 32;
  return pause_ns / 2 + (int64_t)(mixed % (uint64_t)(pause_ns / 2));
}

/* 0 for never. */
static int64_t next_time(td_retry *retry, tensord_client *client, const tensord_error *error) {
  int64_t now = td_now_ns();
  if (!retry->give_up_at) retry->give_up_at = now + PATIENCE_NS;
  retry->pause_ns =
      retry->pause_ns ? TD_MIN(2 * retry->pause_ns, LONGEST_PAUSE_NS) : FIRST_PAUSE_NS;
  if (now < retry->give_up_at) return now + jitter(retry->pause_ns, now);
  if (td_error_fate(error) != TD_FATE_BUSY) td_channel_give_up(client->channel);
  return 0;
}

tensord_error *td_retry_plan(td_retry *retry, tensord_client *client, td_effect effect,
                             int64_t deadline, tensord_error *error, int64_t *out_time) {
  td_fate fate = td_error_fate(error);
  bool doubtful = fate == TD_FATE_LOST && effect != TD_EFFECT_NONE;
  bool safe = effect != TD_EFFECT_UNREPEATABLE && !(doubtful && effect == TD_EFFECT_NAMES);
  *out_time =
      fate != TD_FATE_FINAL && safe && client->may_retry ? next_time(retry, client, error) : 0;
  if (!*out_time || (deadline && *out_time >= deadline)) {
    td_error_set_fate(error, TD_FATE_FINAL);
    return doubtful || (retry->doubt && fate != TD_FATE_FINAL) ? in_doubt(error) : error;
  }
  if (doubtful && !retry->doubt)
    retry->doubt = error;
  else
    tensord_error_free(error);
  return NULL;
}

typedef struct {
  sem_t ended;
  tensord_error *error;
} sleeper;

static void wake(void *context, const td_outcome *outcome) {
  sleeper *sleep = context;
  if (outcome->code != TD_DEADLINE_EXCEEDED) sleep->error = td_outcome_error(outcome);
  sem_post(&sleep->ended);
}

tensord_error *td_retry_wait(td_retry *retry, tensord_client *client, td_effect effect,
                             int64_t deadline, tensord_error *error) {
  sleeper sleep = {0};
  td_exchange_spec spec = {TD_METHOD_STATUS, .done = wake, .context = &sleep};
  if ((error = td_retry_plan(retry, client, effect, deadline, error, &spec.deadline))) return error;
  sem_init(&sleep.ended, 0, 0);
  td_error err;
  td_exchange *pause;
  error = td_client_error(td_pause_start(client->channel, &spec, &pause, &err), &err);
  if (!error) {
    td_sem_wait(&sleep.ended);
    td_exchange_release(pause);
  }
  sem_destroy(&sleep.ended);
  return error ? error : sleep.error;
}

bool td_retry_met_itself(const td_retry *retry, td_method method, const ProtobufCMessage *message,
                         const tensord_error *error) {
  return retry->doubt &&
         (td_error_is(error, TD_REASON_HANDLE_IN_USE) ||
          (td_error_is(error, TD_REASON_UNKNOWN_TENSOR) && td_retires_handles(method, message)));
}

tensord_error *td_retry_doubt(td_retry *retry, tensord_error *error) {
  tensord_error_free(error);
  error = retry->doubt;
  retry->doubt = NULL;
  return in_doubt(error);
}

void td_retry_end(td_retry *retry) { tensord_error_free(retry->doubt); }
