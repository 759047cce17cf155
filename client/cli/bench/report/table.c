/* The report for a terminal. */
#include <string.h>

#include "client/cli/bench/report/summary.h"

enum { LINE_WIDTH = 100 };

/* Breaks at spaces, and indents the later lines as far as the label reaches. */
static void print_paragraph(td_draft *draft, const char *label, const char *text) {
  int indent = fprintf(draft->out, "\n%s", label) - 1, column = indent;
  while (*text) {
    int length = (int)strcspn(text, " ");
    if (column > indent && column + 1 + length > LINE_WIDTH)
      column = fprintf(draft->out, "\n%*s", indent, "") - 1;
    column += fprintf(draft->out, "%s%.*s", column > indent ? " " : "", length, text);
    text += length + (text[length] == ' ');
  }
  fputc('\n', draft->out);
}

static void print_count(td_draft *draft, const char *label, uint64_t count, const char *remark) {
  fprintf(draft->out, "%-12s%s%s\n", label, td_say_count(draft, count), remark);
}

static void print_totals(td_draft *draft, const td_run_results *run) {
  const td_figures *total = &run->total;
  print_count(draft, "requests", total->requests, "");
  print_count(draft, "errors", total->errors,
              run->warmup_errors ? td_say(draft, ", and %s in the warm-up",
                                          td_say_count(draft, run->warmup_errors))
                                 : "");
  print_count(draft, "checked", run->checked, run->wrong ? ", 1 WRONG" : "");
  if (run->unfinished) print_count(draft, "unfinished", run->unfinished, ", cut off by the end");
  if (run->unsent) print_count(draft, "unsent", run->unsent, ", due but never sent");
  fprintf(draft->out, "rate        %s req/s\nthroughput  %s GB/s\n",
          td_say_number(draft, total->rps), td_say_number(draft, total->gb_per_s));
}

static bool has_note(const td_run_results *run, const char *key) {
  for (size_t i = 0; i < run->note_count; i++)
    if (strcmp(run->notes[i].key, key) == 0) return true;
  return false;
}

/* Each kind of note once: the headline's, or else that of the first run that has it. */
static void print_note(td_draft *draft, const td_results *results, const td_run_results *run,
                       const td_note *note) {
  const td_run_results *headline = &results->runs[results->headline];
  size_t others = 0;
  for (size_t i = 0; i < results->run_count; i++) {
    const td_run_results *other = &results->runs[i];
    if (other == run || !has_note(other, note->key)) continue;
    if (run != headline && (other == headline || other < run)) return;
    others++;
  }
  const char *where = "";
  if (results->series != TD_SERIES_SINGLE)
    where = td_say(draft, "At %s%s: ", td_say_run(draft, results, run),
                   others ? td_say(draft, " (one of %zu such runs)", others + 1) : "");
  print_paragraph(draft, "note: ", td_say(draft, "%s%s", where, note->text));
}

/* In a sweep or a search, one run is shown in full and the conclusion comes last. */
void td_draft_table(td_draft *draft, const td_results *results) {
  const td_run_results *run = &results->runs[results->headline];
  bool several = results->series != TD_SERIES_SINGLE;
  fputs(td_say(draft, "%s", results->title), draft->out);
  if (results->series == TD_SERIES_SHAPE)
    fprintf(draft->out, ", %s", td_say_run(draft, results, run));
  fprintf(draft->out, ", %s\n\n", td_say_load(draft, run));
  print_totals(draft, run);
  td_sheet_print(draft, td_latency_sheet(draft, run));
  for (size_t i = 0; i < TD_DIVISION_COUNT; i++)
    td_sheet_print(draft, td_division_sheet(draft, td_division_of(run, i)));
  td_sheet_print(draft, td_thresholds_sheet(draft, run));
  if (several) td_sheet_print(draft, td_runs_sheet(draft, results));
  td_sheet_print(draft, td_errors_sheet(draft, results->runs, results->run_count));
  for (size_t i = 0; i < results->run_count; i++)
    for (size_t note = 0; note < results->runs[i].note_count; note++)
      print_note(draft, results, &results->runs[i], &results->runs[i].notes[note]);
  if (several) print_paragraph(draft, "", td_say_outcome(draft, results));
}
