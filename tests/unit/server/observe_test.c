#include <stdio.h>
#include <string.h>

#include "server/observe/exposition.h"
#include "server/observe/log_line.h"
#include "server/observe/trace.h"
#include "tests/harness/check.h"

/* What follows the time and the level, without the newline. */
static const char *compose(td_log_line *line, td_log_format format, const td_log_event *event) {
  td_log_compose(line, format, "info", event);
  assert_int_equal(line->text[line->length - 1], '\n');
  line->text[line->length - 1] = '\0';
  return strstr(line->text, "info") + strlen(format == TD_LOG_JSON ? "info\"," : "info ");
}

static void any_bytes_make_one_valid_line(void **state) {
  (void)state;
  static const struct {
    const char *name, *given, *text, *json;
  } cases[] = {
      {"controls", "a\n\x1b\x7f", "a\\x0a\\x1b\\x7f", "a\\u000a\\u001b\\u007f"},
      {"quotes", "\"\\", "\"\\", "\\\"\\\\"},
      {"UTF-8", "\xc3\xa9\xf0\x9f\x99\x82", "\xc3\xa9\xf0\x9f\x99\x82", "\xc3\xa9\xf0\x9f\x99\x82"},
      {"cut short", "\xe2\x82", "\\xe2\\x82", "\\\\xe2\\\\x82"},
      {"overlong", "\xc0\x8a", "\\xc0\\x8a", "\\\\xc0\\\\x8a"},
      {"surrogate", "\xed\xa0\x80", "\\xed\\xa0\\x80", "\\\\xed\\\\xa0\\\\x80"},
      {"C1 control", "\xc2\x9b", "\\xc2\\x9b", "\\u009b"},
      {"line separator", "\xe2\x80\xa8", "\\xe2\\x80\\xa8", "\\u2028"},
      {"token", "'xtdk_abcDEF-_123'", "'x[token]'", "'x[token]'"},
      {"header", "BEARER abcdefgh.ij k", "[token] k", "[token] k"},
      {"no token", "a bearer token is tdk_ and more", "a bearer token is tdk_ and more",
       "a bearer token is tdk_ and more"},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    td_log_line line;
    td_log_event event = {.message = cases[i].given};
    char want[128];
    snprintf(want, sizeof want, "\"message\":\"%s\"}", cases[i].json);
    if (strcmp(compose(&line, TD_LOG_TEXT, &event), cases[i].text) != 0 ||
        strcmp(compose(&line, TD_LOG_JSON, &event), want) != 0)
      fail_msg("%s: %s", cases[i].name, line.text);
  }
}

static void a_value_cannot_pass_for_a_field(void **state) {
  (void)state;
  td_log_line line;
  td_log_field fields[] = {{"id", "1\" tenant=x", false}, {"none", NULL, false}, {"n", "2", true}};
  td_log_event event = {TD_LOG_INFO, "done", fields, TD_COUNTOF(fields), 3};
  assert_string_equal(compose(&line, TD_LOG_TEXT, &event),
                      "skipped=3 id=\"1\\\" tenant=x\" n=2: done");
  assert_string_equal(compose(&line, TD_LOG_JSON, &event),
                      "\"skipped\":3,\"id\":\"1\\\" tenant=x\",\"n\":2,\"message\":\"done\"}");
}

static void the_longest_event_is_cut_and_closed(void **state) {
  (void)state;
  static char text[2 * PIPE_BUF];
  memset(text, 1, sizeof text - 1);
  td_log_field fields[8];
  for (size_t i = 0; i < TD_COUNTOF(fields); i++) fields[i] = (td_log_field){"key", text, false};
  td_log_line line;
  const char *got =
      compose(&line, TD_LOG_JSON, &(td_log_event){TD_LOG_INFO, text, fields, 8, UINT64_MAX});
  assert_string_equal(got + strlen(got) - strlen("\\u0001...\"}"), "\\u0001...\"}");
}

static void a_bucket_includes_its_bound(void **state) {
  (void)state;
  int method = td_meter_add_method("m");
  assert_int_equal(td_meter_add_method("m"), method);
  td_error err = {.reason = TD_REASON_QUOTA};
  td_meter_record(7, method, 10000, NULL);
  td_meter_record(7, method, 10001, &err);
  td_meter_record(7, method, INT64_C(61000000000), NULL);
  td_meter_reading reading = td_meter_read(7, method);
  assert_int_equal(reading.failures[TD_REASON_QUOTA], 1);
  assert_int_equal(td_meter_read(6, method).requests, 0);

  td_text out = {0};
  td_expose_histogram(&out, "h", TD_LABELS("k", "\"\\\n"), &reading);
  static const char *const lines[] = {"le=\"1e-05\"} 1\n", "le=\"2.5e-05\"} 2\n",
                                      "le=\"60\"} 2\n",    "le=\"+Inf\"} 3\n",
                                      "} 61.000020001\n",  "h_count{k=\"\\\"\\\\?\"} 3\n"};
  for (size_t i = 0; i < TD_COUNTOF(lines); i++)
    if (!strstr(out.data, lines[i])) fail_msg("no %s in %s", lines[i], out.data);
  td_text_free(&out);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(any_bytes_make_one_valid_line),
      cmocka_unit_test(a_value_cannot_pass_for_a_field),
      cmocka_unit_test(the_longest_event_is_cut_and_closed),
      cmocka_unit_test(a_bucket_includes_its_bound),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
