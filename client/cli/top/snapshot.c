#include "client/cli/top/snapshot.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/base/macros.h"

double td_snapshot_number(const json_t *object, const char *key) {
  return json_number_value(json_object_get(object, key));
}

const char *td_snapshot_text(const json_t *object, const char *key) {
  const char *text = json_string_value(json_object_get(object, key));
  return text ? text : "";
}

/* Frees the info. */
static json_t *to_json(tensord_info *info) {
  char *text = tensord_info_json(info);
  json_t *value = text ? json_loads(text, 0, NULL) : NULL;
  free(text);
  tensord_info_free(info);
  return value;
}

static const json_t *find_named(const json_t *list, const char *name) {
  for (size_t i = 0; i < json_array_size(list); i++)
    if (!strcmp(td_snapshot_text(json_array_get(list, i), "name"), name))
      return json_array_get(list, i);
  return NULL;
}

/* Of every counter in now, and in the lists of named things below it. */
static void add_rates(json_t *now, const json_t *before, double seconds) {
  static const struct {
    const char *counter, *rate;
  } rates[] = {{"requests", "requests_per_second"},
               {"errors", "errors_per_second"},
               {"completed", "completed_per_second"},
               {"busy_seconds", "busy"}};
  static const char *const lists[] = {"devices", "tenants"};
  for (size_t i = 0; i < TD_COUNTOF(rates); i++) {
    const char *counter = rates[i].counter;
    if (!json_object_get(now, counter)) continue;
    double growth = td_snapshot_number(now, counter) - td_snapshot_number(before, counter);
    json_object_set_new(now, rates[i].rate,
                        before && growth >= 0 ? json_real(growth / seconds) : json_null());
  }
  for (size_t i = 0; i < TD_COUNTOF(lists); i++) {
    json_t *list = json_object_get(now, lists[i]);
    for (size_t j = 0; j < json_array_size(list); j++) {
      json_t *item = json_array_get(list, j);
      add_rates(item, find_named(json_object_get(before, lists[i]), td_snapshot_text(item, "name")),
                seconds);
    }
  }
}

static int by_memory(const void *left, const void *right) {
  const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
  double more =
      td_snapshot_number(b, "tensor_bytes") + td_snapshot_number(b, "shared_memory_bytes") -
      td_snapshot_number(a, "tensor_bytes") - td_snapshot_number(a, "shared_memory_bytes");
  if (more == 0) more = td_snapshot_number(a, "number") - td_snapshot_number(b, "number");
  return (more > 0) - (more < 0);
}

/* Those that hold the most come first. NULL if memory runs out. */
static json_t *sorted_sessions(const json_t *list) {
  size_t count = json_array_size(list);
  json_t **items = calloc(count + 1, sizeof(json_t *));
  if (!items) return NULL;
  for (size_t i = 0; i < count; i++) items[i] = json_array_get(list, i);
  qsort(items, count, sizeof(json_t *), by_memory);
  json_t *sorted = json_array();
  for (size_t i = 0; i < count; i++) json_array_append(sorted, items[i]);
  free(items);
  return sorted;
}

tensord_error *td_snapshot_take(tensord_client *client, double timeout, const json_t *before,
                                json_t **out_snapshot) {
  tensord_call_options options = {.size = sizeof options, .timeout = timeout};
  tensord_info *info;
  *out_snapshot = NULL;
  tensord_error *error = tensord_status(client, &options, &info);
  if (error) return error;
  json_t *status = to_json(info);
  error = tensord_list_sessions(client, &options, &info);
  json_t *listing = error ? NULL : to_json(info);
  if (listing && !json_object_set_new(status, "sessions",
                                      sorted_sessions(json_object_get(listing, "sessions")))) {
    /* By the daemon's clock, which a slow network does not skew. */
    double seconds =
        td_snapshot_number(status, "uptime_seconds") - td_snapshot_number(before, "uptime_seconds");
    if (seconds <= 0) before = NULL;
    add_rates(status, before, seconds);
    json_object_set_new(status, "interval_seconds", before ? json_real(seconds) : json_null());
    *out_snapshot = json_incref(status);
  }
  json_decref(listing);
  json_decref(status);
  return error;
}
