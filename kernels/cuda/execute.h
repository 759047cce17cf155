/* One launch of a run, from its copies in to its copies out. */
#ifndef TD_CUDA_EXECUTE_H
#define TD_CUDA_EXECUTE_H

#include "kernels/backend/floor.h"
#include "kernels/cuda/run.h"

/* What a GPU's launches share, to take turns. */
typedef struct {
  td_floor floor;
  td_cuda_slices slices;
} td_cuda_turns;

/* Returns when the launch is over and its memory is given back, whatever the outcome. It does not
 * call done. Any thread may call, after entering the device. */
TD_MUST_USE td_status td_cuda_execute(td_cuda_run *run, td_launch *launch, td_cuda_stream *stream,
                                      td_cuda_turns *turns, td_error *err);

#endif
