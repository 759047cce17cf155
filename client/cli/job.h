/* What `run` and `eval` share: their flags, and the way from inputs to a delivered result.
 *
 * Small inputs and their result travel in one call. Otherwise the job is checked by a dry run, its
 * large inputs are put under handles, and the result is kept under one and fetched. */
#ifndef TD_CLI_JOB_H
#define TD_CLI_JOB_H

#include "client/cli/command.h"
#include "client/cli/input.h"

extern const td_flag td_job_flags[];

typedef struct td_job td_job;

struct td_job {
  td_input *inputs; /* Parsed, and not yet opened. */
  size_t input_count;
  /* Makes a request with one output from the inputs as they are now. It may be called again. The
   * caller frees out_request whether or not this succeeds. */
  td_status (*build)(td_job *, tensord_request **out_request, td_error *);
  /* Reports the daemon's refusal of that request, and frees it. */
  td_exit (*report)(td_job *, const td_command_line *, tensord_error *);
};

/* Makes room for most inputs. */
TD_MUST_USE td_status td_job_reserve(td_job *job, size_t most, td_error *err);
void td_job_free(td_job *job);

/* Reports its own failure. */
td_exit td_job_run(td_job *job, const td_command_line *line);

#endif
