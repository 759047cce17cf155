/* Settings of the whole process. The benchmark's server that does no work uses the same. */
#ifndef TD_DAEMON_TUNING_H
#define TD_DAEMON_TUNING_H

int td_network_thread_count(int compute_threads);

/* Makes malloc keep the pages that gRPC frees after each large message. Faulting them in again
 * would halve the rate. Call it before other threads start. */
void td_tune_malloc(int network_threads);

/* Gives those pages back. */
void td_trim_malloc(void);

#endif
