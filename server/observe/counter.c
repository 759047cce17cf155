#include "server/observe/counter.h"

void td_counter_raise(td_counter *counter) {
  static atomic_uint threads;
  static _Thread_local unsigned own;
  if (!own) own = ++threads;
  counter->parts[own % TD_COUNTER_PARTS].count++;
}

uint64_t td_counter_read(const td_counter *counter) {
  uint64_t sum = 0;
  for (int i = 0; i < TD_COUNTER_PARTS; i++) sum += counter->parts[i].count;
  return sum;
}
