/* What the tests of the fuzzer's cases share. */
#ifndef TD_TESTS_CASES_H
#define TD_TESTS_CASES_H

#include "client/cli/fuzz/draw.h"
#include "tests/harness/check.h"

static inline td_drawer *new_drawer(td_draw_options options) {
  td_drawer *drawer;
  td_error err;
  assert_ok(td_drawer_create(&options, &drawer, &err));
  return drawer;
}

static inline td_case drawn(const td_drawer *drawer, uint64_t seed, uint64_t index) {
  td_case c;
  td_error err;
  assert_ok(td_draw(drawer, seed, index, &c, &err));
  return c;
}

/* For the caller to free(). */
static inline char *json_of(const td_case *c) {
  char *text = NULL;
  size_t length;
  FILE *out = open_memstream(&text, &length);
  td_case_write(c, out);
  assert_int_equal(fclose(out), 0);
  return text;
}

#endif
