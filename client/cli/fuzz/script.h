/* A case as a Python script that needs only NumPy and the tensord package. */
#ifndef TD_CLI_FUZZ_SCRIPT_H
#define TD_CLI_FUZZ_SCRIPT_H

#include "client/cli/fuzz/case.h"

/* `python SCRIPT [ADDRESS [DEVICE]]` runs the program on a daemon, computes each node with NumPy
 * beside it, and exits with 1 if they differ, if fusion changes a bit, or if an invalid program
 * does not get its error. The caller checks ferror(out). Any thread may call. */
TD_MUST_USE td_status td_case_write_script(const td_case *c, FILE *out, td_error *err);

#endif
