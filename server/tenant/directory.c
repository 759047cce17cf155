#include "server/tenant/directory.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct td_directory {
  td_quota *quotas;
  pthread_mutex_t lock; /* Of writers. A tenant is whole before count includes it. */
  atomic_int count;
  td_tenant *tenants[TD_MAX_TENANTS];
  atomic_bool active[TD_MAX_TENANTS];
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

static void activate(td_directory *directory, const td_tenant_policy *policies, size_t count) {
  bool active[TD_MAX_TENANTS] = {0};
  for (size_t i = 0; i < count; i++) {
    td_tenant *tenant = td_directory_find(directory, policies[i].name);
    td_tenant_adopt(tenant, &policies[i]);
    active[tenant->number] = true;
  }
  for (int i = 0; i < directory->count; i++) directory->active[i] = active[i];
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
  if (status == TD_OK) activate(directory, policies, count);
  pthread_mutex_unlock(&directory->lock);
  return status;
}
