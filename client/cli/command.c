/* getopt_long() is of no use here: it would read the inputs -1 and -inf as flags. */
#include "client/cli/command.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/literal.h"
#include "kernels/base/text.h"
#include "proto/wire/address.h"
#include "proto/wire/units.h"

static const td_command *const commands[] = {
    &td_status_command, &td_ops_command,   &td_run_command,  &td_eval_command, &td_put_command,
    &td_get_command,    &td_ls_command,    &td_move_command, &td_rm_command,   &td_models_command,
    &td_infer_command,  &td_bench_command, &td_fuzz_command, &td_top_command,  &td_evict_command,
    &td_token_command,  &td_cert_command};

static const td_flag global_flags[TD_GLOBAL_COUNT + 1] = {
    [TD_GLOBAL_ADDR] = {"--addr", "ADDR",
                        .help =
                            "HOST:PORT or unix:PATH ($TENSORD_ADDR, or " TD_DEFAULT_ADDRESS ")"},
    [TD_GLOBAL_TOKEN_FILE] = {"--token-file", "FILE", .help = "Holds the token ($TENSORD_TOKEN)"},
    [TD_GLOBAL_CA] = {"--ca", "FILE", .help = "Certificates to trust, in PEM form ($TENSORD_CA)"},
    [TD_GLOBAL_CERT] = {"--cert", "FILE",
                        .help = "A client certificate, if the daemon asks ($TENSORD_CERT)"},
    [TD_GLOBAL_KEY] = {"--key", "FILE", .help = "That certificate's key ($TENSORD_KEY)"},
    [TD_GLOBAL_INSECURE] = {"--insecure", .help = "No TLS, even to another host"},
    [TD_GLOBAL_NO_RETRY] = {"--no-retry",
                            .help = "Fail at once if the daemon is busy or restarting"},
    [TD_GLOBAL_JSON] = {"--json", .help = "Print JSON"},
    [TD_GLOBAL_HELP] = {"--help", .help = "Print this help", .alias = "-h"},
    [TD_GLOBAL_VERSION] = {"--version", .help = "Print the version"},
};

/* A dash also begins a number, and stands for stdin: - and -:KEY. */
static bool is_flag(const char *argument) {
  return argument[0] == '-' && argument[1] && !isdigit((unsigned char)argument[1]) &&
         !strchr(".:", argument[1]) && !td_is_number(argument);
}

static bool is_named(const char *name, const char *argument, size_t length) {
  return name && strlen(name) == length && !memcmp(name, argument, length);
}

static int find_flag(const td_flag *table, const char *argument, size_t length) {
  for (int i = 0; table && table[i].name; i++)
    if (is_named(table[i].name, argument, length) || is_named(table[i].alias, argument, length))
      return i;
  return -1;
}

static bool is_dashed_word(const char *argument, const td_command_line *line) {
  size_t length = strcspn(argument, "=");
  return line->command && line->command->dash_may_begin_word && !line->word_count &&
         !(argument[1] == '-' && isalpha((unsigned char)argument[2])) &&
         find_flag(global_flags, argument, length) < 0 &&
         find_flag(line->command->flags, argument, length) < 0;
}

static td_status store(const td_flag *flag, const char *value, char **slot, td_error *err) {
  bool joined = flag->accumulates && *slot;
  char *text;
  if (asprintf(&text, "%s%s%s", joined ? *slot : "",
               !joined          ? ""
               : flag->in_lines ? "\n"
                                : ",",
               value) < 0)
    return td_out_of_memory(err, strlen(value));
  free(*slot);
  *slot = text;
  return TD_OK;
}

/* Takes the flag at *cursor, and its value. */
static td_status take_flag(char ***cursor, td_command_line *line, td_error *err) {
  const char *argument = **cursor;
  size_t length = strcspn(argument, "=");
  const td_flag *table = global_flags;
  char **slots = line->globals;
  if (line->command && find_flag(table, argument, length) < 0) {
    table = line->command->flags;
    slots = line->flags;
  }
  int index = find_flag(table, argument, length);
  if (index < 0)
    return td_fail(err, TD_INVALID_ARGUMENT, "unknown flag %s%s",
                   td_quote_bytes(argument, length).text,
                   line->command ? "" : "; a command's own flags come after it");
  const td_flag *flag = &table[index];
  const char *value = argument[length] ? argument + length + 1 : NULL;
  if (!flag->value_name && value)
    return td_fail(err, TD_INVALID_ARGUMENT, "%s takes no value", flag->name);
  const char *next = (*cursor)[1];
  if (flag->value_name && !value && next && strncmp(next, "--", 2) != 0) value = *++*cursor;
  if (flag->value_name && !value)
    return td_fail(err, TD_INVALID_ARGUMENT, "%s needs a value: %s %s", flag->name, flag->name,
                   flag->value_name);
  return store(flag, value ? value : "", &slots[index], err);
}

