#include "client/cli/top/view.h"

#include <string.h>

#include "client/cli/terminal.h"
#include "client/cli/top/snapshot.h"

enum {
  MOST_COLUMNS = 12,
  CELL_BYTES = 64,
  GAP = 2,
  LINE_BYTES = MOST_COLUMNS * (CELL_BYTES + GAP)
};

typedef enum { TEXT, COUNT, NUMBER, RATE, PERCENT, SIZE, DURATION } format;

typedef struct {
  const char *heading, *key;
  format format;
} column;

typedef struct {
  const char *key;
  column columns[MOST_COLUMNS + 1];
} table;

enum { DEVICES, TENANTS, SESSIONS, TABLES };

/* The columns that matter most come first, since a narrow screen loses the last. */
static const table tables[TABLES] = {
    [DEVICES] = {"devices",
                 {{"DEVICE", "name", TEXT},
                  {"BUSY", "busy", PERCENT},
                  {"QUEUED", "queued", COUNT},
                  {"RUNNING", "running", COUNT},
                  {"JOBS/S", "completed_per_second", RATE},
                  {"MEMORY", "memory_used", SIZE},
                  {"LIMIT", "memory_limit", SIZE},
                  {"TENSORS", "resident_tensors", COUNT},
                  {"DESCRIPTION", "description", TEXT}}},
    [TENANTS] = {"tenants",
                 {{"TENANT", "name", TEXT},
                  {"BUSY", "busy", PERCENT},
                  {"QUEUED", "queued", COUNT},
                  {"RUNNING", "running", COUNT},
                  {"REQ/S", "requests_per_second", RATE},
                  {"ERR/S", "errors_per_second", RATE},
                  {"MEMORY", "memory_used", SIZE},
                  {"WEIGHT", "weight", NUMBER},
                  {"SESSIONS", "sessions", COUNT},
                  {"DURABLE", "durable_bytes", SIZE}}},
    [SESSIONS] = {"sessions",
                  {{"SESSION", "number", COUNT},
                   {"TENANT", "tenant", TEXT},
                   {"MEMORY", "tensor_bytes", SIZE},
                   {"IDLE", "idle_seconds", DURATION},
                   {"DEVICE", "device", TEXT},
                   {"TENSORS", "tensors", COUNT},
                   {"SHM", "shared_memory_bytes", SIZE},
                   {"AGE", "age_seconds", DURATION},
                   {"LEASE", "lease_seconds", DURATION}}},
};

typedef struct {
  char text[CELL_BYTES];
} cell;

void td_make_printable(char *text) {
  for (; *text; text++)
    if (*text < ' ' || *text > '~') *text = '?';
}

/* What a tenant lacks is the sum over its devices. False for a rate that is not known yet. */
static bool read_figure(const json_t *row, const char *key, double *out_value) {
  *out_value = td_snapshot_number(row, key);
  if (json_object_get(row, key)) return json_is_number(json_object_get(row, key));
  const json_t *parts = json_object_get(row, "devices");
  bool known = false;
  for (size_t i = 0; i < json_array_size(parts); i++) {
    *out_value += td_snapshot_number(json_array_get(parts, i), key);
    known |= json_is_number(json_object_get(json_array_get(parts, i), key));
  }
  return known;
}

static void format_duration(cell *out, double seconds) {
  static const struct {
    long long seconds;
    char letter;
  } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
  long long whole = (long long)TD_MIN(TD_MAX(seconds, 0), 1e15);
  size_t i = 0;
  while (i + 1 < TD_COUNTOF(units) && whole < units[i].seconds) i++;
  if (i + 1 == TD_COUNTOF(units))
    snprintf(out->text, sizeof out->text, "%llds", whole);
  else
    snprintf(out->text, sizeof out->text, "%lld%c%02lld%c", whole / units[i].seconds,
             units[i].letter, whole % units[i].seconds / units[i + 1].seconds, units[i + 1].letter);
}

static cell cell_of(const json_t *row, const char *key, format how) {
  cell out = {"-"};
  double value;
  if (how == TEXT)
    snprintf(out.text, sizeof out.text, "%s", td_snapshot_text(row, key));
  else if (!read_figure(row, key, &value))
    return out;
  else if (how == COUNT && json_is_integer(json_object_get(row, key)))
    snprintf(out.text, sizeof out.text, "%lld", json_integer_value(json_object_get(row, key)));
  else if (how == COUNT || how == RATE)
    snprintf(out.text, sizeof out.text, "%.*f", how == RATE && value < 100, value);
  else if (how == NUMBER)
    snprintf(out.text, sizeof out.text, "%g", value);
  else if (how == PERCENT)
    snprintf(out.text, sizeof out.text, "%.0f%%", 100 * value);
  else if (how == SIZE)
    snprintf(out.text, sizeof out.text, "%s", td_rough_size((uint64_t)TD_MIN(value, 1e19)).text);
  else
    format_duration(&out, value);
  td_make_printable(out.text);
  return out;
}

