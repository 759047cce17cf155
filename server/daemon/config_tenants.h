/* Reads the `tenants` list of the config file. */
#ifndef TD_DAEMON_CONFIG_TENANTS_H
#define TD_DAEMON_CONFIG_TENANTS_H

#include "proto/config/config.h"
#include "server/tenant/policy.h"

/* The policies live in arena, and are fit for td_directory_apply(). A list of NULL has none. */
TD_MUST_USE td_status td_config_tenants(const td_config *list, td_arena *arena,
                                        const td_tenant_policy **out_policies, size_t *out_count,
                                        td_error *err);

/* Cuts tokens out of a message. One may have been pasted anywhere, and messages quote values. */
void td_hide_tokens(td_error *err);

#endif
