/* What top knows of a daemon at one moment: its Status as JSON, with its sessions as the list
 * "sessions", and with rates since the snapshot before. */
#ifndef TD_CLI_TOP_SNAPSHOT_H
#define TD_CLI_TOP_SNAPSHOT_H

#include <jansson.h>

#include "client/include/tensord.h"

/* before may be NULL. With none, or one from before a restart, the rates are null. If memory runs
 * out, there is neither an error nor a snapshot. */
TENSORD_MUST_USE tensord_error *td_snapshot_take(tensord_client *client, double timeout,
                                                 const json_t *before, json_t **out_snapshot);

/* 0 and "" for what is absent. */
double td_snapshot_number(const json_t *object, const char *key);
const char *td_snapshot_text(const json_t *object, const char *key);

#endif
