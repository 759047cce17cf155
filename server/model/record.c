#include "server/model/record.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels/base/clock.h"
#include "server/model/text_file.h"
#include "server/observe/log.h"

#define MOST_CONFIG_BYTES TD_MIB

void td_record_free(td_record *record) {
  if (!record) return;
  for (size_t i = 0; i < record->count; i++) td_model_release(record->versions[i].model);
  td_arena_free(&record->arena);
  free(record);
}

td_model *td_record_latest(const td_record *record) {
  for (size_t i = record->count; i-- > 0;)
    if (record->versions[i].model) return record->versions[i].model;
  return NULL;
}

/* It has room for so many versions, and none yet. */
static td_status create(const char *name, size_t room, td_record **out_record, td_error *err) {
  td_record *record = calloc(1, sizeof *record);
  if (!record) return td_out_of_memory(err, sizeof *record);
  td_arena_init(&record->arena, NULL, 0, SIZE_MAX);
  record->name = td_arena_printf(&record->arena, "%s", name);
  record->versions = TD_ARENA_NEW(&record->arena, td_version, room);
  if (record->name && record->versions) {
    *out_record = record;
    return TD_OK;
  }
  td_record_free(record);
  return td_out_of_memory(err, room * sizeof(td_version));
}

td_status td_record_make_idle(const char *name, const td_record *like, const char *reason,
                              td_record **out_record, td_error *err) {
  size_t count = like ? like->count : 1;
  TD_TRY(create(name, count, out_record, err));
  for (size_t i = 0; i < count; i++)
    (*out_record)->versions[i] =
        (td_version){like ? like->versions[i].number : TD_LATEST_VERSION, .reason = reason};
  (*out_record)->count = count;
  return TD_OK;
}

/* One reading of a model's folder. */
typedef struct {
  td_serving *serving;
  const char *name, *home;
  td_listing listing;
  td_model_config config;
  bool has_config, has_versions;
  td_arena scratch;
  td_record *record;
} loading;

/* One that is misnamed, or lies in a version's folder. */
static td_status warn_of_stray_config(loading *l, td_error *err) {
  for (size_t i = 0; i < l->listing.count; i++) {
    const td_folder_item *item = &l->listing.items[i];
    const char *name = item->name;
    if (td_folder_version(item) >= 0) {
      const char *path = td_arena_printf(&l->scratch, "%s/%s/" TD_MODEL_CONFIG_FILE, l->home, name);
      if (!path) return td_out_of_memory(err, strlen(l->home));
      if (access(path, F_OK)) continue;
      name = path + strlen(l->home) + 1;
    } else if (strcasecmp(name, TD_MODEL_CONFIG_FILE) != 0 &&
               strcasecmp(name, TD_MODEL_CONFIG_FILE ".txt") != 0 &&
               td_edit_distance(name, TD_MODEL_CONFIG_FILE) > 1) {
      continue;
    }
    td_log(TD_LOG_WARNING,
           "model %s: %s is ignored; the config is " TD_MODEL_CONFIG_FILE
           " in the model's own folder",
           td_quote(l->name).text, td_quote(name).text);
  }
  return TD_OK;
}

static td_status read_config(loading *l, td_error *err) {
  l->has_config = td_listing_find(&l->listing, TD_MODEL_CONFIG_FILE);
  if (!l->has_config) {
    TD_TRY(warn_of_stray_config(l, err));
    return td_model_config_parse("", &l->scratch, &l->config, err);
  }
  char *text;
  td_status status =
      td_text_file_read(l->home, TD_MODEL_CONFIG_FILE, MOST_CONFIG_BYTES, &l->scratch, &text, err);
  if (status == TD_OK) status = td_model_config_parse(text, &l->scratch, &l->config, err);
  if (status != TD_OK) td_error_prefix(err, TD_MODEL_CONFIG_FILE);
  return status;
}

/* NAME.onnx in the repository itself has no config and one version. */
static td_status read_lone_file(loading *l, const char *root, td_error *err) {
  TD_TRY(td_model_config_parse("", &l->scratch, &l->config, err));
  const char *path = td_arena_printf(&l->scratch, "%s.onnx", l->home);
  if (!path) return td_out_of_memory(err, strlen(l->home));
  l->config.filename = path + strlen(root) + 1;
  l->home = root;
  struct stat info;
  if (!lstat(path, &info)) return TD_OK;
  return td_fail(err, TD_NOT_FOUND, "the model %s is no longer on disk", td_quote(l->name).text);
}

static int by_number(const void *a, const void *b) {
  int64_t x = ((const td_version *)a)->number, y = ((const td_version *)b)->number;
  return (x > y) - (x < y);
}

/* Those on disk and those that the config lists. Without numbered folders, the model's own is 1. */
static void list_versions(loading *l) {
  td_version *all = l->record->versions;
  size_t count = 0;
  for (size_t i = 0; i < l->listing.count; i++) {
    all[count].number = td_folder_version(&l->listing.items[i]);
    count += all[count].number >= 0;
  }
  l->has_versions = count;
  if (!count) all[count++].number = 1;
  for (size_t i = 0; i < l->config.version_count; i++) all[count++].number = l->config.versions[i];
  qsort(all, count, sizeof *all, by_number);
  for (size_t i = 0; i < count; i++)
    if (!i || all[i].number != all[i - 1].number) all[l->record->count++].number = all[i].number;
}

