/* Usage: resident_driver LOAD ADDRESS BYTES SECONDS default|tuned, where the last is about malloc.
 * Prints the load's rate. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/clock.h"
#include "kernels/base/macros.h"
#include "tests/bench/resident_driver/driver.h"

void check(bool holds, const char *what) {
  if (holds) return;
  fprintf(stderr, "resident_driver: %s\n", what);
  _Exit(1);
}

void must(tensord_error *error) { check(!error, tensord_error_message(error)); }

float *new_elements(const load *work, bool shared) {
  void *memory = shared ? NULL : malloc(work->bytes);
  if (shared) must(tensord_shared_alloc(work->client, work->bytes, &memory));
  check(memory, "out of memory");
  float *elements = memory;
  for (size_t i = 0; i < work->bytes / sizeof *elements; i++) elements[i] = (float)(i % 1000);
  return elements;
}

double repeat(const load *work, void (*step)(const load *work, void *state), void *state) {
  for (int i = 0; i < 2; i++) step(work, state);
  int64_t start = td_now_ns();
  for (int count = 1;; count++) {
    step(work, state);
    double seconds = (double)(td_now_ns() - start) / 1e9;
    if (seconds >= work->seconds) return count / seconds;
  }
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    double (*run)(const load *work);
  } loads[] = {
      {"tcp", load_tcp},
      {"put", load_put},
      {"put-preshared", load_put_preshared},
      {"get", load_get},
      {"round-trip", load_round_trip},
      {"inline", load_inline},
      {"shared", load_shared},
      {"preshared", load_preshared},
      {"calls", load_calls},
      {"stream", load_stream},
      {"stream-loop", load_stream_loop},
  };
  size_t which = 0;
  while (argc == 6 && which < TD_COUNTOF(loads) && strcmp(loads[which].name, argv[1]) != 0) which++;
  check(argc == 6 && which < TD_COUNTOF(loads), "wrong usage");
  if (!strcmp(argv[5], "tuned")) { /* As docs/c-client.md advises. */
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, 32 * TD_MIB);
    mallopt(M_TRIM_THRESHOLD, 256 * TD_MIB);
  }
  tensord_connect_options options = {.size = sizeof options, .address = argv[2]};
  if (loads[which].run == load_inline) options.flags = TENSORD_CONNECT_NO_SHARED_MEMORY;
  load work = {NULL, strtoull(argv[3], NULL, 10), strtod(argv[4], NULL)};
  must(tensord_connect(&options, &work.client));
  printf("%g\n", loads[which].run(&work));
  tensord_close(work.client);
  return 0;
}
