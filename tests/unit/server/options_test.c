#include "server/daemon/options.h"
#include "tests/harness/check.h"

static td_options options;
static td_error err;

/* The options point into the words, which last until the next call. */
static td_status parse(const char *line) {
  static char copy[1024];
  snprintf(copy, sizeof copy, "%s", line);
  char *words[64], *rest = copy;
  int count = 0;
  while ((words[count] = strtok_r(rest, " ", &rest))) count++;
  return td_options_parse(count, words, NULL, &options, &err);
}

static void defaults(void **state) {
  (void)state;
  assert_ok(parse(""));
  assert_int_equal(options.listen_count, 1);
  assert_string_equal(td_format_address(options.listen).text, "127.0.0.1:7411");
  assert_true(options.devices.cpu && options.devices.usable_gpus && !options.devices.needs_gpu);
  assert_int_equal(options.max_message, 128 * TD_MIB);
  assert_int_equal(options.log_level, TD_LOG_INFO);
  assert_false(options.insecure);
}

static void given_values_replace_the_defaults(void **state) {
  (void)state;
  assert_ok(
      parse("--listen unix:a=b --listen=[::1]:0 --device cuda:1 --device=cuda:31 --threads 2 "
            "--threads 3 --memory 1.5g --gpu-memory=2GB --max-message 2G --max-queued 9 "
            "--max-isa baseline --kernel-cache k --drain-timeout 1m --log-level WARN --insecure"));
  assert_int_equal(options.listen_count, 2);
  assert_string_equal(options.listen[0].path, "a=b");
  assert_true(!options.devices.cpu && !options.devices.usable_gpus);
  assert_int_equal(options.devices.named_gpus, 0x80000002);
  assert_true(options.threads == 3 && options.max_queued == 9);
  assert_true(options.memory == 1536 * TD_MIB && options.gpu_memory == 2000000000);
  assert_int_equal(options.max_message, INT32_MAX);
  assert_string_equal(options.max_isa, "baseline");
  assert_string_equal(options.kernel_cache, "k");
  assert_int_equal(options.drain_timeout_ns, 60000000000);
  assert_true(options.log_level == TD_LOG_WARNING && options.insecure);
  assert_ok(parse("--insecure=false"));
  assert_false(options.insecure);
}

static void mistakes_name_the_option(void **state) {
  (void)state;
  static const char *const cases[][2] = {
      {"serve", "unexpected argument 'serve'"},
      {"--max_message=1M", "'--max_message'; did you mean --max-message?"},
      {"-threads 2", "did you mean --threads?"},
      {"--mem 1G", "unknown option '--mem'"},
      {"--", "unknown option"},
      {"--memory", "--memory needs a value"},
      {"--listen --insecure", "--listen needs a value"},
      {"--memory lots", "--memory: 'lots' is not a size"},
      {"--memory 512", "a bare number is bytes"},
      {"--max-message 3G", "over the most, 2 GiB"},
      {"--threads 0", "--threads: '0' is not a whole number from 1 to 1024"},
      {"--device cuda:32", "--device: 'cuda:32'"},
      {"--listen 7411", "--listen: the address '7411' has no port"},
      {"--max-isa sse9", "--max-isa: unknown instruction set 'sse9'"},
      {"--kernel-cache=", "DIR is empty"},
      {"--drain-timeout soon", "not a duration"},
      {"--log-level loud", "--log-level: 'loud'"},
      {"--insecure=no", "neither true nor false"},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    if (parse(cases[i][0]) == TD_OK) fail_msg("%s passed", cases[i][0]);
    assert_mentions(err.text, cases[i][1]);
  }
}

static void listeners_are_bounded(void **state) {
  (void)state;
  char *words[TD_MAX_LISTENERS + 1];
  for (size_t i = 0; i < TD_COUNTOF(words); i++) words[i] = "--listen=127.0.0.1:0";
  assert_ok(td_options_parse(TD_MAX_LISTENERS, words, NULL, &options, &err));
  assert_int_not_equal(td_options_parse(TD_MAX_LISTENERS + 1, words, NULL, &options, &err), TD_OK);
  assert_mentions(err.text, "16 addresses");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(defaults),
      cmocka_unit_test(given_values_replace_the_defaults),
      cmocka_unit_test(mistakes_name_the_option),
      cmocka_unit_test(listeners_are_bounded),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
