/* A line plot in inline SVG. Only its lines stretch with the page, so its text is the same size on
 * every screen, and it needs no script. */
#ifndef TD_BENCH_PLOT_H
#define TD_BENCH_PLOT_H

#include "client/cli/bench/report/axis.h"

enum { TD_MAX_LINES = 8 };

typedef struct {
  double x, y;      /* A y that is NaN leaves a gap. */
  const char *hint; /* Shown under the pointer, or NULL. */
} td_point;

typedef struct {
  const char *name;
  const char *style; /* Classes of page.css. */
  enum { TD_DRAW_LINE = 1, TD_DRAW_DOTS = 2, TD_DRAW_AREA = 4 } draw;
  td_point *points;
  size_t count, capacity;
} td_line;

typedef struct {
  const char *title, *caption;
  td_axis_kind x_kind, y_kind;
  const char *x_title, *y_title;
  const char *const *x_names;  /* For TD_AXIS_NAMED. */
  double x_end;                /* The x axis reaches at least this far. */
  td_line lines[TD_MAX_LINES]; /* The first is drawn on top. */
  size_t line_count;
  const td_breakdown *stages; /* Bands along TD_AXIS_ELAPSED, or NULL. */
  const char *limit_name;     /* A level line at limit, or NULL. */
  double limit;
} td_plot;

/* Adds a line with room for capacity points. */
td_line *td_plot_line(td_draft *draft, td_plot *plot, const char *name, const char *style,
                      unsigned draw, size_t capacity);

/* Without dots, a hint covers the plot's whole height, so the points must be in the order of x. */
void td_line_add(td_line *line, double x, double y, const char *hint);

/* Writes nothing if there is no point to draw. */
void td_plot_html(td_draft *draft, const td_plot *plot);

#endif
