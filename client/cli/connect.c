#include "client/cli/connect.h"

#include <errno.h>
#include <string.h>

#include "client/cli/interrupt.h"
#include "client/cli/terminal.h"
#include "kernels/base/clock.h"
#include "kernels/base/text.h"

/* How long the daemon keeps the handles of a command that was killed outright. */
enum { LEASE_SECONDS = 60 };

/* Drops a byte order mark, and narrows the UTF-16 that Windows PowerShell writes. A character that
 * does not fit becomes one that no token may have. Returns the new length. */
static size_t decode_text(char *text, size_t length) {
  if (length >= 3 && !memcmp(text, "\xef\xbb\xbf", 3)) {
    memmove(text, text + 3, length - 3);
    return length - 3;
  }
  bool big_endian = length >= 2 && !memcmp(text, "\xfe\xff", 2);
  if (!big_endian && (length < 2 || memcmp(text, "\xff\xfe", 2) != 0)) return length;
  size_t count = length / 2 - 1;
  for (size_t i = 0; i < count; i++) {
    const char *unit = text + 2 * (i + 1);
    text[i] = unit[!big_endian] ? '\x7f' : unit[big_endian];
  }
  return count;
}

td_status td_read_token(const char *path, char text[TD_MAX_TOKEN_FILE_BYTES + 1],
                        const char **out_token, td_error *err) {
  FILE *file = fopen(path, "re");
  size_t length = file ? fread(text, 1, TD_MAX_TOKEN_FILE_BYTES + 1, file) : 0;
  int cause = !file || ferror(file) ? errno : 0;
  if (file) fclose(file);
  const char *problem = cause                              ? strerror(cause)
                        : length > TD_MAX_TOKEN_FILE_BYTES ? "it is too long for a token"
                                                           : NULL;
  if (!problem) {
    length = decode_text(text, length);
    text[length] = '\0';
    *out_token = text;
    problem = !length ? "it is empty" : strlen(text) < length ? "it is not text" : NULL;
  }
  if (!problem) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "cannot read the token file %s: %s", td_quote(path).text,
                 problem);
}

td_exit td_connect(const td_command_line *line, uint64_t flags, tensord_client **out_client) {
  return td_connect_as(line, NULL, flags, out_client);
}

td_exit td_connect_as(const td_command_line *line, const char *own_token, uint64_t flags,
                      tensord_client **out_client) {
  tensord_connect_options options = {
      .size = sizeof options,
      .address = line->globals[TD_GLOBAL_ADDR],
      .token = own_token,
      .ca_file = line->globals[TD_GLOBAL_CA],
      .flags = flags | (line->globals[TD_GLOBAL_INSECURE] ? TENSORD_CONNECT_INSECURE : 0) |
               (line->globals[TD_GLOBAL_NO_RETRY] ? TENSORD_CONNECT_NO_RETRY : 0),
      .lease = LEASE_SECONDS,
      .cert_file = line->globals[TD_GLOBAL_CERT],
      .key_file = line->globals[TD_GLOBAL_KEY],
  };
  td_error err;
  char token[TD_MAX_TOKEN_FILE_BYTES + 1];
  const char *token_file = line->globals[TD_GLOBAL_TOKEN_FILE];
  *out_client = NULL;
  if (!own_token && token_file && td_read_token(token_file, token, &options.token, &err) != TD_OK)
    return td_report_usage(line, &err);

  tensord_error *error = tensord_connect(&options, out_client);
  if (!error) return TD_EXIT_DONE;
  if (tensord_error_code(error) != TENSORD_INVALID_ARGUMENT) return td_report_error(line, error);
  td_error_set(&err, TD_REASON_BAD_REQUEST, "%s", tensord_error_message(error));
  tensord_error_free(error);
  return td_report_usage(line, &err);
}

td_exit td_link_open(const td_command_line *line, int timeout_flag, int64_t default_timeout_ns,
                     td_link *link) {
  td_error err;
  *link = (td_link){.line = line, .opened_ns = td_now_ns(), .timeout_ns = default_timeout_ns};
  if (td_flag_duration(line, timeout_flag, false, &link->timeout_ns, &err) != TD_OK)
    return td_report_usage(line, &err);
  TD_STEP(td_connect(line, 0, &link->client));
  td_interrupt_watch(link->client);
  return TD_EXIT_DONE;
}

void td_link_close(td_link *link) {
  td_interrupt_unwatch();
  tensord_close(link->client);
  link->client = NULL;
}

tensord_call_options td_link_options(const td_link *link, const char *device) {
  int64_t left_ns = TD_MAX(link->timeout_ns - (td_now_ns() - link->opened_ns), 1);
  return (tensord_call_options){.size = sizeof(tensord_call_options),
                                .timeout = link->timeout_ns ? (double)left_ns / 1e9 : 0,
                                .device = device};
}

enum { TIMEOUT };

const td_flag td_query_flags[] = {
    [TIMEOUT] = {"--timeout", "TIME", .help = "Give up after this long (30s)"},
    {0},
};

td_exit td_ask(const td_command_line *line, td_question *ask, tensord_info **out_info) {
  td_link link;
  TD_STEP(td_link_open(line, TIMEOUT, 30 * INT64_C(1000000000), &link));
  tensord_call_options options = td_link_options(&link, NULL);
  tensord_error *error = ask(line, link.client, &options, out_info);
  td_link_close(&link);
  return error ? td_report_error(line, error) : TD_EXIT_DONE;
}

td_exit td_query(const td_command_line *line, td_question *ask,
                 void (*print)(const td_command_line *, const tensord_info *)) {
  tensord_info *info;
  TD_STEP(td_ask(line, ask, &info));
  td_exit status = TD_EXIT_DONE;
  if (td_wants_json(line))
    status = td_put_info_json(info);
  else
    print(line, info);
  tensord_info_free(info);
  return status;
}
