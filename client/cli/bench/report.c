#include <inttypes.h>

#include "client/cli/bench/tally.h"
#include "client/cli/terminal.h"

static const struct {
  const char *key, *heading;
  unsigned per_mille;
} quantiles[] = {
    {"p50", "p50", 500},    {"p90", "p90", 900},  {"p99", "p99", 990},
    {"p999", "p99.9", 999}, {"max", "max", 1000},
};

static double per_second(const td_results *results, uint64_t amount) {
  return results->elapsed_ns > 0 ? (double)amount * 1e9 / (double)results->elapsed_ns : 0;
}

static double mean_us(const td_histogram *latency) {
  return latency->count ? latency->sum / (double)latency->count / 1e3 : 0;
}

static double quantile_us(const td_histogram *latency, size_t index) {
  return (double)td_histogram_quantile(latency, quantiles[index].per_mille) / 1e3;
}

static json_t *to_json(const td_results *results, const td_workload *workload,
                       int64_t concurrency) {
  json_t *inputs = json_array(), *latency = json_object(), *by_code = json_object();
  uint64_t requests = results->latency.count + results->errors.count;
  int failed = 0;
  for (size_t i = 0; i < workload->input_count; i++)
    failed |= json_array_append_new(inputs, td_json_type(&workload->inputs[i].type));
  for (size_t i = 0; i < TD_COUNTOF(quantiles); i++)
    failed |= json_object_set_new(latency, quantiles[i].key,
                                  json_real(quantile_us(&results->latency, i)));
  failed |= json_object_set_new(latency, "mean", json_real(mean_us(&results->latency)));
  for (int code = 0; code < TD_CODE_COUNT; code++)
    if (results->errors.by_code[code])
      failed |= json_object_set_new(by_code, tensord_code_name((tensord_code)code),
                                    json_integer((json_int_t)results->errors.by_code[code]));
  /* clang-format off */
  json_t *report = json_pack("{s:s, s:o, s:I, s:f, s:I, s:I, s:o, s:I, s:f, s:f, s:o, s:I, s:i, s:b}",
      "op", workload->op->name,
      "inputs", inputs,
      "concurrency", (json_int_t)concurrency,
      "seconds", (double)results->elapsed_ns / 1e9,
      "requests", (json_int_t)requests,
      "errors", (json_int_t)results->errors.count,
      "errors_by_code", by_code,
      "warmup_errors", (json_int_t)results->warmup_errors.count,
      "rps", per_second(results, results->latency.count),
      "gb_per_s", per_second(results, results->bytes) / 1e9,
      "latency_us", latency,
      "checked", (json_int_t)results->checked,
      "wrong", (int)results->wrong,
      "interrupted", (int)results->interrupted);
  /* clang-format on */
  if (!failed) return report;
  json_decref(report);
  return NULL;
}

static void print_errors(const td_results *results) {
  printf("errors      %" PRIu64 "\n", results->errors.count);
  for (int code = 0; code < TD_CODE_COUNT; code++)
    if (results->errors.by_code[code])
      printf("  %s  %" PRIu64 "\n", tensord_code_name((tensord_code)code),
             results->errors.by_code[code]);
  if (results->warmup_errors.count)
    printf("  and %" PRIu64 " in the warm-up\n", results->warmup_errors.count);
}

static void print_table(const td_results *results, const td_workload *workload,
                        int64_t concurrency) {
  printf("%s(", workload->op->name);
  for (size_t i = 0; i < workload->input_count; i++) {
    const td_type *type = &workload->inputs[i].type;
    printf("%s%s %s", i ? ", " : "", td_dtype_name(type->dtype),
           td_format_shape(&type->shape).text);
  }
  printf("), %" PRId64 " in flight, %.2f s%s\n\n", concurrency, (double)results->elapsed_ns / 1e9,
         results->interrupted ? " (interrupted)" : "");
  printf("requests    %" PRIu64 "\n", results->latency.count + results->errors.count);
  print_errors(results);
  printf("checked     %" PRIu64 "%s\n", results->checked, results->wrong ? ", 1 WRONG" : "");
  printf("rate        %.1f req/s\n", per_second(results, results->latency.count));
  printf("throughput  %.3f GB/s\n\n", per_second(results, results->bytes) / 1e9);
  printf("latency %11s", "mean");
  for (size_t i = 0; i < TD_COUNTOF(quantiles); i++) printf(" %10s", quantiles[i].heading);
  printf("\nus      %11.1f", mean_us(&results->latency));
  for (size_t i = 0; i < TD_COUNTOF(quantiles); i++)
    printf(" %10.1f", quantile_us(&results->latency, i));
  putchar('\n');
}

bool td_report_results(const td_results *results, const td_workload *workload, int64_t concurrency,
                       bool json) {
  if (json) return td_put_json(to_json(results, workload, concurrency)) == TD_EXIT_DONE;
  print_table(results, workload, concurrency);
  return true;
}
