/* tensorctl top and tensorctl evict. */
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <time.h>

#include "client/cli/connect.h"
#include "client/cli/terminal.h"
#include "client/cli/top/screen.h"
#include "client/cli/top/view.h"
#include "proto/wire/units.h"

#define SECOND_NS INT64_C(1000000000)

enum { TIMEOUT, INTERVAL };

static const td_flag top_flags[] = {
    [TIMEOUT] = {"--timeout", "TIME", .help = "Wait this long for each answer (5s)"},
    [INTERVAL] = {"--interval", "TIME", .help = "Time between looks, which rates are over (1s)"},
    {0},
};

/* Replaces the poller's snapshot. */
static td_exit look(const td_command_line *line, td_poller *poller) {
  json_t *before = poller->snapshot;
  tensord_error *error =
      td_snapshot_take(poller->client, poller->timeout, before, &poller->snapshot);
  json_decref(before);
  if (error) return td_report_error(line, error);
  if (poller->snapshot) return TD_EXIT_DONE;
  td_error err;
  return td_report_failure(line, td_refuse(&err, OUT_OF_MEMORY, "out of memory"), &err);
}

static void print_line(void *context, td_line_style style, const char *line) {
  (void)context, (void)style;
  puts(line);
}

static td_exit print_once(const td_command_line *line, td_poller *poller) {
  nanosleep(&(struct timespec){poller->interval_ns / SECOND_NS, poller->interval_ns % SECOND_NS},
            NULL);
  TD_STEP(look(line, poller));
  if (td_wants_json(line)) return td_put_json(poller->snapshot);
  td_view_draw(&(td_view){INT_MAX, INT_MAX, SIZE_MAX, print_line, NULL}, poller->snapshot);
  json_decref(poller->snapshot);
  return TD_EXIT_DONE;
}

static td_exit watch(const td_command_line *line, td_poller *poller) {
  td_error err;
  td_status status = td_poller_start(poller, &err);
  if (status != TD_OK) return td_report_failure(line, status, &err);
  int ending_signal = td_screen_run(poller);
  if (ending_signal) raise(ending_signal);
  td_poller_stop(poller);
  return TD_EXIT_DONE;
}

static td_exit run_top(const td_command_line *line) {
  td_error err;
  int64_t timeout_ns = 5 * SECOND_NS, interval_ns = SECOND_NS;
  if (td_flag_duration(line, TIMEOUT, false, &timeout_ns, &err) != TD_OK ||
      td_flag_duration(line, INTERVAL, false, &interval_ns, &err) != TD_OK)
    return td_report_usage(line, &err);
  td_poller poller = {.interval_ns = TD_MIN(interval_ns, INT64_MAX / 2),
                      .timeout = (double)timeout_ns / 1e9};
  TD_STEP(td_connect(line, TENSORD_CONNECT_NO_RETRY, &poller.client));
  td_exit outcome = look(line, &poller);
  if (outcome == TD_EXIT_DONE)
    outcome = !td_wants_json(line) && td_screen_is_available() ? watch(line, &poller)
                                                               : print_once(line, &poller);
  tensord_close(poller.client);
  return outcome;
}

const td_command td_top_command = {
    .name = "top",
    .arguments = "",
    .summary = "Watch devices, tenants, queues, rates and sessions",
    .details =
        "An admin sees every tenant, and any other tenant itself. Up and down select a session,\n"
        "e evicts it, and q quits. With --json, or when not on a terminal, it looks twice and\n"
        "prints one snapshot.\n",
    .examples =
        "  tensorctl top\n"
        "  tensorctl top --interval 10s --json\n",
    .flags = top_flags,
    .run = run_top,
};

static td_exit run_evict(const td_command_line *line) {
  td_error err;
  int64_t number;
  if (td_parse_count(line->words[0], 1, INT64_MAX, &number, &err) != TD_OK) {
    td_error_prefix(&err, "the session's number");
    return td_report_usage(line, &err);
  }
  td_link link;
  TD_STEP(td_link_open(line, TIMEOUT, 30 * SECOND_NS, &link));
  tensord_call_options options = td_link_options(&link, NULL);
  tensord_error *error = tensord_evict_session(link.client, (uint64_t)number, &options);
  td_link_close(&link);
  if (error) return td_report_error(line, error);
  if (td_wants_json(line)) printf("{\"evicted\": %" PRId64 "}\n", number);
  return TD_EXIT_DONE;
}

const td_command td_evict_command = {
    .name = "evict",
    .arguments = "NUMBER",
    .summary = "End a session and free what it holds",
    .details = "For admins only. 'tensorctl top' lists the sessions with their numbers.\n",
    .examples =
        "  tensorctl evict 564442803\n"
        "  tensorctl top --json | jq '.sessions[0].number' | xargs tensorctl evict\n",
    .flags = td_query_flags,
    .min_words = 1,
    .max_words = 1,
    .run = run_evict,
};
