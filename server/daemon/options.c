#include "server/daemon/options.h"

#include <string.h>

#include "server/daemon/config_file.h"
#include "server/daemon/config_tenants.h"
#include "server/daemon/settings.h"

static td_status apply(const td_setting *row, const char *text, td_options *options,
                       td_error *err) {
  td_status status = td_setting_apply(row, text, options, err);
  if (status != TD_OK) td_error_prefix(err, "--%s", row->name);
  return status;
}

/* Abbreviations are not taken, because a later option could make one ambiguous. */
static td_status find(const char *argument, const td_setting **out_row, td_error *err) {
  if (!strcmp(argument, "-h")) argument = "--help";
  if (argument[0] != '-')
    return td_fail(err, TD_INVALID_ARGUMENT, "unexpected argument %s", td_quote(argument).text);
  size_t dashes = strspn(argument, "-"), length = strcspn(argument, "=");
  char name[64];
  snprintf(name, sizeof name, "%.*s", (int)TD_MIN(length - dashes, sizeof name), argument + dashes);
  const td_setting *nearest = td_setting_rows;
  for (const td_setting *row = td_setting_rows; row < td_setting_rows + td_setting_count; row++)
    if (td_edit_distance(name, row->name) < td_edit_distance(name, nearest->name)) nearest = row;
  *out_row = nearest;
  if (dashes == 2 && !strcmp(name, nearest->name)) return TD_OK;
  td_quoted quoted = td_quote_bytes(argument, length);
  if (td_edit_distance(name, nearest->name) > 3)
    return td_fail(err, TD_INVALID_ARGUMENT, "unknown option %s", quoted.text);
  return td_fail(err, TD_INVALID_ARGUMENT, "unknown option %s; did you mean --%s?", quoted.text,
                 nearest->name);
}

static td_status read_flags(int count, char *const *arguments, td_options *options, td_error *err) {
  for (int i = 0; i < count; i++) {
    const td_setting *row;
    TD_TRY(find(arguments[i], &row, err));
    const char *equals = strchr(arguments[i], '='), *value = equals ? equals + 1 : NULL;
    if (!value && row->value_name) {
      if (++i == count || !strncmp(arguments[i], "--", 2))
        return td_fail(err, TD_INVALID_ARGUMENT, "--%s needs a value: %s", row->name,
                       row->value_name);
      value = arguments[i];
    }
    TD_TRY(apply(row, value, options, err));
  }
  return TD_OK;
}

static td_status read_config(const td_file_text *config_text, td_options *options, td_error *err) {
  if (!strcmp(options->config, "-") && !options->check_config)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "--config: standard input cannot be reloaded, so only --check-config takes it");
  td_file_text *text = &options->config_text;
  if (config_text)
    *text = *config_text;
  else
    TD_TRY(
        td_config_read_bytes(options->config, &options->arena, &text->bytes, &text->length, err));
  return td_config_file_apply(options, err);
}

static td_status read_all(const td_file_text *config_text, td_options *options, td_error *err) {
  TD_TRY(read_flags(options->argument_count, options->arguments, options, err));
  if (options->help || options->version) return TD_OK;
  if (options->config) TD_TRY(read_config(config_text, options, err));
  for (size_t i = 0; i < td_setting_count; i++)
    if (!options->marks[i] && td_setting_rows[i].default_text)
      TD_TRY(apply(&td_setting_rows[i], td_setting_rows[i].default_text, options, err));
  if (options->model_name && !options->models)
    return td_fail(err, TD_INVALID_ARGUMENT, "--model-name needs --models");
  return TD_OK;
}

td_status td_options_parse(int count, char *const *arguments, const td_file_text *config_text,
                           td_options *out_options, td_error *err) {
  *out_options = (td_options){.argument_count = count, .arguments = arguments};
  td_arena_init(&out_options->arena, NULL, 0, SIZE_MAX);
  td_status status = read_all(config_text, out_options, err);
  if (status != TD_OK) td_hide_tokens(err);
  return status;
}

void td_options_free(td_options *options) { td_arena_free(&options->arena); }

void td_options_print_help(FILE *out) {
  fputs("Usage: tensord [OPTION]...\nServes tensor ops over gRPC, on the CPU and on GPUs.\n\n",
        out);
  for (const td_setting *row = td_setting_rows; row < td_setting_rows + td_setting_count; row++) {
    char usage[32];
    snprintf(usage, sizeof usage, "--%s %s", row->name, row->value_name ? row->value_name : "");
    fprintf(out, "  %-23s%s", usage, row->help);
    if (row->repeats) fprintf(out, "\n%25sMay be repeated.", "");
    if (row->default_text) fprintf(out, " Default: %s.", row->default_text);
    fputc('\n', out);
  }
  fputs(
      "\nSizes read as 512M, 512MiB, 2 GB or 1.5g, and times as 500ms, 10s or 2m.\n"
      "In the config file, --max-message is the key max_message, and so on. SIGHUP reloads\n"
      "the tenants, the certificates and log_level.\n"
      "\nExamples:\n"
      "  tensord\n"
      "  tensord --device cpu --threads 8 --memory 16G\n"
      "  tensord --config /etc/tensord/tensord.yaml --check-config\n"
      "  tensord --listen 127.0.0.1:0 --listen unix:/run/tensord/tensord.sock\n",
      out);
}
