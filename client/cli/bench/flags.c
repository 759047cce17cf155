#include "client/cli/bench/flags.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "client/cli/bench/scenario_parts.h"
#include "client/cli/connect.h"
#include "client/cli/literal.h"
#include "client/cli/models/ports.h"
#include "client/cli/plugins.h"
#include "kernels/base/text.h"

enum {
  SCENARIO,
  MODEL,
  MODEL_VERSION,
  BATCH_SIZE,
  DTYPE,
  SHAPE,
  RESIDENT,
  DEVICE,
  SEED,
  CONCURRENCY,
  RATE,
  ARRIVAL,
  CONNECTIONS,
  DURATION,
  REQUESTS,
  WARMUP,
  TIMEOUT,
  RETRY,
  SWEEP,
  SEARCH_P99,
  MIN_RATE,
  MAX_RATE,
  THRESHOLD,
  MAX_ERRORS,
  NO_CHECK,
  PLUGIN,
  SHARED_MEMORY,
  HTML,
  CSV,
  SERIES_CSV,
  JSON_FILE,
};

const td_flag td_bench_flags[] = {
    [SCENARIO] = {"--scenario", "FILE", .help = "A mix of requests, in YAML. Flags override it"},
    [MODEL] = {"--model", "NAME",
               .help = "Call this model, on any server of the inference protocol"},
    [MODEL_VERSION] = TD_MODEL_VERSION_FLAG,
    [BATCH_SIZE] = {"--batch-size", "N", .help = "The free first axis of a model's inputs (1)"},
    [DTYPE] = {"--dtype", "DTYPE", .help = "Of the inputs (f32)"},
    [SHAPE] = {"--shape", "SHAPE", .accumulates = true, .in_lines = true,
               .help = "Of the inputs: 1024x1024 (1024). For a model also NAME=SHAPE"},
    [RESIDENT] = {"--resident", .help = "Put the inputs once, and leave the results in the daemon"},
    [DEVICE] = TD_DEVICE_FLAG,
    [SEED] = {"--seed", "N", .help = "Of the inputs and of Poisson arrivals (0)"},
    [CONCURRENCY] = {"--concurrency", "N",
                     .help = "Calls in flight (1); with a rate, the most (up to 1000)"},
    [RATE] = {"--rate", "RATE", .help = "Requests a second, whatever the replies do: 500, 2.5k"},
    [ARRIVAL] = {"--arrival", "KIND", .help = "With a rate: constant or poisson (constant)"},
    [CONNECTIONS] = {"--connections", "N", .help = "Of each tenant, each with a thread (1)"},
    [DURATION] = {"--duration", "TIME",
                  .help = "How long to measure (10s; 5s a run of a sweep or a search)"},
    [REQUESTS] = {"--requests", "N", .help = "Stop after this many measured calls"},
    [WARMUP] = {"--warmup", "TIME",
                .help = "Unmeasured load first (a tenth of the duration, at most 1s)"},
    [TIMEOUT] = {"--timeout", "TIME", .help = "Of each call, from when it is sent (none)"},
    [RETRY] = {"--retry", .help = "Send a failed call again, as other commands do"},
    [SWEEP] = {"--sweep", "WHAT=LIST",
               .help = "A run each: concurrency=1..64, rate=1k,5k or shape=64,64x64"},
    [SEARCH_P99] = {"--search-p99", "TIME", .help = "Find the highest rate that holds this p99"},
    [MIN_RATE] = {"--min-rate", "RATE", .help = "The lowest that the search tries (1)"},
    [MAX_RATE] = {"--max-rate", "RATE", .help = "The highest that it tries (no limit)"},
    [THRESHOLD] = {"--threshold", "RULE", .accumulates = true,
                   .help = "Exit with 1 unless it holds: 'p99<5ms', 'rps>=1k'. Repeatable"},
    [MAX_ERRORS] = {"--max-errors", "N", .help = "Exit with 1 past this many errors (0)"},
    [NO_CHECK] = {"--no-check", .help = "Do not check the replies"},
    [PLUGIN] = TD_PLUGIN_FLAG,
    [SHARED_MEMORY] = {"--shared-memory", .help = "On a Unix socket, send large tensors that way"},
    [HTML] = {"--html", "FILE", .help = "Write a page with plots"},
    [CSV] = {"--csv", "FILE", .help = "Write a row for each run, entry, tenant and stage"},
    [SERIES_CSV] = {"--series-csv", "FILE", .help = "Write a row for each interval of time"},
    [JSON_FILE] = {"--json-file", "FILE", .help = "Write what --json would print"},
    {0},
};

