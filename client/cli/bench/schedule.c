#include "client/cli/bench/schedule.h"

#include <math.h>
#include <stdlib.h>

static double seconds(int64_t ns) { return (double)ns / (double)TD_NS_PER_S; }

static double level_in(const td_phase *phase, int64_t offset_ns) {
  if (phase->from == phase->to) return phase->from;
  return phase->from + (phase->to - phase->from) * (double)offset_ns / (double)phase->duration_ns;
}

static double area_in(const td_phase *phase, int64_t offset_ns) {
  return (phase->from + level_in(phase, offset_ns)) / 2 * seconds(offset_ns);
}

static void add_stage(td_schedule *schedule, int64_t duration_ns, double from, double to) {
  td_phase phase = {schedule->end_ns, TD_MAX(TD_MIN(duration_ns, TD_ENDLESS_NS), 1), from, to, 0};
  if (schedule->phase_count > 1) phase.area_before = td_schedule_area(schedule, schedule->end_ns);
  schedule->phases[schedule->phase_count++] = phase;
  schedule->end_ns += phase.duration_ns;
}

static int64_t flat_duration(const td_load *load, int64_t default_duration_ns) {
  if (load->duration_ns) return load->duration_ns;
  if (!load->requests) return default_duration_ns;
  if (load->rate <= 0) return TD_ENDLESS_NS;
  return (int64_t)fmin((double)load->requests * 1e9 / load->rate, (double)TD_ENDLESS_NS);
}

/* A ramp from nothing still gets its connections opened and its plans made beforehand. */
static void add_warmup(td_schedule *schedule, const td_load *load) {
  int64_t duration_ns = TD_MIN(load->warmup_ns, TD_ENDLESS_NS);
  bool counted = load->requests && !load->duration_ns && !load->stage_count;
  if (duration_ns < 0) duration_ns = counted ? 0 : TD_MIN(schedule->end_ns / 10, TD_NS_PER_S);
  const td_phase *first = &schedule->phases[1];
  double level = first->from > 0 ? first->from : first->to / 10;
  schedule->phases[0] = (td_phase){-duration_ns, duration_ns, level, level, 0};
}

td_schedule td_schedule_make(const td_load *load, int64_t default_duration_ns, int64_t default_cap,
                             uint64_t seed) {
  bool open = load->stage_count ? load->stages_are_rates : load->rate > 0;
  td_loop_kind arrival = load->arrival == TD_ARRIVAL_POISSON ? TD_LOOP_POISSON : TD_LOOP_CONSTANT;
  td_schedule schedule = {.loop = open ? arrival : TD_LOOP_CLOSED,
                          .phase_count = 1,
                          .requests = load->requests,
                          .most_in_flight = load->concurrency ? load->concurrency : default_cap,
                          .seed = seed};
  double flat = open ? load->rate : (double)TD_MAX(load->concurrency, 1), highest = 1;
  if (!load->stage_count)
    add_stage(&schedule, flat_duration(load, default_duration_ns), flat, flat);
  for (size_t i = 0; i < load->stage_count; i++)
    add_stage(&schedule, load->stages[i].duration_ns, load->stages[i].from, load->stages[i].to);
  add_warmup(&schedule, load);
  if (open) return schedule;
  for (size_t i = 1; i < schedule.phase_count; i++)
    highest = fmax(highest, fmax(schedule.phases[i].from, schedule.phases[i].to));
  schedule.most_in_flight = (int64_t)ceil(highest);
  if (load->requests) schedule.most_in_flight = TD_MIN(schedule.most_in_flight, load->requests);
  return schedule;
}

size_t td_schedule_stage(const td_schedule *schedule, int64_t time_ns) {
  size_t next = 2;
  while (next < schedule->phase_count && schedule->phases[next].start_ns <= time_ns) next++;
  return next - 2;
}

