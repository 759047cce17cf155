/* Chooses the rates to try, in search of the highest that holds. It doubles or halves until it has
 * one that holds and one that does not, and then narrows the gap to 5%. */
#ifndef TD_BENCH_SEARCH_H
#define TD_BENCH_SEARCH_H

#include "kernels/base/macros.h"

enum { TD_MAX_SEARCH_RUNS = 64 };

typedef enum {
  TD_RATE_HELD,
  TD_RATE_MISSED,     /* It may have been a passing stall, so the rate is tried once more. */
  TD_RATE_OVERLOADED, /* There is no doubt. */
} td_rate_outcome;

typedef struct {
  double rate;         /* The next to try, or 0 when the search is over. */
  double held, failed; /* The highest that held and the lowest that did not, or 0. */
  double least, most;
  bool repeating;
  int runs;
} td_rate_search;

/* Any of the three may be 0, for the default. */
td_rate_search td_rate_search_begin(double first, double least, double most);
void td_rate_search_advance(td_rate_search *search, td_rate_outcome outcome);

#endif
