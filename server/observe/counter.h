/* A count that many threads raise for every request. Each has a cache line of its own for that, and
 * a reader adds them up. It starts as zeros, and any thread may call. */
#ifndef TD_OBSERVE_COUNTER_H
#define TD_OBSERVE_COUNTER_H

#include <stdatomic.h>
#include <stdint.h>

enum { TD_COUNTER_PARTS = 8 };

/* Padding keeps the parts apart wherever it lies, so that malloc will do for its owner. */
typedef struct {
  struct {
    char before[56];
    _Atomic uint64_t count;
  } parts[TD_COUNTER_PARTS];
  char after[56];
} td_counter;

void td_counter_raise(td_counter *counter);
uint64_t td_counter_read(const td_counter *counter);

#endif