static td_status named(int flag, td_status status, td_error *err) {
  if (status != TD_OK) td_error_prefix(err, "%s", td_bench_flags[flag].name);
  return status;
}

static td_status read_rate(const td_command_line *line, int flag, double *out_rate, td_error *err) {
  if (!line->flags[flag]) return TD_OK;
  td_status status = td_parse_rate(line->flags[flag], out_rate, err);
  if (status == TD_OK && *out_rate <= 0)
    status = td_fail(err, TD_INVALID_ARGUMENT, "a rate must be above 0");
  return named(flag, status, err);
}

/* Finds the model's input that has the first length bytes of word as its name, or adds it. */
static td_status input_named(td_scenario *scenario, const char *word, size_t length,
                             td_entry_input **out_input, td_error *err) {
  td_entry *entry = scenario->entries;
  td_entry_input *input = (td_entry_input *)entry->inputs, *end = input + entry->input_count;
  const char *name;
  TD_TRY(td_scenario_format(scenario, &name, err, "%.*s", (int)length, word));
  while (input < end && strcmp(input->name, name) != 0) input++;
  if (input == entry->inputs + TD_MAX_PROGRAM_INPUTS)
    return td_fail(err, TD_INVALID_ARGUMENT, "more than %d inputs are named",
                   TD_MAX_PROGRAM_INPUTS);
  entry->input_count += input == end;
  input->name = name;
  *out_input = input;
  return TD_OK;
}

static bool parse_range(const char *text, td_tensor_spec *spec) {
  const char *dots = strstr(text, "..");
  char low[64];
  if (!dots || dots - text >= (ptrdiff_t)sizeof low) return false;
  snprintf(low, sizeof low, "%.*s", (int)(dots - text), text);
  if (!td_is_number(low) || !td_is_number(dots + 2)) return false;
  spec->low = strtod(low, NULL);
  spec->high = strtod(dots + 2, NULL);
  return spec->has_range = true;
}

static td_status read_model_input(const char *word, td_scenario *scenario, td_error *err) {
  const char *value = strchr(word, '=');
  if (!value)
    return td_fail(err, TD_INVALID_ARGUMENT, "%s is not NAME=INPUT, NAME=NUMBER or NAME=LOW..HIGH",
                   td_quote(word).text);
  td_entry_input *input;
  TD_TRY(input_named(scenario, word, (size_t)(value++ - word), &input, err));
  if (input->given || input->is_number || input->tensor.has_range)
    return td_fail(err, TD_INVALID_ARGUMENT, "input %s is given twice", td_quote(input->name).text);
  if (parse_range(value, &input->tensor))
    return input->tensor.low <= input->tensor.high
               ? TD_OK
               : td_fail(err, TD_INVALID_ARGUMENT, "%s: the lower end comes first",
                         td_quote(word).text);
  input->is_number = td_is_number(value);
  if (input->is_number) return td_parse_number(value, &input->number, err);
  input->given = value;
  return TD_OK;
}

