/* Judges replies to a workload by the reference backend, under the op's contract. One thread at a
 * time may use a checker. */
#ifndef TD_BENCH_CHECK_H
#define TD_BENCH_CHECK_H

#include "client/cli/bench/workload.h"

typedef struct {
  td_type type;
  void *expected;
  void *received, *accepted; /* The reply at hand, and the last that passed. */
  double ulps, relative;     /* A float may be off by the sum of both. */
} td_checker;

/* Computes the expected result. Free the checker whether or not this succeeds. */
TD_MUST_USE td_status td_checker_make(const td_workload *workload, td_checker *out_checker,
                                      td_error *err);
void td_checker_free(td_checker *checker);

/* The error says what is wrong with the reply. */
TD_MUST_USE td_status td_checker_judge(td_checker *checker, const tensord_reply *reply,
                                       td_error *err);

#endif
