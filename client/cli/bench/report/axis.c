#include "client/cli/bench/report/axis.h"

#include <math.h>

typedef struct {
  double size;
  const char *suffix;
} unit;

/* Each list falls, and ends with a size of 1. */
static const unit amounts[] = {{1e9, "G"}, {1e6, "M"}, {1e3, "k"}, {1, ""}};
static const unit clock_times[] = {{3600e9, " h"}, {60e9, " min"}, {1e9, " s"},
                                   {1e6, " ms"},   {1e3, " µs"},   {1, " ns"}};
static const unit *const latencies = clock_times + 2;

static const unit *unit_for(const unit *units, double value) {
  while (units->size > 1 && value < units->size) units++;
  return units;
}

static void add_tick(td_axis *axis, double value, const char *label) {
  if (axis->tick_count == TD_MAX_TICKS) return;
  axis->ticks[axis->tick_count].value = value;
  axis->ticks[axis->tick_count++].label = label;
}

static void add_tick_in(td_draft *draft, td_axis *axis, double value, const unit *in) {
  add_tick(axis, value, value ? td_say(draft, "%g%s", value / in->size, in->suffix) : "0");
}

/* 1, 2, 5, 10, 20 and so on, with 1 at index 0. */
static double round_number(int index) {
  static const double leads[] = {1, 2, 5};
  int decade = (int)floor(index / 3.0);
  return leads[index - 3 * decade] * pow(10, decade);
}

/* The index of the least round number that is not under value, which is positive. */
static int round_up(double value) {
  int index = 3 * (int)floor(log10(value));
  while (round_number(index) < value * (1 - 1e-9)) index++;
  return index;
}

static void fit_linear(td_draft *draft, td_axis *axis, double most, const unit *units) {
  bool exact = axis->kind == TD_AXIS_ELAPSED;
  if (most <= 0) most = 1;
  const unit *in = unit_for(units, exact ? most / 3 : most);
  double step = in->size * round_number(round_up(most / in->size / (exact ? 8 : 6)));
  /* A run that ends just short of a tick keeps it. */
  int steps = (int)(exact ? floor(most / step + 0.02) : ceil(most / step - 1e-9));
  axis->high = fmax(most, steps * step);
  for (int i = 0; i <= steps; i++) add_tick_in(draft, axis, i * step, in);
}

static void fit_logarithmic(td_draft *draft, td_axis *axis, double least, double most) {
  int first = round_up(least), last = round_up(most);
  if (round_number(first) > least) first--;
  axis->logarithmic = true;
  axis->low = log10(round_number(first));
  axis->high = log10(round_number(last));
  int stride = last - first <= 7 ? 1 : last - first <= 24 ? 3 : 9;
  for (int i = first; i <= last; i++)
    if (i % stride == 0)
      add_tick_in(draft, axis, round_number(i), unit_for(latencies, round_number(i)));
}

static double nines(double share) { return -log10(fmax(1 - share, 1e-12)); }

static void fit_percentiles(td_draft *draft, td_axis *axis, double most) {
  axis->high = fmax(1, nines(most));
  add_tick(axis, 0, "0");
  if (axis->high < 2.5) add_tick(axis, 0.5, "p50");
  for (int i = 1; i <= axis->high + 1e-3; i++) {
    double share = 1 - pow(10, -i);
    add_tick(axis, share, td_say(draft, "p%.*f", TD_MAX(i - 2, 0), 100 * share));
  }
}

static void fit_names(td_axis *axis, size_t count, const char *const *names) {
  axis->low = -0.5;
  axis->high = (double)count - 0.5;
  size_t stride = (count + TD_MAX_TICKS - 1) / TD_MAX_TICKS;
  for (size_t i = 0; i < count; i += stride) add_tick(axis, (double)i, names[i]);
}

td_axis td_axis_fit(td_draft *draft, td_axis_kind kind, double least, double most,
                    const char *const *names) {
  td_axis axis = {.kind = kind};
  switch (kind) {
    case TD_AXIS_AMOUNT: fit_linear(draft, &axis, most, amounts); break;
    case TD_AXIS_ELAPSED: fit_linear(draft, &axis, most, clock_times); break;
    case TD_AXIS_PERCENTILE: fit_percentiles(draft, &axis, most); break;
    case TD_AXIS_NAMED: fit_names(&axis, (size_t)most + 1, names); break;
    case TD_AXIS_LATENCY:
      if (least > 0 && most > 15 * least)
        fit_logarithmic(draft, &axis, least, most);
      else
        fit_linear(draft, &axis, most, latencies);
  }
  return axis;
}

double td_axis_place(const td_axis *axis, double value) {
  if (axis->logarithmic) value = log10(value);
  if (axis->kind == TD_AXIS_PERCENTILE) value = nines(value);
  return fmin(fmax((value - axis->low) / (axis->high - axis->low), 0), 1);
}