static td_status take_word(const char *word, td_command_line *line, td_error *err) {
  if (line->command) {
    line->words[line->word_count++] = word;
    return TD_OK;
  }
  if (!strcmp(word, "help"))
    return store(&global_flags[TD_GLOBAL_HELP], "", &line->globals[TD_GLOBAL_HELP], err);
  char names[256] = "";
  for (size_t i = 0; i < TD_COUNTOF(commands); i++) {
    if (!strcmp(word, commands[i]->name)) line->command = commands[i];
    snprintf(names + strlen(names), sizeof names - strlen(names), " %s", commands[i]->name);
  }
  if (line->command) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "unknown command %s; the commands are%s",
                 td_quote(word).text, names);
}

static td_status check_words(const td_command_line *line, td_error *err) {
  const td_command *command = line->command;
  if (line->globals[TD_GLOBAL_HELP] || line->globals[TD_GLOBAL_VERSION]) return TD_OK;
  if (!command) return td_fail(err, TD_INVALID_ARGUMENT, "no command was given");
  if (line->word_count < command->min_words)
    return td_fail(err, TD_INVALID_ARGUMENT, "%s needs %s", command->name, command->arguments);
  if (line->word_count > command->max_words)
    return td_fail(err, TD_INVALID_ARGUMENT, "unexpected argument %s",
                   td_quote(line->words[command->max_words]).text);
  return TD_OK;
}

td_status td_command_line_parse(int argc, char **argv, td_command_line *out_line, td_error *err) {
  *out_line = (td_command_line){.words = calloc((size_t)argc + 1, sizeof *out_line->words)};
  if (!out_line->words) return td_out_of_memory(err, (size_t)argc * sizeof *out_line->words);
  /* Reading goes on after a mistake, since a later --json decides how it is reported. */
  td_status first = TD_OK;
  td_error later;
  bool flags_ended = false;
  for (char **cursor = argv + (argc > 0); *cursor; cursor++) {
    td_error *sink = first == TD_OK ? err : &later;
    td_status status = TD_OK;
    if (!flags_ended && !strcmp(*cursor, "--"))
      flags_ended = true;
    else if (!flags_ended && is_flag(*cursor) && !is_dashed_word(*cursor, out_line))
      status = take_flag(&cursor, out_line, sink);
    else
      status = take_word(*cursor, out_line, sink);
    if (first == TD_OK) first = status;
  }
  return first == TD_OK ? check_words(out_line, err) : first;
}

void td_command_line_free(td_command_line *line) {
  for (size_t i = 0; i < TD_COUNTOF(line->globals); i++) free(line->globals[i]);
  for (size_t i = 0; i < TD_COUNTOF(line->flags); i++) free(line->flags[i]);
  free(line->words);
}

static td_status name_flag(const td_command_line *line, int index, td_status status,
                           td_error *err) {
  if (status != TD_OK) td_error_prefix(err, "%s", line->command->flags[index].name);
  return status;
}

td_status td_flag_count(const td_command_line *line, int index, int64_t least, int64_t most,
                        int64_t *out_count, td_error *err) {
  const char *text = line->flags[index];
  if (!text) return TD_OK;
  return name_flag(line, index, td_parse_count(text, least, most, out_count, err), err);
}

td_status td_flag_duration(const td_command_line *line, int index, bool may_be_zero,
                           int64_t *out_ns, td_error *err) {
  const char *text = line->flags[index];
  if (!text) return TD_OK;
  td_status status = td_parse_duration(text, out_ns, err);
  if (status == TD_OK && !*out_ns && !may_be_zero)
    status = td_fail(err, TD_INVALID_ARGUMENT, "%s is no time at all", td_quote(text).text);
  return name_flag(line, index, status, err);
}

static void print_flags(const char *heading, const td_flag *flag) {
  printf("\n%s:\n", heading);
  for (; flag->name; flag++) {
    char form[48];
    snprintf(form, sizeof form, "%s%s%s %s", flag->alias ? flag->alias : "",
             flag->alias ? ", " : "", flag->name, flag->value_name ? flag->value_name : "");
    printf("  %-22s %s\n", form, flag->help);
  }
}

void td_print_help(const td_command *command) {
  if (command) {
    printf("Usage: tensorctl %s %s%s[FLAGS]\n\n%s.\n%s", command->name, command->arguments,
           *command->arguments ? " " : "", command->summary, command->details);
    print_flags("Flags", command->flags);
  } else {
    printf(
        "Usage: tensorctl [FLAGS] COMMAND ...\n\n"
        "Use and watch a tensord daemon.\n\nCommands:\n");
    for (size_t i = 0; i < TD_COUNTOF(commands); i++)
      printf("  %-8s %s\n", commands[i]->name, commands[i]->summary);
  }
  print_flags("Flags of every command, before or after its name", global_flags);
  printf("\nExamples:\n%s\nExit status: 0 done, 1 the request failed, 2 wrong usage.\n",
         command ? command->examples
                 : "  tensorctl --addr gpubox:7411 status\n"
                   "  tensorctl run add a.npy b.npy -o c.npy\n"
                   "  tensorctl put bias bias.npy\n"
                   "  tensorctl eval 'sum(gelu(a * 1.5 + b), axis=1)' a=a.npy b=@bias\n"
                   "  tensorctl run --help\n");
}
