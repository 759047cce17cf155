#include "client/cli/bench/report/plot.h"

#include <math.h>
#include <string.h>

/* Characters that fit along the x axis of a plot, and of one on a phone. */
enum { WIDE_CHARACTERS = 62, NARROW_CHARACTERS = 36 };

typedef struct {
  td_draft *draft;
  FILE *out;
  td_axis x, y;
} canvas;

td_line *td_plot_line(td_draft *draft, td_plot *plot, const char *name, const char *style,
                      unsigned draw, size_t capacity) {
  TD_ASSERT(plot->line_count < TD_MAX_LINES);
  td_line *line = &plot->lines[plot->line_count++];
  *line = (td_line){.name = name, .style = style, .draw = draw};
  line->points = td_draft_alloc(draft, capacity, sizeof *line->points);
  line->capacity = line->points ? capacity : 0;
  return line;
}

void td_line_add(td_line *line, double x, double y, const char *hint) {
  if (line->count < line->capacity) line->points[line->count++] = (td_point){x, y, hint};
}

/* In percent of the plot, from its top left corner. */
static double across(const canvas *c, double x) { return 100 * td_axis_place(&c->x, x); }
static double down(const canvas *c, double y) { return 100 - 100 * td_axis_place(&c->y, y); }

static bool is_drawn(const td_point *point) { return isfinite(point->x) && isfinite(point->y); }

static bool fit_axes(canvas *c, const td_plot *plot) {
  double right = plot->x_end, bottom = INFINITY, top = 0;
  for (const td_line *line = plot->lines; line < plot->lines + plot->line_count; line++) {
    for (size_t i = 0; i < line->count; i++) {
      if (!is_drawn(&line->points[i])) continue;
      right = fmax(right, line->points[i].x);
      bottom = fmin(bottom, line->points[i].y);
      top = fmax(top, line->points[i].y);
    }
  }
  if (isinf(bottom)) return false;
  if (plot->limit_name) {
    bottom = fmin(bottom, plot->limit);
    top = fmax(top, plot->limit);
  }
  c->x = td_axis_fit(c->draft, plot->x_kind, 0, right, plot->x_names);
  c->y = td_axis_fit(c->draft, plot->y_kind, bottom, top, NULL);
  return true;
}

static void put_label(const canvas *c, const char *style, double x, double y, const char *text) {
  td_put_element(
      c->draft, td_say(c->draft, "text class=\"%s\" x=\"%.2f%%\" y=\"%.2f%%\"", style, x, y), text);
}

static void put_level(const canvas *c, const char *style, double y) {
  fprintf(c->out, "<line class=\"%s\" x2=\"100%%\" y1=\"%.2f%%\" y2=\"%.2f%%\"/>", style, y, y);
}

/* Every how many ticks a label fits, if the axis is as long as this many characters. */
static size_t label_stride(const canvas *c, size_t characters) {
  size_t longest = 0, stride = 1;
  double closest = 100;
  for (size_t i = 0; i < c->x.tick_count; i++) {
    longest = TD_MAX(longest, strlen(c->x.ticks[i].label));
    if (i)
      closest = fmin(closest, across(c, c->x.ticks[i].value) - across(c, c->x.ticks[i - 1].value));
  }
  while (stride < c->x.tick_count &&
         (double)(stride * characters) * closest / 100 < (double)longest + 1)
    stride++;
  return stride;
}

static void put_axes(const canvas *c) {
  for (size_t i = 0; i < c->y.tick_count; i++) {
    put_level(c, "grid", down(c, c->y.ticks[i].value));
    put_label(c, "y", 0, down(c, c->y.ticks[i].value), c->y.ticks[i].label);
  }
  size_t wide = label_stride(c, WIDE_CHARACTERS), narrow = label_stride(c, NARROW_CHARACTERS);
  for (size_t i = 0; i < c->x.tick_count; i++) {
    double x = across(c, c->x.ticks[i].value);
    fprintf(c->out, "<line class=\"grid\" x1=\"%.2f%%\" x2=\"%.2f%%\" y2=\"100%%\"/>", x, x);
    if (i % wide && i % narrow) continue;
    put_label(c,
              i % wide     ? "x narrow-only"
              : i % narrow ? "x wide-only"
                           : "x",
              x, 100, c->x.ticks[i].label);
  }
  put_level(c, "base", 100);
}

/* A band is an SVG of its own, which clips a name that is too long for it. */
static void put_stages(const canvas *c, const td_breakdown *stages) {
  double start = 0;
  for (size_t i = 0; i < stages->count; i++) {
    double end = start + (double)stages->items[i].scheduled_ns;
    double left = across(c, start), width = across(c, end) - left;
    start = end;
    if (width <= 0) continue;
    fprintf(c->out,
            "<svg class=\"stage%s\" x=\"%.2f%%\" y=\"-20\" width=\"%.2f%%\" height=\"240\">",
            i % 2 ? " odd" : "", left, width);
    td_put_element(c->draft, "title", stages->items[i].name);
    fputs("<rect width=\"100%\" height=\"100%\"/>", c->out);
    td_put_element(c->draft, "text x=\"4\" y=\"13\"", stages->items[i].name);
    fputs("</svg>", c->out);
  }
}

