/* A setting of Abseil, the library that has gRPC's locks. */
#ifndef TD_WIRE_ABSEIL_H
#define TD_WIRE_ABSEIL_H

/* Debian and Ubuntu build Abseil to search for deadlocks, which takes one lock of the whole process
 * each time that gRPC takes or leaves any other. This turns the search off, if it is there. It is
 * for a program to call, before gRPC starts, and not for a library. */
void td_abseil_skip_deadlock_search(void);

#endif
