/* Makes the reply to a program, and puts each output where the request wants it. */
#ifndef TD_API_RESULT_H
#define TD_API_RESULT_H

#include "server/api/request.h"

/* For a planned job: finds the shared memory of its outputs, and gives a reply that has no elements
 * yet. It points into the plan and the arena. Refuses results that would not fit in a message, of
 * which wrapping_bytes are taken already. */
TD_MUST_USE td_status td_result_prepare(td_request *request, const td_job *job,
                                        size_t wrapping_bytes, Tensord__V1__CallReply *out_reply,
                                        td_error *err);

/* Adds what a dry run tells. */
TD_MUST_USE td_status td_result_add_plan(const td_request *request, td_job *job,
                                         Tensord__V1__CallReply *reply, td_error *err);

/* Refuses results whose size was not known before the run, and that turn out not to fit. */
TD_MUST_USE td_status td_result_judge_sizes(td_request *request, const td_job *job,
                                            Tensord__V1__CallReply *reply, td_error *err);

/* Adds the elements and the times of a job that has succeeded. The reply points into its outputs.
 */
void td_result_fill(const td_request *request, const td_job *job, Tensord__V1__CallReply *reply);

/* Publishes that job's kept outputs, all or none. The caller has set the change's done, which fires
 * as for td_change_make(). */
void td_result_publish(const td_request *request, const td_job *job, td_change *change);

/* Retires the handles in free, once nothing else can fail. */
void td_result_retire(const td_request *request);

#endif
