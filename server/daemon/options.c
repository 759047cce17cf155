#include "server/daemon/options.h"

#include <string.h>

#include "proto/wire/units.h"

typedef struct option option;

struct option {
  const char *name;
  const char *value_name; /* NULL for a switch. */
  const char *help;
  td_status (*set)(const option *row, const char *text, void *member, td_error *err);
  size_t offset;
  const char *default_text; /* Parsed when the option is not given. */
  int64_t least, most;
  bool repeats;
};

static td_status set_switch(const option *row, const char *text, void *member, td_error *err) {
  (void)row;
  *(bool *)member = !text || !strcmp(text, "true");
  if (*(bool *)member || !strcmp(text, "false")) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "%s is neither true nor false", td_quote(text).text);
}

static td_status set_count(const option *row, const char *text, void *member, td_error *err) {
  int64_t count;
  TD_TRY(td_parse_count(text, row->least, row->most, &count, err));
  *(int *)member = (int)count;
  return TD_OK;
}

static td_status set_size(const option *row, const char *text, void *member, td_error *err) {
  size_t *bytes = member;
  TD_TRY(td_parse_size(text, bytes, err));
  if (*bytes < (size_t)row->least)
    return td_fail(err, TD_INVALID_ARGUMENT, "%s is under the least, %s; a bare number is bytes",
                   td_quote(text).text, td_format_size((uint64_t)row->least).text);
  if (*bytes > (size_t)row->most)
    return td_fail(err, TD_INVALID_ARGUMENT, "%s is over the most, %s", td_quote(text).text,
                   td_format_size((uint64_t)row->most).text);
  return TD_OK;
}

/* protobuf stops one byte short of 2 GiB, and people type the round number. */
static td_status set_message_size(const option *row, const char *text, void *member,
                                  td_error *err) {
  TD_TRY(set_size(row, text, member, err));
  *(size_t *)member = TD_MIN(*(size_t *)member, (size_t)INT32_MAX);
  return TD_OK;
}

static td_status set_duration(const option *row, const char *text, void *member, td_error *err) {
  (void)row;
  return td_parse_duration(text, member, err);
}

static td_status set_text(const option *row, const char *text, void *member, td_error *err) {
  if (!*text) return td_fail(err, TD_INVALID_ARGUMENT, "%s is empty", row->value_name);
  *(const char **)member = text;
  return TD_OK;
}

static td_status set_isa(const option *row, const char *text, void *member, td_error *err) {
  TD_TRY(set_text(row, text, member, err));
  return td_cpu_check_isa(text, err);
}

static td_status set_log_level(const option *row, const char *text, void *member, td_error *err) {
  (void)row;
  return td_log_level_parse(text, member, err);
}

static td_status add_device(const option *row, const char *text, void *member, td_error *err) {
  (void)row;
  return td_device_choice_add(member, text, err);
}

static td_status add_listener(const option *row, const char *text, void *member, td_error *err) {
  (void)row;
  td_options *options = TD_CONTAINER_OF(member, td_options, listen);
  if (options->listen_count == TD_MAX_LISTENERS)
    return td_fail(err, TD_INVALID_ARGUMENT, "the limit is %d addresses", TD_MAX_LISTENERS);
  return td_address_parse(text, &options->listen[options->listen_count++], err);
}

#define AT(member) offsetof(td_options, member)

static const option table[] = {
    {"listen", "ADDR", "HOST:PORT or unix:PATH. Port 0 picks a free one.", add_listener, AT(listen),
     .default_text = TD_DEFAULT_ADDRESS, .repeats = true},
    {"device", "NAME", "auto, cpu, cuda:N, or cuda for every usable GPU.", add_device, AT(devices),
     .default_text = "auto", .repeats = true},
    {"threads", "N", "Compute threads. Default: the processors that it may use.", set_count,
     AT(threads), .least = 1, .most = TD_CPU_MAX_THREADS},
    {"memory", "SIZE", "Host memory for tensors. Default: half of what it may use.", set_size,
     AT(memory), .least = TD_KIB, .most = INT64_MAX},
    {"gpu-memory", "SIZE", "Memory of each GPU. Default: most of what is free.", set_size,
     AT(gpu_memory), .least = TD_KIB, .most = INT64_MAX},
    {"max-message", "SIZE", "The largest request, and the largest reply.", set_message_size,
     AT(max_message), .default_text = "128MiB", .least = TD_KIB, .most = 2 * TD_GIB},
    {"max-queued", "N", "Jobs that may wait for one device.", set_count, AT(max_queued),
     .default_text = "1024", .least = 1, .most = 8192},
    {"max-isa", "NAME", "baseline, avx2 or avx512. Default: the best that there is.", set_isa,
     .offset = AT(max_isa)},
    {"kernel-cache", "DIR", "Keeps compiled GPU kernels between starts. Default: off.", set_text,
     .offset = AT(kernel_cache)},
    {"drain-timeout", "TIME", "How long SIGTERM waits for calls in flight.", set_duration,
     AT(drain_timeout_ns), .default_text = "25s"},
    {"log-level", "LEVEL", "error, warning, info or debug.", set_log_level, AT(log_level),
     .default_text = "info"},
    {"insecure", NULL, "Allows addresses that other hosts can reach.", set_switch,
     .offset = AT(insecure)},
    {"help", NULL, "Prints this text.", set_switch, .offset = AT(help)},
    {"version", NULL, "Prints the version.", set_switch, .offset = AT(version)},
};