typedef struct {
  const table *table;
  const json_t *rows;
  size_t first, count; /* Of the rows that are shown. */
  int widths[MOST_COLUMNS], column_count;
} layout;

/* A text in the last column may run off the edge, and no figure does. */
static void fit_columns(layout *l, int width) {
  int used = 0;
  for (const column *c = l->table->columns; c->heading; c++) {
    int wide = (int)strlen(c->heading), least = wide;
    for (size_t i = l->first; i < l->first + l->count; i++) {
      int length = (int)strlen(cell_of(json_array_get(l->rows, i), c->key, c->format).text);
      wide = TD_MAX(wide, length);
    }
    if (c->format != TEXT || c[1].heading) least = wide;
    if (l->column_count && used + least > width) return;
    l->widths[l->column_count++] = wide;
    used += wide + GAP;
  }
}

/* A NULL row gives the headings. */
static void put_row(const td_view *view, const layout *l, const json_t *row, td_line_style style) {
  char line[LINE_BYTES] = "";
  size_t used = 0;
  for (int i = 0; i < l->column_count; i++) {
    const column *c = &l->table->columns[i];
    cell value = cell_of(row, c->key, c->format);
    used += (size_t)snprintf(line + used, sizeof line - used, "%*s%*s", i ? GAP : 0, "",
                             c->format == TEXT ? -l->widths[i] : l->widths[i],
                             row ? value.text : c->heading);
  }
  while (used && line[used - 1] == ' ') line[--used] = '\0';
  view->put(view->context, style, line);
}

TD_PRINTF(2, 3) static void put_line(const td_view *view, const char *format_text, ...) {
  char line[LINE_BYTES];
  va_list args;
  va_start(args, format_text);
  vsnprintf(line, sizeof line, format_text, args);
  va_end(args);
  td_make_printable(line);
  view->put(view->context, TD_LINE_PLAIN, line);
}

/* The line above a table is blank, or says which of its rows are shown. */
static void put_table(const td_view *view, layout *l, size_t selected) {
  if (!l->count) return;
  size_t total = json_array_size(l->rows);
  if (selected < total && selected >= l->count) l->first = selected + 1 - l->count;
  fit_columns(l, view->width);
  if (l->count < total)
    put_line(view, "%s %zu-%zu of %zu", l->table->key, l->first + 1, l->first + l->count, total);
  else
    view->put(view->context, TD_LINE_PLAIN, "");
  put_row(view, l, NULL, TD_LINE_HEADING);
  for (size_t i = l->first; i < l->first + l->count; i++)
    put_row(view, l, json_array_get(l->rows, i), i == selected ? TD_LINE_SELECTED : TD_LINE_PLAIN);
}

/* The tables take a row each by turns, beginning with the one that has the selection. */
static void share_rows(layout layouts[TABLES], int lines, int first) {
  for (bool grew = true; grew;) {
    grew = false;
    for (int i = 0; i < TABLES; i++) {
      layout *l = &layouts[(first + i) % TABLES];
      int cost = l->count ? 1 : 3;
      if (l->count == json_array_size(l->rows) || cost > lines) continue;
      l->count++;
      lines -= cost;
      grew = true;
    }
  }
}

/* Returns how many lines it took. */
static int put_summary(const td_view *view, const json_t *snapshot) {
  size_t sessions = json_array_size(json_object_get(snapshot, "sessions"));
  put_line(view, "tensord %s, up %s, %s req/s, %s err/s, %zu session%s, seen as %s",
           cell_of(snapshot, "version", TEXT).text,
           cell_of(snapshot, "uptime_seconds", DURATION).text,
           cell_of(snapshot, "requests_per_second", RATE).text,
           cell_of(snapshot, "errors_per_second", RATE).text, sessions, sessions == 1 ? "" : "s",
           cell_of(snapshot, "tenant", TEXT).text);
  const json_t *unusable = json_object_get(snapshot, "unusable_devices");
  size_t count = TD_MIN(json_array_size(unusable), (size_t)view->height / 12);
  for (size_t i = 0; i < count; i++)
    put_line(view, "%s is unusable: %s", td_snapshot_text(json_array_get(unusable, i), "name"),
             td_snapshot_text(json_array_get(unusable, i), "reason"));
  return 1 + (int)count;
}

void td_view_draw(const td_view *view, const json_t *snapshot) {
  if (view->height < 1) return;
  layout layouts[TABLES];
  for (int i = 0; i < TABLES; i++)
    layouts[i] = (layout){&tables[i], .rows = json_object_get(snapshot, tables[i].key)};
  share_rows(layouts, view->height - put_summary(view, snapshot),
             view->selected == SIZE_MAX ? DEVICES : SESSIONS);
  for (int i = 0; i < TABLES; i++)
    put_table(view, &layouts[i], i == SESSIONS ? view->selected : SIZE_MAX);
}
