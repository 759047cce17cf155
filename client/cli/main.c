#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/terminal.h"
#include "proto/wire/abseil.h"

static td_exit dispatch(const td_command_line *line) {
  if (line->globals[TD_GLOBAL_HELP])
    td_print_help(line->command);
  else if (line->globals[TD_GLOBAL_VERSION])
    printf(td_wants_json(line) ? "{\"version\": \"%s\"}\n" : "tensorctl %s\n", tensord_version());
  else
    return line->command->run(line);
  return TD_EXIT_DONE;
}

int main(int argc, char **argv) {
  /* What gRPC would log is in our own message. A write past the size limit should fail, not kill.
   */
  setenv("GRPC_VERBOSITY", "NONE", 0);
  signal(SIGXFSZ, SIG_IGN);
  td_abseil_skip_deadlock_search();
  setvbuf(stderr, NULL, _IOLBF, BUFSIZ);

  td_error err;
  td_command_line line;
  td_exit status = td_command_line_parse(argc, argv, &line, &err) == TD_OK
                       ? dispatch(&line)
                       : td_report_usage(&line, &err);
  td_command_line_free(&line);
  if (fflush(stdout) != 0 || ferror(stdout)) {
    fprintf(stderr, "tensorctl: cannot write to standard output: %s\n", strerror(errno));
    return TD_EXIT_FAILED;
  }
  return (int)status;
}
