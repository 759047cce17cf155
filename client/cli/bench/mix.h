/* A scenario's requests, ready to be sent over and over: their random inputs, the clients that send
 * them, and the replies that are expected. */
#ifndef TD_BENCH_MIX_H
#define TD_BENCH_MIX_H

#include "client/cli/bench/scenario.h"
#include "client/cli/command.h"
#include "client/include/tensord.h"

typedef struct td_mix td_mix;

/* One entry, as one tenant sends it on one connection. Give the first three members to
 * tensord_call_async(), or the request to a stream of that client. */
typedef struct {
  tensord_client *client;
  const tensord_request *request;
  tensord_call_options options;
  size_t entry, tenant;
  size_t bytes_sent, bytes_received; /* Of the tensors that travel. */
} td_shot;

/* Finds what is wrong with the entries, at every shape of a sweep, and with the tenants' tokens. It
 * makes no data and calls no daemon, so it passes over models. */
TD_MUST_USE td_status td_mix_validate(const td_scenario *scenario, td_error *err);

/* Makes the inputs and the expected results, connects, puts the resident inputs, and calls each
 * model once. It reports its own failure. shape is NULL or a point of a sweep. The scenario must
 * outlive the mix. Close it whether or not this succeeds. */
TD_MUST_USE td_exit td_mix_open(const td_command_line *line, const td_scenario *scenario,
                                const td_shape *shape, td_mix **out_mix);

/* Cancels the calls in flight and waits for their callbacks. Takes NULL too. */
void td_mix_close(td_mix *mix);

/* Any thread may call the rest. */

/* The request with this number. Any run of consecutive numbers keeps close to the weights.
 * connection is taken modulo the scenario's number of them. */
const td_shot *td_mix_pick(const td_mix *mix, uint64_t number, size_t connection);

/* "add(f32 [1024], f32 [1024])" */
const char *td_mix_describe(const td_mix *mix, size_t entry);

/* The types of the tensors that an entry of one op takes. Returns their number. */
size_t td_mix_input_types(const td_mix *mix, size_t entry, td_type out_types[TD_MAX_OP_INPUTS]);

/* Judges a reply to the shot. The error names the entry and says what is wrong. It costs about a
 * copy of the reply, and more the first time for each entry. The scenario must have check set. */
TD_MUST_USE td_status td_mix_check(td_mix *mix, const td_shot *shot, const tensord_reply *reply,
                                   td_error *err);

/* After a run: fetches and judges the results that stayed in the daemon, if there are any and the
 * scenario has check set. It waits, so do not call it from a callback. */
TD_MUST_USE td_status td_mix_check_kept(td_mix *mix, td_error *err);

#endif