static bool is_chosen(const loading *l, size_t index) {
  const td_model_config *config = &l->config;
  for (size_t i = 0; i < config->version_count; i++)
    if (config->versions[i] == l->record->versions[index].number) return true;
  return config->policy == TD_VERSIONS_ALL ||
         (config->policy == TD_VERSIONS_LATEST &&
          (int64_t)(l->record->count - index) <= config->latest_count);
}

static void note_failure(td_record *record, td_version *version, td_status status,
                         const td_error *err) {
  version->failed = true;
  version->reason = td_arena_printf(&record->arena, "%s", err->text);
  if (!version->reason) version->reason = "out of memory";
  if (record->status != TD_OK) return;
  record->status = status;
  record->err = *err;
}

static td_status load_version(loading *l, td_version *version, td_error *err) {
  td_model_source source = {l->name, version->number, .home = l->home};
  const char *folder = l->has_versions || version->number != 1
                           ? td_arena_printf(&l->scratch, "%s/%" PRId64, l->home, version->number)
                           : l->home;
  if (!folder) return td_out_of_memory(err, strlen(l->name));
  td_status status = td_find_model_file(folder, l->config.filename, &l->scratch, &source, err);
  l->record->is_empty = status == TD_NOT_FOUND && !l->has_versions && !l->has_config;
  if (status != TD_OK && !l->has_versions && l->record->count == 1)
    version->number = TD_LATEST_VERSION;
  TD_TRY(status);
  return td_model_load(l->serving, &source, &l->config, &version->model, err);
}

static void load_and_log(loading *l, td_version *version) {
  td_quoted name = td_quote(l->name);
  int64_t began = td_now_ns(), number = version->number;
  td_error err;
  td_status status = load_version(l, version, &err);
  if (status != TD_OK) {
    note_failure(l->record, version, status, &err);
    td_log(l->record->is_empty ? TD_LOG_WARNING : TD_LOG_ERROR,
           "model %s version %" PRId64 " is unavailable: %s", name.text, number, err.text);
    return;
  }
  const td_model_info *info = &version->model->info;
  version->reason = "";
  td_log(TD_LOG_INFO,
         "model %s version %" PRId64 " is ready on %s after %.2f s: %s of weights, %s, %s",
         name.text, number, info->device, (double)(td_now_ns() - began) / 1e9,
         td_format_size(info->weight_bytes).text, td_dtype_name(info->precision),
         info->batches ? "dynamic batching" : "no dynamic batching");
}

static void warn_of_the_unused(const loading *l) {
  const td_model_config *config = &l->config;
  td_quoted name = td_quote(l->name);
  if (*config->ignored)
    td_log(TD_LOG_WARNING, "model %s: these settings are ignored: %s", name.text, config->ignored);
  if (config->name && *config->name && strcmp(config->name, l->name) != 0)
    td_log(TD_LOG_WARNING, "model %s: it has its folder's name, and the config's %s is ignored",
           name.text, td_quote(config->name).text);
  if (config->wants_cpu && (config->wants_gpu || config->gpus))
    td_log(TD_LOG_WARNING, "model %s: KIND_CPU is ignored beside a GPU", name.text);
  if (l->has_versions && td_listing_find(&l->listing, config->filename))
    td_log(TD_LOG_WARNING, "model %s: the %s beside its numbered folders is ignored", name.text,
           td_quote(config->filename).text);
}

static td_status load(loading *l, const td_model_root *root, td_error *err) {
  l->home =
      root->sole_model ? root->path : td_arena_printf(&l->scratch, "%s/%s", root->path, l->name);
  if (!l->home) return td_out_of_memory(err, strlen(l->name));
  td_error failure;
  td_status status = td_listing_read(l->home, &l->scratch, &l->listing, &failure);
  if (status == TD_NOT_FOUND && !root->sole_model) {
    TD_TRY(read_lone_file(l, root->path, err));
    status = TD_OK;
  } else if (status == TD_OK) {
    status = read_config(l, &failure);
  } else {
    l->listing.count = 0;
  }
  if (status != TD_OK) l->config.version_count = 0;
  TD_TRY(create(l->name, l->listing.count + l->config.version_count + 1, &l->record, err));
  list_versions(l);
  td_version *versions = l->record->versions;
  if (status != TD_OK) {
    if (!l->has_versions) versions->number = TD_LATEST_VERSION;
    for (size_t i = 0; i < l->record->count; i++)
      note_failure(l->record, &versions[i], status, &failure);
    td_log(TD_LOG_ERROR, "model %s is unavailable: %s", td_quote(l->name).text, failure.text);
    return TD_OK;
  }
  const char *only = td_listing_only_onnx(&l->listing);
  if (root->sole_model && only && !l->has_versions && !l->has_config) l->config.filename = only;
  warn_of_the_unused(l);
  for (size_t i = 0; i < l->record->count; i++)
    if (is_chosen(l, i))
      load_and_log(l, &versions[i]);
    else
      versions[i].reason = "version_policy leaves it out";
  return TD_OK;
}

td_status td_record_load(td_serving *serving, const td_model_root *root, const char *name,
                         td_record **out_record, td_error *err) {
  loading l = {serving, .name = name};
  td_arena_init(&l.scratch, NULL, 0, SIZE_MAX);
  td_status status = load(&l, root, err);
  td_arena_free(&l.scratch);
  *out_record = l.record;
  return status;
}
