/* What one tenant's requests to one model have taken. The caller holds a lock. */
#ifndef TD_MODEL_STATISTICS_H
#define TD_MODEL_STATISTICS_H

#include "server/model/model.h"

/* Batches of yet other sizes count only in the totals. */
enum { TD_MOST_BATCH_SIZES = 256 };

typedef struct {
  int64_t run_began_at;
  int64_t input_ns, run_ns;
} td_batch_times;

/* Starts as zeros, but for sizes and its capacity. */
typedef struct {
  td_model_statistics totals;
  td_batch_total *sizes;
  size_t capacity;
} td_tally;

/* Times are by td_now_ns(). */
void td_tally_batch(td_tally *tally, int64_t rows, const td_batch_times *times, int64_t now);
void td_tally_success(td_tally *tally, const td_batch_times *times, int64_t arrived_at,
                      int64_t now);
void td_tally_failure(td_tally *tally, int64_t arrived_at, int64_t now);

void td_tally_merge(td_tally *sum, const td_tally *part);

#endif
