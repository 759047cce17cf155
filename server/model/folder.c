#include "server/model/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "server/model/text_file.h"
#include "server/observe/log.h"

static int is_shown(const struct dirent *entry) {
  return entry->d_name[0] != '.' && strcmp(entry->d_name, "lost+found") != 0;
}

static int by_name(const struct dirent **a, const struct dirent **b) {
  return strcmp((*a)->d_name, (*b)->d_name);
}

static bool is_folder(const char *path) {
  struct stat info;
  return !stat(path, &info) && S_ISDIR(info.st_mode);
}

td_status td_listing_read(const char *path, td_arena *arena, td_listing *out_listing,
                          td_error *err) {
  struct dirent **entries;
  int found = scandirat(AT_FDCWD, path, &entries, is_shown, by_name);
  if (found < 0) {
    if (errno == ENOMEM) return td_out_of_memory(err, sizeof **entries);
    td_status code = errno == ENOENT || errno == ENOTDIR ? TD_NOT_FOUND : TD_FAILED_PRECONDITION;
    return td_fail(err, code, "cannot read the folder: %s", strerror(errno));
  }
  size_t count = (size_t)found;
  td_folder_item *items = TD_ARENA_NEW(arena, td_folder_item, count);
  for (size_t i = 0; i < count; i++) {
    const char *whole = items ? td_arena_printf(arena, "%s/%s", path, entries[i]->d_name) : NULL;
    if (whole)
      items[i] = (td_folder_item){whole + strlen(path) + 1, is_folder(whole)};
    else
      items = NULL;
    free(entries[i]);
  }
  free(entries);
  *out_listing = (td_listing){items, count};
  return items ? TD_OK : td_out_of_memory(err, count * sizeof *items);
}

static bool is_model_name(const char *name) {
  for (const char *at = name; *at; at++)
    if ((unsigned char)*at < ' ' || *at == 0x7f) return false;
  return td_is_utf8(name);
}

static int compare_items(const void *a, const void *b) {
  return strcmp(((const td_folder_item *)a)->name, ((const td_folder_item *)b)->name);
}

const td_folder_item *td_listing_find(const td_listing *listing, const char *name) {
  if (!listing->count) return NULL;
  return bsearch(&(td_folder_item){.name = name}, listing->items, listing->count,
                 sizeof *listing->items, compare_items);
}

static bool ends_with(const char *name, const char *ending) {
  size_t length = strlen(name);
  return length >= strlen(ending) && !strcasecmp(name + length - strlen(ending), ending);
}

/* NULL if the name does not tell. */
static const char *other_format(const char *name) {
  static const struct {
    const char *ending, *format;
  } formats[] = {
      {".plan", "TensorRT"},
      {".engine", "TensorRT"},
      {".pt", "PyTorch"},
      {".pth", "PyTorch"},
      {"pytorch_model.bin", "PyTorch"},
      {".safetensors", "safetensors"},
      {".savedmodel", "TensorFlow"},
      {"saved_model.pb", "TensorFlow"},
      {".graphdef", "TensorFlow"},
      {".tflite", "TensorFlow Lite"},
      {".keras", "Keras"},
      {".h5", "Keras"},
      {"model.xml", "OpenVINO"},
      {"model.py", "Python"},
      {".dali", "DALI"},
      {".gguf", "GGUF"},
      {".ort", "ORT"},
      {".joblib", "joblib"},
      {".pkl", "pickle"},
      {"xgboost.json", "XGBoost"},
      {"xgboost.model", "XGBoost"},
  };
  for (size_t i = 0; i < TD_COUNTOF(formats); i++)
    if (ends_with(name, formats[i].ending)) return formats[i].format;
  return NULL;
}

/* For a file in the repository itself that is no model. Most are of no interest. */
static void warn_of_stray(const char *name) {
  const char *flaw =
      ends_with(name, ".onnx") ? "write .onnx in lower case"
      : other_format(name)     ? "only ONNX models are served; export it to ONNX"
      : ends_with(name, ".pbtxt")
          ? "a config belongs in a model's folder, and --models names the folder above"
          : NULL;
  if (flaw) td_log(TD_LOG_WARNING, "%s is ignored: %s", td_quote(name).text, flaw);
}

static bool is_onnx_file(const td_folder_item *item) {
  const char *dot = strrchr(item->name, '.');
  return !item->is_folder && dot && !strcmp(dot, ".onnx");
}

const char *td_listing_only_onnx(const td_listing *listing) {
  const char *found = NULL;
  for (size_t i = 0; i < listing->count; i++) {
    if (!is_onnx_file(&listing->items[i])) continue;
    if (found) return NULL;
    found = listing->items[i].name;
  }
  return found;
}

