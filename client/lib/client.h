/* What is behind a tensord_client. */
#ifndef TD_CLIENT_CLIENT_H
#define TD_CLIENT_CLIENT_H

#include "client/include/tensord.h"
#include "client/lib/channel.h"

struct tensord_client {
  td_channel *channel;
};

#endif
