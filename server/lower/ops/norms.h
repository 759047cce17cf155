/* What a batch norm comes to, for its translation and for folding it into a convolution. */
#ifndef TD_LOWER_OPS_NORMS_H
#define TD_LOWER_OPS_NORMS_H

#include "server/lower/helpers.h"

/* x * factor + shift */
typedef struct {
  td_symbol factor, shift;
} td_channel_map;

/* given has the scale, the bias, the mean and the variance. These and the results are [channels].
 */
td_channel_map td_batch_norm_map(td_builder *b, const td_symbol given[4], int64_t channels,
                                 double epsilon);

#endif
