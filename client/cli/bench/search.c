#include "client/cli/bench/search.h"

#include <math.h>

#include "client/cli/bench/scenario.h"

enum { DEFAULT_FIRST = 1000, DEFAULT_LEAST = 1 };

static const double CLOSE_ENOUGH = 1.05;

td_rate_search td_rate_search_begin(double first, double least, double most) {
  td_rate_search search = {.most = most > 0 ? most : TD_MAX_RATE};
  if (first <= 0) first = DEFAULT_FIRST;
  search.least = least > 0 ? least : fmin(DEFAULT_LEAST, fmin(first, search.most));
  search.rate = fmin(fmax(first, search.least), search.most);
  return search;
}

/* Three digits read better, and are far finer than the search. */
static double rounded(double rate) {
  double unit = pow(10, floor(log10(rate)) - 2);
  return round(rate / unit) * unit;
}

static double next_rate(const td_rate_search *search) {
  double held = search->held, failed = search->failed;
  if (!failed) return held < search->most ? fmin(2 * held, search->most) : 0;
  if (!held) return failed > search->least ? fmax(rounded(failed / 2), search->least) : 0;
  return failed > held * CLOSE_ENOUGH ? rounded(sqrt(held * failed)) : 0;
}

void td_rate_search_advance(td_rate_search *search, td_rate_outcome outcome) {
  search->repeating = outcome == TD_RATE_MISSED && !search->repeating;
  if (!search->repeating) {
    *(outcome == TD_RATE_HELD ? &search->held : &search->failed) = search->rate;
    search->rate = next_rate(search);
  }
  if (++search->runs == TD_MAX_SEARCH_RUNS) search->rate = 0;
}
