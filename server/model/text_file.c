#include "server/model/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels/base/text.h"

char *td_arena_printf(td_arena *arena, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t bytes = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
  va_end(arguments);
  char *text = TD_ARENA_NEW(arena, char, bytes);
  va_start(arguments, format);
  if (text) vsnprintf(text, bytes, format, arguments);
  va_end(arguments);
  return text;
}

static td_status cannot_read(td_error *err) {
  td_status code = errno == ENOENT ? TD_NOT_FOUND : TD_FAILED_PRECONDITION;
  return td_fail(err, code, "cannot read it: %s", strerror(errno));
}

static td_status read_all(int fd, size_t limit, td_arena *arena, char **out_text, td_error *err) {
  struct stat info;
  if (fstat(fd, &info)) return cannot_read(err);
  if (!S_ISREG(info.st_mode)) return td_fail(err, TD_INVALID_ARGUMENT, "it is not a plain file");
  size_t size = (size_t)info.st_size, length = 0;
  if (size > limit)
    return td_refuse(err, TOO_LARGE, "it has %s, and the limit is %s", td_format_size(size).text,
                     td_format_size(limit).text);
  char *text = *out_text = TD_ARENA_NEW(arena, char, size + 1);
  if (!text) return td_out_of_memory(err, size);
  for (ssize_t got; length < size && (got = read(fd, text + length, size - length));) {
    if (got < 0 && errno != EINTR) return cannot_read(err);
    if (got > 0) length += (size_t)got;
  }
  return td_text_file_tidy(text, length, err);
}

td_status td_text_file_read(const char *folder, const char *name, size_t limit, td_arena *arena,
                            char **out_text, td_error *err) {
  const char *path = td_arena_printf(arena, "%s/%s", folder, name);
  if (!path) return td_out_of_memory(err, strlen(folder));
  int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* A pipe must not hold the load up. */
  if (fd < 0) return cannot_read(err);
  td_status status = read_all(fd, limit, arena, out_text, err);
  close(fd);
  return status;
}

td_status td_text_file_tidy(char *text, size_t length, td_error *err) {
  static const char mark[] = "\xef\xbb\xbf";
  if (strlen(text) < length)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "it has NUL bytes, as UTF-16 does; save the file as UTF-8");
  const char *from = text;
  while (!strncmp(from, mark, strlen(mark))) from += strlen(mark);
  while (*from) {
    size_t returns = strspn(from, "\r");
    if (!returns) {
      *text++ = *from++;
      continue;
    }
    from += returns;
    /* Before a \n they are all part of that line's end. */
    if (*from != '\n') text = (char *)memset(text, '\n', returns) + returns;
  }
  *text = '\0';
  return TD_OK;
}

td_status td_text_file_lines(char *text, td_arena *arena, const char *const **out_lines,
                             size_t *out_count, td_error *err) {
  size_t most = 1, count = 0;
  for (const char *at = text; *at; at++) most += *at == '\n';
  const char **lines = TD_ARENA_NEW(arena, const char *, most);
  if (!lines) return td_out_of_memory(err, most * sizeof *lines);
  while (text && *text) {
    char *line = strsep(&text, "\n"), *end = line + strlen(line);
    while (end > line && (end[-1] == ' ' || end[-1] == '\t')) *--end = '\0';
    lines[count++] = line;
    if (!td_is_utf8(line))
      return td_fail(err, TD_INVALID_ARGUMENT, "line %zu is not UTF-8; save the file as UTF-8",
                     count);
  }
  *out_lines = lines;
  *out_count = count;
  return count ? TD_OK : td_fail(err, TD_INVALID_ARGUMENT, "it is empty");
}
