#include "client/cli/bench/silence.h"

#include "client/cli/bench/schedule.h"
#include "kernels/base/macros.h"

int64_t td_silence_review(td_silence *silence, int64_t now, bool any_success, int64_t slowest_ns) {
  /* Before the first success nothing says how long a call takes. */
  int64_t least_ns = (any_success ? 10 : 60) * TD_NS_PER_S;
  int64_t due_ns = silence->since_ns + TD_MAX(least_ns, TD_HANG_FACTOR * slowest_ns);
  if (now < due_ns) return TD_MIN(due_ns, now + TD_NS_PER_S); /* A success may bring it nearer. */
  /* It may be this process that was stopped, with the replies waiting to be read. */
  if (!silence->last_chance_ns) silence->last_chance_ns = now + TD_NS_PER_S;
  silence->hung = now >= silence->last_chance_ns;
  return silence->last_chance_ns;
}
