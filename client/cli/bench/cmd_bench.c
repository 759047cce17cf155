#include <malloc.h>

#include "client/cli/bench/closed_loop.h"
#include "client/cli/connect.h"
#include "client/cli/terminal.h"
#include "kernels/base/text.h"

enum {
  DTYPE,
  SHAPE,
  CONCURRENCY,
  DURATION,
  WARMUP,
  REQUESTS,
  MAX_ERRORS,
  DEVICE,
  TIMEOUT,
  NO_CHECK,
  SHARED_MEMORY
};

static const td_flag flags[] = {
    [DTYPE] = {"--dtype", "DTYPE", .help = "Of the inputs (f32)"},
    [SHAPE] = {"--shape", "SHAPE", .help = "Of the inputs, such as 1024x1024 (1024)"},
    [CONCURRENCY] = {"--concurrency", "N", .help = "Calls in flight (1)"},
    [DURATION] = {"--duration", "TIME", .help = "How long to measure (10s, unless --requests)"},
    [WARMUP] = {"--warmup", "TIME",
                .help = "Unmeasured load first (a tenth of the duration, at most 1s)"},
    [REQUESTS] = {"--requests", "N", .help = "Stop after this many measured calls"},
    [MAX_ERRORS] = {"--max-errors", "N", .help = "Exit with 1 past this many errors (0)"},
    [DEVICE] = TD_DEVICE_FLAG,
    [TIMEOUT] = {"--timeout", "TIME", .help = "Of each call (none)"},
    [NO_CHECK] = {"--no-check", .help = "Do not compare replies with the reference backend"},
    [SHARED_MEMORY] = {"--shared-memory", .help = "On a Unix socket, send large tensors that way"},
    {0},
};

enum { MAX_CONCURRENCY = 65536, SECOND_NS = 1000000000 };

typedef struct {
  td_type type;
  td_attributes attributes;
  td_workload workload;
  td_checker checker;
  td_loop_settings settings;
  td_closed_loop *loop;
} bench;

static td_status parse_load(const td_command_line *line, td_loop_settings *out, td_error *err) {
  out->concurrency = 1;
  TD_TRY(td_flag_count(line, CONCURRENCY, 1, MAX_CONCURRENCY, &out->concurrency, err));
  TD_TRY(td_flag_count(line, REQUESTS, 1, INT64_MAX, &out->requests, err));
  TD_TRY(td_flag_count(line, MAX_ERRORS, 0, INT64_MAX, &out->max_errors, err));
  if (out->requests) out->concurrency = TD_MIN(out->concurrency, out->requests);
  out->duration_ns = out->requests ? 0 : INT64_C(10) * SECOND_NS;
  TD_TRY(td_flag_duration(line, DURATION, false, &out->duration_ns, err));
  out->warmup_ns = TD_MIN(out->duration_ns / 10, SECOND_NS);
  TD_TRY(td_flag_duration(line, WARMUP, true, &out->warmup_ns, err));
  int64_t timeout_ns = 0;
  TD_TRY(td_flag_duration(line, TIMEOUT, false, &timeout_ns, err));
  out->options = (tensord_call_options){.size = sizeof out->options,
                                        .timeout = (double)timeout_ns / SECOND_NS,
                                        .device = line->flags[DEVICE]};
  return TD_OK;
}

static td_status parse(const td_command_line *line, bench *b, td_error *err) {
  td_dtype dtype = TD_F32;
  if (line->flags[DTYPE]) TD_TRY(td_dtype_parse(line->flags[DTYPE], &dtype, err));
  TD_TRY(td_parse_shape(line->flags[SHAPE] ? line->flags[SHAPE] : "1024", dtype, &b->type, err));
  for (size_t i = 1; i < line->word_count; i++) {
    if (!td_is_attribute(line->words[i]))
      return td_fail(err, TD_INVALID_ARGUMENT,
                     "%s is not KEY=VALUE; bench makes its own inputs, from --dtype and --shape",
                     td_quote(line->words[i]).text);
    TD_TRY(td_attributes_add(&b->attributes, line->words[i], err));
  }
  return parse_load(line, &b->settings, err);
}

/* By default malloc hands gRPC's large buffers back to the system after every call, and the page
 * faults that follow cost more than the transfer. Only the first arena heeds all of this. */
static void keep_freed_memory(void) {
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TOP_PAD, 64 * TD_MIB);
  mallopt(M_TRIM_THRESHOLD, TD_GIB);
}

static td_status prepare(const td_command_line *line, bench *b, td_error *err) {
  TD_TRY(td_workload_make(line->words[0], &b->type, &b->attributes, &b->workload, err));
  b->settings.workload = &b->workload;
  if (!line->flags[NO_CHECK]) {
    TD_TRY(td_checker_make(&b->workload, &b->checker, err));
    b->settings.checker = &b->checker;
  }
  return td_closed_loop_new(&b->settings, &b->loop, err);
}

static td_exit judge(const td_results *results, int64_t max_errors) {
  if (results->errors.first) td_put_error(results->errors.first);
  if (results->wrong) {
    fputs("tensorctl: wrong reply: ", stderr);
    td_put_text(stderr, results->why_wrong.text, 0);
    fputc('\n', stderr);
    return TD_EXIT_FAILED;
  }
  if (results->errors.count > (uint64_t)max_errors) return TD_EXIT_FAILED;
  if (results->latency.count || results->errors.count || results->interrupted) return TD_EXIT_DONE;
  fputs("tensorctl: no call ended in the measured time\n", stderr);
  return TD_EXIT_FAILED;
}

static td_exit perform(const td_command_line *line, bench *b) {
  td_error err;
  if (parse(line, b, &err) != TD_OK) return td_report_usage(line, &err);
  keep_freed_memory();
  uint64_t route = line->flags[SHARED_MEMORY] ? 0 : TENSORD_CONNECT_NO_SHARED_MEMORY;
  TD_STEP(td_connect(line, route, &b->settings.client));
  td_status status = prepare(line, b, &err);
  if (status != TD_OK) return td_report_failure(line, status, &err);

  const td_results *results = td_closed_loop_run(b->loop);
  if (!td_report_results(results, &b->workload, b->settings.concurrency, td_wants_json(line)))
    return TD_EXIT_FAILED;
  fflush(stdout);
  return judge(results, b->settings.max_errors);
}

static td_exit run(const td_command_line *line) {
  bench b = {0};
  td_attributes_init(&b.attributes);
  td_exit outcome = perform(line, &b);
  tensord_close(b.settings.client);
  td_closed_loop_free(b.loop);
  td_checker_free(&b.checker);
  td_workload_free(&b.workload);
  td_attributes_free(&b.attributes);
  return outcome;
}

const td_command td_bench_command = {
    .name = "bench",
    .arguments = "OP [KEY=VALUE]...",
    .summary = "Measure the rate and the latency of one op",
    .details =
        "\nKeeps a fixed number of calls in flight, with random inputs, and never retries. The "
        "rate\n"
        "and the latencies count successes only. A sample of the replies is checked, and a wrong\n"
        "one ends the run. Ctrl-C prints what has been measured.\n",
    .examples =
        "  tensorctl bench add --dtype f32 --shape 1024x1024 --concurrency 8 --duration 10s\n"
        "  tensorctl bench sum axis=0 --shape 4096x64 --requests 1000 --json\n",
    .flags = flags,
    .min_words = 1,
    .max_words = SIZE_MAX,
    .run = run,
};
