/* Building replies in an arena. */
#ifndef TD_API_MESSAGE_H
#define TD_API_MESSAGE_H

#include <protobuf-c/protobuf-c.h>

#include "kernels/base/arena.h"

/* The array of a repeated field: pointers to count empty messages. NULL if the arena is full. */
static inline void *td_new_messages(td_arena *arena, const ProtobufCMessageDescriptor *type,
                                    size_t count) {
  void **list = TD_ARENA_NEW(arena, void *, count);
  char *messages = td_arena_alloc(arena, count, type->sizeof_message);
  if (!list || !messages) return NULL;
  for (size_t i = 0; i < count; i++)
    protobuf_c_message_init(type, list[i] = messages + i * type->sizeof_message);
  return list;
}

#endif
