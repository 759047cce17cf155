/* A scenario's defaults and rules, and the parts of it that flags can give too. */
#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "client/cli/bench/scenario_parts.h"
#include "client/cli/literal.h"
#include "kernels/base/text.h"
#include "proto/wire/units.h"

#define SPACE " \t\r\n"

void td_scenario_init(td_scenario *scenario) {
  static const td_scenario_tenant only = {.name = "default", .weight = 1};
  *scenario = (td_scenario){
      .tensors = {.has_dtype = true,
                  .has_shape = true,
                  .dtype = TD_F32,
                  .shape = {1, {1024}},
                  .data = TD_DATA_INLINE},
      .output = TD_DATA_INLINE,
      .check = true,
      .tenants = &only,
      .tenant_count = 1,
      .load.warmup_ns = -1,
  };
  td_arena_init(&scenario->arena, NULL, 0, SIZE_MAX);
}

void td_scenario_free(td_scenario *scenario) { td_arena_free(&scenario->arena); }

td_status td_scenario_format(td_scenario *scenario, const char **out_text, td_error *err,
                             const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t room = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
  va_end(arguments);
  char *text;
  TD_SCENARIO_NEW(scenario, text, room, err);
  va_start(arguments, format);
  vsnprintf(text, room, format, arguments);
  va_end(arguments);
  *out_text = text;
  return TD_OK;
}

/* A copy of the first length bytes, without the blanks around them. */
static td_status trimmed(td_scenario *scenario, const char *text, size_t length,
                         const char **out_text, td_error *err) {
  for (; length && isspace((unsigned char)*text); length--) text++;
  while (length && isspace((unsigned char)text[length - 1])) length--;
  return td_scenario_format(scenario, out_text, err, "%.*s", (int)length, text);
}

td_status td_scenario_of_op(td_scenario *scenario, const char *op, const td_attr *attrs,
                            size_t attr_count, td_error *err) {
  TD_SCENARIO_NEW(scenario, scenario->entries, 1, err);
  scenario->entries[0] = (td_entry){.name = op,
                                    .weight = 1,
                                    .text = op,
                                    .attrs = attrs,
                                    .attr_count = attr_count,
                                    .tenant = TD_EVERY};
  scenario->entry_count = 1;
  scenario->name = op;
  return TD_OK;
}

/* Reads a number that is not negative. Returns what follows it and its blanks, or NULL. */
static const char *after_amount(const char *text, double *out_amount) {
  char *end;
  *out_amount = strtod(text, &end);
  bool is_decimal = (isdigit((unsigned char)*text) || *text == '.') && !strpbrk(text, "xX");
  return is_decimal && end != text && isfinite(*out_amount) ? end + strspn(end, SPACE) : NULL;
}

td_status td_parse_rate(const char *text, double *out_rate, td_error *err) {
  double rate;
  const char *unit = after_amount(text, &rate);
  if (unit && (*unit == 'k' || *unit == 'K' || *unit == 'M')) rate *= *unit++ == 'M' ? 1e6 : 1e3;
  if (unit) unit += strspn(unit, SPACE);
  if (!unit || (*unit && strcasecmp(unit, "/s") != 0 && strcasecmp(unit, "req/s") != 0 &&
                strcasecmp(unit, "rps") != 0))
    return td_fail(err, TD_INVALID_ARGUMENT, "%s is not a rate, such as 500, 2.5k or 300/s",
                   td_quote(text).text);
  if (rate > TD_MAX_RATE)
    return td_fail(err, TD_INVALID_ARGUMENT, "%s is more than %d requests a second",
                   td_quote(text).text, TD_MAX_RATE);
  *out_rate = rate;
  return TD_OK;
}

static const char *const metric_names[TD_METRIC_COUNT] = {
    "mean", "p50", "p90", "p95", "p99", "p999", "max", "rps", "gb_per_s", "errors", "error_rate"};

const char *td_metric_name(td_metric metric) { return metric_names[metric]; }

static td_status parse_metric(const char *name, td_metric *out_metric, td_error *err) {
  const char *usual = !strcasecmp(name, "p99.9")  ? "p999"
                      : !strcasecmp(name, "rate") ? "rps"
                                                  : name;
  for (int i = 0; i < TD_METRIC_COUNT; i++) {
    *out_metric = (td_metric)i;
    if (!strcasecmp(usual, metric_names[i])) return TD_OK;
  }
  return td_fail(
      err, TD_INVALID_ARGUMENT,
      "unknown measure %s; expected mean, p50, p90, p95, p99, p99.9, max, rps, gb_per_s, "
      "errors or error_rate",
      td_quote(name).text);
}

