/* Tells a daemon that has hung from one that is slow, by how long no call has ended. */
#ifndef TD_BENCH_SILENCE_H
#define TD_BENCH_SILENCE_H

#include <stdbool.h>
#include <stdint.h>

/* Times the slowest success. Overload makes waits grow only step by step. */
enum { TD_HANG_FACTOR = 4 };

/* Begins anew, with since_ns alone, whenever a call ends or the first is sent. */
typedef struct {
  int64_t since_ns, last_chance_ns;
  bool hung;
} td_silence;

/* While calls are in flight. Sets hung, or gives the time at which to ask again. */
int64_t td_silence_review(td_silence *silence, int64_t now, bool any_success, int64_t slowest_ns);

#endif
