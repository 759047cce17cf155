#include "proto/formats/sniff.h"

#include <string.h>

#include "proto/formats/npy.h"

typedef struct {
  unsigned char bytes[512];
  size_t length;
} file_head;

#define MAGIC(text) text, sizeof(text) - 1

static const struct {
  size_t offset;
  const char *magic;
  size_t length;
  const char *what;
} foreign[] = {
    {0, MAGIC("version https://git-lfs"), "a Git LFS pointer; fetch the file with `git lfs pull`"},
    {0, MAGIC("\x89HDF\r\n"), "an HDF5 file"},
    {0, MAGIC("GGUF"), "a GGUF model"},
    {0, MAGIC("MATLAB"), "a MATLAB file"},
    {0, MAGIC("PAR1"), "a Parquet file"},
    {0, MAGIC("ARROW1"), "an Arrow file"},
    {4, MAGIC("TFL3"), "a TensorFlow Lite model"},
    {0, MAGIC("\x89PNG"), "a PNG image"},
    {0, MAGIC("\xff\xd8\xff"), "a JPEG image"},
    {0, MAGIC("\x1f\x8b"), "compressed with gzip; unpack it first"},
    {0, MAGIC("BZh"), "compressed with bzip2; unpack it first"},
    {0, MAGIC("\3757zXZ"), "compressed with xz; unpack it first"},
    {0, MAGIC("\x28\xb5\x2f\xfd"), "compressed with zstd; unpack it first"},
    {257, MAGIC("ustar"), "a tar archive; unpack it first"},
    {0, MAGIC("\xef\xbf\xbdNUMPY"), "a .npy file that was damaged by being saved as text"},
    {0, MAGIC("\xff\xfe"), "UTF-16 text, such as PowerShell's > makes of any output"},
};

static bool has(const file_head *head, size_t offset, const char *magic, size_t length) {
  return head->length >= offset + length && !memcmp(head->bytes + offset, magic, length);
}

static bool is_text(const file_head *head) {
  for (size_t i = 0; i < head->length; i++)
    if (head->bytes[i] < ' ' && (head->bytes[i] < '\t' || head->bytes[i] > '\r')) return false;
  return true;
}

static const char *describe(const file_head *head) {
  for (size_t i = 0; i < TD_COUNTOF(foreign); i++)
    if (has(head, foreign[i].offset, foreign[i].magic, foreign[i].length)) return foreign[i].what;
  const unsigned char *bytes = head->bytes;
  if (bytes[0] == 0x80 && bytes[1] >= 2 && bytes[1] <= 5)
    return "a Python pickle (pickle.dump, joblib or an old torch.save), which can run code and is "
           "never loaded; save the tensor with numpy.save or safetensors";
  /* A ModelProto opens with field 1, a small version, and then a string or the graph. */
  if (bytes[0] == 0x08 && bytes[1] && bytes[1] < 32 && (bytes[2] & 7) == 2) return "an ONNX model";
  if (!is_text(head)) return NULL;
  if (memmem(bytes, head->length, MAGIC("\"weight_map\"")))
    return "the index of a sharded model; name the shard that its weight_map gives for the tensor";
  if (bytes[0] == '<') return "HTML or XML text, perhaps the error page of a failed download";
  return "a text file";
}

td_status td_sniff(td_source *source, td_format *out_format, td_error *err) {
  file_head head = {0};
  TD_TRY(td_source_reach(source, sizeof head.bytes, err));
  head.length = TD_MIN(source->size, sizeof head.bytes);
  TD_TRY(td_source_read(source, 0, head.length, head.bytes, err));
  if (!head.length) return td_fail(err, TD_INVALID_ARGUMENT, "it is empty");

  /* A header's length can begin like any magic number, so safetensors is tried before those. */
  if (has(&head, 0, TD_NPY_MAGIC, TD_MIN(head.length, strlen(TD_NPY_MAGIC)))) {
    *out_format = TD_FORMAT_NPY;
  } else if (has(&head, 4, MAGIC("\0\0\0\0{"))) {
    *out_format = TD_FORMAT_SAFETENSORS;
  } else if (has(&head, 0, MAGIC("PK\3\4")) || has(&head, 0, MAGIC("PK\5\6"))) {
    *out_format = TD_FORMAT_NPZ;
  } else {
    const char *what = describe(&head);
    if (!what && head.length <= 8)
      return td_fail(err, TD_INVALID_ARGUMENT, "it is cut off: it has only %zu bytes", head.length);
    return td_fail(err, TD_INVALID_ARGUMENT, "not a .npy, .npz or .safetensors file: it is %s",
                   what ? what : "of no known format (raw data has no dtype or shape to go by)");
  }
  return TD_OK;
}
