/* tensord_faulty is the daemon with calls that fail on demand. Any thread may call what follows.
 *
 * It listens on the datagram socket that TENSORD_FAULT_SOCKET names, and answers each of these:
 *   arm KIND N LASTING  The Nth call of the kind fails, and if LASTING is 1 so do all after it.
 *                       TENSORD_FAULT gives the same words for the start.
 *   disarm              Answers with the call that failed first, or "none".
 *   chill               Makes the caches and pools behave as if they were empty.
 *   census              Gives idle memory back, and answers with what the daemon holds.
 * At its exit it prints a line that begins with "leaked" for whatever it still holds. */
#ifndef TD_TESTS_FAULT_INJECTOR_H
#define TD_TESTS_FAULT_INJECTOR_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "tests/fault/wrap.h"

typedef enum {
  FAULT_MEMORY,        /* Allocations, mappings and threads. */
  FAULT_DISK,          /* Calls on files and folders. */
  FAULT_SHORT,         /* A read or a write does half, which is no error. */
  FAULT_DEVICE_MEMORY, /* A CUDA call runs out of memory, */
  FAULT_DEVICE_ERROR,  /* or fails in another way, */
  FAULT_DEVICE_LOST,   /* or leaves the GPU unusable. */
  FAULT_KIND_COUNT,
} fault_kind;

#define CALLER __builtin_return_address(0)
/* Counts a call, in its wrapper. If that must fail, errno is set. */
#define FAILS(kind) fault_strikes(kind, __func__ + sizeof "__wrap_" - 1, CALLER)

bool fault_strikes(fault_kind kind, const char *call, const void *caller);

/* The wrapper of pthread_create(), by a name that the CUDA module can reach. */
__attribute__((visibility("default"))) int fault_start_thread(pthread_t *thread,
                                                              const pthread_attr_t *attributes,
                                                              void *(*run)(void *), void *argument);

/* Writes FILE+OFFSET, which addr2line reads. */
void fault_print_place(FILE *out, const void *code);

/* Both pass over NULL, and blocks that a library allocated are unknown to the second. */
void ledger_add(const void *block, const void *caller);
void ledger_remove(const void *block);
extern atomic_long ledger_mapped_pages, ledger_threads;
/* Writes a line of PREFIX, an amount and a name for each thing that is held. */
void ledger_print(FILE *out, const char *prefix);

/* Goes into the keys of plans and kernels, so none from before a change is found again. */
__attribute__((visibility("default"))) extern _Atomic uint64_t caches_epoch;
void caches_trim(void);

#endif
