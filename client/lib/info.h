/* Presents a reply as a tensord_info. */
#ifndef TD_CLIENT_INFO_H
#define TD_CLIENT_INFO_H

#include "client/lib/reply.h"

/* Takes over the reply, also on failure. */
TD_MUST_USE td_status td_info_wrap(tensord_reply *reply, tensord_info **out_info, td_error *err);

#endif
