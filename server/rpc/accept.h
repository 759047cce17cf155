/* Keeps listeners alive when accepting fails. gRPC 1.51 gives a listener up for good once
 * accept4() reports that descriptors or buffers have run out, so a burst of connections would leave
 * the daemon deaf. accept.c therefore stands in for libc's accept4() in the whole process. */
#ifndef TD_RPC_ACCEPT_H
#define TD_RPC_ACCEPT_H

/* Sets aside the descriptor with which excess connections are turned away. Any thread may call. */
void td_accept_prepare(void);

#endif
