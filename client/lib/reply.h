/* A decoded answer of any method. Tensor data stays in the buffers that it arrived in. */
#ifndef TD_CLIENT_REPLY_H
#define TD_CLIENT_REPLY_H

#include "client/lib/pool.h"

enum { TD_DATA_ALIGNMENT = 64 };

struct tensord_reply {
  td_received *received;
  ProtobufCMessage *message;
  tensord_tensor *outputs; /* Of a CallReply. */
  size_t output_count;
  const char *model_version; /* Or NULL. */
  td_block *block;           /* The shared memory that outputs lie in, or NULL. */
  tensord_reply *next_page;  /* It is freed with this one. */
  td_arena arena;
  _Alignas(16) char first_block[832]; /* Holds a small reply, and keeps all this under 1 KiB. */
};

/* Each takes over the received message, and gives either a reply or an error. */
TD_MUST_USE tensord_error *td_reply_decode(td_method method, td_received *received,
                                           tensord_reply **out_reply);
TD_MUST_USE tensord_error *td_reply_from(td_method method, const td_outcome *outcome,
                                         tensord_reply **out_reply);

/* Turns a StreamReply into the CallReply inside it, or frees it and gives its error. */
TD_MUST_USE tensord_error *td_reply_unwrap(tensord_reply **reply);

/* The bytes that an output's dtype and shape call for, or 0 if this library cannot tell. */
size_t td_reply_output_size(const tensord_reply *reply, size_t index);

/* Says that an output's elements lie in the reply's block. */
void td_reply_place_output(tensord_reply *reply, size_t index, const void *data, size_t bytes);

#endif
