/* Checks a sample of the replies of each entry, in a small share of the time. A large reply is
 * checked on the auditor's own thread, so that the check is not in the latency of the next one. */
#ifndef TD_BENCH_AUDITOR_H
#define TD_BENCH_AUDITOR_H

#include "client/cli/bench/mix.h"
#include "client/cli/bench/results.h"

typedef struct td_auditor td_auditor;

TD_MUST_USE td_status td_auditor_new(td_mix *mix, size_t entry_count, td_auditor **out_auditor,
                                     td_error *err);

/* Any thread may call these two. The first takes over the reply, and says whether it is in the
 * sample. A wrong one rings the alarm. measured is false in the warm-up. */
bool td_auditor_offer(td_auditor *auditor, const td_shot *shot, tensord_reply *reply, int64_t now,
                      bool measured);
bool td_auditor_objects(const td_auditor *auditor);

/* Waits for the checks under way, and gives the run their outcome. Later replies go unchecked. */
void td_auditor_finish(td_auditor *auditor, td_run_results *run);

/* It must have been finished, and get no more offers. Takes NULL too. */
void td_auditor_free(td_auditor *auditor);

#endif
