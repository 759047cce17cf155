#include "client/cli/input.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "client/cli/attributes.h"
#include "client/cli/terminal.h"
#include "kernels/base/text.h"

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

bool td_names_a_file(const char *word) { return split_file_name(word).exists; }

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

td_status td_parse_name(const char *word, const char **out_name, td_error *err) {
  *out_name = word + (*word == '@');
  return **out_name ? TD_OK : td_fail(err, TD_INVALID_ARGUMENT, "a tensor's name cannot be empty");
}

td_status td_input_parse(const char *word, td_input *out_input, td_error *err) {
  td_word_kind kind = td_classify_word(word);
  *out_input = (td_input){.kind = kind == TD_WORD_ATTRIBUTE ? TD_WORD_FILE : kind, .word = word};
  if (kind == TD_WORD_NUMBER) return td_parse_number(word, &out_input->number, err);
  if (kind == TD_WORD_RESIDENT) return td_parse_name(word, &out_input->ref.name, err);
  if (kind != TD_WORD_LITERAL) return TD_OK;
  td_status status = td_parse_tensor(word, &out_input->tensor, err);
  if (status != TD_OK) td_error_prefix(err, "%s", td_quote(word).text);
  return status;
}

td_status td_input_make_typed(td_input *input, td_error *err) {
  static const td_dtype dtypes[TD_KIND_COUNT] = {[TD_KIND_BOOL] = TD_BOOL,
                                                 [TD_KIND_SIGNED] = TD_I64,
                                                 [TD_KIND_UNSIGNED] = TD_U64,
                                                 [TD_KIND_FLOAT] = TD_F64,
                                                 [TD_KIND_COMPLEX] = TD_C128};
  if (input->kind != TD_WORD_NUMBER) return TD_OK;
  td_element *element = malloc(sizeof *element);
  if (!element) return td_out_of_memory(err, sizeof *element);
  input->kind = TD_WORD_LITERAL;
  input->tensor = (td_host_tensor){.type.dtype = dtypes[input->number.kind], .data = element};
  *element = td_scalar_cast(input->number, input->tensor.type.dtype);
  return TD_OK;
}

static bool may_fix_shape(const td_type *type) {
  return td_shape_count(&type->shape) <= TD_MAX_RANK;
}

static td_status open_file(td_input *input, const char *key, size_t *room, td_error *err) {
  td_host_tensor *tensor = &input->tensor;
  TD_TRY(td_tensor_file_open(input->path, &input->file, err));
  td_status status = td_tensor_file_select(input->file, key, &tensor->type, err);
  if (status == TD_NOT_FOUND) list_keys(input->file, input->path);
  TD_TRY(status);
  size_t bytes = td_type_bytes(&tensor->type);
  if (bytes > *room && !may_fix_shape(&tensor->type)) return TD_OK;
  *room -= TD_MIN(bytes, *room);
  tensor->data = malloc(bytes + 1);
  if (!tensor->data) return td_out_of_memory(err, bytes);
  TD_TRY(td_tensor_file_read(input->file, tensor->data, bytes, err));
  td_tensor_file_close(input->file);
  input->file = NULL;
  return TD_OK;
}

static td_status name_file(const td_input *input, td_status status, td_error *err) {
  if (status != TD_OK) td_error_prefix(err, "%s", *input->path ? input->path : "''");
  return status;
}

td_status td_input_open(td_input *input, size_t *room, td_error *err) {
  if (input->kind != TD_WORD_FILE) return TD_OK;
  file_name name = split_file_name(input->word);
  input->path = strdup(name.path);
  if (!input->path) return td_out_of_memory(err, sizeof name.path);
  return name_file(input, open_file(input, name.key, room, err), err);
}

bool td_input_can_upload(const td_input *input) {
  return (input->file || input->tensor.data) && !may_fix_shape(&input->tensor.type);
}

td_status td_input_read(td_input *input, void *out, size_t bytes, td_error *err) {
  if (input->file) return name_file(input, td_tensor_file_read(input->file, out, bytes, err), err);
  memcpy(out, (const char *)input->tensor.data + input->bytes_read, bytes);
  input->bytes_read += bytes;
  return TD_OK;
}

void td_input_add(td_input *input, tensord_request *request) {
  if (input->ref.name || input->ref.handle)
    input->value = tensord_request_add_ref(request, input->ref);
  else if (input->kind == TD_WORD_NUMBER)
    input->value = td_add_number_input(request, input->number);
  else
    input->value = td_add_tensor_input(request, &input->tensor);
}

void td_input_free(td_input *input) {
  td_tensor_file_close(input->file);
  free(input->tensor.data);
  free(input->path);
  *input = (td_input){.kind = input->kind};
}

tensord_value td_add_tensor_input(tensord_request *request, const td_host_tensor *tensor) {
  const td_type *type = &tensor->type;
  return tensord_request_add_tensor(request, td_dtype_name(type->dtype), type->shape.extents,
                                    (size_t)type->shape.rank, tensor->data,
                                    tensor->data ? td_type_bytes(type) : 0);
}

tensord_value td_add_number_input(tensord_request *request, td_scalar number) {
  switch (number.kind) {
    case TD_KIND_BOOL: return tensord_request_add_bool(request, number.i != 0);
    case TD_KIND_SIGNED: return tensord_request_add_int(request, number.i);
    case TD_KIND_UNSIGNED: return tensord_request_add_uint(request, number.u);
    case TD_KIND_COMPLEX: return tensord_request_add_complex(request, number.f, number.imag);
    default: return tensord_request_add_float(request, number.f);
  }
}
