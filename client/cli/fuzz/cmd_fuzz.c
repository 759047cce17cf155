#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "client/cli/connect.h"
#include "client/cli/fuzz/campaign.h"
#include "client/cli/fuzz/folder.h"
#include "client/cli/plugins.h"
#include "client/cli/terminal.h"
#include "kernels/base/clock.h"
#include "kernels/ops/plugin.h"

/* Those before DEVICE are about drawing, and so do not go with --replay. */
enum {
  SEED,
  COUNT,
  DURATION,
  FIRST,
  OPS,
  DEPTH,
  MAX_ELEMENTS,
  INVALID,
  JOBS,
  KEEP_GOING,
  DEVICE,
  PLUGIN,
  SAVE,
  NO_SHRINK,
  REPLAY,
  TIMEOUT
};

static const td_flag flags[] = {
    [SEED] = {"--seed", "N", .help = "Fixes the programs (a random one, which is printed)"},
    [COUNT] = {"--count", "N", .help = "How many programs to run (10000, unless --duration)"},
    [DURATION] = {"--duration", "TIME", .help = "Stop after this long, such as 10m"},
    [FIRST] = {"--first", "N", .help = "The number of the first program (0)"},
    [OPS] = {"--ops", "OP,...", .help = "Draw only these ops (all)", .accumulates = true},
    [DEPTH] = {"--depth", "N", .help = "The most ops between an input and the result (6)"},
    [MAX_ELEMENTS] = {"--max-elements", "N", .help = "Of any one tensor (300000)"},
    [INVALID] = {"--invalid", "PERCENT", .help = "The share of programs made invalid (8)"},
    [JOBS] = {"--jobs", "N", .help = "Programs in flight, which changes no result (4)", "-j"},
    [KEEP_GOING] = {"--keep-going", .help = "Go on after a failure, and save one of each kind"},
    [DEVICE] = {"--device", "DEVICE,...", .help = "cpu, cuda or cuda:N (all that the daemon has)",
                .accumulates = true},
    [PLUGIN] = TD_PLUGIN_FLAG,
    [SAVE] = {"--save", "FOLDER", .help = "Where failures go (fuzz-failures)"},
    [NO_SHRINK] = {"--no-shrink", .help = "Save a failing program as it was drawn"},
    [REPLAY] = {"--replay", "FILE", .help = "Run a saved case. With --save, shrink it again"},
    [TIMEOUT] = {"--timeout", "TIME", .help = "A call that takes longer is a failure (60s)"},
    {0},
};

enum { DEFAULT_COUNT = 10000, DEFAULT_JOBS = 4, DEFAULT_TIMEOUT_S = 60, SECOND_NS = 1000000000 };

typedef struct {
  td_draw_options drawing;
  const td_op *ops[TD_MAX_ALL_OPS];
  double timeout;
  td_case saved;
  tensord_client *client;
  tensord_info *status; /* Holds the names of the devices. */
  td_target *targets;
  td_drawer *drawer;
  td_findings findings;
  td_campaign campaign;
} fuzzer;

static atomic_bool interrupted;

static void on_signal(int number) {
  (void)number;
  interrupted = true;
}

/* The first signal ends the run in good order, and a second one at once. */
static void catch_signals(void) {
  static const int numbers[] = {SIGINT, SIGTERM};
  struct sigaction before,
      action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
  for (size_t i = 0; i < TD_COUNTOF(numbers); i++)
    if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
      sigaction(numbers[i], &action, NULL);
}

static td_status parse_ops(char *names, fuzzer *f, td_error *err) {
  bool chosen[TD_MAX_ALL_OPS] = {false};
  for (const char *name; (name = strsep(&names, ","));) {
    const td_op *op;
    TD_TRY(td_op_find(name, &op, err));
    chosen[op->id] = true;
  }
  f->drawing.ops = f->ops;
  for (int id = 0; id < td_op_count(); id++)
    if (chosen[id]) f->ops[f->drawing.op_count++] = td_op_at(id);
  return TD_OK;
}

