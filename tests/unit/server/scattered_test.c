#include <stdlib.h>

#include "kernels/base/spans.h"
#include "server/engine/internal.h"
#include "tests/harness/check.h"

static void a_job_runs_from_a_message_only_if_it_is_charged_for_it(void **state) {
  (void)state;
  static const struct {
    const char *name;
    size_t second_bytes, padding;
    uint32_t in_order;
    int queued;
    uint32_t want;
  } cases[] = {
      {"both in order", 8 * TD_MIB, 0, 3, 0, 3},
      {"a short row is broadcast", 4 * TD_KIB, 0, 1, 0, 1},
      {"a large input is transposed", 8 * TD_MIB, 0, 1, 0, 0},
      {"a field was sent twice", 8 * TD_MIB, TD_MIB, 3, 0, 0},
      {"others wait", 8 * TD_MIB, 0, 3, 1, 0},
  };
  td_tenant *tenant = calloc(1, sizeof *tenant);
  assert_non_null(tenant);
  td_reader unread = {0};
  td_binding bindings[3] = {{.scattered = &unread}, {.scattered = &unread}};
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    size_t slot_bytes[] = {8 * TD_MIB, cases[i].second_bytes, 8 * TD_MIB};
    size_t inputs = slot_bytes[0] + slot_bytes[1];
    td_plan plan = {.input_count = 2, .output_count = 1, .slot_bytes = slot_bytes};
    td_job job = {.tenant = tenant,
                  .bindings = bindings,
                  .message_bytes = inputs + cases[i].padding + 100,
                  .plan = &plan,
                  .placed_in = TD_HOST_MEMORY,
                  .cost.scattered_inputs = cases[i].in_order};
    td_job_account(&job)->queued = cases[i].queued;
    td_error err;
    assert_int_equal(td_buffers_measure(&job, &err), TD_OK);
    if (job.needs.scattered != cases[i].want || job.needs.host_bytes != inputs + slot_bytes[2])
      fail_msg("%s: scattered %u, charged %zu", cases[i].name, job.needs.scattered,
               job.needs.host_bytes);
  }
  free(tenant);
}

static void a_seek_passes_no_span_before_its_mark(void **state) {
  (void)state;
  enum { MARKS = 4, BYTES = (MARKS - 1) * TD_BYTES_PER_MARK, SPAN_BYTES = 4096 };
  static uint8_t bytes[BYTES];
  static struct td_byte_span spans[2 * BYTES / SPAN_BYTES]; /* Every other one is empty. */
  for (size_t i = 0; i < BYTES / SPAN_BYTES; i++)
    spans[2 * i] = (struct td_byte_span){bytes + i * SPAN_BYTES, SPAN_BYTES};
  td_reader marks[MARKS];
  assert_int_equal(td_mark_count(BYTES), MARKS);
  td_marks_fill(td_reader_open(spans, TD_COUNTOF(spans)), marks);

  static const size_t offsets[] = {0, TD_BYTES_PER_MARK - 1, TD_BYTES_PER_MARK,
                                   2 * TD_BYTES_PER_MARK + SPAN_BYTES + 1, BYTES - 1};
  for (size_t i = 0; i < TD_COUNTOF(offsets); i++) {
    size_t marked = offsets[i] - offsets[i] % TD_BYTES_PER_MARK;
    for (size_t k = 0; k < marked / SPAN_BYTES; k++) spans[2 * k].bytes = 0;
    td_reader reader = td_marks_seek(marks, offsets[i]);
    td_reader_find_bytes(&reader);
    assert_ptr_equal(reader.at, bytes + offsets[i]);
    assert_int_equal(reader.left, BYTES - offsets[i]);
  }
  assert_int_equal(td_marks_seek(marks, BYTES).left, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_job_runs_from_a_message_only_if_it_is_charged_for_it),
      cmocka_unit_test(a_seek_passes_no_span_before_its_mark),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
