/* What the daemon tells systemd, in datagrams to NOTIFY_SOCKET. The variables are left set, since a
 * restart after a GPU fault needs them too. */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "kernels/base/clock.h"
#include "server/daemon/state.h"

/* So many looks fit in the watchdog's time, so one that finds a thread busy does no harm. */
enum { LOOKS_PER_TIMEOUT = 4 };
/* The watchdog's time for a restart, which loads every model and durable tensor. */
#define RESTART_US (INT64_C(15) * 60 * 1000000)

/* Returns 0 or an errno. */
static int send_to(int fd, const char *name, const char *text) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  size_t length = strlen(name);
  if (length >= sizeof address.sun_path) return ENAMETOOLONG;
  if (*name != '/' && *name != '@') return EAFNOSUPPORT;
  memcpy(address.sun_path, name, length);
  if (*name == '@') address.sun_path[0] = '\0';
  socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
  return sendto(fd, text, strlen(text), 0, (struct sockaddr *)&address, size) < 0 ? errno : 0;
}

static TD_PRINTF(2, 3) void tell(td_notifier *notifier, const char *format, ...) {
  if (!notifier->socket_name) return;
  char text[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  int failure = send_to(notifier->fd, notifier->socket_name, text);
  if (failure && !notifier->failing)
    td_log(TD_LOG_WARNING, "cannot write to NOTIFY_SOCKET, %s: %s",
           td_quote(notifier->socket_name).text, strerror(failure));
  notifier->failing = failure;
}

static int64_t read_number(const char *variable) {
  const char *text = getenv(variable);
  return text ? strtoll(text, NULL, 10) : 0;
}

int td_notify_init(td_daemon *d) {
  td_notifier *notifier = &d->notifier;
  uv_timer_init(&d->loop, &notifier->timer);
  const char *name = getenv("NOTIFY_SOCKET");
  if (!name || !*name) return 0;
  /* It is kept open, since clients may come to hold every other descriptor. */
  notifier->fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (notifier->fd < 0) return uv_translate_sys_error(errno);
  /* A busy systemd is waited for, but not for ever. */
  struct timeval patience = {.tv_sec = 1};
  setsockopt(notifier->fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  notifier->socket_name = name;
  int64_t owner = read_number("WATCHDOG_PID"), timeout_us = read_number("WATCHDOG_USEC");
  if (timeout_us > 0 && (!owner || owner == getpid())) notifier->watchdog_us = timeout_us;
  return 0;
}

void td_notify_close(td_daemon *d) {
  if (d->notifier.socket_name) close(d->notifier.fd);
}

static int64_t look_period_ms(const td_notifier *notifier) {
  return TD_MIN(TD_MAX(notifier->watchdog_us / 1000 / LOOKS_PER_TIMEOUT, 2), INT32_MAX);
}

int64_t td_notify_pulse_ms(const td_daemon *d) {
  return d->notifier.watchdog_us ? look_period_ms(&d->notifier) / 2 : 0;
}

/* That it runs at all shows that the loop does. */
static void feed_watchdog(uv_timer_t *timer) {
  td_daemon *d = timer->loop->data;
  if (td_rpc_server_has_pulse(d->server) && td_health_is_serving(&d->health))
    tell(&d->notifier, "WATCHDOG=1");
}

void td_notify_ready(td_daemon *d) {
  td_notifier *notifier = &d->notifier;
  if (d->restarted && notifier->watchdog_us)
    tell(notifier, "WATCHDOG_USEC=%" PRId64, notifier->watchdog_us);
  tell(notifier, "READY=1\nSTATUS=Serving on %s", td_engine_list_devices(d->engine).text);
  uint64_t period = (uint64_t)look_period_ms(notifier);
  if (notifier->watchdog_us) uv_timer_start(&notifier->timer, feed_watchdog, period, period);
}

static void tell_reloading(td_notifier *notifier, const char *more) {
  tell(notifier, "RELOADING=1\nMONOTONIC_USEC=%" PRId64 "%s", td_now_ns() / 1000, more);
}

/* The end of a reload must not be taken for the end of the start, or of a drain. */
void td_notify_reload(td_daemon *d, bool is_over) {
  if (!d->announced || d->drain_began_at) return;
  if (is_over)
    tell(&d->notifier, "READY=1");
  else
    tell_reloading(&d->notifier, "");
}

void td_notify_restarting(td_daemon *d) {
  td_notifier *notifier = &d->notifier;
  if (notifier->watchdog_us)
    tell(notifier, "WATCHDOG_USEC=%" PRId64, TD_MAX(notifier->watchdog_us, RESTART_US));
  tell_reloading(notifier, "\nSTATUS=Restarting after a GPU fault");
}

void td_notify_stopping(td_daemon *d) {
  uv_timer_stop(&d->notifier.timer);
  tell(&d->notifier, "STOPPING=1\nSTATUS=Draining");
}
