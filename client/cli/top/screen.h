/* The live view: draws what a poller learns, and takes the user's keys. */
#ifndef TD_CLI_TOP_SCREEN_H
#define TD_CLI_TOP_SCREEN_H

#include "client/cli/top/poller.h"

/* Whether stdin and stdout are a terminal that can move its cursor. */
bool td_screen_is_available(void);

/* Returns when the user quits or a signal asks it to, with the terminal as it was. Gives that
 * signal, or 0. */
int td_screen_run(td_poller *poller);

#endif
