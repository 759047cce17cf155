/* What a benchmark sends, how hard, and what it must achieve. docs/scenarios.md has the file's
 * form.
 *
 * Start with td_scenario_init(), and fill it from a file or with one op. Flags then write over its
 * members, and td_scenario_check() says whether the whole makes sense. Its arena owns all that it
 * points to, apart from what the caller put there. */
#ifndef TD_BENCH_SCENARIO_H
#define TD_BENCH_SCENARIO_H

#include "kernels/base/arena.h"
#include "kernels/ops/resolve.h"

enum {
  TD_MAX_ENTRIES = 256,
  TD_MAX_PROGRAM_INPUTS = 64,
  TD_MAX_TENANTS = 64,
  TD_MAX_STAGES = 64,
  TD_MAX_SWEEP_POINTS = 64,
  TD_MAX_THRESHOLDS = 1024,
  TD_MAX_CONCURRENCY = 65536,
  TD_MAX_CONNECTIONS = 64,
  TD_MAX_RATE = 100000000,
};

/* An index of an entry or a tenant that stands for all of them. */
#define TD_EVERY SIZE_MAX

typedef enum { TD_DATA_UNSET, TD_DATA_INLINE, TD_DATA_RESIDENT } td_data_place;

/* What an input leaves unset comes from its entry, and what that leaves unset from the scenario. */
typedef struct {
  bool has_dtype, has_shape, has_range;
  td_dtype dtype;
  td_shape shape;
  double low, high; /* Of the random elements. */
  td_data_place data;
} td_tensor_spec;

typedef struct {
  const char *name;  /* In a program or a model. */
  const char *given; /* For a model: a file or a list, as `tensorctl infer` takes it. Or NULL. */
  bool is_number;
  td_scalar number;
  td_tensor_spec tensor;
} td_entry_input;

/* One kind of request. An entry of the file with several dtypes or shapes becomes several. */
typedef struct {
  const char *name;   /* Unique. The user's text. */
  const char *origin; /* "mix.yaml:7: mix[1].op", for messages. NULL if it is not from a file. */
  double weight;
  enum { TD_ENTRY_OP, TD_ENTRY_PROGRAM, TD_ENTRY_MODEL } kind;
  const char *text;    /* The op's or the model's name, or the expression. */
  const char *version; /* Of a model, or NULL. */
  int64_t batch_size;  /* Of a model, or 0. */
  const td_attr *attrs;
  size_t attr_count;
  const td_entry_input *inputs; /* An op with none gets those that it requires. */
  size_t input_count;
  td_tensor_spec tensors;
  td_data_place output;
  const char *device; /* Or NULL. */
  size_t tenant;      /* Or TD_EVERY, which shares it out by the tenants' weights. */
} td_entry;

typedef struct {
  const char *name, *origin;
  double weight;
  const char *token_file, *token_env; /* At most one. With neither, the command's own token. */
} td_scenario_tenant;

typedef enum { TD_STAGE_HOLD, TD_STAGE_RAMP, TD_STAGE_SPIKE } td_stage_kind;

/* The level goes in a straight line from one value to the other. Only in a ramp do they differ. */
typedef struct {
  const char *name; /* Unique. The user's text, or one such as "2 hold". */
  td_stage_kind kind;
  int64_t duration_ns;
  double from, to; /* Requests a second, or calls in flight. May be 0. */
} td_stage;

typedef enum { TD_ARRIVAL_CONSTANT, TD_ARRIVAL_POISSON } td_arrival;

/* 0 is "not given", and the generator has the defaults. */
typedef struct {
  double rate;         /* Requests a second, in an open loop. */
  int64_t concurrency; /* Calls in flight; in an open loop, the most. */
  td_arrival arrival;
  int64_t duration_ns, requests;
  int64_t warmup_ns;   /* -1 if not given. */
  int64_t connections; /* Of each tenant. */
  int64_t max_errors;
  const td_stage *stages;
  size_t stage_count;
  bool stages_are_rates; /* Otherwise their levels are calls in flight. */
} td_load;

