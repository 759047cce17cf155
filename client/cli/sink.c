#include "client/cli/sink.h"

#include <errno.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>

#include "client/cli/print.h"
#include "client/cli/terminal.h"

static bool parse_format(const char *name, td_save_format *out_format) {
  *out_format = strcasecmp(name, "safetensors") == 0 ? TD_SAVE_SAFETENSORS : TD_SAVE_NPY;
  return *out_format == TD_SAVE_SAFETENSORS || strcasecmp(name, "npy") == 0;
}

td_status td_sink_init(td_sink *sink, const char *output, const char *format, bool json,
                       td_error *err) {
  static const char keyed[] = ".safetensors:";
  *sink = (td_sink){.key = "result", .json = json};
  if (!output) return format ? td_fail(err, TD_INVALID_ARGUMENT, "--format needs -o") : TD_OK;
  if (!strcmp(output, "-")) output = "/dev/stdout";
  const char *mark = strstr(output, keyed);
  size_t length = mark ? (size_t)(mark - output) + strlen(keyed) - 1 : strlen(output);
  if (mark && output[length + 1]) sink->key = output + length + 1;
  if (!length || length >= sizeof sink->path)
    return td_fail(err, TD_INVALID_ARGUMENT, "-o: the path is %s", length ? "too long" : "empty");
  memcpy(sink->path, output, length);

  if (format && !parse_format(format, &sink->format))
    return td_fail(err, TD_INVALID_ARGUMENT, "--format is npy or safetensors, and not %s",
                   td_quote(format).text);
  const char *dot = strrchr(sink->path, '.');
  if (format || (dot && parse_format(dot + 1, &sink->format)) || td_output_is_stream(sink->path))
    return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "-o %s: end the name with .npy or .safetensors, or give --format",
                 td_quote(sink->path).text);
}

static td_status name_file(const td_sink *sink, td_status status, td_error *err) {
  if (status != TD_OK) td_error_prefix(err, "%s", sink->path);
  return status;
}

static td_status open_file(td_sink *sink, const td_type *type, bool write, td_error *err) {
  td_text preamble = {0};
  td_status status = td_tensor_file_preamble(sink->format, sink->key, type, &preamble, err);
  if (status == TD_OK && !sink->output) status = td_output_open(sink->path, &sink->output, err);
  if (status == TD_OK && write)
    status = td_output_write(sink->output, preamble.data, preamble.length, err);
  td_text_free(&preamble);
  return name_file(sink, status, err);
}

td_status td_sink_check(td_sink *sink, const td_type *type, td_error *err) {
  return *sink->path ? open_file(sink, type, false, err) : TD_OK;
}

td_status td_sink_begin(td_sink *sink, const td_type *type, td_error *err) {
  sink->type = *type;
  sink->done = 0;
  if (*sink->path) return open_file(sink, type, true, err);
  if (sink->json) {
    td_print_json_start(stdout, type);
    sink->line_open = true;
    return TD_OK;
  }
  void *shown = mmap(NULL, td_type_bytes(type) + 1, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (shown == MAP_FAILED) return td_out_of_memory(err, td_type_bytes(type));
  madvise(shown, td_type_bytes(type) + 1, MADV_NOHUGEPAGE);
  sink->shown = shown;
  return TD_OK;
}

/* Takes count whole elements, the first of which is the tensor's element at first. */
static void take_elements(td_sink *sink, const char *data, size_t first, size_t count) {
  if (sink->json) {
    td_print_json_values(stdout, sink->type.dtype, data, count, first == 0);
    return;
  }
  const td_shape *shape = &sink->type.shape;
  size_t size = td_dtype_size(sink->type.dtype);
  for (size_t i = first; i < first + count && (i = td_next_shown(shape, i)) < first + count; i++)
    memcpy(sink->shown + i * size, data + (i - first) * size, size);
}

td_status td_sink_write(td_sink *sink, const void *data, size_t bytes, td_error *err) {
  size_t start = sink->done, size = td_dtype_size(sink->type.dtype), held = start % size;
  if (bytes > td_type_bytes(&sink->type) - start)
    return td_fail(err, TD_INTERNAL, "the daemon sent more than the tensor holds");
  sink->done += bytes;
  if (!bytes) return TD_OK;
  if (*sink->path) return name_file(sink, td_output_write(sink->output, data, bytes, err), err);

  size_t head = held ? TD_MIN(size - held, bytes) : 0, tail = (bytes - head) % size;
  memcpy(sink->split.bytes + held, data, head);
  if (held + head == size) take_elements(sink, (const char *)sink->split.bytes, start / size, 1);
  take_elements(sink, (const char *)data + head, (start + head) / size, (bytes - head) / size);
  memcpy(sink->split.bytes, (const char *)data + bytes - tail, tail);
  if (!ferror(stdout)) return TD_OK;
  return td_fail(err, TD_FAILED_PRECONDITION, "cannot print it: %s", strerror(errno));
}

static td_status end_file(td_sink *sink, td_error *err) {
  TD_TRY(name_file(sink, td_output_commit(sink->output, err), err));
  /* A stream may be stdout itself, which must then carry nothing else. */
  if (td_output_is_stream(sink->path)) return TD_OK;
  if (sink->json) {
    json_t *file = json_pack("{s:o}", "file", td_json_text(sink->path));
    return td_put_type_json(&sink->type, file) == TD_EXIT_DONE ? TD_OK : td_out_of_memory(err, 0);
  }
  td_put_type(&sink->type);
  fputs(" written to ", stdout);
  td_put_text(stdout, sink->path, 0);
  putchar('\n');
  return TD_OK;
}

td_status td_sink_end(td_sink *sink, td_error *err) {
  if (sink->done != td_type_bytes(&sink->type))
    return td_fail(err, TD_INTERNAL, "the daemon sent less than the tensor holds");
  if (*sink->path) {
    TD_TRY(end_file(sink, err));
  } else if (sink->json) {
    td_print_json_end(stdout);
    sink->line_open = false;
  } else {
    td_put_type(&sink->type);
    putchar('\n');
    td_print_numpy(stdout, &sink->type, sink->shown);
  }
  td_sink_reset(sink);
  return TD_OK;
}

void td_sink_reset(td_sink *sink) {
  if (sink->line_open) putchar('\n');
  if (sink->shown) munmap(sink->shown, td_type_bytes(&sink->type) + 1);
  td_output_close(sink->output);
  sink->line_open = false;
  sink->shown = NULL;
  sink->output = NULL;
}
