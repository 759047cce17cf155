/* The ways in which a valid program is made invalid. Each states its error by itself, and does not
 * ask the registry, whose checks it is there to test. */
#ifndef TD_CLI_FUZZ_FLAWS_H
#define TD_CLI_FUZZ_FLAWS_H

#include "client/cli/fuzz/draft.h"

enum { TD_FLAW_COUNT = 23 };

const char *td_flaw_name(int flaw);

/* Returns false, with the program as it was, if no node lends itself to the flaw. */
bool td_flaw_apply(int flaw, td_draft *draft);

#endif
