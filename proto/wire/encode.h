/* Encodes any message as a few pieces, so that tensor data is sent from where it lies.
 * Any thread may call. */
#ifndef TD_WIRE_ENCODE_H
#define TD_WIRE_ENCODE_H

#include <protobuf-c/protobuf-c.h>

#include "kernels/base/arena.h"
#include "kernels/base/status.h"

/* A shorter bytes field is copied, which costs less than keeping track of it. */
enum { TD_WIRE_BORROW_BYTES = 4096 };

typedef struct {
  const void *data;
  size_t bytes; /* Never 0. */
  /* data is the data pointer of one of the message's bytes fields, and the piece is all of that
   * field. Otherwise the piece lies in the arena. */
  bool borrowed;
} td_wire_piece;

/* The pieces, in order, are ordinary protobuf. An empty message has none. */
typedef struct {
  const td_wire_piece *pieces;
  size_t piece_count;
  size_t bytes; /* Of all pieces. */
} td_wire_encoding;

/* The encoding lives in arena, and needs nothing of the message but its borrowed bytes. Refuses a
 * message of 2 GiB or more, which protobuf cannot carry. */
TD_MUST_USE td_status td_wire_encode(const ProtobufCMessage *message, td_arena *arena,
                                     td_wire_encoding *out_encoding, td_error *err);

#endif