static td_status parse_drawing(const td_command_line *line, fuzzer *f, td_error *err) {
  f->drawing = TD_DRAW_DEFAULTS;
  int64_t depth = f->drawing.depth, invalid = f->drawing.invalid_percent;
  TD_TRY(td_flag_count(line, DEPTH, 1, TD_DRAW_MAX_DEPTH, &depth, err));
  TD_TRY(td_flag_count(line, INVALID, 0, 100, &invalid, err));
  TD_TRY(td_flag_count(line, MAX_ELEMENTS, 1, TD_DRAW_MAX_ELEMENTS, &f->drawing.max_elements, err));
  f->drawing.depth = (int)depth;
  f->drawing.invalid_percent = (int)invalid;
  if (line->flags[OPS]) TD_TRY(parse_ops(line->flags[OPS], f, err));
  return td_drawer_create(&f->drawing, &f->drawer, err);
}

static td_status parse_campaign(const td_command_line *line, td_campaign *out, td_error *err) {
  uint32_t entropy;
  if (getentropy(&entropy, sizeof entropy) != 0) entropy = (uint32_t)td_now_ns();
  int64_t seed = entropy, first = 0, jobs = DEFAULT_JOBS;
  int64_t count = line->flags[DURATION] ? INT64_MAX : DEFAULT_COUNT;
  TD_TRY(td_flag_count(line, SEED, 0, INT64_MAX, &seed, err));
  TD_TRY(td_flag_count(line, FIRST, 0, INT64_MAX / 2, &first, err));
  TD_TRY(td_flag_count(line, COUNT, 1, INT64_MAX, &count, err));
  TD_TRY(td_flag_count(line, JOBS, 1, TD_MAX_FUZZ_JOBS, &jobs, err));
  *out = (td_campaign){.seed = (uint64_t)seed,
                       .first = (uint64_t)first,
                       .count = (uint64_t)count,
                       .jobs = (int)jobs,
                       .keeps_going = line->flags[KEEP_GOING] != NULL,
                       .stop = &interrupted};
  return td_flag_duration(line, DURATION, false, &out->duration_ns, err);
}

static td_status parse(const td_command_line *line, fuzzer *f, td_error *err) {
  TD_TRY(td_load_plugin_flag(line->flags[PLUGIN], err));
  int64_t timeout_ns = (int64_t)DEFAULT_TIMEOUT_S * SECOND_NS;
  TD_TRY(td_flag_duration(line, TIMEOUT, false, &timeout_ns, err));
  f->timeout = (double)timeout_ns / SECOND_NS;
  const char *folder = line->flags[SAVE];
  if (folder && !*folder) return td_fail(err, TD_INVALID_ARGUMENT, "--save needs a folder");
  if (line->flags[REPLAY] && !*line->flags[REPLAY])
    return td_fail(err, TD_INVALID_ARGUMENT, "--replay needs a file");
  if (!folder && !line->flags[REPLAY]) folder = "fuzz-failures";
  f->findings = (td_findings){.folder = folder,
                              .shrinks = folder && !line->flags[NO_SHRINK],
                              .prints = !td_wants_json(line),
                              .stop = &interrupted};
  if (!line->flags[REPLAY]) {
    TD_TRY(parse_campaign(line, &f->campaign, err));
    return parse_drawing(line, f, err);
  }
  for (int i = 0; i < DEVICE; i++)
    if (line->flags[i])
      return td_fail(err, TD_INVALID_ARGUMENT, "%s does not go with --replay", flags[i].name);
  return TD_OK;
}

static const char *device_name(const fuzzer *f, size_t index) {
  const char *name =
      tensord_info_string(tensord_info_child(f->status, "devices", index), "name", 0);
  return name ? name : "";
}

/* Adds the devices of this name that are not targets yet: "cuda" is every GPU, and NULL all. */
static td_status add_targets(fuzzer *f, const char *wanted, td_error *err) {
  td_text all = {0};
  bool found = false;
  for (size_t i = 0; i < tensord_info_count(f->status, "devices"); i++) {
    const char *name = device_name(f, i);
    td_text_printf(&all, "%s%s", i ? ", " : "", name);
    size_t length = wanted ? strlen(wanted) : 0;
    if (wanted && (strncmp(name, wanted, length) != 0 || (name[length] && name[length] != ':')))
      continue;
    found = true;
    size_t at = 0;
    while (at < f->campaign.target_count && f->targets[at].device != name) at++;
    f->targets[at] = (td_target){f->client, name, f->timeout};
    f->campaign.target_count += at == f->campaign.target_count;
  }
  td_status status = TD_OK;
  if (!found)
    status = td_refuse(err, NO_DEVICE, "the daemon has no device%s%s; it has %s", wanted ? " " : "",
                       wanted ? td_quote(wanted).text : "", all.data ? all.data : "none");
  td_text_free(&all);
  return status;
}

