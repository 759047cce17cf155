#include "client/cli/input.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "client/cli/attributes.h"
#include "client/cli/terminal.h"
#include "kernels/base/text.h"
#include "proto/formats/tensor_file.h"

typedef struct {
  char path[PATH_MAX + 1]; /* One that was cut to fit is still too long to open. */
  const char *key;         /* NULL if there is none. */
  bool exists;
} file_name;

static file_name split_at(const char *word, size_t length) {
  file_name name = {.key = word[length] && word[length + 1] ? word + length + 1 : NULL};
  memcpy(name.path, word, TD_MIN(length, PATH_MAX));
  if (!strcmp(name.path, "-")) memcpy(name.path, "/dev/stdin", sizeof "/dev/stdin");
  struct stat info;
  name.exists = stat(name.path, &info) == 0 && !S_ISDIR(info.st_mode);
  return name;
}

/* Both a path and a key may hold colons, so the longest path that exists wins. */
static file_name split_file_name(const char *word) {
  for (size_t length = strnlen(word, PATH_MAX); length > 0; length--) {
    if (word[length] && word[length] != ':') continue;
    file_name name = split_at(word, length);
    if (name.exists) return name;
  }
  return split_at(word, strlen(word));
}

static bool mentions_tensor_file(const char *word) {
  return strstr(word, ".npy") || strstr(word, ".npz") || strstr(word, ".safetensors");
}

td_word_kind td_classify_word(const char *word) {
  if (td_is_number(word)) return TD_WORD_NUMBER;
  bool literal = td_is_tensor_literal(word);
  /* A file named f32 must not capture f32:[1,2]. */
  if ((literal ? split_at(word, strlen(word)) : split_file_name(word)).exists) return TD_WORD_FILE;
  if (word[0] == '@') return TD_WORD_RESIDENT;
  if (mentions_tensor_file(word)) return TD_WORD_FILE;
  if (literal) return TD_WORD_LITERAL;
  if (td_is_attribute(word)) return TD_WORD_ATTRIBUTE;
  /* Pasted text was not meant as a path, and the list's parser can say what is wrong with it. */
  return word[0] == '{' || strchr(word, '\n') ? TD_WORD_LITERAL : TD_WORD_FILE;
}

/* One to a line, for grep, and before the message, which a long list would push off the screen. */
static void list_keys(const td_tensor_file *file, const char *path) {
  size_t count;
  const char *const *keys = td_tensor_file_keys(file, &count);
  fputs("The keys of ", stderr);
  td_put_text(stderr, path, 0);
  fputs(":\n", stderr);
  for (size_t i = 0; i < count; i++) {
    fputs("  ", stderr);
    td_put_text(stderr, keys[i], 0);
    fputc('\n', stderr);
  }
}

td_status td_check_sendable(size_t bytes, td_error *err) {
  if (bytes < 2 * TD_GIB) return TD_OK;
  return td_refuse(err, TOO_LARGE, "%s of data cannot be sent: a call carries less than 2 GiB",
                   td_format_size(bytes).text);
}

static td_status read_tensor(td_tensor_file *file, const file_name *name, bool type_only,
                             td_host_tensor *out, td_error *err) {
  td_status status = td_tensor_file_select(file, name->key, &out->type, err);
  if (status == TD_NOT_FOUND) list_keys(file, name->path);
  TD_TRY(status);
  if (type_only && td_shape_count(&out->type.shape) > TD_MAX_RANK) return TD_OK;
  TD_TRY(td_check_sendable(td_type_bytes(&out->type), err));
  return td_tensor_file_read(file, &out->data, err);
}

td_status td_load_tensor(const char *word, bool type_only, td_host_tensor *out_tensor,
                         td_error *err) {
  file_name name = split_file_name(word);
  td_tensor_file *file = NULL;
  out_tensor->data = NULL;
  td_status status = td_tensor_file_open(name.path, &file, err);
  if (status == TD_OK) status = read_tensor(file, &name, type_only, out_tensor, err);
  if (status != TD_OK) td_error_prefix(err, "%s", *name.path ? name.path : "''");
  td_tensor_file_close(file);
  return status;
}

void td_add_tensor_input(tensord_request *request, const td_host_tensor *tensor) {
  const td_type *type = &tensor->type;
  tensord_request_add_tensor(request, td_dtype_name(type->dtype), type->shape.extents,
                             (size_t)type->shape.rank, tensor->data,
                             tensor->data ? td_type_bytes(type) : 0);
}

void td_add_number_input(tensord_request *request, td_scalar number) {
  switch (number.kind) {
    case TD_KIND_BOOL: tensord_request_add_bool(request, number.i != 0); break;
    case TD_KIND_SIGNED: tensord_request_add_int(request, number.i); break;
    case TD_KIND_UNSIGNED: tensord_request_add_uint(request, number.u); break;
    default: tensord_request_add_float(request, number.f);
  }
}
