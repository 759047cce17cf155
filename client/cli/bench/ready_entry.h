/* One entry of a mix, made ready: its request, and what judges the replies to it. One request
 * serves all clients, since each has the same handles in its session. Any thread may judge. */
#ifndef TD_BENCH_READY_ENTRY_H
#define TD_BENCH_READY_ENTRY_H

#include <pthread.h>

#include "client/cli/bench/entry_program.h"
#include "client/cli/bench/forecast.h"
#include "client/cli/bench/mix.h"
#include "client/cli/bench/model_call.h"

typedef struct {
  td_model_call *model; /* If set, it takes the place of the rest. */
  td_entry_program program;
  tensord_request *request;
  uint64_t *handles; /* By input, and 0 for one that is not resident. */
  char kept_name[48];
  td_forecast forecast;
  pthread_mutex_t lock;      /* Guards the rest. */
  void *received, *accepted; /* The reply at hand, and the last that passed. */
  const td_shot *keeper;     /* A call that the daemon has answered, so its result was kept. */
} td_ready_entry;

/* Fills a zeroed entry. A model's is left for the caller to open, since its request depends on what
 * its server says. Free it whether or not this succeeds. */
TD_MUST_USE td_status td_ready_entry_make(const td_scenario *scenario, size_t index,
                                          const td_shape *shape, td_ready_entry *out_entry,
                                          td_error *err);
void td_ready_entry_free(td_ready_entry *entry);

TD_MUST_USE td_status td_ready_entry_judge(td_ready_entry *entry, const td_shot *shot,
                                           const tensord_reply *reply, td_error *err);

/* Fetches and judges the result that stayed in the daemon. One that no call has kept yet, or that
 * the daemon can no longer be asked for, is not wrong. */
TD_MUST_USE td_status td_ready_entry_judge_kept(td_ready_entry *entry, const td_shot *shot,
                                                td_error *err);

#endif