static td_status choose_targets(char *names, fuzzer *f, td_error *err) {
  f->targets = calloc(tensord_info_count(f->status, "devices") + 1, sizeof *f->targets);
  if (!f->targets) return td_out_of_memory(err, sizeof *f->targets);
  f->campaign.targets = f->targets;
  if (!names) return add_targets(f, NULL, err);
  for (const char *name; (name = strsep(&names, ","));) TD_TRY(add_targets(f, name, err));
  return TD_OK;
}

static void announce(const td_campaign *campaign) {
  printf("Fuzzing ");
  for (size_t i = 0; i < campaign->target_count; i++) {
    td_put_text(stdout, campaign->targets[i].device, 0);
    printf(i + 1 < campaign->target_count ? ", " : " ");
  }
  printf("with --seed %" PRIu64 "\n\n", campaign->seed);
  fflush(stdout);
}

/* Lest a clean run be taken to speak for them. */
static void mention_unknown_plugins(const fuzzer *f) {
  tensord_info *reply = NULL;
  tensord_call_options options = {.size = sizeof options, .timeout = f->timeout};
  tensord_error_free(tensord_list_ops(f->client, NULL, &options, &reply));
  const tensord_info *listed;
  for (size_t i = 0; reply && (listed = tensord_info_child(reply, "ops", i)); i++) {
    const char *name = tensord_info_string(listed, "name", 0);
    const td_op *op;
    td_error err;
    if (strcmp(tensord_info_string(listed, "category", 0), "plugin") != 0 ||
        td_op_find(name, &op, &err) == TD_OK)
      continue;
    fprintf(stderr, "tensorctl: the daemon's op %s is drawn only with its --plugin\n",
            td_quote(name).text);
  }
  tensord_info_free(reply);
}

static const char *plural(uint64_t count) { return count == 1 ? "" : "s"; }

static void summarize(const fuzzer *f) {
  const td_fuzz_totals *totals = &f->campaign.totals;
  if (f->campaign.coverage) {
    td_coverage_print(f->campaign.coverage, stdout);
    putchar('\n');
  }
  printf("%s%" PRIu64 " program%s (%" PRIu64 " invalid on purpose) in %.1f s; %" PRIu64
         " node%s and %" PRIu64 " element%s compared.\n",
         interrupted ? "Interrupted after " : "", totals->programs, plural(totals->programs),
         totals->invalid, (double)totals->elapsed_ns / SECOND_NS, totals->nodes,
         plural(totals->nodes), totals->elements, plural(totals->elements));
  if (totals->skipped) {
    printf("%" PRIu64 " skipped for the daemon's limits. The first: ", totals->skipped);
    td_put_text(stdout, totals->why_skipped.text, 0);
    putchar('\n');
  }
  uint64_t failures = f->findings.failures;
  if (!failures)
    puts("No failures.");
  else if (failures == f->findings.count)
    printf("%" PRIu64 " failure%s.\n", failures, plural(failures));
  else
    printf("%" PRIu64 " failures, of which the first of each kind is shown.\n", failures);
}

static td_exit summarize_in_json(const fuzzer *f) {
  const td_campaign *campaign = &f->campaign;
  const td_fuzz_totals *totals = &campaign->totals;
  json_t *devices = json_array();
  for (size_t i = 0; i < campaign->target_count; i++)
    devices = td_json_push(devices, td_json_text(campaign->targets[i].device));
  return td_put_json(json_pack(
      "{s:I,s:o,s:I,s:I,s:I,s:I,s:I,s:f,s:b,s:I,s:o,s:o}", "seed", (json_int_t)campaign->seed,
      "devices", devices, "programs", (json_int_t)totals->programs, "invalid",
      (json_int_t)totals->invalid, "skipped", (json_int_t)totals->skipped, "nodes",
      (json_int_t)totals->nodes, "elements", (json_int_t)totals->elements, "seconds",
      (double)totals->elapsed_ns / SECOND_NS, "interrupted", (int)interrupted, "failures",
      (json_int_t)f->findings.failures, "findings",
      f->findings.count ? json_incref(f->findings.records) : json_array(), "coverage",
      campaign->coverage ? td_coverage_json(campaign->coverage) : json_null()));
}