typedef struct {
  enum { TD_SWEEP_NONE, TD_SWEEP_CONCURRENCY, TD_SWEEP_RATE, TD_SWEEP_SHAPE } over;
  size_t count;
  const double *levels;   /* Of concurrency or rate. */
  const td_shape *shapes; /* Each takes the place of the scenario's tensors.shape in turn. */
} td_sweep;

/* For the highest rate that holds a p99. */
typedef struct {
  int64_t p99_ns;            /* 0 if there is no search. */
  double min_rate, max_rate; /* 0 if not given. */
} td_search;

typedef enum {
  TD_METRIC_MEAN, /* Latencies, up to TD_METRIC_MAX, are in ns. */
  TD_METRIC_P50,
  TD_METRIC_P90,
  TD_METRIC_P95,
  TD_METRIC_P99,
  TD_METRIC_P999,
  TD_METRIC_MAX,
  TD_METRIC_RPS,
  TD_METRIC_GB_PER_S,
  TD_METRIC_ERRORS,
  TD_METRIC_ERROR_RATE, /* From 0 to 1. */
  TD_METRIC_COUNT
} td_metric;

typedef struct {
  const char *text; /* As it was written: "p99 < 5ms". */
  td_metric metric;
  unsigned passes_if; /* The td_order values in which the measure may stand to the limit. */
  double limit;
  size_t entry, tenant; /* What is measured. At least one is TD_EVERY. */
} td_threshold;

typedef struct {
  const char *name; /* The user's text: the file's `name`, its base name, or the op. */
  const char *path; /* Of the file, or NULL. */
  uint64_t seed;
  td_tensor_spec tensors; /* Always has a dtype, a shape and a place. */
  bool shape_given;       /* That shape is not the default, so models take it too. */
  td_data_place output;
  const char *device; /* Or NULL. */
  int64_t timeout_ns; /* Of each call, or 0. */
  bool check, shared_memory, retry;
  td_entry *entries;
  size_t entry_count;
  const td_scenario_tenant *tenants; /* At least one. */
  size_t tenant_count;
  bool names_tenants; /* Otherwise the one tenant is "default". */
  td_load load;
  td_sweep sweep;
  td_search search;
  td_threshold *thresholds;
  size_t threshold_count;
  td_arena arena;
} td_scenario;

void td_scenario_init(td_scenario *scenario);
void td_scenario_free(td_scenario *scenario);

/* A failure of any of these is wrong usage. */

/* "-" is standard input. An error begins with the file, the line and the key. */
TD_MUST_USE td_status td_scenario_read(td_scenario *scenario, const char *path, td_error *err);

/* The same for a file's bytes. */
TD_MUST_USE td_status td_scenario_parse(td_scenario *scenario, const char *path, const void *bytes,
                                        size_t length, td_error *err);

/* Makes the one entry. op and attrs must outlive the scenario. */
TD_MUST_USE td_status td_scenario_of_op(td_scenario *scenario, const char *op, const td_attr *attrs,
                                        size_t attr_count, td_error *err);

/* Takes "p99<5ms", "rps >= 1000" or "error_rate < 1%", or several with commas between. */
TD_MUST_USE td_status td_scenario_add_thresholds(td_scenario *scenario, const char *text,
                                                 td_error *err);

/* Takes "concurrency=1,2,4", "rate=1k,2k" or "shape=1024,64x64". "1..64" doubles from 1 to 64. */
TD_MUST_USE td_status td_scenario_set_sweep(td_scenario *scenario, const char *text, td_error *err);

/* Refuses settings that contradict each other, such as stages with a search. So a flag that takes
 * the place of some of the file's settings must clear those. */
TD_MUST_USE td_status td_scenario_check(const td_scenario *scenario, td_error *err);

/* Takes "5000", "2.5k" and "300/s", from 0 to TD_MAX_RATE. */
TD_MUST_USE td_status td_parse_rate(const char *text, double *out_rate, td_error *err);

const char *td_metric_name(td_metric metric); /* "p999" */

#endif
