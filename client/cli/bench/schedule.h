/* The load of one run over time, and when each request of an open loop is due. Times are in ns from
 * the end of the warm-up, so those within it are negative. */
#ifndef TD_BENCH_SCHEDULE_H
#define TD_BENCH_SCHEDULE_H

#include "client/cli/bench/results.h"
#include "client/cli/bench/scenario.h"

#define TD_NS_PER_S INT64_C(1000000000)

/* Over two years. A longer stage is cut to it, so that no sum of times overflows. */
#define TD_ENDLESS_NS (INT64_C(1) << 56)

/* Its level goes in a straight line. */
typedef struct {
  int64_t start_ns, duration_ns;
  double from, to;
  double area_before; /* Under the level, from time 0: in an open loop, requests. */
} td_phase;

typedef struct {
  td_loop_kind loop;
  td_phase phases[1 + TD_MAX_STAGES]; /* The warm-up, which may take no time, and the stages. */
  size_t phase_count;
  int64_t end_ns;
  int64_t requests;       /* The run ends sooner if it has measured this many. 0 is no limit. */
  int64_t most_in_flight; /* At least 1. */
  uint64_t seed;
} td_schedule;

/* Fills in what the load leaves unset. default_cap is for the calls in flight of an open loop. */
td_schedule td_schedule_make(const td_load *load, int64_t default_duration_ns, int64_t default_cap,
                             uint64_t seed);

/* The stage of a time from 0 on, counted from 0. Past the end it is the last. */
size_t td_schedule_stage(const td_schedule *schedule, int64_t time_ns);

double td_schedule_level(const td_schedule *schedule, int64_t time_ns);

/* The requests that an open loop asks for from time 0 until this time. */
double td_schedule_area(const td_schedule *schedule, int64_t time_ns);

/* Walks the due times in order. Poisson arrivals are conditioned on their number in each stage, so
 * they come at random times and yet at exactly the asked rate. */
typedef struct {
  const td_schedule *schedule;
  size_t phase;
  int64_t left;  /* In this phase, after the one that is due. */
  double area;   /* From the start of the phase to the one that is due. */
  int64_t taken; /* After the warm-up, before the one that is due. */
  unsigned short random[3];
  int64_t due_ns; /* Once they have ended: the end of the measured time. */
  bool ended;
} td_arrivals;

/* Each leaves due_ns at the next request. */
td_arrivals td_arrivals_begin(const td_schedule *schedule);
void td_arrivals_advance(td_arrivals *arrivals);
void td_arrivals_skip_warmup(td_arrivals *arrivals);

/* How many requests are due after the warm-up and before this time, and have not been taken. */
uint64_t td_arrivals_overdue(const td_arrivals *arrivals, int64_t time_ns);

#endif
