#include <stdlib.h>

#include "server/engine/internal.h"
#include "tests/harness/check.h"

static void an_estimate_leaves_out_the_copies_of_what_is_resident_there(void **state) {
  (void)state;
  enum { HERE = 1, ELSEWHERE = 2 };
  static const struct {
    td_binding bindings[3];
    size_t known;
    int64_t ns;
  } cases[] = {
      {{{.kind = TD_BOUND_INLINE}, {.kind = TD_BOUND_SHARED}, {.kind = TD_BOUND_INLINE}}, 3, 1000},
      {{{TD_BOUND_RESIDENT, .memory = HERE}, {TD_BOUND_RESIDENT, .memory = ELSEWHERE}}, 3, 900},
      {{{TD_BOUND_RESIDENT, .memory = TD_HOST_MEMORY}, {TD_BOUND_RESIDENT, .memory = HERE}},
       3,
       800},
      {{[2] = {.kind = TD_BOUND_RESIDENT}}, 3, 600},
      {{[2] = {.kind = TD_BOUND_RESIDENT}}, 2, 1000},
  };
  td_backend backend = {.bus_bytes_per_ns = 8};
  td_device device = {&backend, .memory = HERE};
  size_t slot_bytes[] = {800, 1600, 3200};
  td_plan plan = {.input_count = 2, .output_count = 1, .slot_bytes = slot_bytes};
  td_cached_plan *cached = calloc(1, sizeof *cached + sizeof cached->on[0]);
  assert_non_null(cached);
  cached->on[0].cost.ns = 1000;
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    td_job job = {.bindings = cases[i].bindings, .plan = &plan, .cached = cached};
    assert_int_equal(td_cost_on(&job, &device, cases[i].known).ns, cases[i].ns);
  }
  free(cached);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(an_estimate_leaves_out_the_copies_of_what_is_resident_there),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