static td_status parse_limit(const char *text, td_metric metric, double *out_limit, td_error *err) {
  if (metric == TD_METRIC_RPS) return td_parse_rate(text, out_limit, err);
  const char *unit = after_amount(text, out_limit);
  if (metric <= TD_METRIC_MAX) {
    /* Other tools read a bare number as milliseconds, and durations here read it as seconds. */
    if (unit && !*unit)
      return td_fail(err, TD_INVALID_ARGUMENT, "%s needs a unit: us, ms or s", td_quote(text).text);
    int64_t ns;
    TD_TRY(td_parse_duration(text, &ns, err));
    *out_limit = (double)ns;
    return TD_OK;
  }
  if (metric != TD_METRIC_ERROR_RATE)
    return unit && !*unit
               ? TD_OK
               : td_fail(err, TD_INVALID_ARGUMENT, "%s is not a number", td_quote(text).text);
  bool percent = unit && !strcmp(unit, "%");
  if (percent) *out_limit /= 100;
  if (unit && (percent || !*unit) && *out_limit <= 1) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "%s is not a share, such as 1%% or 0.01",
                 td_quote(text).text);
}

td_status td_scenario_add_threshold(td_scenario *scenario, const char *text, size_t entry,
                                    size_t tenant, td_error *err) {
  td_threshold threshold = {.entry = entry, .tenant = tenant};
  const char *sign = strpbrk(text, "<>"), *name, *limit;
  if (!sign)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "%s is not a threshold, such as 'p99 < 5ms' or 'rps >= 1000'",
                   td_quote(text).text);
  threshold.passes_if = (*sign == '<' ? TD_BELOW : TD_ABOVE) | (sign[1] == '=' ? TD_EQUAL : 0);
  const char *rest = sign + 1 + (sign[1] == '=');
  TD_TRY(trimmed(scenario, text, strlen(text), &threshold.text, err));
  TD_TRY(trimmed(scenario, text, (size_t)(sign - text), &name, err));
  TD_TRY(trimmed(scenario, rest, strlen(rest), &limit, err));
  TD_TRY(parse_metric(name, &threshold.metric, err));
  TD_TRY(parse_limit(limit, threshold.metric, &threshold.limit, err));
  if (scenario->threshold_count == TD_MAX_THRESHOLDS)
    return td_fail(err, TD_INVALID_ARGUMENT, "there are more than %d thresholds",
                   TD_MAX_THRESHOLDS);
  if (!scenario->thresholds)
    TD_SCENARIO_NEW(scenario, scenario->thresholds, TD_MAX_THRESHOLDS, err);
  scenario->thresholds[scenario->threshold_count++] = threshold;
  return TD_OK;
}

/* Takes the text up to the next comma. rest becomes NULL after the last. */
static td_status next_item(td_scenario *scenario, const char **rest, const char **out_item,
                           td_error *err) {
  const char *text = *rest;
  size_t length = strcspn(text, ",");
  *rest = text[length] ? text + length + 1 : NULL;
  return trimmed(scenario, text, length, out_item, err);
}

td_status td_scenario_add_thresholds(td_scenario *scenario, const char *text, td_error *err) {
  for (const char *item; text;) {
    TD_TRY(next_item(scenario, &text, &item, err));
    TD_TRY(td_scenario_add_threshold(scenario, item, TD_EVERY, TD_EVERY, err));
  }
  return TD_OK;
}

td_status td_sweep_begin(td_scenario *scenario, const char *over, td_error *err) {
  td_sweep *sweep = &scenario->sweep;
  *sweep = (td_sweep){.over = !strcmp(over, "concurrency") ? TD_SWEEP_CONCURRENCY
                              : !strcmp(over, "rate")      ? TD_SWEEP_RATE
                              : !strcmp(over, "shape")     ? TD_SWEEP_SHAPE
                                                           : TD_SWEEP_NONE};
  if (!sweep->over)
    return td_fail(err, TD_INVALID_ARGUMENT, "a sweep is over concurrency, rate or shape, not %s",
                   td_quote(over).text);
  if (sweep->over == TD_SWEEP_SHAPE)
    TD_SCENARIO_NEW(scenario, sweep->shapes, TD_MAX_SWEEP_POINTS, err);
  else
    TD_SCENARIO_NEW(scenario, sweep->levels, TD_MAX_SWEEP_POINTS, err);
  return TD_OK;
}

/* The level of a shape is its first extent. */
typedef struct {
  double level;
  td_shape shape;
} point;

