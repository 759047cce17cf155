#include "server/tenant/directory.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "server/tenant/tokens.h"

struct td_directory {
  td_quota *quotas;
  pthread_mutex_t lock; /* Of writers. A tenant is whole before count includes it. */
  atomic_int count;
  td_tenant *tenants[TD_MAX_TENANTS];
  atomic_bool active[TD_MAX_TENANTS];

  _Atomic uint64_t edition; /* Odd while what follows is being changed. */
  atomic_bool has_tenants;
  td_tenant *_Atomic anonymous; /* NULL if every request needs a token. */
  td_tokens tokens;
};

td_status td_directory_create(td_quota *quotas, td_directory **out_directory, td_error *err) {
  td_directory *directory = calloc(1, sizeof *directory);
  if (!directory) return td_out_of_memory(err, sizeof *directory);
  directory->quotas = quotas;
  pthread_mutex_init(&directory->lock, NULL);
  td_status status = td_directory_apply(directory, NULL, 0, err);
  if (status == TD_OK)
    *out_directory = directory;
  else
    td_directory_destroy(directory);
  return status;
}

void td_directory_destroy(td_directory *directory) {
  if (!directory) return;
  for (int i = 0; i < directory->count; i++) free(directory->tenants[i]);
  pthread_mutex_destroy(&directory->lock);
  free(directory);
}

int td_directory_count(td_directory *directory) { return directory->count; }

td_tenant *td_directory_at(td_directory *directory, int number) {
  return directory->tenants[number];
}

td_tenant *td_directory_find(td_directory *directory, const char *name) {
  for (int i = 0, count = directory->count; i < count; i++)
    if (!strcmp(directory->tenants[i]->name, name)) return directory->tenants[i];
  return NULL;
}

bool td_directory_is_active(td_directory *directory, const td_tenant *tenant) {
  return directory->active[tenant->number];
}

bool td_directory_is_present(td_directory *directory, const td_tenant *tenant) {
  bool holds = tenant->durable_bytes;
  for (int memory = 0; memory < TD_MAX_MEMORIES; memory++)
    holds |= tenant->accounts[memory].used > 0;
  return holds || td_directory_is_active(directory, tenant);
}

static td_status enrol(td_directory *directory, const char *name, td_error *err) {
  if (td_directory_find(directory, name)) return TD_OK;
  if (directory->count == TD_MAX_TENANTS)
    return td_refuse(err, TOO_LARGE, "the daemon has had %d tenants since it started, its limit",
                     TD_MAX_TENANTS);
  td_tenant *tenant = malloc(sizeof *tenant);
  if (!tenant) return td_out_of_memory(err, sizeof *tenant);
  td_tenant_init(tenant, name, directory->quotas);
  tenant->number = directory->count;
  directory->tenants[tenant->number] = tenant;
  directory->count++;
  return TD_OK;
}

td_status td_directory_enrol(td_directory *directory, const char *name, td_tenant **out_tenant,
                             td_error *err) {
  pthread_mutex_lock(&directory->lock);
  td_status status = enrol(directory, name, err);
  pthread_mutex_unlock(&directory->lock);
  *out_tenant = td_directory_find(directory, name);
  return status;
}

static void activate(td_directory *directory, const td_tenant_policy *policies, size_t count) {
  bool active[TD_MAX_TENANTS] = {0};
  for (size_t i = 0; i < count; i++) {
    td_tenant *tenant = td_directory_find(directory, policies[i].name);
    td_tenant_adopt(tenant, &policies[i]);
    active[tenant->number] = true;
  }
  for (int i = 0; i < directory->count; i++) directory->active[i] = active[i];
}

static void admit(td_directory *directory, const td_tenant_policy *policies, size_t count,
                  bool has_tenants) {
  directory->edition++;
  directory->has_tenants = has_tenants;
  directory->anonymous = NULL;
  td_tokens_clear(&directory->tokens);
  for (const td_tenant_policy *policy = policies; policy < policies + count; policy++) {
    td_tenant *tenant = td_directory_find(directory, policy->name);
    if (policy->anonymous) directory->anonymous = tenant;
    for (int i = 0; i < policy->token_count; i++)
      td_tokens_add(&directory->tokens, &policy->tokens[i], tenant);
  }
  directory->edition++;
}

td_status td_directory_apply(td_directory *directory, const td_tenant_policy *policies,
                             size_t count, td_error *err) {
  td_tenant_policy everyone = td_default_policy();
  if (!count) {
    memcpy(everyone.name, TD_ANONYMOUS_NAME, sizeof TD_ANONYMOUS_NAME);
    everyone.anonymous = everyone.admin = true;
    policies = &everyone;
    count = 1;
  }
  pthread_mutex_lock(&directory->lock);
  td_status status = TD_OK;
  for (size_t i = 0; status == TD_OK && i < count; i++)
    status = enrol(directory, policies[i].name, err);
  if (status == TD_OK) {
    activate(directory, policies, count);
    admit(directory, policies, count, policies != &everyone);
  }
  pthread_mutex_unlock(&directory->lock);
  return status;
}

static void look_up(td_directory *directory, td_credential *credential) {
  credential->edition = directory->edition;
  credential->tenant = credential->has_token && directory->has_tenants
                           ? td_tokens_find(&directory->tokens, &credential->token)
                           : directory->anonymous;
}

/* Only a look-up that crosses with a reload waits for the lock. */
static void identify(td_directory *directory, td_credential *credential) {
  look_up(directory, credential);
  if (credential->edition % 2 == 0 && credential->edition == directory->edition) return;
  pthread_mutex_lock(&directory->lock);
  look_up(directory, credential);
  pthread_mutex_unlock(&directory->lock);
}

td_status td_directory_authenticate(td_directory *directory, const char *authorization,
                                    size_t length, td_credential *out_credential, td_error *err) {
  /* A header of another form counts as a token that nobody has. */
  *out_credential = (td_credential){.has_token = authorization};
  bool is_bearer =
      authorization && td_token_from_header(authorization, length, &out_credential->token);
  identify(directory, out_credential);
  if (out_credential->tenant && (is_bearer || !authorization || !directory->has_tenants))
    return TD_OK;
  out_credential->tenant = NULL;
  if (!authorization)
    return td_refuse(err, BAD_TOKEN,
                     "this daemon needs a token, and the request has none (set TENSORD_TOKEN, or "
                     "send the header 'authorization: Bearer TOKEN')");
  if (!is_bearer)
    return td_refuse(err, BAD_TOKEN, "the authorization header is not of the form 'Bearer TOKEN'");
  return td_refuse(err, BAD_TOKEN, "the token is not one that this daemon knows");
}

td_status td_directory_recheck(td_directory *directory, const td_credential *credential,
                               td_error *err) {
  if (credential->edition == directory->edition) return TD_OK;
  td_credential now = *credential;
  identify(directory, &now);
  if (now.tenant == credential->tenant) return TD_OK;
  return td_refuse(err, BAD_TOKEN, "%s",
                   credential->has_token ? "the token has been revoked"
                                         : "requests with no token have lost their access");
}
