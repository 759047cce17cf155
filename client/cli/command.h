/* The commands of tensorctl, and the command line that picks one. */
#ifndef TD_CLI_COMMAND_H
#define TD_CLI_COMMAND_H

#include <stdio.h>

#include "kernels/base/status.h"

typedef enum { TD_EXIT_DONE = 0, TD_EXIT_FAILED = 1, TD_EXIT_USAGE = 2 } td_exit;

/* As TD_TRY, for a step that has reported its own failure. */
#define TD_STEP(call)                        \
  do {                                       \
    td_exit exit_ = (call);                  \
    if (exit_ != TD_EXIT_DONE) return exit_; \
  } while (0)

typedef struct {
  const char *name;       /* "--device". A NULL name ends a table. */
  const char *value_name; /* "DEVICE", or NULL for a switch. */
  const char *help;
  const char *alias; /* "-o", or NULL. */
  bool accumulates;  /* Given again, its values are joined by commas. Otherwise the last wins. */
  bool in_lines;     /* They are joined by line ends instead, since a value may have commas. */
} td_flag;

typedef enum {
  TD_GLOBAL_ADDR,
  TD_GLOBAL_TOKEN_FILE,
  TD_GLOBAL_CA,
  TD_GLOBAL_CERT,
  TD_GLOBAL_KEY,
  TD_GLOBAL_INSECURE,
  TD_GLOBAL_NO_RETRY,
  TD_GLOBAL_JSON,
  TD_GLOBAL_HELP,
  TD_GLOBAL_VERSION,
  TD_GLOBAL_COUNT
} td_global_flag;

enum { TD_MAX_COMMAND_FLAGS = 32 };

typedef struct td_command td_command;

/* A flag's value is at its index in its table: NULL if it was not given, and "" for a switch. */
typedef struct {
  const td_command *command; /* NULL if none was named. */
  char *globals[TD_GLOBAL_COUNT], *flags[TD_MAX_COMMAND_FLAGS];
  const char **words; /* The command's arguments that are not flags. */
  size_t word_count;
} td_command_line;

struct td_command {
  const char *name, *arguments, *summary;
  const char *details, *examples; /* Whole lines. */
  const td_flag *flags;
  size_t min_words, max_words;
  bool dash_may_begin_word; /* The first word may be one such as -a, if no flag has that name. */
  td_exit (*run)(const td_command_line *line);
};

extern const td_command td_status_command, td_ops_command, td_run_command, td_eval_command,
    td_put_command, td_get_command, td_ls_command, td_move_command, td_rm_command, td_bench_command,
    td_fuzz_command, td_token_command, td_cert_command, td_top_command, td_evict_command,
    td_models_command, td_infer_command;

/* Free the line whether or not this succeeds. After a failure it still has what could be read. */
TD_MUST_USE td_status td_command_line_parse(int argc, char **argv, td_command_line *out_line,
                                            td_error *err);
void td_command_line_free(td_command_line *line);

static inline bool td_wants_json(const td_command_line *line) {
  return line->globals[TD_GLOBAL_JSON] != NULL;
}

/* These read the command's flag at index, and leave the result alone if it was not given. */
TD_MUST_USE td_status td_flag_count(const td_command_line *line, int index, int64_t least,
                                    int64_t most, int64_t *out_count, td_error *err);
TD_MUST_USE td_status td_flag_duration(const td_command_line *line, int index, bool may_be_zero,
                                       int64_t *out_ns, td_error *err);

/* With no command, the overview. */
void td_print_help(const td_command *command);

#endif
