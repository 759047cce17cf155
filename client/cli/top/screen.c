#include "client/cli/top/screen.h"

#include <curses.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <term.h>
#include <unistd.h>

#include "client/cli/top/view.h"

enum { ESCAPE_DELAY_MS = 50 };

typedef struct {
  td_poller *poller;
  uint64_t selected; /* A session's number, which outlasts a change of order, or 0. */
  uint64_t era;      /* Of that number. */
  bool confirming;
  int row;
} screen;

/* A signal may come to any thread, so its handler only wakes the screen's. */
static atomic_int wake_event, ending_signal;

static void on_signal(int number) {
  if (number != SIGWINCH) ending_signal = number;
  eventfd_write(wake_event, 1); /* NOLINT(bugprone-signal-handler): it is write(). */
}

static void handle_signals(void (*handler)(int)) {
  static const int numbers[] = {SIGWINCH, SIGINT, SIGTERM, SIGHUP, SIGQUIT};
  for (size_t i = 0; i < TD_COUNTOF(numbers); i++)
    if (signal(numbers[i], handler) == SIG_IGN) signal(numbers[i], SIG_IGN);
}

bool td_screen_is_available(void) {
  int problem;
  if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO) ||
      setupterm(NULL, STDOUT_FILENO, &problem) != OK)
    return false;
  bool moves = cursor_address != NULL;
  del_curterm(cur_term);
  return moves;
}

static const json_t *sessions_of(const screen *s) {
  return json_object_get(s->poller->snapshot, "sessions");
}

static uint64_t number_at(const screen *s, size_t index) {
  return (uint64_t)json_integer_value(
      json_object_get(json_array_get(sessions_of(s), index), "number"));
}

/* A selection whose session has gone is dropped, and never moves to another. */
static size_t selected_index(screen *s) {
  for (size_t i = 0; s->era == s->poller->era && i < json_array_size(sessions_of(s)); i++)
    if (number_at(s, i) == s->selected) return i;
  s->selected = 0;
  s->confirming = false;
  return SIZE_MAX;
}

static bool is_admin(const json_t *snapshot) {
  const json_t *tenants = json_object_get(snapshot, "tenants");
  for (size_t i = 0; i < json_array_size(tenants); i++) {
    const json_t *tenant = json_array_get(tenants, i);
    if (!strcmp(td_snapshot_text(tenant, "name"), td_snapshot_text(snapshot, "tenant")))
      return json_is_true(json_object_get(tenant, "admin"));
  }
  return false;
}

static void put(void *context, td_line_style style, const char *line) {
  static const attr_t looks[] = {
      [TD_LINE_PLAIN] = A_NORMAL, [TD_LINE_HEADING] = A_BOLD, [TD_LINE_SELECTED] = A_REVERSE};
  screen *s = context;
  attrset(looks[style]);
  mvaddnstr(s->row++, 0, line, COLS);
  attrset(A_NORMAL);
}

static void draw_footer(screen *s, size_t index) {
  const td_poller *poller = s->poller;
  const json_t *session = json_array_get(sessions_of(s), index);
  char line[512];
  if (poller->trouble[0])
    snprintf(line, sizeof line, "Out of date, trying again: %s", poller->trouble);
  else if (s->confirming)
    snprintf(line, sizeof line, "Evict session %" PRIu64 " of %s? (y/n) Its tensors are freed.",
             s->selected, td_snapshot_text(session, "tenant"));
  else if (poller->notice[0])
    snprintf(line, sizeof line, "%s", poller->notice);
  else
    snprintf(line, sizeof line, "q quit   up/down select a session%s",
             is_admin(poller->snapshot) ? "   e evict it" : "");
  td_make_printable(line);
  s->row = LINES - 1;
  put(s, poller->trouble[0] || s->confirming ? TD_LINE_SELECTED : TD_LINE_PLAIN, line);
}

static void draw(screen *s) {
  size_t index = selected_index(s);
  erase();
  s->row = 0;
  td_view_draw(&(td_view){COLS, LINES - 1, index, put, s}, s->poller->snapshot);
  draw_footer(s, index);
  refresh();
}

static void move_selection(screen *s, long steps) {
  long count = (long)json_array_size(sessions_of(s));
  if (!count) return;
  size_t index = selected_index(s);
  long target = (index == SIZE_MAX ? -1 : (long)index) + steps;
  s->selected = number_at(s, (size_t)TD_MAX(TD_MIN(target, count - 1), 0));
  s->era = s->poller->era;
}

static void ask_to_evict(screen *s) {
  td_poller *poller = s->poller;
  bool admin = is_admin(poller->snapshot);
  s->confirming = admin && s->selected && !poller->trouble[0];
  if (!s->confirming)
    snprintf(poller->notice, sizeof poller->notice, "%s",
             admin ? "Select a session first, with up and down." : "Only an admin may evict.");
}

/* Returns false to quit. */
static bool take_key(screen *s, int key) {
  if (key == KEY_RESIZE) return true;
  selected_index(s);
  s->poller->notice[0] = '\0';
  if (s->confirming && (key == 'y' || key == 'Y')) td_poller_evict(s->poller, s->selected);
  s->confirming = false;
  long page = TD_MAX(LINES / 2, 1), all = (long)json_array_size(sessions_of(s));
  switch (key) {
    case 'q':
    case 'Q': return false;
    case 'e': ask_to_evict(s); break;
    case 'j':
    case KEY_DOWN: move_selection(s, 1); break;
    case 'k':
    case KEY_UP: move_selection(s, -1); break;
    case KEY_NPAGE: move_selection(s, page); break;
    case KEY_PPAGE: move_selection(s, -page); break;
    case KEY_END: move_selection(s, all); break;
    case KEY_HOME: move_selection(s, -all); break;
    case '\f': clearok(curscr, TRUE); break;
    default: break;
  }
  return true;
}

static void follow_size(void) {
  struct winsize size;
  if (!ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) && size.ws_row && size.ws_col &&
      is_term_resized(size.ws_row, size.ws_col))
    resizeterm(size.ws_row, size.ws_col);
}

/* Returns false once there is nothing more to wait for. */
static bool await_news(const td_poller *poller) {
  struct pollfd watched[] = {{STDIN_FILENO, .events = POLLIN}, {poller->changed, .events = POLLIN}};
  eventfd_t count;
  poll(watched, TD_COUNTOF(watched), -1);
  eventfd_read(poller->changed, &count);
  return !ending_signal && !(watched[0].revents & (POLLHUP | POLLERR | POLLNVAL));
}

int td_screen_run(td_poller *poller) {
  screen s = {.poller = poller};
  wake_event = poller->changed;
  handle_signals(on_signal);
  initscr();
  cbreak();
  noecho();
  nodelay(stdscr, TRUE);
  keypad(stdscr, TRUE);
  set_escdelay(ESCAPE_DELAY_MS);
  curs_set(0);
  bool going = true;
  do {
    follow_size();
    pthread_mutex_lock(&poller->lock);
    for (int key; going && (key = getch()) != ERR;) going = take_key(&s, key);
    draw(&s);
    pthread_mutex_unlock(&poller->lock);
  } while (going && await_news(poller));
  endwin();
  handle_signals(SIG_DFL);
  return ending_signal;
}
