/* Presents a reply as a tensord_info. */
#ifndef TD_CLIENT_INFO_H
#define TD_CLIENT_INFO_H

#include "client/lib/reply.h"

/* The message is the reply's, or a part of it. Takes over the reply, also on failure and if
 * out_info is NULL. */
TD_MUST_USE tensord_error *td_info_wrap(tensord_reply *reply, const ProtobufCMessage *message,
                                        tensord_info **out_info);

#endif
