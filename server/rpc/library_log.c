#include "server/rpc/library_log.h"

#include <grpc/support/log.h>
#include <stdlib.h>
#include <string.h>

#include "server/observe/log.h"

#ifdef TD_HAVE_GPR_SET_LOG_FUNCTION
/* Lines below gRPC's error level come only if GRPC_VERBOSITY asks for them. */
static void forward(gpr_log_func_args *line) {
  static td_log_budget budget;
  static const char last_words[] = "assertion failed";
  if (line->severity != GPR_LOG_SEVERITY_ERROR)
    td_log(TD_LOG_INFO, "gRPC: %s", line->message);
  else if (!strncmp(line->message, last_words, sizeof last_words - 1))
    td_log(TD_LOG_ERROR, "gRPC: %s:%d: %s", line->file, line->line, line->message);
  else
    td_log_limited(&budget, TD_LOG_WARNING, "gRPC: %s", line->message);
}

void td_capture_grpc_log(void) { gpr_set_log_function(forward); }
#else
/* Unless told otherwise, it writes a line for each failed handshake. This runs before any thread.
 */
__attribute__((constructor)) static void keep_to_errors(void) {
  setenv("GRPC_VERBOSITY", "ERROR", 0);
}

void td_capture_grpc_log(void) {}
#endif
