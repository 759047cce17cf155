#include "client/cli/progress.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "client/cli/terminal.h"
#include "kernels/base/clock.h"

enum { REDRAW_NS = 100000000, MOST_COLUMNS = 80, LEAST_CELLS = 5 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
  const char *label; /* NULL if there is no bar. */
  uint64_t done, total;
  int64_t began_ns, drawn_ns;
  int width; /* Of what is on the screen. */
} bar;

/* The last column stays free, since some terminals wrap as soon as it is written. */
static int usable_columns(void) {
  struct winsize size;
  bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col;
  return TD_MIN(known ? size.ws_col : MOST_COLUMNS, MOST_COLUMNS) - 1;
}

static void show(const char *text) {
  pid_t foreground = tcgetpgrp(STDERR_FILENO);
  if (foreground > 0 && foreground != getpgrp()) return;
  bar.width = usable_columns();
  dprintf(STDERR_FILENO, "\r%-*.*s", bar.width, bar.width, text);
}

static void draw(int64_t now) {
  static const char full[] = "########################################";
  bar.drawn_ns = now;
  double share = (double)bar.done / (double)bar.total;
  double seconds = (double)(now - bar.began_ns + 1) / 1e9;
  char head[32], tail[64], cells[MOST_COLUMNS] = "", text[sizeof head + sizeof tail + sizeof cells];
  int used = snprintf(head, sizeof head, "%s %3d%%", bar.label, (int)(share * 100));
  used += snprintf(tail, sizeof tail, " of %s, %10s/s", td_rough_size(bar.total).text,
                   td_rough_size((uint64_t)((double)bar.done / seconds)).text);
  int count = TD_MIN(usable_columns() - used - (int)sizeof "[]", (int)sizeof full - 1);
  if (count >= LEAST_CELLS)
    snprintf(cells, sizeof cells, " [%-*.*s]", count, (int)(share * count), full);
  snprintf(text, sizeof text, "%s%s%s", head, cells, tail);
  show(text);
}

void td_progress_begin(const char *label, uint64_t total_bytes) {
  if (!total_bytes || !isatty(STDERR_FILENO)) return;
  pthread_mutex_lock(&lock);
  bar = (__typeof__(bar)){.label = label, .total = total_bytes, .began_ns = td_now_ns()};
  draw(bar.began_ns);
  pthread_mutex_unlock(&lock);
}

void td_progress_add(uint64_t bytes) {
  pthread_mutex_lock(&lock);
  int64_t now = td_now_ns();
  bar.done += bytes;
  if (bar.label && (bar.done == bar.total || now - bar.drawn_ns >= REDRAW_NS)) draw(now);
  pthread_mutex_unlock(&lock);
}

void td_progress_show(const char *text) {
  pthread_mutex_lock(&lock);
  show(text);
  pthread_mutex_unlock(&lock);
}

void td_progress_end(void) {
  pthread_mutex_lock(&lock);
  if (bar.width) dprintf(STDERR_FILENO, "\r%*s\r", bar.width, "");
  bar.label = NULL;
  bar.width = 0;
  pthread_mutex_unlock(&lock);
}