static bool is_repository(const td_listing *listing) {
  if (td_listing_find(listing, "model.onnx") || td_listing_find(listing, TD_MODEL_CONFIG_FILE))
    return false;
  size_t folders = 0, files = 0;
  for (size_t i = 0; i < listing->count; i++) {
    if (td_folder_version(&listing->items[i]) >= 0) return false;
    folders += listing->items[i].is_folder;
    files += is_onnx_file(&listing->items[i]);
  }
  return folders || files > 1;
}

td_status td_model_root_settle(td_model_root *root, td_arena *arena, td_error *err) {
  const char *name = root->sole_model;
  if (name && (!is_model_name(name) || strchr(name, '/')))
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "%s cannot be a model's name, which is UTF-8 with no / or control character",
                   td_quote(name).text);
  td_listing all;
  TD_TRY(td_listing_read(root->path, arena, &all, err));
  if (is_repository(&all)) root->sole_model = NULL;
  return TD_OK;
}

td_status td_listing_read_models(const td_model_root *root, bool warn, td_arena *arena,
                                 td_listing *out_listing, td_error *err) {
  td_listing all;
  if (root->sole_model) {
    *out_listing = (td_listing){TD_ARENA_NEW(arena, td_folder_item, 1), 1};
    if (!out_listing->items) return td_out_of_memory(err, sizeof *all.items);
    *out_listing->items = (td_folder_item){root->sole_model, true};
    return TD_OK;
  }
  TD_TRY(td_listing_read(root->path, arena, &all, err));
  td_listing models = {TD_ARENA_NEW(arena, td_folder_item, all.count), 0};
  if (!models.items) return td_out_of_memory(err, all.count * sizeof *all.items);
  for (const td_folder_item *item = all.items; item < all.items + all.count; item++) {
    const char *name = item->name, *dot = strrchr(name, '.');
    if (!item->is_folder && !is_onnx_file(item)) {
      if (warn) warn_of_stray(name);
      continue;
    }
    if (!item->is_folder) name = td_arena_printf(arena, "%.*s", (int)(dot - name), name);
    if (!name) return td_out_of_memory(err, strlen(item->name));
    const td_folder_item *rival = item->is_folder ? NULL : td_listing_find(&all, name);
    const char *flaw = !is_model_name(name) ? "a model's name is UTF-8, with no control character"
                       : rival && rival->is_folder ? "a folder has its name"
                                                   : NULL;
    if (!flaw)
      models.items[models.count++] = (td_folder_item){name, item->is_folder};
    else if (warn)
      td_log(TD_LOG_WARNING, "%s is not served: %s", td_quote(item->name).text, flaw);
  }
  qsort(models.items, models.count, sizeof *models.items, compare_items);
  *out_listing = models;
  return TD_OK;
}

int64_t td_folder_version(const td_folder_item *item) {
  const char *name = item->name;
  size_t digits = strspn(name, "0123456789");
  if (!item->is_folder || name[digits] || digits > 18 || (*name == '0' && digits > 1)) return -1;
  return strtoll(name, NULL, 10);
}

static td_status refuse_format(const char *name, td_error *err) {
  return td_fail(err, TD_UNIMPLEMENTED,
                 "%s is in the %s format, and only ONNX models are served; export it to ONNX",
                 td_quote(name).text, other_format(name));
}

static td_status explain_absence(const char *folder, const char *filename, td_arena *arena,
                                 td_error *err) {
  td_listing listing;
  TD_TRY(td_listing_read(folder, arena, &listing, err));
  const td_folder_item *end = listing.items + listing.count;
  for (const td_folder_item *item = listing.items; item < end; item++)
    if (ends_with(item->name, ".onnx") || (item->is_folder && !strcmp(item->name, "onnx")))
      return td_fail(err, TD_FAILED_PRECONDITION,
                     "there is no %s, but there is %s; give the model that name, or set "
                     "default_model_filename in " TD_MODEL_CONFIG_FILE,
                     td_quote(filename).text, td_quote(item->name).text);
  for (const td_folder_item *item = listing.items; item < end; item++)
    if (other_format(item->name)) return refuse_format(item->name, err);
  return td_fail(err, TD_NOT_FOUND,
                 "there is no %s; it belongs in the model's folder, or in a folder there that is "
                 "named 1, 2, 3...",
                 td_quote(filename).text);
}

td_status td_find_model_file(const char *folder, const char *filename, td_arena *arena,
                             td_model_source *source, td_error *err) {
  char *path = td_arena_printf(arena, "%s/%s", folder, filename);
  if (!path) return td_out_of_memory(err, strlen(folder));
  struct stat info;
  if (stat(path, &info) && errno == ENOENT && lstat(path, &info))
    return explain_absence(folder, filename, arena, err);
  if (other_format(filename)) return refuse_format(filename, err);
  source->file = "model.onnx";
  if (!is_folder(path)) {
    char *slash = strrchr(path, '/');
    *slash = '\0';
    source->file = slash + 1;
  }
  source->folder = path;
  return TD_OK;
}
