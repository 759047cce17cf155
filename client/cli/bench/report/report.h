/* Turns a bench's results into a table, JSON, CSV and a web page. One thread at a time may call. */
#ifndef TD_BENCH_REPORT_H
#define TD_BENCH_REPORT_H

#include "client/cli/bench/results.h"

typedef enum {
  TD_REPORT_TABLE,
  TD_REPORT_JSON,
  TD_REPORT_CSV,        /* A row for each run, and for each of its entries, tenants and stages. */
  TD_REPORT_SERIES_CSV, /* A row for each interval of each run. */
  TD_REPORT_HTML,
  TD_REPORT_FORMAT_COUNT
} td_report_format;

/* Where each format goes, or NULL if it is not wanted. "-" is stdout. */
typedef struct {
  const char *paths[TD_REPORT_FORMAT_COUNT];
} td_report_files;

/* To be called before any load is sent. Refuses a path that cannot be written, two that name one
 * file, and one that names the scenario, which may be NULL. It changes no file. */
TD_MUST_USE td_status td_report_files_check(const td_report_files *files, const char *scenario_path,
                                            td_error *err);

/* Writes each file whole or not at all, and then prints the table or the JSON on stdout unless a
 * file went there. One that fails does not stop the others, and err names all that did. */
TD_MUST_USE td_status td_report(const td_results *results, bool json, const td_report_files *files,
                                td_error *err);

/* The same for a stdout that has been used already: nothing goes there. */
TD_MUST_USE td_status td_report_to_files(const td_results *results, const td_report_files *files,
                                         td_error *err);

#endif
