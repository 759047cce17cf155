#include "client/cli/bench/report/report.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/bench/report/draft.h"
#include "kernels/base/text.h"
#include "proto/formats/output.h"
#include "proto/formats/path.h"

static const struct {
  const char *name;
  void (*write)(td_draft *, const td_results *);
} formats[TD_REPORT_FORMAT_COUNT] = {
    [TD_REPORT_TABLE] = {"table", td_draft_table},
    [TD_REPORT_JSON] = {"JSON report", td_draft_json},
    [TD_REPORT_CSV] = {"CSV report", td_draft_csv},
    [TD_REPORT_SERIES_CSV] = {"time series", td_draft_series_csv},
    [TD_REPORT_HTML] = {"HTML report", td_draft_page},
};

static const char stdout_path[] = "/dev/stdout";

static const char *path_of(const td_report_files *files, size_t format) {
  const char *path = files->paths[format];
  return path && strcmp(path, "-") == 0 ? stdout_path : path;
}

/* A file that exists, or else its folder and its name there. */
typedef struct {
  struct stat info;
  const char *name;
} place;

static bool find_place(const char *path, place *out) {
  out->name = "";
  if (td_path_descriptor(path) >= 0) return fstat(td_path_descriptor(path), &out->info) == 0;
  if (stat(path, &out->info) == 0) return true;
  const char *slash = strrchr(path, '/');
  out->name = slash ? slash + 1 : path;
  char folder[PATH_MAX];
  snprintf(folder, sizeof folder, "%.*s.", (int)(out->name - path), path);
  return stat(folder, &out->info) == 0;
}

/* A device, such as /dev/null or a terminal, can take any number of reports. */
static bool collide(const char *a, const char *b) {
  if (td_path_descriptor(a) >= 0 && td_path_descriptor(a) == td_path_descriptor(b)) return true;
  place first, second;
  return find_place(a, &first) && find_place(b, &second) && !S_ISCHR(first.info.st_mode) &&
         first.info.st_dev == second.info.st_dev && first.info.st_ino == second.info.st_ino &&
         strcmp(first.name, second.name) == 0;
}

static td_status check_writable(const char *path, td_error *err) {
  if (!*path) return td_fail(err, TD_INVALID_ARGUMENT, "the path is empty");
  int descriptor = td_path_descriptor(path);
  if (descriptor >= 0 && (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY)
    return td_fail(err, TD_FAILED_PRECONDITION, "cannot write it: it is open only for reading");
  /* Opening a named pipe would wait for its reader, and closing it would end the reader's input. */
  struct stat info;
  if (stat(path, &info) == 0 && S_ISFIFO(info.st_mode) && access(path, W_OK) == 0) return TD_OK;
  td_output *output;
  TD_TRY(td_output_open(path, &output, err));
  td_output_close(output);
  return TD_OK;
}

static td_status check_file(const td_report_files *files, size_t format, const char *scenario_path,
                            td_error *err) {
  const char *path = path_of(files, format);
  TD_TRY(check_writable(path, err));
  if (scenario_path && collide(path, scenario_path))
    return td_fail(err, TD_INVALID_ARGUMENT, "it would replace the scenario");
  for (size_t other = 0; other < format; other++)
    if (files->paths[other] && collide(path, path_of(files, other)))
      return td_fail(err, TD_INVALID_ARGUMENT, "the %s goes there too", formats[other].name);
  return TD_OK;
}

td_status td_report_files_check(const td_report_files *files, const char *scenario_path,
                                td_error *err) {
  for (size_t format = 0; format < TD_REPORT_FORMAT_COUNT; format++) {
    td_status status = files->paths[format] ? check_file(files, format, scenario_path, err) : TD_OK;
    if (status == TD_OK) continue;
    td_error_prefix(err, "%s '%.400s'", formats[format].name, files->paths[format]);
    return status;
  }
  return TD_OK;
}

static ssize_t collect(void *text, const char *bytes, size_t length) {
  td_text_append(text, bytes, length);
  return (ssize_t)length;
}

/* The whole text is made first, so that even a pipe gets no half of a report. */
static td_status render(const td_results *results, size_t format, td_text *out_text,
                        td_error *err) {
  td_draft draft = {.out = fopencookie(out_text, "w", (cookie_io_functions_t){.write = collect}),
                    .is_page = format == TD_REPORT_HTML};
  if (!draft.out) return td_out_of_memory(err, BUFSIZ);
  td_arena_init(&draft.arena, NULL, 0, SIZE_MAX);
  formats[format].write(&draft, results);
  td_arena_free(&draft.arena);
  if (fclose(draft.out) != 0 || draft.failed || out_text->failed)
    return td_refuse(err, OUT_OF_MEMORY, "out of memory");
  return TD_OK;
}

static td_status write_file(const td_results *results, size_t format, const char *path,
                            td_error *err) {
  td_text text = {0};
  td_output *output = NULL;
  td_status status = render(results, format, &text, err);
  if (status == TD_OK) status = td_output_open(path, &output, err);
  if (status == TD_OK) status = td_output_write(output, text.data, text.length, err);
  if (status == TD_OK) status = td_output_commit(output, err);
  td_output_close(output);
  td_text_free(&text);
  return status;
}

/* Adds a failure to those that status and err hold already. */
static void deliver(const td_results *results, size_t format, const char *path, td_status *status,
                    td_error *err) {
  td_error own;
  td_status result = write_file(results, format, path, &own);
  if (result == TD_OK) return;
  td_error_prefix(&own, "%s '%.400s'", formats[format].name, path);
  if (*status == TD_OK) {
    *status = result;
    *err = own;
    return;
  }
  td_error earlier = *err;
  td_error_set(err, earlier.reason, "%s; %s", earlier.text, own.text);
}

td_status td_report(const td_results *results, bool json, const td_report_files *files,
                    td_error *err) {
  td_status status = TD_OK;
  bool stdout_is_taken = false;
  fflush(stdout);
  /* Files come first: a reader of stdout that has gone away ends the process. */
  for (size_t format = 0; format < TD_REPORT_FORMAT_COUNT; format++) {
    const char *path = path_of(files, format);
    if (!path) continue;
    stdout_is_taken |= collide(path, stdout_path);
    deliver(results, format, path, &status, err);
  }
  if (!stdout_is_taken)
    deliver(results, json ? TD_REPORT_JSON : TD_REPORT_TABLE, stdout_path, &status, err);
  return status;
}

td_status td_report_to_files(const td_results *results, const td_report_files *files,
                             td_error *err) {
  td_status status = TD_OK;
  for (size_t format = 0; format < TD_REPORT_FORMAT_COUNT; format++) {
    const char *path = path_of(files, format);
    if (path && !collide(path, stdout_path)) deliver(results, format, path, &status, err);
  }
  return status;
}
