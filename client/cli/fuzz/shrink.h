/* Cuts a failing case down for as long as it fails in the same way: fewer nodes first, then smaller
 * shapes, then plainer data. The result depends only on the case and on the daemon's answers. */
#ifndef TD_CLI_FUZZ_SHRINK_H
#define TD_CLI_FUZZ_SHRINK_H

#include <stdatomic.h>

#include "client/cli/fuzz/judge.h"

/* Replaces the case and its verdict with the smallest that it finds. It ends early, with what it
 * has, once stop is set, memory runs out or the daemon does not answer. */
void td_shrink(const td_target *target, const atomic_bool *stop, td_case *c, td_verdict *verdict);

#endif
