#include <malloc.h>

#include "client/cli/bench/flags.h"
#include "client/cli/bench/series.h"
#include "client/cli/bench/verdicts.h"
#include "client/cli/terminal.h"

/* By default malloc hands gRPC's large buffers back to the system after every call, and the page
 * faults that follow cost more than the transfer. Only the first arena heeds all of this. */
static void keep_freed_memory(void) {
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TOP_PAD, 64 * TD_MIB);
  mallopt(M_TRIM_THRESHOLD, TD_GIB);
}

static void complain(const td_run_results *run, const char *what, const char *detail) {
  fprintf(stderr, "tensorctl: %s%s%s%s%s", *run->label ? "at " : "", run->label,
          *run->label ? ": " : "", what, *detail ? ": " : "");
  td_put_text(stderr, detail, 0);
  fputc('\n', stderr);
}

/* On stderr, so that a log says why even when the report went to a file. */
static void explain_run(const td_scenario *scenario, const td_run_results *run) {
  const td_figures *total = &run->total;
  for (int code = 0; code < TD_CODE_COUNT; code++)
    if (total->errors_by_code[code] && !td_errors_allowed(scenario, total->errors))
      complain(run, tensord_code_name((tensord_code)code), run->first_errors[code]);
  if (run->wrong) {
    complain(run, "wrong reply", run->why_wrong);
    return;
  }
  if (run->hung) complain(run, "the daemon stopped answering", "");
  if (!total->requests && !run->interrupted)
    complain(run, "no call ended in the measured time", "");
  for (size_t i = 0; i < run->verdict_count; i++)
    if (!run->verdicts[i].met) complain(run, "missed a threshold", run->verdicts[i].name);
}

/* A search is meant to fail at some rates. Only its last run can have ended it. */
static void explain(const td_scenario *scenario, const td_results *results) {
  bool searched = results->series == TD_SERIES_SEARCH;
  for (size_t i = searched ? results->run_count - 1 : 0; i < results->run_count; i++)
    explain_run(scenario, &results->runs[i]);
  if (searched && results->found_rps <= 0) fputs("tensorctl: no rate held\n", stderr);
}

static td_exit measure(td_series *series, const td_report_files *files) {
  keep_freed_memory();
  td_exit outcome = td_series_run(series);
  const td_results *results = &series->results;
  if (!results->run_count) return outcome;
  td_error err;
  /* With --json a failure has printed its own object, and one is all that a reader expects. */
  bool json = td_wants_json(series->line);
  td_status status = outcome != TD_EXIT_DONE && json ? td_report_to_files(results, files, &err)
                                                     : td_report(results, json, files, &err);
  fflush(stdout);
  if (!results->passed) explain(series->scenario, results);
  if (status != TD_OK) complain(&(td_run_results){0}, "a report is missing", err.text);
  return status == TD_OK && results->passed ? TD_EXIT_DONE : TD_EXIT_FAILED;
}

static td_exit perform(const td_command_line *line, td_attributes *attributes,
                       td_scenario *scenario) {
  td_error err;
  td_report_files files;
  if (td_bench_read_line(line, attributes, scenario, &files, &err) != TD_OK)
    return td_report_usage(line, &err);
  /* Without a file, an op that is unknown or refuses its inputs fails as it does in `run`. */
  td_status status = td_mix_validate(scenario, &err);
  if (status != TD_OK)
    return scenario->path ? td_report_usage(line, &err) : td_report_failure(line, status, &err);
  td_series series = {line, .scenario = scenario};
  td_exit outcome = measure(&series, &files);
  td_series_free(&series);
  return outcome;
}

static td_exit run(const td_command_line *line) {
  td_attributes attributes;
  td_scenario scenario;
  td_attributes_init(&attributes);
  td_scenario_init(&scenario);
  td_exit outcome = perform(line, &attributes, &scenario);
  td_scenario_free(&scenario);
  td_attributes_free(&attributes);
  return outcome;
}

const td_command td_bench_command = {
    .name = "bench",
    .arguments = "[OP] [KEY=VALUE]...",
    .summary = "Measure the rate and the latency of an op, a model or a mix of requests",
    .details =
        "\n"
        "It keeps --concurrency calls in flight, or sends --rate requests a second and\n"
        "counts each latency from when the request was due, so that a stall shows.\n"
        "It retries only with --retry, and the rate and the latencies count successes only.\n"
        "A sample of the replies is checked. A wrong reply, a missed threshold, an error or\n"
        "a hang makes it exit with 1. Ctrl-C prints what has been measured.\n"
        "\n"
        "With --model the inputs are made to fit the model's metadata. NAME=INPUT gives one\n"
        "as a file or a list, NAME=1 fills it, and NAME=0..999 draws it from that range.\n",
    .examples =
        "  tensorctl bench add --dtype f32 --shape 1024x1024 --concurrency 8 --duration 10s\n"
        "  tensorctl bench sum axis=0 --shape 4096x64 --requests 1000 --json\n"
        "  tensorctl bench gelu --rate 2k --arrival poisson --threshold 'p99<5ms'\n"
        "  tensorctl bench add --sweep concurrency=1..64 --csv sweep.csv\n"
        "  tensorctl bench add --search-p99 2ms\n"
        "  tensorctl bench --model minilm --shape 8x128 input_ids=1000..20000 --concurrency 4\n"
        "  tensorctl bench --scenario mix.yaml --rate 5000 --html report.html\n",
    .flags = td_bench_flags,
    .max_words = SIZE_MAX,
    .run = run,
};
