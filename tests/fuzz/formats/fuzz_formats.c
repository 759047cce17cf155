/* Reads the bytes as a regular file and as a pipe, in pieces of different sizes, which must agree.
 * What was read must then come back the same from each format that can be written. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "proto/formats/output.h"
#include "proto/formats/tensor_file.h"

typedef struct {
  td_type type;
  void *data; /* NULL if the file was refused. */
} tensor;

typedef struct {
  char text[32];
} path;

static path path_of(int fd) {
  path out;
  TD_ASSERT(fd >= 0);
  snprintf(out.text, sizeof out.text, "/dev/fd/%d", fd);
  return out;
}

static td_status read_pieces(td_tensor_file *file, size_t piece, tensor *out, td_error *err) {
  char buffer[4096];
  td_text all = {0};
  td_status status;
  do {
    size_t bytes = TD_MIN(TD_MIN(piece, sizeof buffer), td_type_bytes(&out->type) - all.length);
    status = td_tensor_file_read(file, buffer, bytes, err);
    if (status == TD_OK) td_text_append(&all, buffer, bytes);
  } while (status == TD_OK && all.length < td_type_bytes(&out->type));
  if (status == TD_OK)
    out->data = all.data;
  else
    td_text_free(&all);
  return status;
}

/* Closes fd. One choice in each round of the keys is a key that is probably not there. */
static tensor load(int fd, size_t choice, size_t piece) {
  tensor out = {0};
  td_error err = {0};
  td_tensor_file *file = NULL;
  td_status status = td_tensor_file_open(path_of(fd).text, &file, &err);
  if (status == TD_OK) {
    size_t count;
    const char *const *keys = td_tensor_file_keys(file, &count);
    choice %= count + 1;
    const char *key = choice < count ? keys[choice] : count > 1 ? "absent" : NULL;
    status = td_tensor_file_select(file, key, &out.type, &err);
  }
  if (status == TD_OK) status = read_pieces(file, piece, &out, &err);
  /* In particular, no header talks the reader into running out of memory. */
  TD_ASSERT(status == TD_OK || status == TD_INVALID_ARGUMENT || status == TD_NOT_FOUND);
  TD_ASSERT(status == TD_OK ? out.data != NULL : err.text[0] != '\0');
  td_tensor_file_close(file);
  close(fd);
  return out;
}

/* Frees got. */
static void assert_same(tensor got, const tensor *want) {
  TD_ASSERT(!got.data == !want->data);
  if (!got.data) return;
  TD_ASSERT(got.type.dtype == want->type.dtype);
  TD_ASSERT(td_shape_equal(&got.type.shape, &want->type.shape));
  TD_ASSERT(!memcmp(got.data, want->data, td_type_bytes(&got.type)));
  free(got.data);
}

static void round_trip(const tensor *want, td_save_format format) {
  td_error err;
  int fd = memfd_create("saved", 0);
  td_text preamble = {0};
  td_output *output;
  TD_ASSERT(td_tensor_file_preamble(format, "a", &want->type, &preamble, &err) == TD_OK);
  TD_ASSERT(td_output_open(path_of(fd).text, &output, &err) == TD_OK);
  TD_ASSERT(td_output_write(output, preamble.data, preamble.length, &err) == TD_OK);
  TD_ASSERT(td_output_write(output, want->data, td_type_bytes(&want->type), &err) == TD_OK);
  TD_ASSERT(td_output_commit(output, &err) == TD_OK);
  td_output_close(output);
  td_text_free(&preamble);
  assert_same(load(fd, 0, SIZE_MAX), want);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  int file = memfd_create("input", 0), ends[2];
  TD_ASSERT(write(file, bytes, size) == (ssize_t)size);
  tensor want = load(file, size, SIZE_MAX);

  TD_ASSERT(pipe2(ends, O_NONBLOCK) == 0);
  bool fitted = write(ends[1], bytes, size) == (ssize_t)size;
  close(ends[1]);
  if (fitted)
    assert_same(load(ends[0], size, size % 11 + 1), &want);
  else
    close(ends[0]);

  if (want.data) round_trip(&want, TD_SAVE_SAFETENSORS);
  if (want.data && want.type.dtype != TD_BF16) round_trip(&want, TD_SAVE_NPY);
  free(want.data);
  return 0;
}
