/* What a benchmark measured, as plain numbers: all that a report needs. Times are in nanoseconds.
 * Names and messages come from a user or a daemon, so they may hold any bytes. Nothing here grows
 * with the length of a run. */
#ifndef TD_BENCH_RESULTS_H
#define TD_BENCH_RESULTS_H

#include "client/include/tensord.h"
#include "kernels/base/shape.h"

enum {
  TD_CODE_COUNT = TENSORD_UNAUTHENTICATED + 1,
  TD_MAX_CURVE_POINTS = 64,
  TD_MAX_INTERVALS = 240,
  TD_MAX_NOTES = 8,
};

/* All zero if there were no samples. A quantile is rounded up, by under 0.1%. */
typedef struct {
  double mean;
  int64_t min, p50, p90, p95, p99, p999, max;
} td_spread;

/* The parts of a successful call's latency, which add up to it. */
typedef enum {
  TD_PART_BACKLOG, /* From when it was due until it was sent. Zero in a closed loop. */
  TD_PART_NETWORK, /* All that the other three leave: the wire, and gRPC at both ends. */
  TD_PART_QUEUE,   /* Waiting for a device, as the daemon reports it. */
  TD_PART_COMPUTE, /* Running on it, likewise. */
  TD_PART_COUNT
} td_part;

/* Of a whole run, or of one entry of the mix, tenant or stage. requests = successes + errors. */
typedef struct {
  const char *name;     /* NULL for a whole run. */
  int64_t elapsed_ns;   /* What the rates are over. */
  int64_t scheduled_ns; /* Of a stage: how long it sent calls. They may end later. */
  uint64_t requests, successes, errors, errors_by_code[TD_CODE_COUNT];
  uint64_t bytes_sent, bytes_received; /* Of the tensors of the successes. */
  double rps, gb_per_s;                /* Successes only, and both directions. */
  td_spread latency;                   /* Successes only. */
  double mean_part_ns[TD_PART_COUNT];
} td_figures;

typedef struct {
  td_figures *items;
  size_t count;
} td_breakdown;

/* This share of the successes, from 0 to under 1, took no longer than latency_ns. */
typedef struct {
  double share;
  int64_t latency_ns;
} td_curve_point;

/* The calls that ended in one slice of the measured time. */
typedef struct {
  int64_t start_ns, length_ns; /* From the end of the warm-up. */
  uint64_t successes, errors;
  double rps, asked_rps; /* asked_rps is 0 in a closed loop. */
  int64_t p50, p99, max; /* Rounded up by under 4%, and 0 with no successes. */
} td_interval;

typedef struct {
  char name[160]; /* "p99", "errors", or "rps of ENTRY" */
  enum { TD_UNIT_NS, TD_UNIT_RPS, TD_UNIT_COUNT, TD_UNIT_SHARE, TD_UNIT_GB_PER_S } unit;
  bool at_least; /* Otherwise the limit is an upper one. */
  double limit, measured;
  bool met;
} td_verdict;

/* Something that a reader must know to trust the figures. */
typedef struct {
  const char *key; /* Stable, for programs: "generator_limit", "overloaded", "few_samples". */
  char text[320];  /* A sentence or two. */
} td_note;

typedef enum { TD_LOOP_CLOSED, TD_LOOP_CONSTANT, TD_LOOP_POISSON } td_loop_kind;

typedef struct {
  char label[64]; /* What sets it apart in a sweep or a search: "8", "1024x1024", "5000". Or "". */
  double swept;   /* The same as a number: calls in flight, elements or requests a second. */
  td_loop_kind loop;
  int64_t concurrency; /* Closed: calls in flight, at most. Open: the cap on them. */
  double asked_rps;    /* Open: the mean over the measured time. Closed: 0. */
  int64_t warmup_ns;

  td_figures total;
  td_spread parts[TD_PART_COUNT];
  td_breakdown entries, tenants, stages;     /* Each is empty unless there are two or more. */
  td_curve_point curve[TD_MAX_CURVE_POINTS]; /* Rising, and denser in the tail. */
  size_t curve_count;
  td_interval intervals[TD_MAX_INTERVALS]; /* In order, with no gaps. */
  size_t interval_count;

  uint64_t warmup_errors;
  uint64_t unfinished; /* Cut off by the end of the run. Neither requests nor errors. */
  uint64_t unsent;     /* Open: due in the measured time, but never sent. Likewise. */
  int64_t peak_in_flight;
  double generator_cpu;                  /* Cores that this process kept busy. */
  char first_errors[TD_CODE_COUNT][256]; /* The first message of each code, or "". */
  uint64_t checked;                      /* Of the successes. */
  bool wrong; /* A reply failed its check, if only in the warm-up, which ended the benchmark. */
  bool hung;  /* The daemon left a call unanswered for good, which ended it too. */
  char why_wrong[1024];
  bool generator_limited, interrupted;
  bool untimed; /* It called models, whose queueing and computing count as network. */

  td_verdict *verdicts; /* The thresholds; in a search, what a rate has to hold. */
  size_t verdict_count;
  bool passed; /* No wrong reply, hang or missed threshold, and no errors past the allowance. */
  td_note notes[TD_MAX_NOTES];
  size_t note_count;
} td_run_results;

typedef enum {
  TD_SERIES_SINGLE,
  TD_SERIES_CONCURRENCY, /* Sweeps */
  TD_SERIES_SHAPE,
  TD_SERIES_RATE,
  TD_SERIES_SEARCH,
} td_series_kind;

typedef struct {
  const char *title;     /* The scenario's name, or "add(f32 [1024], f32 [1024])". */
  const char *address;   /* Of the daemon. */
  int64_t started_unix;  /* Seconds. */
  const char *op;        /* If the whole mix is one op. Otherwise NULL, with no inputs. */
  const char *model;     /* Likewise if it is one model. */
  const td_type *inputs; /* The op's tensors. None in a sweep over shapes. */
  size_t input_count;

  td_series_kind series;
  td_run_results *runs; /* In the order in which they ran. At least one. */
  size_t run_count;
  /* The run that stands for the whole: the only one, a sweep's fastest, or a search's highest rate
   * that held (with none, its lowest). A run with a wrong reply comes before any of those. */
  size_t headline;
  int64_t target_p99_ns; /* Of a search. */
  double found_rps;      /* Of a search: 0 if no rate held. */
  bool interrupted;
  bool incomplete; /* The run after the last of these could not be made. */
  bool passed;     /* The exit status is 0. */
} td_results;

#endif