static td_status apply(const option *row, const char *text, td_options *options, td_error *err) {
  td_status status = row->set(row, text, (char *)options + row->offset, err);
  if (status != TD_OK) td_error_prefix(err, "--%s", row->name);
  return status;
}

/* Abbreviations are not taken, because a later option could make one ambiguous. */
static td_status find(const char *argument, const option **out_row, td_error *err) {
  if (!strcmp(argument, "-h")) argument = "--help";
  if (argument[0] != '-')
    return td_fail(err, TD_INVALID_ARGUMENT, "unexpected argument %s", td_quote(argument).text);
  size_t dashes = strspn(argument, "-"), length = strcspn(argument, "=");
  char name[64];
  snprintf(name, sizeof name, "%.*s", (int)TD_MIN(length - dashes, sizeof name), argument + dashes);
  const option *nearest = table;
  for (const option *row = table; row < table + TD_COUNTOF(table); row++)
    if (td_edit_distance(name, row->name) < td_edit_distance(name, nearest->name)) nearest = row;
  *out_row = nearest;
  if (dashes == 2 && !strcmp(name, nearest->name)) return TD_OK;
  td_quoted quoted = td_quote_bytes(argument, length);
  if (td_edit_distance(name, nearest->name) > 3)
    return td_fail(err, TD_INVALID_ARGUMENT, "unknown option %s", quoted.text);
  return td_fail(err, TD_INVALID_ARGUMENT, "unknown option %s; did you mean --%s?", quoted.text,
                 nearest->name);
}

td_status td_options_parse(int count, char *const *arguments, td_options *out_options,
                           td_error *err) {
  *out_options = (td_options){0};
  bool given[TD_COUNTOF(table)] = {false};
  for (int i = 0; i < count; i++) {
    const option *row;
    TD_TRY(find(arguments[i], &row, err));
    const char *equals = strchr(arguments[i], '='), *value = equals ? equals + 1 : NULL;
    if (!value && row->value_name) {
      if (++i == count || !strncmp(arguments[i], "--", 2))
        return td_fail(err, TD_INVALID_ARGUMENT, "--%s needs a value: %s", row->name,
                       row->value_name);
      value = arguments[i];
    }
    TD_TRY(apply(row, value, out_options, err));
    given[row - table] = true;
  }
  for (size_t i = 0; i < TD_COUNTOF(table); i++)
    if (!given[i] && table[i].default_text)
      TD_TRY(apply(&table[i], table[i].default_text, out_options, err));
  return TD_OK;
}

void td_options_print_help(FILE *out) {
  fputs("Usage: tensord [OPTION]...\nServes tensor ops over gRPC, on the CPU and on GPUs.\n\n",
        out);
  for (const option *row = table; row < table + TD_COUNTOF(table); row++) {
    char usage[32];
    snprintf(usage, sizeof usage, "--%s %s", row->name, row->value_name ? row->value_name : "");
    fprintf(out, "  %-22s%s", usage, row->help);
    if (row->repeats) fprintf(out, "\n%24sMay be repeated.", "");
    if (row->default_text) fprintf(out, " Default: %s.", row->default_text);
    fputc('\n', out);
  }
  fputs(
      "\nSizes read as 512M, 512MiB, 2 GB or 1.5g, and times as 500ms, 10s or 2m.\n"
      "\nExamples:\n"
      "  tensord\n"
      "  tensord --device cpu --threads 8 --memory 16G\n"
      "  tensord --listen 127.0.0.1:0 --listen unix:/run/tensord/grpc.sock\n",
      out);
}
