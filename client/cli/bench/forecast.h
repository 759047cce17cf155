/* What a device may answer for a whole program, when only its result can be seen.
 *
 * Each node's contract leaves room around ref's result, and later nodes carry that room on, by
 * interval arithmetic. So a subtraction that cancels, or a comparison that is a near tie, is not
 * taken for a fault, and a program of exact or correctly rounded steps must give ref's bits. */
#ifndef TD_BENCH_FORECAST_H
#define TD_BENCH_FORECAST_H

#include "kernels/program/validate.h"
#include "kernels/ref/expect.h"

typedef struct {
  td_expectation expected; /* Of the last node, from ref's own inputs to it. */
  td_range *ranges;        /* By element. NULL if those inputs could be no other. */
  void *last_input;        /* Owned, if a node made the elements of expected.input. */
  int64_t unbounded;       /* The elements for which anything will do. */
} td_forecast;

/* The graph's output is its last node, and every tensor input of its program has a constant, which
 * must outlive the forecast. Free the forecast whether or not this succeeds. */
TD_MUST_USE td_status td_forecast_make(const td_graph *graph, td_forecast *out_forecast,
                                       td_error *err);
void td_forecast_free(td_forecast *forecast);

/* elements have the result's type. Fails with TD_INTERNAL and the first that is wrong. */
TD_MUST_USE td_status td_forecast_check(const td_forecast *forecast, const void *elements,
                                        td_error *err);

#endif
