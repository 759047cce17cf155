/* Paths that stand for an open descriptor, and descriptors that someone else set up. */
#ifndef TD_FORMATS_PATH_H
#define TD_FORMATS_PATH_H

#include <poll.h>
#include <stdbool.h>

/* The descriptor that /dev/stdin, /dev/stdout or /dev/fd/N stands for, or -1. Opening such a path
 * afresh would lose the append flag, and fail on a socket. */
int td_path_descriptor(const char *path);

/* After a failed read or write: whether to try again. A descriptor that its owner left
 * non-blocking is first awaited for events, POLLIN or POLLOUT. */
bool td_wait_to_retry(int fd, short events);

#endif
