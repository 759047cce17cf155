/* A report while it is being written: where it goes, and the memory of its pieces. When memory
 * runs out, failed is set and the writing goes on, so that one check at the end is enough. */
#ifndef TD_BENCH_DRAFT_H
#define TD_BENCH_DRAFT_H

#include <stdio.h>

#include "client/cli/bench/results.h"
#include "kernels/base/arena.h"

typedef struct {
  FILE *out;
  td_arena arena;
  bool is_page; /* It may use signs that are not ASCII. */
  bool failed;
} td_draft;

/* Zeroed, or NULL. */
void *td_draft_alloc(td_draft *draft, size_t count, size_t item_bytes);

/* Formats a line of valid UTF-8 that cannot act on a terminal, as td_put_text() prints it. It lasts
 * as long as the draft, and is never NULL. */
const char *td_say(td_draft *draft, const char *format, ...) TD_PRINTF(2, 3);

/* Figures for people. NaN, which stands for "not measured", is a dash. */
const char *td_say_count(td_draft *draft, uint64_t count); /* "12,345" */
const char *td_say_number(td_draft *draft, double value);  /* "12,345", "12.3", "0.0123" */
const char *td_say_time(td_draft *draft, double ns);       /* "412 us", "1.20 ms" */
const char *td_say_share(td_draft *draft, double share);   /* "12.3%" */
const char *td_say_date(td_draft *draft, int64_t unix_seconds, const char *format); /* In UTC. */

/* A latency of these figures, or NaN if no call succeeded. */
double td_if_measured(const td_figures *figures, double ns);

/* Writes text so that it stays text in an HTML element or a quoted attribute. */
void td_put_escaped(td_draft *draft, const char *text);

/* <tag>text</tag>. Attributes may follow the tag's name, and are not escaped. */
void td_put_element(td_draft *draft, const char *tag, const char *text);

/* The formats. */
void td_draft_table(td_draft *draft, const td_results *results);
void td_draft_json(td_draft *draft, const td_results *results);
void td_draft_csv(td_draft *draft, const td_results *results);
void td_draft_series_csv(td_draft *draft, const td_results *results);
void td_draft_page(td_draft *draft, const td_results *results);

#endif
