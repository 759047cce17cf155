/* The connection, and the thread that takes its events. */
#include <grpc/grpc_security.h>
#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#endif
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "client/lib/channel_internal.h"

/* Deferred work waits for no more events than this, however busy the queue is. */
enum { MAX_DEFERRAL = 64 };

static _Thread_local const td_channel *own_channel;

/* A call that fails early can end while the transport still holds its slices. Their destructor runs
 * deep inside gRPC and has no way to post an event, so that rare case is polled. */
static gpr_timespec next_wake(const td_channel *channel) {
  if (channel->deferred) return gpr_inf_past(GPR_CLOCK_MONOTONIC);
  if (!channel->lingering) return gpr_inf_future(GPR_CLOCK_MONOTONIC);
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_millis(1, GPR_TIMESPAN));
}

static void run_deferred(td_channel *channel) {
  for (td_event *event; (event = channel->deferred);) {
    channel->deferred = event->next_deferred;
    event->run(event, true);
  }
}

static void *run_queue(void *argument) {
  td_channel *channel = argument;
  own_channel = channel;
  for (int deferral = 0;;) {
    grpc_event next = grpc_completion_queue_next(channel->queue, next_wake(channel), NULL);
    if (next.type == GRPC_QUEUE_SHUTDOWN) return NULL;
    td_event *event = next.type == GRPC_OP_COMPLETE ? next.tag : NULL;
    if (event) event->run(event, next.success);
    deferral = channel->deferred ? deferral + 1 : 0;
    if (!event || deferral >= MAX_DEFERRAL) run_deferred(channel);
    td_deliver_returned(channel);
  }
}

#define INTEGER_ARG(name, number)                 \
  {                                               \
    GRPC_ARG_INTEGER, name, { .integer = number } \
  }

typedef struct {
  char text[sizeof(td_address_text) + sizeof "dns:///"];
} target;

static target make_target(const td_address *address) {
  target out;
  /* localhost gets plain text, so no resolver may say where it is. One scheme takes one family, and
   * gRPC dials a mapped address over IPv4. */
  if (!strcasecmp(address->host, "localhost"))
    snprintf(out.text, sizeof out.text, "ipv6:[::1]:%d,[::ffff:127.0.0.1]:%d", address->port,
             address->port);
  else /* With no scheme in front, a host named like one of gRPC's would pick that resolver. */
    snprintf(out.text, sizeof out.text, "%s%s", address->is_unix ? "" : "dns:///",
             td_format_address_uri(address).text);
  return out;
}

static grpc_channel *dial(const td_channel_settings *settings, td_watchdog *watchdog) {
  td_address_text authority = settings->address.is_unix ? (td_address_text){"localhost"}
                                                        : td_format_address(&settings->address);
  grpc_arg args[] = {
      INTEGER_ARG(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, -1),
      INTEGER_ARG(GRPC_ARG_ENABLE_HTTP_PROXY, !td_address_is_loopback(&settings->address)),
      /* Of gRPC's optional work on each call, only the deadline is wanted. */
      INTEGER_ARG(GRPC_ARG_MINIMAL_STACK, 1),
#ifdef GRPC_ARG_ENABLE_DEADLINE_CHECKS
      INTEGER_ARG(GRPC_ARG_ENABLE_DEADLINE_CHECKS, 1),
#endif
      INTEGER_ARG(GRPC_ARG_ENABLE_RETRIES, 0),
      INTEGER_ARG(GRPC_ARG_ENABLE_CHANNELZ, 0),
      INTEGER_ARG(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1),
      /* Each client has its own connection, and finds a restarted daemon within a second. */
      INTEGER_ARG(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1),
      INTEGER_ARG(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100),
      INTEGER_ARG(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000),
      /* Pings find a dead link under a call that waits. The daemon takes one every five seconds.
       * Turning them on also makes gRPC set TCP_USER_TIMEOUT. */
      INTEGER_ARG(GRPC_ARG_KEEPALIVE_TIME_MS, 10 * 1000),
      INTEGER_ARG(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0),
      INTEGER_ARG(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20 * 1000),
      td_watchdog_arg(watchdog),
      {GRPC_ARG_STRING, GRPC_ARG_PRIMARY_USER_AGENT_STRING, {.string = "libtensord/" TD_VERSION}},
      {GRPC_ARG_STRING, GRPC_ARG_DEFAULT_AUTHORITY, {.string = authority.text}},
      /* The last three are for loopback only. gRPC takes a busy machine for a long link, and then
       * reads so far ahead that the bytes have left the cache before they are used. */
      INTEGER_ARG(GRPC_ARG_HTTP2_BDP_PROBE, 0),
      INTEGER_ARG(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 4 << 20),
      INTEGER_ARG(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, (1 << 24) - 1),
  };
  size_t count = TD_COUNTOF(args) - (td_address_is_loopback(&settings->address) ? 0 : 3);
  grpc_ssl_pem_key_cert_pair identity = {settings->key_pem, settings->cert_pem};
  grpc_channel_credentials *credentials =
      settings->tls ? grpc_ssl_credentials_create(settings->ca_pem,
                                                  settings->cert_pem ? &identity : NULL, NULL, NULL)
                    : grpc_insecure_credentials_create();
  grpc_channel *channel = grpc_channel_create(make_target(&settings->address).text, credentials,
                                              &(grpc_channel_args){count, args});
  grpc_channel_credentials_release(credentials);
  return channel;
}

