/* What the thread that leads a benchmark sleeps on: a time, another thread, or Ctrl-C. */
#ifndef TD_BENCH_ALARM_H
#define TD_BENCH_ALARM_H

#include <stdbool.h>
#include <stdint.h>

/* Call it first, on that thread. From here SIGINT and SIGTERM only ring the alarm, unless one
 * comes a second or more after another. */
void td_alarm_install(void);

bool td_alarm_interrupted(void);

/* Any thread may call it. */
void td_alarm_ring(void);

/* Sleeps until the monotonic clock reads until_ns, or the alarm has rung since the last sleep. */
void td_alarm_sleep(int64_t until_ns);

#endif