double td_schedule_level(const td_schedule *schedule, int64_t time_ns) {
  const td_phase *phase =
      &schedule->phases[time_ns < 0 ? 0 : 1 + td_schedule_stage(schedule, time_ns)];
  return level_in(phase, TD_MIN(time_ns - phase->start_ns, phase->duration_ns));
}

double td_schedule_area(const td_schedule *schedule, int64_t time_ns) {
  if (time_ns <= 0) return 0;
  const td_phase *phase = &schedule->phases[1 + td_schedule_stage(schedule, time_ns)];
  return phase->area_before + area_in(phase, TD_MIN(time_ns - phase->start_ns, phase->duration_ns));
}

/* Request k is due where the area is k. The margin is for an area that is whole but for rounding.
 */
static int64_t due_within(double area) { return (int64_t)ceil(area * (1 - 1e-13)); }

/* The inverse of area_in(), in the form that does not cancel when the slope is small. */
static int64_t offset_of(const td_phase *phase, double area) {
  if (area <= 0) return 0;
  double slope = (phase->to - phase->from) / seconds(phase->duration_ns);
  double level = sqrt(fmax(phase->from * phase->from + 2 * slope * area, 0));
  return llround(fmin(2e9 * area / (phase->from + level), (double)(phase->duration_ns - 1)));
}

static void enter_phase(td_arrivals *arrivals, size_t index) {
  const td_phase *phase = &arrivals->schedule->phases[index];
  int64_t first = due_within(phase->area_before);
  arrivals->phase = index;
  arrivals->left = due_within(phase->area_before + area_in(phase, phase->duration_ns)) - first;
  arrivals->area =
      arrivals->schedule->loop == TD_LOOP_POISSON ? 0 : (double)first - phase->area_before - 1;
}

static void find_next(td_arrivals *arrivals) {
  const td_schedule *schedule = arrivals->schedule;
  while (!arrivals->left && arrivals->phase + 1 < schedule->phase_count)
    enter_phase(arrivals, arrivals->phase + 1);
  if (!arrivals->left) {
    arrivals->ended = true;
    arrivals->due_ns = schedule->end_ns;
    return;
  }
  const td_phase *phase = &schedule->phases[arrivals->phase];
  if (schedule->loop == TD_LOOP_POISSON) {
    /* The least of the points that are left, each of which is uniform over the area that is. */
    double share = -expm1(log1p(-erand48(arrivals->random)) / (double)arrivals->left);
    arrivals->area += share * (area_in(phase, phase->duration_ns) - arrivals->area);
  } else {
    arrivals->area++;
  }
  arrivals->left--;
  arrivals->due_ns = phase->start_ns + offset_of(phase, arrivals->area);
  arrivals->ended = schedule->requests && arrivals->taken >= schedule->requests;
}

td_arrivals td_arrivals_begin(const td_schedule *schedule) {
  uint64_t mixed = (schedule->seed + 1) * UINT64_C(0x9e3779b97f4a7c15);
  td_arrivals arrivals = {schedule, .random = {(uint16_t)(mixed >> 16), (uint16_t)(mixed >> 32),
                                               (uint16_t)(mixed >> 48)}};
  enter_phase(&arrivals, 0);
  find_next(&arrivals);
  return arrivals;
}

void td_arrivals_advance(td_arrivals *arrivals) {
  arrivals->taken += arrivals->phase > 0;
  find_next(arrivals);
}

void td_arrivals_skip_warmup(td_arrivals *arrivals) {
  if (arrivals->phase) return;
  arrivals->left = 0;
  find_next(arrivals);
}

uint64_t td_arrivals_overdue(const td_arrivals *arrivals, int64_t time_ns) {
  if (arrivals->ended || arrivals->due_ns >= time_ns) return 0;
  int64_t due = due_within(td_schedule_area(arrivals->schedule, time_ns));
  if (arrivals->schedule->requests) due = TD_MIN(due, arrivals->schedule->requests);
  return (uint64_t)TD_MAX(due - arrivals->taken, 0);
}
