/* The loads of tests/bench/resident.py. Each checks its answers, exits if one is wrong, and returns
 * how many times a second it did its work. */
#ifndef TD_BENCH_DRIVER_H
#define TD_BENCH_DRIVER_H

#include <tensord.h>

typedef struct {
  tensord_client *client;
  size_t bytes; /* Of each tensor. */
  double seconds;
} load;

void must(tensord_error *error);
void check(bool holds, const char *what);

/* Memory for a tensor of f32 that has been touched. Element i is i % 1000. */
float *new_elements(const load *work, bool shared);

/* Does it twice to warm up, and then until the time is over. */
double repeat(const load *work, void (*step)(const load *work, void *state), void *state);

double load_tcp(const load *work);
double load_put(const load *work);
double load_put_preshared(const load *work);
double load_get(const load *work);
double load_round_trip(const load *work);
double load_inline(const load *work);
double load_shared(const load *work);
double load_preshared(const load *work);
double load_calls(const load *work);
double load_stream(const load *work);
double load_stream_loop(const load *work);

#endif