static td_status parse_point(const td_sweep *sweep, const char *text, point *out, td_error *err) {
  *out = (point){0};
  if (sweep->over == TD_SWEEP_RATE) {
    TD_TRY(td_parse_rate(text, &out->level, err));
    return out->level > 0 ? TD_OK : td_fail(err, TD_INVALID_ARGUMENT, "a rate must be above 0");
  }
  int64_t count;
  if (sweep->over == TD_SWEEP_SHAPE) {
    td_type type;
    if (!*text) return td_fail(err, TD_INVALID_ARGUMENT, "a shape is missing");
    TD_TRY(td_parse_shape(text, TD_F64, &type, err));
    out->shape = type.shape;
    count = type.shape.rank ? type.shape.extents[0] : 0;
  } else {
    TD_TRY(td_parse_count(text, 1, TD_MAX_CONCURRENCY, &count, err));
  }
  out->level = (double)count;
  return TD_OK;
}

static td_status add_point(td_sweep *sweep, const point *at, td_error *err) {
  if (sweep->count == TD_MAX_SWEEP_POINTS)
    return td_fail(err, TD_INVALID_ARGUMENT, "a sweep has at most %d points", TD_MAX_SWEEP_POINTS);
  if (sweep->shapes)
    ((td_shape *)sweep->shapes)[sweep->count++] = at->shape;
  else
    ((double *)sweep->levels)[sweep->count++] = at->level;
  return TD_OK;
}

td_status td_sweep_add(td_scenario *scenario, const char *text, td_error *err) {
  td_sweep *sweep = &scenario->sweep;
  const char *dots = strstr(text, ".."), *head, *tail;
  point at, last;
  TD_TRY(trimmed(scenario, text, dots ? (size_t)(dots - text) : strlen(text), &head, err));
  TD_TRY(parse_point(sweep, head, &at, err));
  if (!dots) return add_point(sweep, &at, err);
  TD_TRY(trimmed(scenario, dots + 2, strlen(dots + 2), &tail, err));
  TD_TRY(parse_point(sweep, tail, &last, err));
  td_shape grown = at.shape;
  grown.extents[0] = last.shape.extents[0];
  if (at.level <= 0 || at.level > last.level || !td_shape_equal(&grown, &last.shape))
    return td_fail(err, TD_INVALID_ARGUMENT, "%s must rise from above 0%s", td_quote(text).text,
                   sweep->shapes ? ", and only in the first extent, as 16x64..1024x64 does" : "");
  while (at.level < last.level) {
    TD_TRY(add_point(sweep, &at, err));
    at.level *= 2;
    at.shape.extents[0] *= 2;
  }
  return add_point(sweep, &last, err);
}

td_status td_scenario_set_sweep(td_scenario *scenario, const char *text, td_error *err) {
  const char *rest = strchr(text, '='), *item;
  if (!rest)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "%s is not a sweep, such as concurrency=1..64, rate=1k,2k or shape=64,64x64",
                   td_quote(text).text);
  TD_TRY(trimmed(scenario, text, (size_t)(rest++ - text), &item, err));
  TD_TRY(td_sweep_begin(scenario, item, err));
  while (rest) {
    TD_TRY(next_item(scenario, &rest, &item, err));
    TD_TRY(td_sweep_add(scenario, item, err));
  }
  return TD_OK;
}

static bool takes_common_shape(const td_entry *entry) {
  bool takes = !entry->input_count || entry->kind == TD_ENTRY_MODEL;
  for (size_t i = 0; i < entry->input_count; i++)
    takes |= !entry->inputs[i].is_number && !entry->inputs[i].tensor.has_shape;
  return takes && !entry->tensors.has_shape;
}

static const char *find_conflict(const td_scenario *scenario) {
  const td_load *load = &scenario->load;
  const td_search *search = &scenario->search;
  bool sweeps_rate = scenario->sweep.over == TD_SWEEP_RATE,
       sweeps_level = sweeps_rate || scenario->sweep.over == TD_SWEEP_CONCURRENCY;
  if (search->p99_ns && (scenario->sweep.over || load->stage_count))
    return "a search sets the rate itself, so it cannot go with a sweep or stages";
  if (search->max_rate > 0 && search->min_rate > search->max_rate)
    return "the search's min_rate is above its max_rate";
  if (load->stage_count && sweeps_level)
    return "stages set the load, so only a sweep over shape can go with them";
  if (load->arrival == TD_ARRIVAL_POISSON && load->rate <= 0 && !sweeps_rate && !search->p99_ns &&
      !(load->stage_count && load->stages_are_rates))
    return "poisson arrival needs a rate";
  bool shape_counts = scenario->sweep.over != TD_SWEEP_SHAPE;
  for (size_t i = 0; i < scenario->entry_count; i++)
    shape_counts |= takes_common_shape(&scenario->entries[i]);
  return shape_counts ? NULL
                      : "the sweep over shape would change nothing: every entry has its own shape";
}

td_status td_scenario_check(const td_scenario *scenario, td_error *err) {
  const char *conflict = find_conflict(scenario);
  return conflict ? td_fail(err, TD_INVALID_ARGUMENT, "%s", conflict) : TD_OK;
}
