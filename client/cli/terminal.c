#include "client/cli/terminal.h"

#include <stdlib.h>
#include <string.h>

/* Returns the length of the UTF-8 character at text, or 0 if there is none. */
static size_t decode(const unsigned char *text, uint32_t *out_point) {
  static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  *out_point = text[0];
  if (text[0] < 0x80) return 1;
  if (text[0] < 0xc0 || text[0] >= 0xf8) return 0;
  size_t length = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
  uint32_t point = text[0] & (0x7fu >> length);
  for (size_t i = 1; i < length; i++) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    point = point << 6 | (text[i] & 0x3fu);
  }
  *out_point = point;
  return point >= least[length] && point <= 0x10ffff && (point >> 11) != 0x1b ? length : 0;
}

static bool acts_on_terminal(uint32_t point) {
  return point < ' ' || (point >= 0x7f && point <= 0x9f) || (point >= 0x2028 && point <= 0x202e) ||
         (point >= 0x2066 && point <= 0x2069);
}

typedef enum { KEEP_NO_CONTROLS, KEEP_LINE_ENDS, KEEP_CONTROLS } keep;

/* Returns the number of characters printed. */
static size_t put_escaped(FILE *out, const char *text, keep kept) {
  size_t printed = 0;
  for (const unsigned char *at = (const unsigned char *)text; *at;) {
    uint32_t point;
    size_t length = decode(at, &point);
    bool allowed = kept == KEEP_CONTROLS || (kept == KEEP_LINE_ENDS && point == '\n');
    if (length && (allowed || !acts_on_terminal(point))) {
      fwrite(at, 1, length, out);
      at += length;
      printed++;
    } else {
      fprintf(out, "\\x%02x", *at++);
      printed += strlen("\\xNN");
    }
  }
  return printed;
}

void td_put_text(FILE *out, const char *text, int width) {
  for (size_t used = put_escaped(out, text, KEEP_NO_CONTROLS); used < (size_t)width; used++)
    fputc(' ', out);
}

void td_put_lines(FILE *out, const char *text) { put_escaped(out, text, KEEP_LINE_ENDS); }

void td_put_type(const td_type *type) {
  printf("%s %s", td_dtype_name(type->dtype), td_format_shape(&type->shape).text);
}

td_size_text td_rough_size(uint64_t bytes) {
  td_size_text size = td_format_size(bytes);
  char *exact = strstr(size.text, " (");
  if (exact) *exact = '\0';
  return size;
}

json_t *td_json_text(const char *text) {
  char *valid;
  size_t length;
  FILE *stream = open_memstream(&valid, &length);
  if (!stream) return NULL;
  put_escaped(stream, text, KEEP_CONTROLS);
  json_t *string = fclose(stream) == 0 ? json_string(valid) : NULL;
  free(valid);
  return string;
}

json_t *td_json_type(const td_type *type) {
  return json_pack("{s:s,s:o}", "dtype", td_dtype_name(type->dtype), "shape",
                   json_loads(td_format_shape(&type->shape).text, 0, NULL));
}

static json_t *unless_failed(json_t *value, int failure) {
  if (failure) json_decref(value);
  return failure ? NULL : value;
}

json_t *td_json_merge(json_t *object, json_t *more) {
  return unless_failed(object, json_object_update_new(object, more));
}

json_t *td_json_push(json_t *array, json_t *item) {
  return unless_failed(array, json_array_append_new(array, item));
}

static td_exit put_json_line(char *text) {
  if (!text) {
    fputs("tensorctl: out of memory\n", stderr);
    return TD_EXIT_FAILED;
  }
  puts(text);
  free(text);
  return TD_EXIT_DONE;
}

td_exit td_put_json(json_t *value) {
  char *text = json_dumps(value, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(10));
  json_decref(value);
  return put_json_line(text);
}

td_exit td_put_type_json(const td_type *type, json_t *more) {
  return td_put_json(td_json_merge(td_json_type(type), more));
}

td_exit td_put_info_json(const tensord_info *info) {
  return put_json_line(tensord_info_json(info));
}

static void put_json_error(const td_command_line *line, const char *code, const char *reason,
                           const char *message) {
  if (!td_wants_json(line)) return;
  td_put_json(json_pack("{s:{s:s,s:o,s:o}}", "error", "code", code, "reason", td_json_text(reason),
                        "message", td_json_text(message)));
}

td_exit td_report_failure(const td_command_line *line, td_status code, const td_error *err) {
  fputs("tensorctl: ", stderr);
  td_put_text(stderr, err->text, 0);
  fputc('\n', stderr);
  put_json_error(line, td_status_name(code), td_reason_name(err->reason), err->text);
  return TD_EXIT_FAILED;
}

td_exit td_refer_to_help(const td_command_line *line) {
  fprintf(stderr, "See 'tensorctl %s%s--help'.\n", line->command ? line->command->name : "",
          line->command ? " " : "");
  return TD_EXIT_USAGE;
}

td_exit td_report_usage(const td_command_line *line, const td_error *err) {
  td_report_failure(line, TD_INVALID_ARGUMENT, err);
  return td_refer_to_help(line);
}

td_exit td_report_error_as(const td_command_line *line, tensord_error *error, const char *message) {
  fprintf(stderr, "tensorctl: %s (", tensord_code_name(tensord_error_code(error)));
  td_put_text(stderr, tensord_error_reason(error), 0);
  fputs("): ", stderr);
  td_put_text(stderr, message, 0);
  fputc('\n', stderr);
  put_json_error(line, tensord_code_name(tensord_error_code(error)), tensord_error_reason(error),
                 message);
  tensord_error_free(error);
  return TD_EXIT_FAILED;
}

td_exit td_report_error(const td_command_line *line, tensord_error *error) {
  return td_report_error_as(line, error, tensord_error_message(error));
}