static void destroy(td_channel *channel) {
  td_watchdog_close(channel->watchdog);
  grpc_channel_destroy(channel->grpc);
  grpc_completion_queue_destroy(channel->queue);
  grpc_slice_unref(channel->authorization);
  grpc_slice_unref(channel->session);
  pthread_cond_destroy(&channel->drained);
  pthread_mutex_destroy(&channel->lock);
  free(channel);
}

static int set_up(td_channel *channel, const td_channel_settings *settings) {
  static const char *const paths[TD_METHOD_COUNT] = {
#define TD_METHOD(name, path, reply) path,
#include "client/lib/methods.def"
#undef TD_METHOD
  };
  /* gRPC is never shut down, since a reply holds its buffers and may outlive every client. */
  static pthread_once_t started = PTHREAD_ONCE_INIT;
  pthread_once(&started, grpc_init);

  channel->grpc = dial(settings, channel->watchdog);
  channel->queue = grpc_completion_queue_create_for_next(NULL);
  for (int i = 0; i < TD_METHOD_COUNT; i++)
    channel->methods[i] = grpc_channel_register_call(channel->grpc, paths[i], NULL, NULL);
  channel->session = grpc_slice_from_copied_string(settings->session);
  if (settings->token) {
    static const char scheme[] = "Bearer ";
    channel->authorization = grpc_slice_malloc(strlen(scheme) + strlen(settings->token));
    char *rest = mempcpy(GRPC_SLICE_START_PTR(channel->authorization), scheme, strlen(scheme));
    mempcpy(rest, settings->token, strlen(settings->token));
  }
  return pthread_create(&channel->thread, NULL, run_queue, channel);
}

static bool looks_like_hash(const char *token) {
  return token && strlen(token) == 64 && strspn(token, "0123456789abcdefABCDEF") == 64;
}

td_status td_channel_open(const td_channel_settings *settings, td_channel **out_channel,
                          td_error *err) {
  td_channel *channel = malloc(sizeof *channel);
  td_watchdog *watchdog = channel ? td_watchdog_new(channel) : NULL;
  if (!watchdog) {
    free(channel);
    return td_out_of_memory(err, sizeof *channel);
  }
  *channel = (td_channel){.address = td_format_address(&settings->address),
                          .tls = settings->tls,
                          .is_unix = settings->address.is_unix,
                          .has_ca = settings->ca_pem != NULL,
                          .has_cert = settings->cert_pem != NULL,
                          .token_is_hash = looks_like_hash(settings->token),
                          .watchdog = watchdog,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .drained = PTHREAD_COND_INITIALIZER};

  sigset_t before = td_block_signals(); /* gRPC starts threads too. */
  int cause = set_up(channel, settings);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (cause) {
    destroy(channel);
    return td_refuse(err, OUT_OF_MEMORY, "cannot start a thread: %s", strerror(cause));
  }
  *out_channel = channel;
  return TD_OK;
}

static void await_exchanges(td_channel *channel, bool cancel) {
  TD_ASSERT(!td_channel_is_own_thread(channel));
  pthread_mutex_lock(&channel->lock);
  channel->closing = true;
  td_exchange *exchange;
  if (cancel) LIST_FOREACH(exchange, &channel->exchanges, in_flight) td_exchange_cancel(exchange);
  while (!LIST_EMPTY(&channel->exchanges)) pthread_cond_wait(&channel->drained, &channel->lock);
  pthread_mutex_unlock(&channel->lock);
}

void td_channel_drain(td_channel *channel) { await_exchanges(channel, true); }

void td_channel_close(td_channel *channel) {
  await_exchanges(channel, false);
  grpc_completion_queue_shutdown(channel->queue);
  pthread_join(channel->thread, NULL);
  destroy(channel);
}

void td_channel_give_up(td_channel *channel) { channel->reached = false; }

bool td_channel_is_own_thread(const td_channel *channel) { return channel == own_channel; }