static td_status read_model(const td_command_line *line, td_scenario *scenario, td_error *err) {
  static const int for_ops[] = {SCENARIO, DTYPE, RESIDENT, DEVICE, SHARED_MEMORY};
  for (size_t i = 0; i < TD_COUNTOF(for_ops); i++)
    if (line->flags[for_ops[i]])
      return td_fail(err, TD_INVALID_ARGUMENT, "%s cannot go with --model",
                     td_bench_flags[for_ops[i]].name);
  TD_TRY(td_scenario_of_op(scenario, line->flags[MODEL], NULL, 0, err));
  td_entry *entry = scenario->entries;
  entry->kind = TD_ENTRY_MODEL;
  entry->version = line->flags[MODEL_VERSION];
  TD_SCENARIO_NEW(scenario, entry->inputs, TD_MAX_PROGRAM_INPUTS, err);
  for (size_t i = 0; i < line->word_count; i++)
    TD_TRY(read_model_input(line->words[i], scenario, err));
  return td_flag_count(line, BATCH_SIZE, 1, INT32_MAX, &entry->batch_size, err);
}

/* SHAPE, or for one input of a model NAME=SHAPE or, as perf_analyzer has it, NAME:SHAPE. */
static td_status read_shape(const td_command_line *line, const char *text, td_scenario *scenario,
                            td_error *err) {
  size_t start = line->flags[MODEL] ? strlen(text) : 0;
  while (start && !strchr("=:", text[start - 1])) start--;
  td_tensor_spec *spec = &scenario->tensors;
  if (start) {
    td_entry_input *input;
    TD_TRY(input_named(scenario, text, start - 1, &input, err));
    if (input->given)
      return td_fail(err, TD_INVALID_ARGUMENT, "input %s is given, and so has its own shape",
                     td_quote(input->name).text);
    spec = &input->tensor;
  }
  td_type type;
  TD_TRY(td_parse_shape(text + start, scenario->tensors.dtype, &type, err));
  spec->shape = type.shape;
  spec->has_shape = true;
  scenario->shape_given |= !start;
  return TD_OK;
}

static td_status read_entries(const td_command_line *line, td_attributes *attributes,
                              td_scenario *scenario, td_error *err) {
  if (line->flags[MODEL]) return read_model(line, scenario, err);
  if (line->flags[MODEL_VERSION] || line->flags[BATCH_SIZE])
    return td_fail(err, TD_INVALID_ARGUMENT, "%s is for a model: add --model NAME",
                   td_bench_flags[line->flags[BATCH_SIZE] ? BATCH_SIZE : MODEL_VERSION].name);
  if (line->flags[SCENARIO] && line->word_count)
    return td_fail(err, TD_INVALID_ARGUMENT, "%s cannot go with --scenario, which names the ops",
                   td_quote(line->words[0]).text);
  if (line->flags[SCENARIO]) return td_scenario_read(scenario, line->flags[SCENARIO], err);
  if (!line->word_count)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "bench needs an OP, or --scenario FILE or --model NAME");
  const char *op = line->words[0], *ending = strrchr(op, '.');
  if (ending && (!strcasecmp(ending, ".yaml") || !strcasecmp(ending, ".yml")))
    return td_fail(err, TD_INVALID_ARGUMENT, "%s is not an op; put --scenario before it",
                   td_quote(op).text);
  for (size_t i = 1; i < line->word_count; i++) {
    if (!td_is_attribute(line->words[i]))
      return td_fail(err, TD_INVALID_ARGUMENT,
                     "%s is not KEY=VALUE; bench makes its own inputs, from --dtype and --shape",
                     td_quote(line->words[i]).text);
    TD_TRY(td_attributes_add(attributes, line->words[i], err));
  }
  return td_scenario_of_op(scenario, op, attributes->items, attributes->count, err);
}