/* A stretch starts with a step of no length, so that a point between two gaps shows. */
static void put_path(const canvas *c, const td_line *line, bool filled) {
  fprintf(c->out, "<path class=\"%s %s\" d=\"", filled ? "area" : "line", line->style);
  for (size_t i = 0; i < line->count; i++) {
    const td_point *point = &line->points[i];
    if (!is_drawn(point)) continue;
    double x = across(c, point->x), y = down(c, point->y);
    if (!i || !is_drawn(point - 1)) fprintf(c->out, "M%.2f %.2f", x, filled ? 100 : y);
    fprintf(c->out, "L%.2f %.2f", x, y);
    if (filled && (i + 1 == line->count || !is_drawn(point + 1))) fputs("V100Z", c->out);
  }
  fputs("\"/>\n", c->out);
}

static void put_dots(const canvas *c, const td_line *line) {
  fprintf(c->out, "<g class=\"dots %s%s\">", line->style, line->count > 40 ? " many" : "");
  for (size_t i = 0; i < line->count; i++) {
    const td_point *point = &line->points[i];
    if (!is_drawn(point)) continue;
    fprintf(c->out, "<circle cx=\"%.2f%%\" cy=\"%.2f%%\" r=\"%d\">", across(c, point->x),
            down(c, point->y), line->count > 40 ? 3 : 4);
    if (point->hint) td_put_element(c->draft, "title", point->hint);
    fputs("</circle>", c->out);
  }
  fputs("</g>\n", c->out);
}

static void put_hint_columns(const canvas *c, const td_line *line) {
  for (size_t i = 0; i < line->count; i++) {
    const td_point *point = &line->points[i];
    if (!point->hint) continue;
    double x = across(c, point->x);
    double left = i ? (x + across(c, point[-1].x)) / 2 : 0;
    double right = i + 1 < line->count ? (x + across(c, point[1].x)) / 2 : 100;
    fprintf(c->out, "<rect class=\"hint\" x=\"%.2f%%\" width=\"%.2f%%\" height=\"100%%\">", left,
            right - left);
    td_put_element(c->draft, "title", point->hint);
    fputs("</rect>", c->out);
  }
}

static void put_lines(const canvas *c, const td_plot *plot) {
  fputs("<svg class=\"lines\" viewBox=\"0 0 100 100\" preserveAspectRatio=\"none\">\n", c->out);
  for (size_t i = plot->line_count; i-- > 0;) {
    if (plot->lines[i].draw & TD_DRAW_AREA) put_path(c, &plot->lines[i], true);
    if (plot->lines[i].draw & TD_DRAW_LINE) put_path(c, &plot->lines[i], false);
  }
  fputs("</svg>", c->out);
  for (size_t i = plot->line_count; i-- > 0;)
    (plot->lines[i].draw & TD_DRAW_DOTS ? put_dots : put_hint_columns)(c, &plot->lines[i]);
}

static void put_legend(const canvas *c, const td_plot *plot) {
  fputs("<div class=\"legend\">", c->out);
  td_put_element(c->draft, "span",
                 td_say(c->draft, "%s%s", plot->y_title, c->y.logarithmic ? " (log scale)" : ""));
  fputs("<ul>", c->out);
  for (size_t i = 0; i < plot->line_count && plot->line_count > 1; i++)
    td_put_element(c->draft, td_say(c->draft, "li class=\"%s\"", plot->lines[i].style),
                   plot->lines[i].name);
  fputs("</ul></div>", c->out);
}

void td_plot_html(td_draft *draft, const td_plot *plot) {
  canvas c = {.draft = draft, .out = draft->out};
  if (!fit_axes(&c, plot)) return;
  bool staged = plot->stages && plot->stages->count;
  fputs("<figure class=\"card\"><figcaption>", c.out);
  td_put_element(draft, "h3", plot->title);
  td_put_element(draft, "p", plot->caption);
  fputs("</figcaption>", c.out);
  put_legend(&c, plot);
  fprintf(c.out, "<div class=\"plot%s\">", staged ? " staged" : "");
  fputs("<svg width=\"100%\" height=\"220\" role=\"img\" aria-label=\"", c.out);
  td_put_escaped(draft, plot->title);
  fputs("\">\n", c.out);
  if (staged) put_stages(&c, plot->stages);
  put_axes(&c);
  if (plot->limit_name) {
    put_level(&c, "limit", down(&c, plot->limit));
    put_label(&c, "limit", 0, down(&c, plot->limit), plot->limit_name);
  }
  put_lines(&c, plot);
  fputs("</svg></div>", c.out);
  td_put_element(draft, "p class=\"x-title\"", plot->x_title);
  fputs("</figure>\n", c.out);
}
