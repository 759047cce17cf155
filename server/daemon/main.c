#include <fcntl.h>
#include <unistd.h>

#include "server/daemon/daemon.h"

enum { FAILED_TO_START = 1, WRONG_USAGE = 2 };

/* If stdin, stdout or stderr came closed, a socket would take its number and get the logs. */
static void fill_standard_descriptors(void) {
  int fd;
  do fd = open("/dev/null", O_RDWR);
  while (fd >= 0 && fd <= STDERR_FILENO);
  if (fd >= 0) close(fd);
}

static int run(td_options *options) {
  if (options->help) {
    td_options_print_help(stdout);
    return 0;
  }
  if (options->version) {
    puts("tensord " TD_VERSION);
    return 0;
  }
  td_log_set_level(options->log_level);
  td_log_set_format(options->log_format);
  td_error err;
  if (options->check_config || td_daemon_run(options, &err) == TD_OK) return 0;
  td_log(TD_LOG_ERROR, "%s", err.text);
  return FAILED_TO_START;
}

int main(int argc, char **argv) {
  fill_standard_descriptors();
  td_options options;
  td_error err;
  int exit_status = WRONG_USAGE;
  if (td_options_parse(argc - 1, argv + 1, NULL, &options, &err) == TD_OK)
    exit_status = run(&options);
  else
    fprintf(stderr, "tensord: %s\n%s", err.text, options.config ? "" : "Try 'tensord --help'.\n");
  td_options_free(&options);
  return exit_status;
}
