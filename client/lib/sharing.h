/* Moves the large tensors of one message into shared memory, and back out if that goes wrong.
 * One thread at a time may use it. */
#ifndef TD_CLIENT_SHARING_H
#define TD_CLIENT_SHARING_H

#include "client/lib/pool.h"
#include "kernels/base/arena.h"

typedef struct {
  Tensord__V1__Tensor tensor; /* The message points here. */
  ProtobufCBinaryData elements;
  Tensord__V1__SharedBytes place;
} td_shared_input;

typedef struct {
  Tensord__V1__SharedBytes **into; /* The message's member, or NULL for an output that is kept. */
  size_t wanted;                   /* Bytes of shared memory, or 0 for it to come inline. */
  Tensord__V1__SharedBytes place;  /* Its length is 0 unless it has them. */
} td_shared_output;

typedef struct {
  td_shared_input *inputs; /* Only the large ones. */
  td_shared_output *outputs;
  size_t input_count, output_count;
  td_block *input_block, *output_block;
  char *output_data;
  size_t bytes; /* That the message now has in shared memory. */
} td_sharing;

/* Notes the large inputs and the inline outputs of a CallRequest or a RunRequest, and gives the
 * message its own copies of those inputs' descriptions. Returns false if memory has run out. */
TD_MUST_USE bool td_sharing_prepare(td_sharing *sharing, ProtobufCMessage *message,
                                    td_arena *arena);

/* Shares the inputs that it can. */
void td_share_inputs(td_sharing *sharing, td_pool *pool);

/* Finds room for all of the outputs that want it, or for none. */
void td_share_outputs(td_sharing *sharing, td_pool *pool);

/* The same for the large outputs in the reply to a dry run. */
void td_share_planned_outputs(td_sharing *sharing, td_pool *pool, const tensord_reply *plan);

/* After the daemon has succeeded: points the reply's outputs at their elements, and gives it their
 * block. */
void td_sharing_hand_over(td_sharing *sharing, tensord_reply *reply);

/* Makes the message inline again and returns the blocks. Only success proves that the daemon has
 * finished with them, so after anything else they are never used again. */
void td_sharing_end(td_sharing *sharing, bool succeeded);

/* Whether the request surely had no effect, and might succeed without shared memory. */
bool td_worth_sending_inline(td_pool *pool, const tensord_error *error);

#endif