static td_status read_requests(const td_command_line *line, td_scenario *scenario, td_error *err) {
  char *const *flags = line->flags;
  td_tensor_spec *tensors = &scenario->tensors;
  if (flags[DTYPE]) TD_TRY(named(DTYPE, td_dtype_parse(flags[DTYPE], &tensors->dtype, err), err));
  for (char *rest = flags[SHAPE], *text; (text = strsep(&rest, "\n"));)
    TD_TRY(named(SHAPE, read_shape(line, text, scenario, err), err));
  if (flags[RESIDENT]) tensors->data = scenario->output = TD_DATA_RESIDENT;
  if (flags[DEVICE]) scenario->device = flags[DEVICE];
  if (flags[NO_CHECK]) scenario->check = false;
  if (flags[SHARED_MEMORY]) scenario->shared_memory = true;
  scenario->retry = flags[RETRY];
  if (flags[RETRY] && line->globals[TD_GLOBAL_NO_RETRY])
    return td_fail(err, TD_INVALID_ARGUMENT, "--retry cannot go with --no-retry");
  int64_t seed = 0;
  TD_TRY(td_flag_count(line, SEED, 0, INT64_MAX, &seed, err));
  if (flags[SEED]) scenario->seed = (uint64_t)seed;
  return td_flag_duration(line, TIMEOUT, false, &scenario->timeout_ns, err);
}

static bool is_open_loop(const td_scenario *scenario) {
  const td_load *load = &scenario->load;
  return scenario->search.p99_ns || scenario->sweep.over == TD_SWEEP_RATE ||
         (load->stage_count ? load->stages_are_rates : load->rate > 0);
}

/* The flag that sets what a sweep varies. */
static int flag_of_sweep(const td_sweep *sweep) {
  return sweep->over == TD_SWEEP_RATE ? RATE : sweep->over == TD_SWEEP_SHAPE ? SHAPE : CONCURRENCY;
}

static td_status read_series(const td_command_line *line, td_scenario *scenario, td_error *err) {
  char *const *flags = line->flags;
  td_sweep *sweep = &scenario->sweep;
  td_search *search = &scenario->search;
  if (flags[SEARCH_P99] || (sweep->over && flags[flag_of_sweep(sweep)])) *sweep = (td_sweep){0};
  if (flags[SWEEP]) {
    *search = (td_search){0};
    TD_TRY(named(SWEEP, td_scenario_set_sweep(scenario, flags[SWEEP], err), err));
    bool names_all = flags[MODEL] && sweep->over == TD_SWEEP_SHAPE && !scenario->shape_given;
    if (flags[flag_of_sweep(sweep)] && !names_all)
      return td_fail(err, TD_INVALID_ARGUMENT, "%s cannot go with a sweep over it",
                     td_bench_flags[flag_of_sweep(sweep)].name);
  }
  const char *p99 = flags[SEARCH_P99];
  if (p99 && *p99 && isdigit((unsigned char)p99[strlen(p99) - 1]))
    return td_fail(err, TD_INVALID_ARGUMENT, "--search-p99: %s needs a unit: us, ms or s",
                   td_quote(p99).text);
  TD_TRY(td_flag_duration(line, SEARCH_P99, false, &search->p99_ns, err));
  if (!search->p99_ns && (flags[MIN_RATE] || flags[MAX_RATE]))
    return td_fail(err, TD_INVALID_ARGUMENT, "%s is for a search: add --search-p99 TIME",
                   td_bench_flags[flags[MIN_RATE] ? MIN_RATE : MAX_RATE].name);
  TD_TRY(read_rate(line, MIN_RATE, &search->min_rate, err));
  return read_rate(line, MAX_RATE, &search->max_rate, err);
}

/* A flag that sets the load takes the place of the file's way of setting it. */
static void displace_load(const td_command_line *line, bool was_open, td_scenario *scenario) {
  char *const *flags = line->flags;
  td_load *load = &scenario->load;
  int swept = flags[SWEEP] ? flag_of_sweep(&scenario->sweep) : SHAPE;
  bool opens = flags[RATE] || flags[SEARCH_P99] || swept == RATE;
  bool closes = swept == CONCURRENCY || (flags[CONCURRENCY] && !was_open);
  if (opens || closes) load->stage_count = 0;
  if (opens && !was_open) load->concurrency = 0;
  if (opens && !was_open && !flags[SWEEP] && scenario->sweep.over == TD_SWEEP_CONCURRENCY)
    scenario->sweep = (td_sweep){0};
  if (closes && !opens) {
    load->rate = 0;
    load->arrival = TD_ARRIVAL_CONSTANT;
  }
  if (flags[DURATION]) load->requests = 0;
  if (flags[REQUESTS]) load->duration_ns = 0;
}

