#include <fcntl.h>
#include <unistd.h>

#include "proto/wire/openssl.h"
#include "server/daemon/check.h"
#include "server/daemon/daemon.h"

enum { FAILED_TO_START = 1, WRONG_USAGE = 2 };

/* If stdin, stdout or stderr came closed, a socket would take its number and get the logs. */
static void fill_standard_descriptors(void) {
  int fd;
  do fd = open("/dev/null", O_RDWR);
  while (fd >= 0 && fd <= STDERR_FILENO);
  if (fd >= 0) close(fd);
}

static td_status check(const td_options *options, td_error *err) {
  TD_TRY(td_check_start(options, err));
  const char *tls = options->tls_client_ca ? "mutual" : options->tls_cert ? "on" : "off";
  printf("ok tenants=%zu tls=%s\n", options->tenant_count, tls);
  return TD_OK;
}

static int run(td_options *options, char *const *argv, const td_handover *handover) {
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
  td_status status =
      options->check_config ? check(options, &err) : td_daemon_run(options, argv, handover, &err);
  if (status == TD_OK) return 0;
  td_log(TD_LOG_ERROR, "%s", err.text);
  return FAILED_TO_START;
}

int main(int argc, char **argv) {
  fill_standard_descriptors();
  td_openssl_skip_cleanup_at_exit();
  td_options options = {0};
  td_handover *handover;
  td_arena arena;
  td_arena_init(&arena, NULL, 0, SIZE_MAX);
  td_error err;
  td_status status = td_handover_take(&arena, &handover, &err);
  if (status == TD_OK)
    status = td_options_parse(argc - 1, argv + 1, handover ? &handover->config_text : NULL,
                              &options, &err);
  if (status != TD_OK)
    fprintf(stderr, "tensord: %s\n%s", err.text, options.config ? "" : "Try 'tensord --help'.\n");
  int exit_status = status == TD_OK ? run(&options, argv, handover) : WRONG_USAGE;
  td_options_free(&options);
  td_arena_free(&arena);
  return exit_status;
}