static td_status fuzz(const td_command_line *line, fuzzer *f, td_error *err) {
  td_campaign *campaign = &f->campaign;
  TD_TRY(choose_targets(line->flags[DEVICE], f, err));
  campaign->findings = &f->findings;
  catch_signals();
  if (line->flags[REPLAY]) {
    campaign->seed = f->saved.seed;
    td_status status = td_campaign_replay(campaign, &f->saved, err);
    if (status != TD_OK) td_error_prefix(err, "%s", line->flags[REPLAY]);
    return status;
  }
  campaign->drawer = f->drawer;
  campaign->coverage = td_coverage_create(f->drawer);
  if (!campaign->coverage) return td_out_of_memory(err, sizeof *campaign);
  if (!line->flags[OPS]) mention_unknown_plugins(f);
  if (!td_wants_json(line)) announce(campaign);
  return td_campaign_run(campaign, err);
}

/* A run that tested nothing is no success. */
static td_exit conclude(const td_command_line *line, const fuzzer *f) {
  const td_fuzz_totals *totals = &f->campaign.totals;
  if (td_wants_json(line))
    TD_STEP(summarize_in_json(f));
  else
    summarize(f);
  if (f->findings.failures) return TD_EXIT_FAILED;
  if (!totals->skipped || totals->nodes) return TD_EXIT_DONE;
  fputs("tensorctl: no program was within the daemon's limits\n", stderr);
  return TD_EXIT_FAILED;
}

static td_exit perform(const td_command_line *line, fuzzer *f) {
  td_error err;
  if (parse(line, f, &err) != TD_OK) return td_report_usage(line, &err);
  const char *path = line->flags[REPLAY];
  td_status status = path ? td_case_load(path, &f->saved, &err) : TD_OK;
  /* Now, and not hours later at the first failure. The default may well be read-only. */
  if (status == TD_OK && line->flags[SAVE]) status = td_folder_check(line->flags[SAVE], &err);
  if (status != TD_OK) return td_report_failure(line, status, &err);

  TD_STEP(td_connect(line, TENSORD_CONNECT_NO_RETRY, &f->client));
  tensord_call_options options = {.size = sizeof options, .timeout = f->timeout};
  tensord_error *error = tensord_status(f->client, &options, &f->status);
  if (error) return td_report_error(line, error);
  status = fuzz(line, f, &err);
  return status == TD_OK ? conclude(line, f) : td_report_failure(line, status, &err);
}

static td_exit run(const td_command_line *line) {
  fuzzer f = {0};
  td_exit outcome = perform(line, &f);
  td_findings_free(&f.findings);
  if (f.campaign.coverage) td_coverage_destroy(f.campaign.coverage);
  if (f.drawer) td_drawer_destroy(f.drawer);
  td_case_free(&f.saved);
  free(f.targets);
  tensord_info_free(f.status);
  tensord_close(f.client);
  return outcome;
}

const td_command td_fuzz_command = {
    .name = "fuzz",
    .arguments = "",
    .summary = "Check the daemon's results on random programs",
    .details =
        "\nRuns each program on every device. Each node must match the reference under its op's\n"
        "contract, fusion must change no bit, and an invalid program must get the right error.\n"
        "A failure is shrunk, and saved both for --replay and as a Python script. The run ends\n"
        "with its coverage by op and dtype, as it does after Ctrl-C.\n",
    .examples =
        "  tensorctl fuzz --seed 1 --count 10000\n"
        "  tensorctl fuzz --device cuda --duration 10m --jobs 16 --keep-going\n"
        "  tensorctl fuzz --ops sum,mean,cast --depth 2\n"
        "  tensorctl fuzz --replay fuzz-failures/seed1-program42-cpu.json\n",
    .flags = flags,
    .run = run,
};
