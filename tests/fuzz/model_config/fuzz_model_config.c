/* Reads the bytes as a config.pbtxt and as a file of labels. What is accepted must be in range, and
 * a message must be safe to show. */
#include <stdlib.h>
#include <string.h>

#include "kernels/base/text.h"
#include "server/model/config.h"
#include "server/model/text_file.h"

static void check_printable(const char *text) {
  for (; *text; text++) TD_ASSERT(*text >= ' ' && *text <= '~');
}

static void check_filename(const char *name) {
  TD_ASSERT(*name && *name != '/' && td_is_utf8(name));
  TD_ASSERT(strncmp(name, "../", 3) != 0 && !strstr(name, "/../"));
}

static void check_ports(const td_port_config *ports, size_t count) {
  for (const td_port_config *port = ports; port < ports + count; port++) {
    TD_ASSERT(td_is_utf8(port->name) && (!port->has_dtype || port->dtype < TD_DTYPE_COUNT));
    TD_ASSERT(port->dims.rank <= TD_MAX_RANK && port->reshape.rank <= TD_MAX_RANK);
    for (int i = 0; i < port->dims.rank; i++) TD_ASSERT(port->dims.extents[i] >= -1);
    if (port->label_filename) check_filename(port->label_filename);
  }
}

static void read_config(const char *text, td_arena *arena) {
  td_model_config config;
  td_error err;
  if (td_model_config_parse(text, arena, &config, &err) != TD_OK) {
    TD_ASSERT(!strncmp(err.text, "line ", 5));
    check_printable(err.text);
    return;
  }
  TD_ASSERT(config.max_batch_size >= config.batches && config.latest_count > 0);
  TD_ASSERT(td_working_dtype(config.precision) == TD_F32);
  TD_ASSERT((config.policy == TD_VERSIONS_LISTED) == (config.version_count > 0));
  check_filename(config.filename);
  check_printable(config.ignored);
  check_ports(config.inputs, config.input_count);
  check_ports(config.outputs, config.output_count);
}

static void read_labels(char *text, td_arena *arena) {
  const char *const *lines;
  size_t count;
  td_error err;
  if (td_text_file_lines(text, arena, &lines, &count, &err) != TD_OK) return;
  for (size_t i = 0; i < count; i++) TD_ASSERT(td_is_utf8(lines[i]) && !strpbrk(lines[i], "\r\n"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *text = calloc(size + 1, 1);
  TD_ASSERT(text);
  memcpy(text, data, size);
  td_arena arena;
  td_arena_init(&arena, NULL, 0, SIZE_MAX);
  td_error err;
  if (td_text_file_tidy(text, size, &err) == TD_OK) {
    read_config(text, &arena);
    read_labels(text, &arena);
  }
  td_arena_free(&arena);
  free(text);
  return 0;
}
