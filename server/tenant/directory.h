/* All tenants, by name and by number. A tenant lasts as long as the directory, even once the config
 * no longer has it, so a pointer to one needs no reference. Any thread may call. */
#ifndef TD_TENANT_DIRECTORY_H
#define TD_TENANT_DIRECTORY_H

#include "server/tenant/tenant.h"

typedef struct td_directory td_directory;

/* It begins as after td_directory_apply() with no policies, so number 0 is TD_ANONYMOUS_NAME.
 * quotas has TD_MAX_MEMORIES items, and outlives it. */
TD_MUST_USE td_status td_directory_create(td_quota *quotas, td_directory **out_directory,
                                          td_error *err);

/* Takes NULL too. */
void td_directory_destroy(td_directory *directory);

/* Makes these the configured tenants, or after a failure changes nothing that a client can see.
 * Their names and tokens are distinct, and at most one is anonymous. With none, every request is
 * TD_ANONYMOUS_NAME's. */
TD_MUST_USE td_status td_directory_apply(td_directory *directory, const td_tenant_policy *policies,
                                         size_t count, td_error *err);

/* The count only grows. */
int td_directory_count(td_directory *directory);
td_tenant *td_directory_at(td_directory *directory, int number);

/* NULL if no tenant has had the name. */
td_tenant *td_directory_find(td_directory *directory, const char *name);

/* Finds the tenant, or makes one of that name that is not active. */
TD_MUST_USE td_status td_directory_enrol(td_directory *directory, const char *name,
                                         td_tenant **out_tenant, td_error *err);

/* Whether the config has the tenant now. */
bool td_directory_is_active(td_directory *directory, const td_tenant *tenant);

/* Whether it is active, or still holds anything. */
bool td_directory_is_present(td_directory *directory, const td_tenant *tenant);

/* What a request showed to get in. It is plain data. */
typedef struct {
  td_tenant *tenant;
  bool has_token;
  td_token_hash token;
  uint64_t edition; /* Of the directory that let it in. */
} td_credential;

/* Finds whose request it is from its authorization header, which is NULL if it has none. Refuses
 * with BAD_TOKEN, and repeats nothing of the header. It neither allocates nor locks. */
TD_MUST_USE td_status td_directory_authenticate(td_directory *directory, const char *authorization,
                                                size_t length, td_credential *out_credential,
                                                td_error *err);

/* Refuses a credential that would no longer let its tenant in. It costs one load until a reload. */
TD_MUST_USE td_status td_directory_recheck(td_directory *directory, const td_credential *credential,
                                           td_error *err);

#endif