/* Stages keep their proportions. */
static td_status fit_stages(td_scenario *scenario, td_error *err) {
  td_load *load = &scenario->load;
  td_stage *stages = TD_ARENA_NEW(&scenario->arena, td_stage, load->stage_count);
  if (!stages) return td_out_of_memory(err, load->stage_count * sizeof *stages);
  long double total = 0;
  for (size_t i = 0; i < load->stage_count; i++) total += load->stages[i].duration_ns;
  for (size_t i = 0; i < load->stage_count; i++) {
    stages[i] = load->stages[i];
    stages[i].duration_ns = llroundl(stages[i].duration_ns / total * load->duration_ns);
  }
  load->stages = stages;
  load->duration_ns = 0;
  return TD_OK;
}

static td_status read_load(const td_command_line *line, td_scenario *scenario, td_error *err) {
  td_load *load = &scenario->load;
  const char *arrival = line->flags[ARRIVAL];
  if (arrival && strcasecmp(arrival, "constant") != 0 && strcasecmp(arrival, "poisson") != 0)
    return td_fail(err, TD_INVALID_ARGUMENT, "--arrival: %s is neither constant nor poisson",
                   td_quote(arrival).text);
  if (arrival)
    load->arrival = strcasecmp(arrival, "poisson") ? TD_ARRIVAL_CONSTANT : TD_ARRIVAL_POISSON;
  TD_TRY(read_rate(line, RATE, &load->rate, err));
  TD_TRY(td_flag_count(line, CONCURRENCY, 1, TD_MAX_CONCURRENCY, &load->concurrency, err));
  TD_TRY(td_flag_count(line, CONNECTIONS, 1, TD_MAX_CONNECTIONS, &load->connections, err));
  TD_TRY(td_flag_count(line, REQUESTS, 1, INT64_MAX, &load->requests, err));
  TD_TRY(td_flag_count(line, MAX_ERRORS, 0, INT64_MAX, &load->max_errors, err));
  TD_TRY(td_flag_duration(line, DURATION, false, &load->duration_ns, err));
  TD_TRY(td_flag_duration(line, WARMUP, true, &load->warmup_ns, err));
  return line->flags[DURATION] && load->stage_count ? fit_stages(scenario, err) : TD_OK;
}

td_status td_bench_read_line(const td_command_line *line, td_attributes *attributes,
                             td_scenario *scenario, td_report_files *out_files, td_error *err) {
  char *const *flags = line->flags;
  TD_TRY(td_load_plugin_flag(flags[PLUGIN], err));
  TD_TRY(read_entries(line, attributes, scenario, err));
  TD_TRY(read_requests(line, scenario, err));
  bool was_open = is_open_loop(scenario);
  TD_TRY(read_series(line, scenario, err));
  displace_load(line, was_open, scenario);
  TD_TRY(read_load(line, scenario, err));
  if (flags[THRESHOLD])
    TD_TRY(named(THRESHOLD, td_scenario_add_thresholds(scenario, flags[THRESHOLD], err), err));
  TD_TRY(td_scenario_check(scenario, err));
  *out_files = (td_report_files){{[TD_REPORT_JSON] = flags[JSON_FILE],
                                  [TD_REPORT_CSV] = flags[CSV],
                                  [TD_REPORT_SERIES_CSV] = flags[SERIES_CSV],
                                  [TD_REPORT_HTML] = flags[HTML]}};
  return td_report_files_check(out_files, scenario->path, err);
}
