#include "client/cli/fuzz/folder.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/fuzz/script.h"
#include "proto/formats/output.h"

typedef struct {
  char *text;
  size_t length;
} contents;

static td_status refuse(const char *folder, int cause, td_error *err) {
  return td_fail(err, TD_FAILED_PRECONDITION, "cannot save in %s: %s", td_quote(folder).text,
                 strerror(cause));
}

td_status td_folder_check(const char *folder, td_error *err) {
  char copy[PATH_MAX], *nearest = copy;
  if (snprintf(copy, sizeof copy, "%s", folder) >= PATH_MAX)
    return refuse(folder, ENAMETOOLONG, err);
  struct stat about;
  while (stat(nearest, &about) != 0) {
    if (errno != ENOENT || !strcmp(nearest, ".")) return refuse(folder, errno, err);
    nearest = dirname(nearest);
  }
  if (!S_ISDIR(about.st_mode)) return refuse(folder, ENOTDIR, err);
  return access(nearest, W_OK | X_OK) == 0 ? TD_OK : refuse(folder, errno, err);
}

static td_status make_folders(const char *folder, td_error *err) {
  TD_TRY(td_folder_check(folder, err));
  char part[PATH_MAX];
  for (const char *end = folder; *end;) {
    end += 1 + strcspn(end + 1, "/");
    snprintf(part, sizeof part, "%.*s", (int)(end - folder), folder);
    if (mkdir(part, 0777) != 0 && errno != EEXIST) return refuse(folder, errno, err);
  }
  return TD_OK;
}

static td_status write_case(const td_case *c, FILE *out, td_error *err) {
  (void)err;
  td_case_write(c, out);
  return TD_OK;
}

static td_status render(const td_case *c, td_status (*write)(const td_case *, FILE *, td_error *),
                        contents *out, td_error *err) {
  FILE *memory = open_memstream(&out->text, &out->length);
  if (!memory) return td_out_of_memory(err, BUFSIZ);
  td_status status = write(c, memory, err);
  bool complete = !ferror(memory);
  if ((fclose(memory) != 0 || !complete) && status == TD_OK)
    status = td_out_of_memory(err, out->length);
  return status;
}

static bool holds_something_else(const char *path, const contents *wanted) {
  struct stat about;
  if (stat(path, &about) != 0) return false;
  bool may_match = S_ISREG(about.st_mode) && (size_t)about.st_size == wanted->length;
  FILE *file = may_match ? fopen(path, "rbe") : NULL;
  if (!file) return true;
  size_t at = 0;
  while (at < wanted->length && getc(file) == (unsigned char)wanted->text[at]) at++;
  fclose(file);
  return at < wanted->length;
}

static void name_file(const char *folder, const td_case *c, unsigned number, const char *suffix,
                      td_text *out_path) {
  td_text_printf(out_path, "%s%sseed%" PRIu64 "-program%" PRIu64 "-", folder,
                 folder[strlen(folder) - 1] == '/' ? "" : "/", c->seed, c->index);
  for (const char *at = c->device; *at; at++)
    if (isalnum((unsigned char)*at)) td_text_append(out_path, at, 1);
  if (number > 1) td_text_printf(out_path, "-%u", number);
  td_text_printf(out_path, "%s", suffix);
}

static td_status put(const char *path, const contents *what, td_error *err) {
  td_output *output = NULL;
  td_status status = td_output_open(path, &output, err);
  if (status == TD_OK) status = td_output_write(output, what->text, what->length, err);
  if (status == TD_OK) status = td_output_commit(output, err);
  td_output_close(output);
  if (status != TD_OK) td_error_prefix(err, "%s", path);
  return status;
}

static td_status put_both(const char *folder, const td_case *c, const contents *json,
                          const contents *script, td_saved_paths *paths, td_error *err) {
  unsigned number = 0;
  do {
    td_saved_paths_free(paths);
    name_file(folder, c, ++number, ".json", &paths->json);
    name_file(folder, c, number, ".py", &paths->script);
    if (paths->json.failed || paths->script.failed) return td_out_of_memory(err, strlen(folder));
  } while (holds_something_else(paths->json.data, json) ||
           holds_something_else(paths->script.data, script));
  TD_TRY(put(paths->json.data, json, err));
  return put(paths->script.data, script, err);
}

td_status td_folder_save(const char *folder, const td_case *c, td_saved_paths *out_paths,
                         td_error *err) {
  TD_TRY(make_folders(folder, err));
  contents json = {0}, script = {0};
  td_status status = render(c, write_case, &json, err);
  if (status == TD_OK) status = render(c, td_case_write_script, &script, err);
  if (status == TD_OK) status = put_both(folder, c, &json, &script, out_paths, err);
  free(json.text);
  free(script.text);
  return status;
}

void td_saved_paths_free(td_saved_paths *paths) {
  td_text_free(&paths->json);
  td_text_free(&paths->script);
  *paths = (td_saved_paths){0};
}
