/* A table of text, made once and laid out for a terminal or for a page. */
#ifndef TD_BENCH_SHEET_H
#define TD_BENCH_SHEET_H

#include "client/cli/bench/report/draft.h"

enum { TD_MAX_SHEET_COLUMNS = 12 };

/* The first column has names, and the others figures. */
typedef struct {
  const char *cells[TD_MAX_SHEET_COLUMNS]; /* From td_say() or constant, and none is NULL. */
  enum { TD_ROW_PLAIN, TD_ROW_CHOSEN, TD_ROW_BAD } tone;
} td_row;

typedef struct {
  const char *title;  /* For a page. In a terminal the first heading is enough. */
  td_row headings;    /* Those that are not NULL decide how many columns there are. */
  bool ends_in_prose; /* The last column has words. */
  td_row *rows;
  size_t row_count;
} td_sheet;

/* These write nothing for a sheet without rows. */
void td_sheet_print(td_draft *draft, td_sheet sheet); /* After an empty line. */
void td_sheet_html(td_draft *draft, td_sheet sheet);

#endif
