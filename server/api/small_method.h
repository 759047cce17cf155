/* What the methods that only describe the daemon have in common. */
#ifndef TD_API_SMALL_METHOD_H
#define TD_API_SMALL_METHOD_H

#include "server/rpc/call.h"

#define TD_SMALL_MESSAGE_BYTES (16 * TD_KIB)

static inline td_rpc_method td_small_method(const char *path,
                                            const ProtobufCMessageDescriptor *request_type,
                                            void (*request)(td_rpc *, const ProtobufCMessage *),
                                            void *context) {
  return (td_rpc_method){
      .path = path,
      .request_type = request_type,
      .rules = {.max_small_bytes = TD_SMALL_MESSAGE_BYTES, .max_items = TD_SMALL_MESSAGE_BYTES},
      .max_message = TD_SMALL_MESSAGE_BYTES,
      .context = context,
      .passive = true,
      .rare = true,
      .request = request,
  };
}

#endif
