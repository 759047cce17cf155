#include "server/daemon/config_file.h"

#include <string.h>

#include "server/daemon/config_tenants.h"
#include "server/daemon/settings.h"

#define TLS_PREFIX "tls_"

enum { LATEST_FORMAT = 1 };

/* The keys that one map may have, and the setting of each. */
typedef struct {
  td_setting_key spellings[TD_MAX_SETTINGS];
  const td_setting *rows[TD_MAX_SETTINGS];
  size_t row_count;
  const char *keys[TD_MAX_SETTINGS + 4];
  const td_config *values[TD_MAX_SETTINGS + 3];
} section;

static void list_keys(const char *prefix, section *out) {
  *out = (section){0};
  for (const td_setting *row = td_setting_rows; row < td_setting_rows + td_setting_count; row++) {
    td_setting_key *key = &out->spellings[out->row_count];
    *key = td_setting_key_of(row);
    if (row->flag_only || strncmp(key->text, prefix, strlen(prefix)) != 0) continue;
    out->rows[out->row_count] = row;
    out->keys[out->row_count++] = key->text + strlen(prefix);
  }
}

static td_status place_socket(const td_config *node, td_arena *arena, const char **text,
                              td_error *err) {
  td_address address;
  if (td_address_parse(*text, &address, err) != TD_OK || !address.is_unix) return TD_OK;
  td_config bare = *node;
  bare.text = address.path;
  const char *path;
  TD_TRY(td_config_path(&bare, arena, &path, err));
  size_t room = sizeof "unix:" + strlen(path);
  char *placed = TD_ARENA_NEW(arena, char, room);
  if (!placed) return td_out_of_memory(err, room);
  snprintf(placed, room, "unix:%s", path);
  *text = placed;
  return TD_OK;
}

/* The value as a flag would spell it. */
static td_status spell(const td_setting *row, const td_config *node, td_arena *arena,
                       const char **out_text, td_error *err) {
  if (!row->value_name) {
    bool on;
    TD_TRY(td_config_bool(node, &on, err));
    *out_text = on ? "true" : "false";
    return TD_OK;
  }
  TD_TRY(td_config_text(node, out_text, err));
  if (row->kind == TD_SETTING_ADDRESS) return place_socket(node, arena, out_text, err);
  if (row->kind != TD_SETTING_PATH) return TD_OK;
  if (!strncmp(*out_text, "~/", 2))
    return td_config_fail(node, err, "only a shell expands ~; write the whole path");
  return td_config_path(node, arena, out_text, err);
}

static td_status read_setting(const td_setting *row, const td_config *node, td_options *options,
                              td_error *err) {
  td_options overridden = {0},
             *target = options->marks[row - td_setting_rows] ? &overridden : options;
  bool is_list = row->repeats && node->kind == TD_CONFIG_LIST;
  if (is_list) TD_TRY(td_config_list(node, SIZE_MAX, err));
  for (const td_config *item = is_list ? node->first : node; item;
       item = is_list ? item->next : NULL) {
    const char *text;
    TD_TRY(spell(row, item, &options->arena, &text, err));
    TD_TRY(td_config_blame(item, td_setting_apply(row, text, target, err), err));
  }
  return TD_OK;
}

/* tls: {cert: X} is another spelling of tls_cert: X. */
static td_status lift_tls(const td_config *map, section *top, td_error *err) {
  section tls;
  list_keys(TLS_PREFIX, &tls);
  TD_TRY(td_config_fields(map, tls.keys, tls.values, err));
  if (map && !map->count) return td_config_fail(map, err, "it needs cert and key");
  for (size_t i = 0; i < tls.row_count; i++)
    for (size_t j = 0; tls.values[i] && j < top->row_count; j++) {
      if (top->rows[j] != tls.rows[i]) continue;
      if (top->values[j])
        return td_config_fail(tls.values[i], err, "this is also given as %s, on line %zu",
                              top->keys[j], top->values[j]->line);
      top->values[j] = tls.values[i];
    }
  return TD_OK;
}

td_status td_config_file_apply(td_options *options, td_error *err) {
  const td_config *root;
  TD_TRY(td_config_parse(options->config, options->config_text.bytes, options->config_text.length,
                         &options->arena, &root, err));
  TD_TRY(td_config_format(root, LATEST_FORMAT, err));
  section top;
  list_keys("", &top);
  size_t tls = top.row_count, tenants = tls + 1;
  top.keys[tls] = "tls";
  top.keys[tenants] = "tenants";
  top.keys[tenants + 1] = "format";
  TD_TRY(td_config_fields(root, top.keys, top.values, err));
  TD_TRY(lift_tls(top.values[tls], &top, err));
  for (size_t i = 0; i < top.row_count; i++)
    if (top.values[i]) TD_TRY(read_setting(top.rows[i], top.values[i], options, err));
  return td_config_tenants(top.values[tenants], &options->arena, &options->tenants,
                           &options->tenant_count, err);
}
